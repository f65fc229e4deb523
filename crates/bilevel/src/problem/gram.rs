//! The sum of a block's weighted rows times themselves, in fused multiply-adds.
//!
//! It takes half the time of [`add_gram`](crate::dense::add_gram), but its last bits follow the processor. That does for
//! an agent's share of a sum, since all agents act on the same total.

use pulp::{Arch, Simd, WithSimd};

use crate::dense::triangle;
use crate::real::{BLOCK_ROWS, Block};
use crate::stack::add_scaled;

/// A tile has so many rows of the triangle, and is so many vectors wide.
const ROWS: usize = 4;
const VECTORS: usize = 2;

/// `sum += weights[r] a_r a_r^T` for each row r of these columns.
pub(super) fn add(sum: &mut [f64], columns: &[Block<f64>], weights: &Block<f64>) {
    Arch::new().dispatch(Gram { sum, columns, weights });
}

struct Gram<'a> {
    sum: &'a mut [f64],
    columns: &'a [Block<f64>],
    weights: &'a Block<f64>,
}

impl WithSimd for Gram<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { sum, columns, weights } = self;
        let (order, width, zeros) =
            (columns.len(), VECTORS * S::F64_LANES, [simd.splat_f64s(0.0); VECTORS]);
        let mut panel = [zeros; BLOCK_ROWS];
        for first in (0..order).step_by(width) {
            let numbers: &mut [f64] = bytemuck::cast_slice_mut(panel.as_flattened_mut());
            for (lane, column) in columns[first..].iter().take(width).enumerate() {
                for row in 0..BLOCK_ROWS {
                    numbers[row * width + lane] = weights[row] * column[row];
                }
            }
            for top in (first..order).step_by(ROWS) {
                let others: [_; ROWS] =
                    std::array::from_fn(|at| &columns[(top + at).min(order - 1)]);
                let mut tile = [zeros; ROWS];
                for (row, lanes) in panel.iter().enumerate() {
                    for (sums, other) in tile.iter_mut().zip(others) {
                        for (sum, &lanes) in sums.iter_mut().zip(lanes) {
                            *sum = simd.mul_add_e_f64s(simd.splat_f64s(other[row]), lanes, *sum);
                        }
                    }
                }
                for (i, sums) in (top..order).zip(tile) {
                    let entries = &mut sum[triangle(i) + first..triangle(i + 1)];
                    match S::as_mut_simd_f64s(entries).0.first_chunk_mut::<VECTORS>() {
                        Some(whole) => {
                            for (entry, more) in whole.iter_mut().zip(sums) {
                                *entry = simd.add_f64s(*entry, more);
                            }
                        }
                        None => add_scaled(entries, 1.0, bytemuck::cast_slice(&sums)),
                    }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::dense::row;

    #[test]
    fn it_has_every_weighted_product_with_and_without_vectors() {
        for (order, arch) in itertools::iproduct!([1, 3, 16, 21, 37], [Arch::Scalar, Arch::new()]) {
            let column = |at: usize| std::array::from_fn(|row| ((at + 3) * row * row % 11) as f64);
            let (columns, weights) = (Vec::from_iter((0..order).map(column)), column(99));
            let mut sum = vec![1.0; triangle(order)];
            arch.dispatch(Gram { sum: &mut sum, columns: &columns, weights: &weights });
            for (i, j) in (0..order).flat_map(|i| (0..=i).map(move |j| (i, j))) {
                let products =
                    (0..BLOCK_ROWS).map(|at| weights[at] * columns[i][at] * columns[j][at]);
                assert_eq!(row(&sum, i)[j], 1.0 + products.sum::<f64>());
            }
        }
    }
}
