//! The two products of a dense block, in tiles that fill the vector registers.
//!
//! Everything is inlined, so that it is compiled for the instruction set of the caller. The plain
//! index loops have constant bounds and unroll into registers.
#![expect(clippy::needless_range_loop, reason = "a tile is indexed by row and by column alike")]

use std::marker::PhantomData;

use bytemuck::Zeroable;
use pulp::Simd;

use super::columns::Columns;
use super::lanes;
use super::rows::Rows;
use crate::real::{BLOCK_ROWS, Block, Element, Real};

/// The most columns in a tile. With 2 rows that is 12 sums in 16 registers, and with 4, 24 in 32.
const TILE_COLUMNS: usize = 6;
/// Room for a tile's sums, in a number that the lanes of any vector divide.
const MOST_SUMS: usize = 32;

/// Calls a method of [`Tiles`] with the lanes of a vector as a constant, which lets a row be a slice
/// of vectors and takes the bounds checks out of the inner loop.
macro_rules! with_lanes {
    ($simd:expr, $sizes:expr, $method:ident $arguments:tt) => {
        with_lanes!(@ $simd, $sizes, $method $arguments, 16 8 4 2)
    };
    (@ $simd:expr, $sizes:expr, $method:ident $arguments:tt, $($lanes:literal)+) => {
        $(if const { size_of::<T::Lanes<S>>() == $lanes * size_of::<T>() } {
            Tiles::<S, T, $lanes>::new($simd, $sizes).$method $arguments
        } else)+ {
            Tiles::<S, T, 1>::new($simd, $sizes).$method $arguments
        }
    };
}

/// Calls a method with the longest tile of this many columns whose sums fit in the registers.
macro_rules! longest_tile {
    ($columns:expr, $tiles:ident.$method:ident $arguments:tt) => {
        // Each pair is the tile's length with 16 registers, and its columns. With 32 it is 4.
        longest_tile!(@ $columns, $tiles.$method $arguments, (4, 1) (4, 2) (3, 3) (2, 4) (2, 5) (2, 6))
    };
    (@ $columns:expr, $tiles:ident.$method:ident $arguments:tt, $(($length:literal, $count:literal))+) => {
        match $columns {
            $($count => if const { S::REGISTER_COUNT >= 32 } {
                $tiles.$method::<E, 4, $count> $arguments
            } else {
                $tiles.$method::<E, $length, $count> $arguments
            },)+
            _ => unreachable!("groups have 1 to {TILE_COLUMNS} columns"),
        }
    };
}

/// The columns in each of the fewest groups that fit a tile, made as even as can be.
#[inline(always)]
fn group_size(columns: usize) -> usize {
    columns.div_ceil(columns.div_ceil(TILE_COLUMNS))
}

/// `outputs[c][r] = weights[c] . rows[r]`.
#[inline(always)]
pub(super) fn forward<S: Simd, T: Real, E: Element<T>>(
    simd: S,
    rows: &mut Rows<'_, E>,
    weights: &Columns<T>,
    outputs: &mut [Block<T>],
) {
    with_lanes!(simd, [rows.width, weights.stride], forward(rows, weights, outputs));
}

/// `sums[c] += sum over r of coefficients[c][r] * rows[r]`.
#[inline(always)]
pub(super) fn backward<S: Simd, T: Real, E: Element<T>>(
    simd: S,
    rows: &mut Rows<'_, E>,
    coefficients: &[Block<T>],
    sums: &mut Columns<T>,
) {
    with_lanes!(simd, [rows.width, sums.stride], backward(rows, coefficients, sums));
}

#[derive(Clone, Copy)]
struct Tiles<S, T, const LANES: usize> {
    simd: S,
    /// The vectors that cover a row.
    vectors: usize,
    /// The vectors from one column to the next.
    stride: usize,
    real: PhantomData<T>,
}

impl<S: Simd, T: Real, const LANES: usize> Tiles<S, T, LANES> {
    #[inline(always)]
    fn new(simd: S, [width, stride]: [usize; 2]) -> Self {
        Self { simd, vectors: width.div_ceil(LANES), stride: stride / LANES, real: PhantomData }
    }

    #[inline(always)]
    fn widen<E: Element<T>>(stored: &[E; LANES]) -> T::Lanes<S> {
        let mut vector = T::Lanes::<S>::zeroed();
        let values: &mut [T] = bytemuck::cast_slice_mut(std::slice::from_mut(&mut vector));
        for lane in 0..LANES {
            values[lane] = stored[lane].widen();
        }
        vector
    }

    #[inline(always)]
    fn forward<E: Element<T>>(
        self,
        rows: &mut Rows<'_, E>,
        weights: &Columns<T>,
        outputs: &mut [Block<T>],
    ) {
        let weights: &[T::Lanes<S>] = bytemuck::cast_slice(&weights.values);
        let size = group_size(outputs.len());
        // Each group sweeps the block forward and backward. The last sweep is left for what is late.
        let groups = outputs.len().div_ceil(size);
        rows.set_pace(2 * groups - 1, 4 * LANES);
        for (group, outputs) in outputs.chunks_mut(size).enumerate() {
            let weights = &weights[group * size * self.stride..];
            longest_tile!(
                outputs.len(),
                self.forward_group(rows, weights, outputs, [group, groups])
            );
        }
    }

