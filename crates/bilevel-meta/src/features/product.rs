//! A matrix product whose left side is read in place, through tables of offsets. So a convolution needs
//! no matrix of patches, forward or backward.

use aligned_vec::AVec;
use bilevel_host::processor::{CACHE_LINE, prefetch};
use bytemuck::{Pod, Zeroable};
use num_traits::Float;
use pulp::{Arch, Simd, WithSimd};

pub(super) trait Real: Float + Pod + Send + Sync + std::ops::AddAssign + Into<f64> {
    type Lanes<S: Simd>: Pod;

    /// The nearest number.
    fn of(value: f64) -> Self;
    /// `factor * lanes + sum`, fused where the processor can.
    fn add_scaled<S: Simd>(simd: S, sum: &mut Self::Lanes<S>, factor: Self, lanes: Self::Lanes<S>);
}

macro_rules! impl_real {
    ($real:ty, $lanes:ident, $splat:ident, $mul_add:ident) => {
        impl Real for $real {
            type Lanes<S: Simd> = S::$lanes;

            #[inline(always)]
            fn of(value: f64) -> Self {
                value as Self
            }
            #[inline(always)]
            fn add_scaled<S: Simd>(simd: S, sum: &mut S::$lanes, factor: Self, lanes: S::$lanes) {
                *sum = simd.$mul_add(simd.$splat(factor), lanes, *sum);
            }
        }
    };
}

impl_real!(f32, f32s, splat_f32s, mul_add_e_f32s);
impl_real!(f64, f64s, splat_f64s, mul_add_e_f64s);

/// A matrix, row by row, whose rows are padded with zeros to whole cache lines.
pub(super) struct Padded<T> {
    pub(super) values: AVec<T>,
    columns: usize,
    pub(super) stride: usize,
}

impl<T: Real> Padded<T> {
    pub(super) fn zeros(rows: usize, columns: usize) -> Self {
        let stride = columns.next_multiple_of(CACHE_LINE / size_of::<T>());
        let mut values = AVec::new(CACHE_LINE);
        values.resize(rows * stride, T::zero());
        Self { values, columns, stride }
    }

    pub(super) fn rows_mut(&mut self) -> impl Iterator<Item = &mut [T]> {
        self.values.chunks_mut(self.stride).map(|row| &mut row[..self.columns])
    }
}

/// Entry (i, k) is `values[rows[i] + columns[k]]`.
#[derive(Clone, Copy)]
pub(super) struct Scattered<'a, T> {
    pub(super) values: &'a [T],
    pub(super) rows: &'a [usize],
    pub(super) columns: &'a [usize],
}

/// Memory that is wanted next, which a product fetches into the cache as it goes.
#[derive(Clone, Copy)]
pub(super) struct Ahead(*const u8, usize);

/// What is fetched in place of nothing, since an address that is not mapped would be looked up every time.
static IDLE: u8 = 0;

impl Ahead {
    pub(super) const NOTHING: Self = Self(&raw const IDLE, 0);

    /// So many values from `first` on, as far as there are any.
    pub(super) fn of<T>(values: &[T], first: usize, count: usize) -> Self {
        match values.get(first..) {
            Some(rest @ [_, ..]) => {
                Self(rest.as_ptr().cast(), size_of::<T>() * count.min(rest.len()))
            }
            _ => Self::NOTHING,
        }
    }

    /// The room for so many more values, as far as there is any.
    pub(super) fn spare<T>(values: &AVec<T>, count: usize) -> Self {
        match count.min(values.capacity() - values.len()) {
            0 => Self::NOTHING,
            count => Self(values.as_ptr_range().end.cast(), size_of::<T>() * count),
        }
    }
}

/// Adds row i of `left right` to the sums from `starts[i]` on. Each entry is summed in order.
pub(super) fn add_product<T: Real>(
    sums: &mut [T],
    starts: &[usize],
    left: Scattered<'_, T>,
    right: &Padded<T>,
    ahead: [Ahead; 2],
) {
    Arch::new().dispatch(Product { sums, starts: &starts[..left.rows.len()], left, right, ahead });
}

struct Product<'a, T> {
    sums: &'a mut [T],
    starts: &'a [usize],
    left: Scattered<'a, T>,
    right: &'a Padded<T>,
    ahead: [Ahead; 2],
}

