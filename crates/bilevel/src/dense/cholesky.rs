//! Cholesky's factor, a band of rows at a time. A vector's lanes are the band's rows, so that the divisions are
//! side by side too. Each entry's sum is in order, and so the same however the work is cut.
#![expect(clippy::needless_range_loop, reason = "a tile is indexed by column and by lane alike")]

use pulp::{Arch, Simd, WithSimd};

use super::{row, triangle};
use crate::vector::one_at_a_time;

/// Cholesky's factor L of a matrix of this order, in its place. Returns whether that is positive definite.
#[must_use]
pub(super) fn factor(matrix: &mut [f64], order: usize) -> bool {
    Arch::new().dispatch(Factor { matrix, order })
}

struct Factor<'a> {
    matrix: &'a mut [f64],
    order: usize,
}

impl WithSimd for Factor<'_> {
    type Output = bool;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> bool {
        match self.order {
            ..=48 => self.in_bands::<S, 1, 4>(simd),
            _ if const { S::REGISTER_COUNT >= 32 } => self.in_bands::<S, 3, 6>(simd),
            _ => self.in_bands::<S, 2, 4>(simd),
        }
    }
}

impl Factor<'_> {
    /// A band is so many vectors high, and so many of its columns are worked on together.
    #[inline(always)]
    fn in_bands<S: Simd, const VECTORS: usize, const COLUMNS: usize>(self, simd: S) -> bool {
        let (Self { matrix, order }, height) = (self, VECTORS * S::F64_LANES);
        let mut band = vec![[simd.splat_f64s(0.0); VECTORS]; order];
        let mut reciprocals = vec![0.0; order];
        for top in (0..order).step_by(height) {
            let end = order.min(top + height);
            // Lanes above the diagonal or past the end get numbers that nothing reads.
            for (lane, i) in (top..end).enumerate() {
                for (column, &entry) in band.iter_mut().zip(row(matrix, i)) {
                    lanes(column)[lane] = entry;
                    one_at_a_time();
                }
            }
            for first in (0..end).step_by(COLUMNS) {
                let mut sums =
                    products::<S, VECTORS, COLUMNS>(simd, matrix, &band[..first], end - 1);
                for at in 0..COLUMNS {
                    let j = first + at;
                    if j == end {
                        break;
                    }
                    let mut column = band[j];
                    for vector in 0..VECTORS {
                        column[vector] = simd.sub_f64s(column[vector], sums[at][vector]);
                    }
                    let mut pivot = 0.0;
                    if j >= top {
                        pivot = lanes(&mut { column })[j - top].sqrt();
                        if !pivot.is_normal() {
                            return false;
                        }
                        reciprocals[j] = pivot.recip();
                    }
                    for vector in 0..VECTORS {
                        column[vector] =
                            simd.mul_f64s(column[vector], simd.splat_f64s(reciprocals[j]));
                    }
                    band[j] = column;
                    for i in top.max(j)..end {
                        matrix[triangle(i) + j] =
                            if i == j { pivot } else { lanes(&mut band[j])[i - top] };
                    }
                    for later in at + 1..COLUMNS {
                        let entry =
                            simd.splat_f64s(matrix[triangle((first + later).min(end - 1)) + j]);
                        for vector in 0..VECTORS {
                            sums[later][vector] = simd.add_f64s(
                                sums[later][vector],
                                simd.mul_f64s(entry, column[vector]),
                            );
                        }
                    }
                }
            }
        }
        true
    }
}

#[inline(always)]
fn lanes<V: bytemuck::Pod>(column: &mut [V]) -> &mut [f64] {
    bytemuck::cast_slice_mut(column)
}

/// The band's columns so far, times the next few rows of L. The `last` stands in for any beyond it.
#[inline(always)]
fn products<S: Simd, const VECTORS: usize, const COLUMNS: usize>(
    simd: S,
    matrix: &[f64],
    band: &[[S::f64s; VECTORS]],
    last: usize,
) -> [[S::f64s; VECTORS]; COLUMNS] {
    let mut rows = [matrix; COLUMNS];
    for at in 0..COLUMNS {
        rows[at] = &matrix[triangle((band.len() + at).min(last))..][..band.len()];
    }
    let mut sums = [[simd.splat_f64s(0.0); VECTORS]; COLUMNS];
    for k in 0..band.len() {
        for at in 0..COLUMNS {
            let entry = simd.splat_f64s(rows[at][k]);
            for vector in 0..VECTORS {
                sums[at][vector] =
                    simd.add_f64s(sums[at][vector], simd.mul_f64s(entry, band[k][vector]));
            }
        }
    }
    sums
}

#[test]
fn every_instruction_set_gives_the_bits_of_the_textbook_loop() {
    let mut sets = vec![Arch::Scalar, Arch::new()];
    #[cfg(target_arch = "x86_64")]
    sets.extend(pulp::x86::V3::try_new().map(Arch::V3));
    for (order, arch) in itertools::iproduct!([1, 7, 9, 48, 49, 77], sets) {
        let entries = || (0..order).flat_map(|i| (0..=i).map(move |j| (i, j)));
        let entry =
            |(i, j): (usize, usize)| 1.0 / (1 + i + j) as f64 + if i == j { 1e-6 } else { 0.0 };
        let mut expected = Vec::new();
        for (i, j) in entries() {
            let products = (0..j).map(|k| expected[triangle(i) + k] * expected[triangle(j) + k]);
            let left = entry((i, j)) - products.fold(0.0, |sum: f64, term: f64| sum + term);
            expected.push(if i == j {
                left.sqrt()
            } else {
                left * f64::recip(row(&expected, j)[j])
            });
        }
        let mut matrix = Vec::from_iter(entries().map(entry));
        assert!(arch.dispatch(Factor { matrix: &mut matrix, order }));
        assert!(matrix == expected, "{order} rows, {arch:?}");
    }
}