    #[inline(always)]
    fn forward_group<E: Element<T>, const ROWS: usize, const COLUMNS: usize>(
        self,
        rows: &mut Rows<'_, E>,
        weights: &[T::Lanes<S>],
        outputs: &mut [Block<T>],
        sweep: [usize; 2],
    ) {
        let mut columns = [weights; COLUMNS];
        for column in 0..COLUMNS {
            columns[column] = &weights[column * self.stride..][..self.vectors];
        }
        let (outputs, mut cursor) = (&mut outputs[..COLUMNS], rows.cursor);
        for first in (0..rows.count).step_by(ROWS) {
            rows.fetch_for_tile(first..first + ROWS, sweep);
            // A tile that hangs over the rows repeats the last, and is moved back if it would leave the block.
            let first = first.min(BLOCK_ROWS - ROWS);
            let at_row = |row: usize| (first + row).min(rows.count - 1);
            let mut tile: [&[[E; LANES]]; ROWS] = [&[]; ROWS];
            for row in 0..ROWS {
                tile[row] = &rows.starts[at_row(row)].as_chunks().0[..self.vectors];
            }
            let mut sums = [[T::Lanes::<S>::zeroed(); ROWS]; COLUMNS];
            for at in 0..self.vectors {
                rows.fetch(&mut cursor);
                let mut features = [T::Lanes::<S>::zeroed(); ROWS];
                for row in 0..ROWS {
                    features[row] = Self::widen(&tile[row][at]);
                }
                for column in 0..COLUMNS {
                    let weight = columns[column][at];
                    for row in 0..ROWS {
                        sums[column][row] =
                            T::mul_add_lanes(self.simd, weight, features[row], sums[column][row]);
                    }
                }
            }
            let mut all = [T::Lanes::<S>::zeroed(); MOST_SUMS];
            all[..COLUMNS * ROWS].copy_from_slice(sums.as_flattened());
            lanes::total_each::<S, T, MOST_SUMS>(self.simd, &mut all);
            let totals: &[[T; ROWS]] = bytemuck::cast_slice(&all).as_chunks().0;
            for column in 0..COLUMNS {
                outputs[column][first..][..ROWS].copy_from_slice(&totals[column]);
            }
        }
        rows.cursor = cursor;
    }

    #[inline(always)]
    fn backward<E: Element<T>>(
        self,
        rows: &mut Rows<'_, E>,
        coefficients: &[Block<T>],
        sums: &mut Columns<T>,
    ) {
        let sums: &mut [T::Lanes<S>] = bytemuck::cast_slice_mut(&mut sums.values);
        let size = group_size(coefficients.len());
        for (coefficients, sums) in
            coefficients.chunks(size).zip(sums.chunks_mut(size * self.stride))
        {
            longest_tile!(coefficients.len(), self.backward_group(rows, coefficients, sums));
        }
    }

    #[inline(always)]
    fn backward_group<E: Element<T>, const VECTORS: usize, const COLUMNS: usize>(
        self,
        rows: &mut Rows<'_, E>,
        coefficients: &[Block<T>],
        sums: &mut [T::Lanes<S>],
    ) {
        let whole = self.vectors - self.vectors % VECTORS;
        for first in (0..whole).step_by(VECTORS) {
            self.backward_tile::<E, VECTORS, COLUMNS>(rows, first, coefficients, sums);
        }
        for first in whole..self.vectors {
            self.backward_tile::<E, 1, COLUMNS>(rows, first, coefficients, sums);
        }
    }

    #[inline(always)]
    fn backward_tile<E: Element<T>, const VECTORS: usize, const COLUMNS: usize>(
        self,
        rows: &mut Rows<'_, E>,
        first: usize,
        coefficients: &[Block<T>],
        sums: &mut [T::Lanes<S>],
    ) {
        let (coefficients, mut cursor) = (&coefficients[..COLUMNS], rows.cursor);
        let mut tile = [[T::Lanes::<S>::zeroed(); VECTORS]; COLUMNS];
        for row in 0..rows.count.min(BLOCK_ROWS) {
            rows.fetch(&mut cursor);
            let stored = rows.starts[row][first * LANES..(first + VECTORS) * LANES].as_chunks().0;
            let mut features = [T::Lanes::<S>::zeroed(); VECTORS];
            for at in 0..VECTORS {
                features[at] = Self::widen(&stored[at]);
            }
            for column in 0..COLUMNS {
                let coefficient = T::splat(self.simd, coefficients[column][row]);
                for at in 0..VECTORS {
                    tile[column][at] =
                        T::mul_add_lanes(self.simd, coefficient, features[at], tile[column][at]);
                }
            }
        }
        rows.cursor = cursor;
        for column in 0..COLUMNS {
            let sums = &mut sums[column * self.stride + first..][..VECTORS];
            for at in 0..VECTORS {
                sums[at] = T::add_lanes(self.simd, sums[at], tile[column][at]);
            }
        }
    }
}
