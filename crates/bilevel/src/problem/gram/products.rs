//! Many triangles at once, as softmax has one for each pair of classes. They differ only in the rows' weights, so
//! one product of two features serves a tile of them, and little is wasted on their diagonals.

use std::ops::Range;

use bytemuck::{Zeroable, cast_slice, cast_slice_mut};
use itertools::izip;
use pulp::{Simd, WithSimd};

use super::Gram;
use crate::cache::{CACHE_LINE, prefetch};
use crate::dense::triangle;
use crate::real::{BLOCK_ROWS, Block};
use crate::vector::{add_scaled, one_at_a_time};

/// A tile has so many runs, in as many triangles as fit 32 registers or 16.
const RUNS: usize = 3;
pub(super) const TALL: usize = 9;
const SHORT: usize = 3;

pub(super) struct ByProducts<'a>(pub(super) Gram<'a>);

/// Up to a vector of entries in one row of a triangle.
struct Run<'a, V> {
    entries: Range<usize>,
    /// The feature of that row, and those of the entries side by side.
    one: &'a Block<f64>,
    others: &'a Block<V>,
}

impl WithSimd for ByProducts<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let (Gram { triangles, columns, weights }, lanes) = (self.0, S::F64_LANES);
        let mut panels = vec![[S::f64s::zeroed(); BLOCK_ROWS]; columns.len().div_ceil(lanes)];
        for (panel, columns) in panels.iter_mut().zip(columns.chunks(lanes)) {
            for (lane, column) in columns.iter().enumerate() {
                for (line, &value) in cast_slice_mut(panel).chunks_exact_mut(lanes).zip(column) {
                    line[lane] = value;
                    one_at_a_time();
                }
            }
        }
        let mut runs = Vec::with_capacity(columns.len() * panels.len());
        for (row, one) in columns.iter().enumerate() {
            let end = triangle(row + 1);
            for (start, others) in (triangle(row)..end).step_by(lanes).zip(&panels) {
                runs.push(Run { entries: start..end.min(start + lanes), one, others });
            }
        }
        let size = triangle(columns.len());
        let tall = if S::REGISTER_COUNT >= 32 { weights.len() - weights.len() % TALL } else { 0 };
        let (first, rest) = triangles.split_at_mut(tall * size);
        for runs in runs.chunks(RUNS) {
            add_runs::<S, TALL>(simd, (first, size), &weights[..tall], runs);
            add_runs::<S, SHORT>(simd, (rest, size), &weights[tall..], runs);
        }
    }
}

/// Adds to these runs of all triangles, which each have `size` numbers.
#[inline(always)]
fn add_runs<S: Simd, const HEIGHT: usize>(
    simd: S,
    (triangles, size): (&mut [f64], usize),
    weights: &[Block<f64>],
    runs: &[Run<'_, S::f64s>],
) {
    // A tile that hangs over the runs or the triangles repeats the first.
    let mut features = [(runs[0].one, runs[0].others); RUNS];
    features.iter_mut().zip(runs).for_each(|(own, run)| *own = (run.one, run.others));
    for (triangles, weights) in triangles.chunks_mut(HEIGHT * size).zip(weights.chunks(HEIGHT)) {
        let mut factors = [&weights[0]; HEIGHT];
        for (factor, weights, sums) in izip!(&mut factors, weights, triangles.chunks(size)) {
            *factor = weights;
            for bytes in (0..=RUNS * size_of::<S::f64s>()).step_by(CACHE_LINE) {
                prefetch(sums[runs[0].entries.start..].as_ptr().wrapping_byte_add(bytes));
            }
        }
        let mut tile = [[S::f64s::zeroed(); RUNS]; HEIGHT];
        for row in 0..BLOCK_ROWS {
            let mut products = [S::f64s::zeroed(); RUNS];
            for (product, (one, others)) in products.iter_mut().zip(features) {
                *product = simd.mul_f64s(simd.splat_f64s(one[row]), others[row]);
            }
            for (sums, factors) in tile.iter_mut().zip(factors) {
                for (sum, product) in sums.iter_mut().zip(products) {
                    *sum = simd.mul_add_e_f64s(simd.splat_f64s(factors[row]), product, *sum);
                }
            }
        }
        let tile = { tile };
        for (at, run) in runs.iter().enumerate() {
            for (sums, more) in triangles.chunks_exact_mut(size).zip(&tile) {
                match S::as_mut_simd_f64s(&mut sums[run.entries.clone()]) {
                    ([whole], _) => *whole = simd.add_f64s(*whole, more[at]),
                    (_, part) => add_scaled(part, 1.0, cast_slice(&more[at..])),
                }
            }
        }
    }
}
