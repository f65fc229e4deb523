//! Cholesky's factor, a band of rows at a time. A vector's lanes are the band's rows, so that the divisions are
//! side by side too. Each entry's sum is in order, and so the same however the work is cut.
#![expect(clippy::needless_range_loop, reason = "a tile is indexed by column and by lane alike")]

use std::ops::Range;

use pulp::{Arch, Simd, WithSimd};
use rayon::prelude::*;

use super::{row, triangle};
use crate::vector::one_at_a_time;

/// From this order on, threads take the first columns of so many bands side by side.
const SHARED_ORDER: usize = 250;
const MOST_BANDS: usize = 4;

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
        let together =
            if order < SHARED_ORDER { 1 } else { rayon::current_num_threads().min(MOST_BANDS) };
        let mut bands = vec![[simd.splat_f64s(0.0); VECTORS]; together * order];
        let mut reciprocals = vec![0.0; order];
        let rows_from = |top: usize| top..order.min(top + height);
        for start in (0..order).step_by(together * height) {
            let (tops, known) =
                ((start..order).step_by(height).take(together), start - start % COLUMNS);
            let begin = |(at, band): (usize, &mut [[S::f64s; VECTORS]])| {
                let rows = rows_from(start + at * height);
                simd.vectorize(
                    #[inline(always)]
                    || {
                        begin::<S, VECTORS, COLUMNS>(
                            simd,
                            matrix,
                            rows,
                            &reciprocals[..known],
                            band,
                        )
                    },
                );
            };
            match tops.len() {
                1 => begin((0, &mut bands[..order])),
                count => bands[..count * order].par_chunks_mut(order).enumerate().for_each(begin),
            }
            for (top, band) in tops.zip(bands.chunks_mut(order)) {
                if !finish::<S, VECTORS, COLUMNS>(
                    simd,
                    matrix,
                    rows_from(top),
                    known,
                    &mut reciprocals,
                    band,
                ) {
                    return false;
                }
            }
        }
        true
    }
}

/// Lays some rows side by side, and solves for the first columns: one for each reciprocal of a pivot.
#[inline(always)]
fn begin<S: Simd, const VECTORS: usize, const COLUMNS: usize>(
    simd: S,
    matrix: &[f64],
    rows: Range<usize>,
    reciprocals: &[f64],
    band: &mut [[S::f64s; VECTORS]],
) {
    // Lanes above the diagonal or past the end get numbers that nothing reads.
    for (lane, i) in rows.enumerate() {
        for (column, &entry) in band.iter_mut().zip(row(matrix, i)) {
            lanes(column)[lane] = entry;
            one_at_a_time();
        }
    }
    for first in (0..reciprocals.len()).step_by(COLUMNS) {
        let mut sums =
            Sums::<S, VECTORS, COLUMNS>::new(simd, matrix, &band[..first], reciprocals.len() - 1);
        for at in 0..COLUMNS {
            band[first + at] =
                sums.scaled(sums.left_of(band[first + at], at), reciprocals[first + at]);
            sums.add(matrix, band[first + at], at);
        }
    }
}

/// Solves for the columns from `known` on, and puts the band back. Returns whether its pivots are positive.
#[inline(always)]
fn finish<S: Simd, const VECTORS: usize, const COLUMNS: usize>(
    simd: S,
    matrix: &mut [f64],
    Range { start: top, end }: Range<usize>,
    known: usize,
    reciprocals: &mut [f64],
    band: &mut [[S::f64s; VECTORS]],
) -> bool {
    for i in top..end {
        for (entry, column) in matrix[triangle(i)..].iter_mut().zip(&mut band[..known]) {
            *entry = lanes(column)[i - top];
            one_at_a_time();
        }
    }
    for first in (known..end).step_by(COLUMNS) {
        let mut sums = Sums::<S, VECTORS, COLUMNS>::new(simd, matrix, &band[..first], end - 1);
        for at in 0..COLUMNS {
            let j = first + at;
            if j == end {
                break;
            }
            let (column, mut pivot) = (sums.left_of(band[j], at), 0.0);
            if j >= top {
                pivot = lanes(&mut { column })[j - top].sqrt();
                if !pivot.is_normal() {
                    return false;
                }
                reciprocals[j] = pivot.recip();
            }
            let column = sums.scaled(column, reciprocals[j]);
            band[j] = column;
            for i in top.max(j)..end {
                matrix[triangle(i) + j] = if i == j { pivot } else { lanes(&mut band[j])[i - top] };
            }
            sums.add(matrix, column, at);
        }
    }
    true
}

#[inline(always)]
fn lanes<V: bytemuck::Pod>(column: &mut [V]) -> &mut [f64] {
    bytemuck::cast_slice_mut(column)
}

/// A band's solved columns, times the next few rows of L from the `first` on. The `last` stands in for any beyond it.
struct Sums<S: Simd, const VECTORS: usize, const COLUMNS: usize> {
    simd: S,
    each: [[S::f64s; VECTORS]; COLUMNS],
    first: usize,
    last: usize,
}

impl<S: Simd, const VECTORS: usize, const COLUMNS: usize> Sums<S, VECTORS, COLUMNS> {
    #[inline(always)]
    fn new(simd: S, matrix: &[f64], solved: &[[S::f64s; VECTORS]], last: usize) -> Self {
        let (mut rows, first) = ([matrix; COLUMNS], solved.len());
        for at in 0..COLUMNS {
            rows[at] = &matrix[triangle((first + at).min(last))..][..first];
        }
        let mut sums = Self { simd, each: [[simd.splat_f64s(0.0); VECTORS]; COLUMNS], first, last };
        for k in 0..first {
            for at in 0..COLUMNS {
                sums.add_to(at, rows[at][k], solved[k]);
            }
        }
        sums
    }

    #[inline(always)]
    fn add_to(&mut self, at: usize, entry: f64, column: [S::f64s; VECTORS]) {
        let terms = self.scaled(column, entry);
        for vector in 0..VECTORS {
            self.each[at][vector] = self.simd.add_f64s(self.each[at][vector], terms[vector]);
        }
    }

    /// Adds one of its own columns, once that is solved, to the later ones' sums.
    #[inline(always)]
    fn add(&mut self, matrix: &[f64], column: [S::f64s; VECTORS], at: usize) {
        for later in at + 1..COLUMNS {
            let entry = matrix[triangle((self.first + later).min(self.last)) + self.first + at];
            self.add_to(later, entry, column);
        }
    }

    #[inline(always)]
    fn left_of(&self, mut column: [S::f64s; VECTORS], at: usize) -> [S::f64s; VECTORS] {
        for vector in 0..VECTORS {
            column[vector] = self.simd.sub_f64s(column[vector], self.each[at][vector]);
        }
        column
    }

    #[inline(always)]
    fn scaled(&self, mut column: [S::f64s; VECTORS], factor: f64) -> [S::f64s; VECTORS] {
        for vector in 0..VECTORS {
            column[vector] = self.simd.mul_f64s(column[vector], self.simd.splat_f64s(factor));
        }
        column
    }
}

#[test]
fn every_instruction_set_gives_the_bits_of_the_textbook_loop() {
    let sets = bilevel_host::processor::instruction_sets();
    for (order, arch, threads) in itertools::iproduct!([1, 7, 9, 48, 49, 77, 253], sets, [1, 3]) {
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
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        assert!(pool.install(|| arch.dispatch(Factor { matrix: &mut matrix, order })));
        assert!(matrix == expected, "{order} rows, {arch:?}");
    }
}
