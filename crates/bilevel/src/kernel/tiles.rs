//! The two products of a dense block, in tiles that fill the vector registers.
//!
//! Everything is inlined, so that it is compiled for the instruction set of the caller. The plain
//! index loops have constant bounds and unroll into registers.
#![expect(clippy::needless_range_loop, reason = "a tile is indexed by row and by column alike")]

use bytemuck::Zeroable;
use pulp::Simd;

use super::columns::Columns;
use super::real::{Element, Real};
use super::{BLOCK_ROWS, Block};

/// Columns in a tile. With 2 rows that is 10 sums in 16 registers, and with 4 it is 20 in 32.
const TILE_COLUMNS: usize = 5;

/// The rows of a block, each as a slice that starts with it and runs on past its end.
pub(super) struct Rows<'a, E> {
    pub(super) starts: [&'a [E]; BLOCK_ROWS],
    pub(super) count: usize,
}

/// Calls `tile::<.., LONG, COLUMNS>` with the largest shape whose sums fit in the registers.
macro_rules! widest_tile {
    ($columns:expr, $tile:ident $arguments:tt) => {
        match ($columns, S::REGISTER_COUNT >= 32) {
            (1, _) => $tile::<S, T, E, 4, 1> $arguments,
            (2, _) => $tile::<S, T, E, 4, 2> $arguments,
            (3, _) => $tile::<S, T, E, 4, 3> $arguments,
            (4, false) => $tile::<S, T, E, 2, 4> $arguments,
            (4, true) => $tile::<S, T, E, 4, 4> $arguments,
            (_, false) => $tile::<S, T, E, 2, TILE_COLUMNS> $arguments,
            (_, true) => $tile::<S, T, E, 4, TILE_COLUMNS> $arguments,
        }
    };
}

#[inline(always)]
const fn lanes<S: Simd, T: Real>() -> usize {
    size_of::<T::Lanes<S>>() / size_of::<T>()
}

/// Widens one vector's worth of stored features.
#[inline(always)]
fn load<S: Simd, T: Real, E: Element<T>>(stored: &[E]) -> T::Lanes<S> {
    let mut vector = T::Lanes::<S>::zeroed();
    let values: &mut [T] = bytemuck::cast_slice_mut(std::slice::from_mut(&mut vector));
    for lane in 0..lanes::<S, T>() {
        values[lane] = stored[lane].widen();
    }
    vector
}

/// `outputs[c][r] = weights[c] . rows[r]`.
#[inline(always)]
pub(super) fn forward<S: Simd, T: Real, E: Element<T>>(
    simd: S,
    rows: &Rows<'_, E>,
    ahead: &Rows<'_, E>,
    width: usize,
    weights: &Columns<T>,
    outputs: &mut [Block<T>],
) {
    let stride = weights.stride / lanes::<S, T>();
    let weights: &[T::Lanes<S>] = bytemuck::cast_slice(&weights.values);
    // Each group of columns fetches its share of the next block, which spreads out the misses.
    let share = width.div_ceil(outputs.len().div_ceil(TILE_COLUMNS));
    for (group, outputs) in outputs.chunks_mut(TILE_COLUMNS).enumerate() {
        let weights = &weights[group * TILE_COLUMNS * stride..];
        let fetched = (group * share).min(width)..((group + 1) * share).min(width);
        widest_tile!(
            outputs.len(),
            forward_tiles(simd, rows, (ahead, fetched), width, weights, stride, outputs)
        );
    }
}

