//! An agent's rows as the kernel stores them, with the two products of a block.

use std::sync::Arc;

use pulp::Simd;

use super::columns::{Affine, Columns};
use super::{sparse, tiles};
use crate::data::{Dataset, SparseRows};
use crate::real::{BLOCK_ROWS, Block, Real};

pub(super) enum Storage<T> {
    /// Bytes, read in place from the data set that all agents share.
    Pixels(Dataset),
    Dense(Vec<T>),
    Sparse(SparseRows<T>),
}

pub(super) struct Matrix<T> {
    pub(super) storage: Storage<T>,
    pub(super) rows: usize,
    pub(super) features: usize,
    pub(super) affine: Arc<Affine>,
}

impl<T: Real> Matrix<T> {
    /// The stored numbers of a typical row.
    pub(super) fn row_size(&self) -> usize {
        match &self.storage {
            Storage::Sparse(sparse) => sparse.nonzeros() / self.rows.max(1),
            _ => self.features,
        }
    }

    /// `outputs[c][r] = weights[c] . row r` for a block of rows. The rows `ahead` are prefetched.
    #[inline(always)]
    pub(super) fn forward<S: Simd>(
        &self,
        simd: S,
        rows: &[u32],
        ahead: &[u32],
        weights: &Columns<T>,
        outputs: &mut [Block<T>],
    ) {
        let width = self.features;
        match &self.storage {
            Storage::Pixels(images) => {
                let row = |row: usize| images.pixels_from(row);
                let (rows, ahead) = (gather(rows, row), gather(ahead, row));
                tiles::forward(simd, &rows, &ahead, width, weights, outputs);
            }
            Storage::Dense(values) => {
                let row = |row: usize| &values[row * width..];
                let (rows, ahead) = (gather(rows, row), gather(ahead, row));
                tiles::forward(simd, &rows, &ahead, width, weights, outputs);
            }
            Storage::Sparse(matrix) => sparse::forward(matrix, rows, weights, outputs),
        }
        for (outputs, &constant) in outputs.iter_mut().zip(&weights.constants) {
            outputs[..rows.len()].iter_mut().for_each(|output| *output += T::from_f64(constant));
            outputs[rows.len()..].fill(T::zero());
        }
    }

    /// `sums[c] += sum over r of coefficients[c][r] * row r`.
    #[inline(always)]
    pub(super) fn backward<S: Simd>(
        &self,
        simd: S,
        rows: &[u32],
        coefficients: &[Block<T>],
        sums: &mut Columns<T>,
    ) {
        let width = self.features;
        match &self.storage {
            Storage::Pixels(images) => {
                let rows = gather(rows, |row| images.pixels_from(row));
                tiles::backward(simd, &rows, width, coefficients, sums);
            }
            Storage::Dense(values) => {
                let rows = gather(rows, |row| &values[row * width..]);
                tiles::backward(simd, &rows, width, coefficients, sums);
            }
            Storage::Sparse(matrix) => sparse::backward(matrix, rows, coefficients, sums),
        }
        for (constant, coefficients) in sums.constants.iter_mut().zip(coefficients) {
            *constant += sum(&coefficients[..rows.len()]).as_f64();
        }
    }
}

#[inline(always)]
fn gather<'a, E>(rows: &[u32], start_of: impl Fn(usize) -> &'a [E]) -> tiles::Rows<'a, E> {
    let mut starts = [&[][..]; BLOCK_ROWS];
    starts.iter_mut().zip(rows).for_each(|(start, &row)| *start = start_of(row as usize));
    tiles::Rows { starts, count: rows.len() }
}

/// A sum in a fixed order that vectorizes.
#[inline(always)]
fn sum<T: Real>(values: &[T]) -> T {
    let (groups, rest) = values.as_chunks::<8>();
    let lanes = groups
        .iter()
        .fold([T::zero(); 8], |sums, group| std::array::from_fn(|lane| sums[lane] + group[lane]));
    lanes.iter().chain(rest).fold(T::zero(), |sum, &value| sum + value)
}
