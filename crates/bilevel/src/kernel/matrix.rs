//! An agent's rows as the kernel stores them, with the two products of a block.

use pulp::Simd;

use super::columns::{Affine, Columns, stride};
use super::packed::{self, Packed};
use super::rows::Rows;
use super::{sparse, tiles};
use crate::cache::Aligned;
use crate::data::{Dataset, SparseRows};
use crate::real::{Block, MAX_LANES, Real};

pub(super) enum Storage<T> {
    /// Bytes, read in place from the data set that all agents share.
    Pixels(Dataset),
    Packed(Packed),
    Dense(Aligned<T>),
    Sparse(SparseRows<T>),
}

pub(super) struct Matrix<T> {
    pub(super) storage: Storage<T>,
    pub(super) rows: usize,
    /// Those that it has a place for in a column.
    pub(super) features: usize,
    pub(super) affine: Affine,
}

impl<T: Real> Matrix<T> {
    /// The stored numbers of a typical row.
    pub(super) fn row_size(&self) -> usize {
        match &self.storage {
            Storage::Sparse(sparse) => sparse.nonzeros() / self.rows.max(1),
            Storage::Packed(packed) => packed.row_size(),
            _ => self.features,
        }
    }

    pub(super) fn sparse(&self) -> Option<&SparseRows<T>> {
        if let Storage::Sparse(rows) = &self.storage { Some(rows) } else { None }
    }

    /// Room for its weights or sums.
    pub(super) fn columns(&self) -> Columns<T> {
        let mut columns = Columns::new(0);
        self.shape(&mut columns);
        columns
    }

    /// Makes such room of what another has used.
    pub(super) fn shape(&self, columns: &mut Columns<T>) {
        (columns.stride, columns.rare) = (stride(self.features), self.affine.rare.len());
    }

    /// A block of rows. While it is multiplied, the rows `ahead` are fetched into cache.
    #[inline(always)]
    pub(super) fn block<'a>(&'a self, rows: &'a [u32], ahead: &[u32]) -> RowBlock<'a, T> {
        let (width, padded) = (self.features, self.features.next_multiple_of(MAX_LANES));
        let stored = match &self.storage {
            Storage::Pixels(images) => Stored::Pixels(Rows::new(rows, ahead, width, |row| {
                &images.pixels_from(row)[..padded]
            })),
            Storage::Packed(images) => {
                Stored::Packed(Rows::new(rows, ahead, images.width, |row| images.row(row)))
            }
            Storage::Dense(values) => {
                Stored::Dense(Rows::new(rows, ahead, width, |row| &values[row * width..][..padded]))
            }
            Storage::Sparse(matrix) => Stored::Sparse(matrix),
        };
        RowBlock { rows, stored }
    }
}

pub(super) struct RowBlock<'a, T> {
    rows: &'a [u32],
    stored: Stored<'a, T>,
}

enum Stored<'a, T> {
    Pixels(Rows<'a, u8>),
    Packed(Rows<'a, u8>),
    Dense(Rows<'a, T>),
    Sparse(&'a SparseRows<T>),
}

impl<T: Real> RowBlock<'_, T> {
    /// For a block that was not ahead of another.
    #[inline(always)]
    pub(super) fn fetch(&self) {
        match &self.stored {
            Stored::Pixels(rows) | Stored::Packed(rows) => rows.fetch_own(),
            Stored::Dense(rows) => rows.fetch_own(),
            Stored::Sparse(_) => {}
        }
    }

    /// `outputs[c][r] = weights[c] . row r`.
    #[inline(always)]
    pub(super) fn forward<S: Simd>(
        &mut self,
        simd: S,
        weights: &Columns<T>,
        outputs: &mut [Block<T>],
    ) {
        match &mut self.stored {
            Stored::Pixels(rows) | Stored::Packed(rows) => {
                tiles::forward(simd, rows, weights, outputs)
            }
            Stored::Dense(rows) => tiles::forward(simd, rows, weights, outputs),
            Stored::Sparse(matrix) => sparse::forward(matrix, self.rows, weights, outputs),
        }
        if let Stored::Packed(rows) = &self.stored {
            packed::forward(simd, rows, weights, outputs);
        }
        for (outputs, &constant) in outputs.iter_mut().zip(&weights.constants) {
            let (used, unused) = outputs.split_at_mut(self.rows.len());
            used.iter_mut().for_each(|output| *output += T::from_f64(constant));
            unused.fill(T::zero());
        }
    }

    /// `sums[c] += sum over r of coefficients[c][r] * row r`.
    #[inline(always)]
    pub(super) fn backward<S: Simd>(
        &mut self,
        simd: S,
        coefficients: &[Block<T>],
        sums: &mut Columns<T>,
    ) {
        match &mut self.stored {
            Stored::Pixels(rows) | Stored::Packed(rows) => {
                tiles::backward(simd, rows, coefficients, sums)
            }
            Stored::Dense(rows) => tiles::backward(simd, rows, coefficients, sums),
            Stored::Sparse(matrix) => sparse::backward(matrix, self.rows, coefficients, sums),
        }
        if let Stored::Packed(rows) = &self.stored {
            packed::backward(simd, rows, coefficients, sums);
        }
        for (constant, coefficients) in sums.constants.iter_mut().zip(coefficients) {
            *constant += sum(&coefficients[..self.rows.len()]).as_f64();
        }
    }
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
