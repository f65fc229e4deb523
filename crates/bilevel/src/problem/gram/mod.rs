//! The sum of a block's weighted rows times themselves, in fused multiply-adds.
//!
//! Its last bits follow the processor. That does for an agent's share of a sum, since all agents act on
//! the same total.

mod products;

use pulp::{Arch, Simd, WithSimd};

use crate::dense::triangle;
use crate::real::{BLOCK_ROWS, Block};
use crate::vector::add_scaled;
use products::{ByProducts, TALL};

/// A tile is so many vectors wide.
const VECTORS: usize = 2;
/// Triangles with so many numbers in all are halved among the threads.
const SHARED_NUMBERS: usize = 1 << 16;

/// `triangles[t] += weights[t][r] a_r a_r^T` for each row r of these columns.
pub(super) fn add(triangles: &mut [f64], columns: &[Block<f64>], weights: &[Block<f64>]) {
    let size = triangle(columns.len());
    if weights.len() < 2 || weights.len() * size < SHARED_NUMBERS {
        let gram = Gram { triangles, columns, weights };
        return match weights.len() < TALL {
            true => Arch::new().dispatch(gram),
            false => Arch::new().dispatch(ByProducts(gram)),
        };
    }
    let half = weights.len() / 2;
    let (first, others) = weights.split_at(if half < TALL { half } else { half - half % TALL });
    let (of_first, of_others) = triangles.split_at_mut(first.len() * size);
    rayon::join(|| add(of_first, columns, first), || add(of_others, columns, others));
}

struct Gram<'a> {
    triangles: &'a mut [f64],
    columns: &'a [Block<f64>],
    weights: &'a [Block<f64>],
}

/// A few columns of a block, row by row.
type Panel<S> = [[<S as Simd>::f64s; VECTORS]; BLOCK_ROWS];

impl WithSimd for Gram<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { triangles, columns, weights } = self;
        let (order, width) = (columns.len(), VECTORS * S::F64_LANES);
        let [mut panel, mut weighted]: [Panel<S>; 2] =
            [[[simd.splat_f64s(0.0); VECTORS]; BLOCK_ROWS]; 2];
        for first in (0..order).step_by(width) {
            let numbers: &mut [f64] = bytemuck::cast_slice_mut(panel.as_flattened_mut());
            for (lane, column) in columns[first..].iter().take(width).enumerate() {
                for row in 0..BLOCK_ROWS {
                    numbers[row * width + lane] = column[row];
                }
            }
            for (sum, weights) in triangles.chunks_mut(triangle(order)).zip(weights) {
                for (weighted, lanes, &weight) in itertools::izip!(&mut weighted, &panel, weights) {
                    for at in 0..VECTORS {
                        weighted[at] = simd.mul_f64s(simd.splat_f64s(weight), lanes[at]);
                    }
                }
                // The tallest tiles whose sums fit in the registers.
                match S::REGISTER_COUNT >= 32 && order - first > 4 {
                    true => add_panel::<S, 9>(simd, sum, columns, &weighted, first),
                    false => add_panel::<S, 4>(simd, sum, columns, &weighted, first),
                }
            }
        }
    }
}

/// Adds to the triangle's columns from `first` on.
#[inline(always)]
fn add_panel<S: Simd, const ROWS: usize>(
    simd: S,
    sum: &mut [f64],
    columns: &[Block<f64>],
    panel: &Panel<S>,
    first: usize,
) {
    let order = columns.len();
    for top in (first..order).step_by(ROWS) {
        let mut others = [&columns[top]; ROWS];
        (top..order).zip(&mut others).for_each(|(at, other)| *other = &columns[at]);
        let mut tile = [[simd.splat_f64s(0.0); VECTORS]; ROWS];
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::dense::row;

    #[test]
    fn it_has_every_weighted_product_in_both_ways_on_every_instruction_set() {
        let sets = bilevel_host::processor::instruction_sets();
        let column =
            |at: usize| std::array::from_fn(|row| ((at + 3) * (row * row + at) % 11) as f64);
        for (order, count, arch) in itertools::iproduct!([1, 3, 16, 21, 37], [2, 22], sets) {
            let [columns, weights] =
                [0..order, 90..90 + count].map(|all| Vec::from_iter(all.map(column)));
            let [mut sums, mut by_products] = [(); 2].map(|()| vec![1.0; count * triangle(order)]);
            let gram = |triangles| Gram { triangles, columns: &columns, weights: &weights };
            arch.dispatch(gram(&mut sums));
            arch.dispatch(ByProducts(gram(&mut by_products)));
            assert!(sums == by_products, "{count} triangles of {order} rows, {arch:?}");
            for (sum, weights) in sums.chunks(triangle(order)).zip(&weights) {
                for (i, j) in (0..order).flat_map(|i| (0..=i).map(move |j| (i, j))) {
                    let products =
                        (0..BLOCK_ROWS).map(|at| weights[at] * columns[i][at] * columns[j][at]);
                    assert_eq!(row(sum, i)[j], 1.0 + products.sum::<f64>());
                }
            }
        }
    }
}
