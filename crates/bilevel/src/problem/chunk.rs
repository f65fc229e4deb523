//! A block of rows in `f64`, and its products. With sparse rows their cost follows the non-zeros.

use crate::dense::triangle;
use crate::real::{BLOCK_ROWS, Block, combine};
use crate::vector::{dot, widely};

/// Rows are multiplied out in full unless under this share of their entries is not zero.
pub(super) const SPARSE_SHARE: f64 = 0.2;

pub(super) struct Chunk {
    /// Each feature's values, which are zero past the last row.
    columns: Vec<Block<f64>>,
    pub(super) targets: Block<f64>,
    /// What each row counts for.
    pub(super) weights: Block<f64>,
    /// The features that each row has, if rows are sparse, and where each row's end.
    features: Option<Vec<usize>>,
    ends: Vec<usize>,
}

impl Chunk {
    pub(super) fn new(inputs: usize, is_sparse: bool) -> Self {
        let (columns, targets) = (vec![[0.0; BLOCK_ROWS]; inputs], [0.0; BLOCK_ROWS]);
        Self {
            columns,
            targets,
            weights: [0.0; BLOCK_ROWS],
            features: is_sparse.then(Vec::new),
            ends: Vec::new(),
        }
    }

    pub(super) fn len(&self) -> usize {
        self.ends.len()
    }

    /// Gives the row under way a feature that it does not have yet.
    #[inline]
    pub(super) fn push(&mut self, feature: usize, value: f64) {
        self.replace(feature, value);
        self.features.iter_mut().for_each(|features| features.push(feature));
    }

    #[inline]
    pub(super) fn replace(&mut self, feature: usize, value: f64) {
        self.columns[feature][self.ends.len()] = value;
    }

    /// Gives the row under way its first features.
    #[inline]
    pub(super) fn replace_all(&mut self, values: impl Iterator<Item = f64>) {
        let row = self.ends.len().min(BLOCK_ROWS - 1);
        self.columns.iter_mut().zip(values).for_each(|(column, value)| column[row] = value);
    }

    #[inline]
    pub(super) fn end_row(&mut self, target: f64) {
        self.targets[self.ends.len()] = target;
        self.ends.push(self.features.as_ref().map_or(0, Vec::len));
    }

    /// Lets `write` give an empty chunk so many rows, a column at a time. Anything past them must get no weight.
    pub(super) fn fill(&mut self, rows: usize, write: impl FnOnce(&mut [Block<f64>])) {
        write(&mut self.columns);
        for row in 0..rows {
            if let Some(features) = &mut self.features {
                features.extend((0..self.columns.len()).filter(|&at| self.columns[at][row] != 0.0));
            }
            self.end_row(0.0);
        }
    }

    pub(super) fn clear(&mut self) {
        self.columns.as_flattened_mut().fill(0.0);
        self.features.iter_mut().for_each(Vec::clear);
        self.ends.clear();
    }

    /// Writes all of one row's features.
    pub(super) fn copy_row(&self, row: usize, features: &mut [f64]) {
        features.iter_mut().zip(&self.columns).for_each(|(feature, column)| *feature = column[row]);
    }

    /// Each row's index with its features, if rows are sparse.
    fn sparse_rows(&self) -> Option<impl Iterator<Item = (usize, &[usize])>> {
        let (features, starts) = (self.features.as_ref()?, [&0].into_iter().chain(&self.ends));
        Some(starts.zip(&self.ends).map(|(&start, &end)| &features[start..end]).enumerate())
    }

    /// Each row of the model times each of these rows.
    pub(super) fn outputs(&self, model: &[f64]) -> Vec<Block<f64>> {
        let output = |weights: &[f64]| {
            let mut sums = [0.0; BLOCK_ROWS];
            match self.sparse_rows() {
                Some(rows) => rows.for_each(|(row, features)| {
                    sums[row] =
                        features.iter().map(|&at| weights[at] * self.columns[at][row]).sum();
                }),
                None => widely(
                    #[inline(always)]
                    || {
                        for (weight, column) in weights.iter().zip(&self.columns) {
                            combine(&mut sums, column, |sum, value| sum + weight * value);
                        }
                    },
                ),
            }
            sums
        };
        model.chunks(self.columns.len()).map(output).collect()
    }

    /// `sum += weights[r] a_r` for each row r.
    pub(super) fn add_rows(&self, sum: &mut [f64], weights: &Block<f64>) {
        match self.sparse_rows() {
            Some(rows) => rows.for_each(|(row, features)| {
                features.iter().for_each(|&at| sum[at] += weights[row] * self.columns[at][row]);
            }),
            None => sum
                .iter_mut()
                .zip(&self.columns)
                .for_each(|(sum, column)| *sum += dot(column, weights)),
        }
    }

    /// `triangles[t] += weights[t][r] a_r a_r^T` for each row r.
    pub(super) fn add_squares(&self, triangles: &mut [f64], weights: &[Block<f64>]) {
        if self.features.is_none() {
            return super::gram::add(triangles, &self.columns, weights);
        }
        for (sum, weights) in triangles.chunks_mut(triangle(self.columns.len())).zip(weights) {
            for (row, features) in self.sparse_rows().into_iter().flatten() {
                for (count, &one) in (1..).zip(features) {
                    let factor = weights[row] * self.columns[one][row];
                    for &other in &features[..count] {
                        sum[triangle(one.max(other)) + one.min(other)] +=
                            factor * self.columns[other][row];
                    }
                }
            }
        }
    }
}