#[inline(always)]
fn forward_tiles<S: Simd, T: Real, E: Element<T>, const ROWS: usize, const COLUMNS: usize>(
    simd: S,
    rows: &Rows<'_, E>,
    (ahead, fetched): (&Rows<'_, E>, std::ops::Range<usize>),
    width: usize,
    weights: &[T::Lanes<S>],
    stride: usize,
    outputs: &mut [Block<T>],
) {
    let lanes = lanes::<S, T>();
    let vectors = width.div_ceil(lanes);
    let mut columns = [weights; COLUMNS];
    for column in 0..COLUMNS {
        columns[column] = &weights[column * stride..][..vectors];
    }
    for first in (0..rows.count).step_by(ROWS) {
        let mut tile = [&[][..]; ROWS];
        for row in 0..ROWS {
            // A tile that hangs over the block's end repeats the last row.
            tile[row] = &rows.starts[(first + row).min(rows.count - 1)][..vectors * lanes];
            if first + row < ahead.count {
                prefetch(&ahead.starts[first + row][fetched.clone()]);
            }
        }
        let mut sums = [[T::Lanes::<S>::zeroed(); ROWS]; COLUMNS];
        for at in 0..vectors {
            let mut features = [T::Lanes::<S>::zeroed(); ROWS];
            for row in 0..ROWS {
                features[row] = load::<S, T, E>(&tile[row][at * lanes..][..lanes]);
            }
            for column in 0..COLUMNS {
                let weight = columns[column][at];
                for row in 0..ROWS {
                    sums[column][row] =
                        T::mul_add_lanes(simd, weight, features[row], sums[column][row]);
                }
            }
        }
        for column in 0..COLUMNS {
            for row in 0..ROWS {
                outputs[column][first + row] = T::sum_lanes(simd, sums[column][row]);
            }
        }
    }
}

/// `sums[c] += sum over r of coefficients[c][r] * rows[r]`.
#[inline(always)]
pub(super) fn backward<S: Simd, T: Real, E: Element<T>>(
    simd: S,
    rows: &Rows<'_, E>,
    width: usize,
    coefficients: &[Block<T>],
    sums: &mut Columns<T>,
) {
    let stride = sums.stride / lanes::<S, T>();
    let vectors = width.div_ceil(lanes::<S, T>());
    let sums: &mut [T::Lanes<S>] = bytemuck::cast_slice_mut(&mut sums.values);
    for (coefficients, sums) in
        coefficients.chunks(TILE_COLUMNS).zip(sums.chunks_mut(TILE_COLUMNS * stride))
    {
        widest_tile!(
            coefficients.len(),
            backward_tiles(simd, rows, vectors, coefficients, sums, stride)
        );
    }
}

#[inline(always)]
fn backward_tiles<S: Simd, T: Real, E: Element<T>, const VECTORS: usize, const COLUMNS: usize>(
    simd: S,
    rows: &Rows<'_, E>,
    vectors: usize,
    coefficients: &[Block<T>],
    sums: &mut [T::Lanes<S>],
    stride: usize,
) {
    let whole = vectors - vectors % VECTORS;
    for first in (0..whole).step_by(VECTORS) {
        backward_tile::<S, T, E, VECTORS, COLUMNS>(simd, rows, first, coefficients, sums, stride);
    }
    for first in whole..vectors {
        backward_tile::<S, T, E, 1, COLUMNS>(simd, rows, first, coefficients, sums, stride);
    }
}

#[inline(always)]
fn backward_tile<S: Simd, T: Real, E: Element<T>, const VECTORS: usize, const COLUMNS: usize>(
    simd: S,
    rows: &Rows<'_, E>,
    first: usize,
    coefficients: &[Block<T>],
    sums: &mut [T::Lanes<S>],
    stride: usize,
) {
    let lanes = lanes::<S, T>();
    let coefficients = &coefficients[..COLUMNS];
    let mut tile = [[T::Lanes::<S>::zeroed(); VECTORS]; COLUMNS];
    for row in 0..rows.count.min(BLOCK_ROWS) {
        let stored = &rows.starts[row][first * lanes..(first + VECTORS) * lanes];
        let mut features = [T::Lanes::<S>::zeroed(); VECTORS];
        for at in 0..VECTORS {
            features[at] = load::<S, T, E>(&stored[at * lanes..][..lanes]);
        }
        for column in 0..COLUMNS {
            let coefficient = T::splat(simd, coefficients[column][row]);
            for at in 0..VECTORS {
                tile[column][at] =
                    T::mul_add_lanes(simd, coefficient, features[at], tile[column][at]);
            }
        }
    }
    for column in 0..COLUMNS {
        let sums = &mut sums[column * stride + first..][..VECTORS];
        for at in 0..VECTORS {
            sums[at] = T::add_lanes(simd, sums[at], tile[column][at]);
        }
    }
}

/// Asks for these values to be brought into cache. A batch's rows are scattered, so the processor
/// cannot guess them.
#[inline(always)]
fn prefetch<E>(values: &[E]) {
    #[cfg(target_arch = "x86_64")]
    if let Some(sse) = pulp::core_arch::x86::Sse::try_new() {
        for line in values.chunks(64 / size_of::<E>()) {
            sse._mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(line.as_ptr().cast());
        }
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = values;
}