impl<T: Real> WithSimd for Product<'_, T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        let (vectors, mut first) = (self.right.columns.div_ceil(lanes::<S, T>()), 0);
        // Each strip has the widest tiles whose sums fit in the registers.
        while first < vectors {
            first += match (vectors - first, S::REGISTER_COUNT >= 32) {
                (4.., true) => self.strip::<S, 6, 4>(simd, first),
                (2.., true) => self.strip::<S, 9, 2>(simd, first),
                (2.., false) => self.strip::<S, 6, 2>(simd, first),
                _ => self.strip::<S, 8, 1>(simd, first),
            };
            self.ahead = [Ahead::NOTHING; 2];
        }
    }
}

const fn lanes<S: Simd, T: Real>() -> usize {
    size_of::<T::Lanes<S>>() / size_of::<T>()
}

impl<T: Real> Product<'_, T> {
    /// Does so many vectors of every row, and returns their number.
    #[inline(always)]
    fn strip<S: Simd, const ROWS: usize, const VECTORS: usize>(
        &mut self,
        simd: S,
        first: usize,
    ) -> usize {
        let (Self { sums, starts, left, right, ahead }, lanes) = (self, lanes::<S, T>());
        let vectors: &[T::Lanes<S>] = bytemuck::cast_slice(&right.values);
        let reach = left.columns.iter().max().map_or(0, |last| last + 1);
        let width = (right.columns - first * lanes).min(VECTORS * lanes);
        // The tiles fetch from the two in turn, by one step for each term.
        let steps = (left.rows.len().div_ceil(ROWS) * left.columns.len()).div_ceil(2).max(1);
        let mut turns =
            ahead.map(|Ahead(start, bytes)| (start, bytes.div_ceil(steps).min(CACHE_LINE)));
        for (rows, starts) in left.rows.chunks(ROWS).zip(starts.chunks(ROWS)) {
            let (mut next, pace) = turns[0];
            // A tile that hangs over the end repeats the last row.
            let mut own = [left.values; ROWS];
            for row in 0..ROWS {
                own[row] = &left.values[rows[row.min(rows.len() - 1)]..][..reach];
            }
            let mut tile = [[T::Lanes::<S>::zeroed(); VECTORS]; ROWS];
            for (&column, other) in
                left.columns.iter().zip(vectors.chunks_exact(right.stride / lanes))
            {
                prefetch(next);
                next = next.wrapping_add(pace);
                let other = &other[first..first + VECTORS];
                for row in 0..ROWS {
                    for at in 0..VECTORS {
                        T::add_scaled(simd, &mut tile[row][at], own[row][column], other[at]);
                    }
                }
            }
            turns = [turns[1], (next, pace)];
            for (vectors, &start) in { tile }.iter().zip(starts) {
                let sums = &mut sums[start + first * lanes..][..width];
                if width == VECTORS * lanes {
                    for (sums, &term) in sums.chunks_exact_mut(lanes).zip(vectors) {
                        let mut sum = bytemuck::pod_read_unaligned(bytemuck::cast_slice(sums));
                        T::add_scaled(simd, &mut sum, T::one(), term);
                        sums.copy_from_slice(bytemuck::cast_slice(&[sum]));
                    }
                } else {
                    add(sums, bytemuck::cast_slice(vectors));
                }
            }
        }
        VECTORS
    }
}

#[inline(always)]
pub(super) fn add<T: Real>(sums: &mut [T], terms: &[T]) {
    sums.iter_mut().zip(terms).for_each(|(sum, &term)| *sum += term);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_instruction_set_gives_each_entry_of_each_shape() {
        let (sets, ahead) = (bilevel_host::processor::instruction_sets(), [Ahead::NOTHING; 2]);
        let values = Vec::from_iter((0..200).map(|at| (at * at % 17) as f32));
        for (count, width) in [(1, 1), (5, 16), (7, 33), (13, 64), (17, 115)] {
            let rows = Vec::from_iter((0..count).map(|row| 7 * row));
            let starts = Vec::from_iter((0..count).map(|row| row * width));
            let left = Scattered { values: &values, rows: &rows, columns: &[40, 0, 3] };
            let mut right = Padded::zeros(3, width);
            right
                .rows_mut()
                .enumerate()
                .for_each(|(k, row)| row.copy_from_slice(&values[k..][..width]));
            let entry = |at: usize| {
                let term =
                    |k: usize| values[rows[at / width] + left.columns[k]] * values[k + at % width];
                1.0 + (0..3).map(term).sum::<f32>()
            };
            for arch in &sets {
                let mut sums = vec![1.0; count * width];
                arch.dispatch(Product {
                    sums: &mut sums,
                    starts: &starts,
                    left,
                    right: &right,
                    ahead,
                });
                assert_eq!(sums, Vec::from_iter((0..count * width).map(entry)), "{arch:?}");
            }
        }
    }
}
