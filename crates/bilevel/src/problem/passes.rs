//! Passes in `f64` over rows whose features are made as they are read.

use std::ops::Range;

use rayon::prelude::*;

use super::blocks::Blocks;
use super::chunk::Chunk;
use super::response::{Fitted, Outputs};
use crate::Result;
use crate::limits::check_memory;
use crate::loss::Risks;
use crate::real::BLOCK_ROWS;
use crate::study::numbered;
use crate::vector::add_scaled;

/// One agent's rows are shared among the threads in segments, which the rows alone determine.
const SEGMENT_ROWS: usize = 64 * BLOCK_ROWS;
const MOST_SEGMENTS: usize = 16;

pub(super) struct Matrix<'a> {
    pub(super) rows: usize,
    pub(super) inputs: usize,
    pub(super) is_sparse: bool,
    /// Puts some rows into an empty chunk.
    pub(super) read: &'a (dyn Fn(Range<usize>, &mut Chunk) + Sync),
}

impl Matrix<'_> {
    /// Folds the blocks of each segment, in order.
    fn fold<T: Send>(
        &self,
        start: impl Fn() -> T + Sync,
        visit: impl Fn(&mut T, Range<usize>, &Chunk) + Sync,
    ) -> Vec<T> {
        let length = self.rows.div_ceil(MOST_SEGMENTS).max(SEGMENT_ROWS);
        let of_segment = |segment: usize| {
            let (mut folded, end) = (start(), self.rows.min((segment + 1) * length));
            let mut chunk = Chunk::new(self.inputs, self.is_sparse);
            for first in (segment * length..end).step_by(BLOCK_ROWS) {
                let rows = first..end.min(first + BLOCK_ROWS);
                (self.read)(rows.clone(), &mut chunk);
                visit(&mut folded, rows, &chunk);
                chunk.clear();
            }
            folded
        };
        (0..self.rows.div_ceil(length).max(1)).into_par_iter().map(of_segment).collect()
    }

    /// So many sums, to which `add` contributes each block of rows.
    pub(super) fn sum(
        &self,
        numbers: usize,
        add: impl Fn(&mut [f64], Range<usize>, &Chunk) + Sync,
    ) -> Vec<f64> {
        let parts = self.fold(|| vec![0.0; numbers], |sums, rows, chunk| add(sums, rows, chunk));
        let total = |mut sums: Vec<f64>, more: Vec<f64>| {
            add_scaled(&mut sums, 1.0, &more);
            sums
        };
        parts.into_iter().reduce(total).unwrap_or_default()
    }

    /// The model has a row of weights for each output.
    pub(super) fn outputs(&self, model: &[f64]) -> Outputs {
        let count = model.len() / self.inputs;
        let parts = self.fold(
            || vec![Vec::new(); count],
            |all: &mut Outputs, rows, chunk| {
                let blocks = all.iter_mut().zip(chunk.outputs(model));
                blocks.for_each(|(all, block)| all.extend(&block[..rows.len()]));
            },
        );
        (0..count)
            .map(|output| parts.iter().flat_map(|part| &part[output]).copied().collect())
            .collect()
    }

    /// The gradient of the summed loss by the weights, and its Hessian as a triangle.
    pub(super) fn expand(&self, fitted: &Fitted<'_>) -> [Vec<f64>; 2] {
        let blocks = Blocks { outputs: fitted.outputs.len(), inputs: self.inputs };
        let of_rows = || {
            self.sum(blocks.order() + blocks.numbers(), |sums, rows, chunk| {
                let (gradient, hessian) = sums.split_at_mut(blocks.order());
                let derivatives = fitted.derivatives(rows);
                let parts = gradient.chunks_mut(self.inputs).zip(&derivatives.slopes);
                parts.for_each(|(part, slopes)| chunk.add_rows(part, slopes));
                chunk.add_squares(hessian, &derivatives.curvatures);
            })
        };
        let of_means = || fitted.risks.as_ref().map(|risks| self.squares_of_means(risks, blocks));
        let (mut gradient, shared) = rayon::join(of_rows, of_means);
        let (mut folded, mut hessian) = (gradient.split_off(blocks.order()), Vec::new());
        shared.iter().for_each(|shared| add_scaled(&mut folded, -1.0, shared));
        blocks.unfold(&folded, &mut hessian);
        [gradient, hessian]
    }

    /// For each weight, what each group of the rows adds to the gradient. `groups` has each row's.
    pub(super) fn scores_of_groups(
        &self,
        fitted: &Fitted<'_>,
        groups: &[u64],
    ) -> Result<Vec<Vec<f64>>> {
        let (count, numbers) = numbered(groups.iter().copied().map(Some));
        let (outputs, inputs) = (fitted.outputs.len(), self.inputs);
        let numbers_held = inputs * (self.rows + 2 * outputs * count);
        check_memory(size_of::<f64>() * numbers_held, || {
            format!("the robust errors of {count} groups")
        })?;
        let [mut columns, mut slopes] =
            [inputs, outputs].map(|count| vec![Vec::<f64>::new(); count]);
        let (mut chunk, mut features) = (Chunk::new(inputs, self.is_sparse), vec![0.0; inputs]);
        for first in (0..self.rows).step_by(BLOCK_ROWS) {
            let rows = first..self.rows.min(first + BLOCK_ROWS);
            (self.read)(rows.clone(), &mut chunk);
            for row in 0..rows.len() {
                chunk.copy_row(row, &mut features);
                columns.iter_mut().zip(&features).for_each(|(column, &value)| column.push(value));
            }
            let blocks = slopes.iter_mut().zip(fitted.derivatives(rows.clone()).slopes);
            blocks.for_each(|(all, block)| all.extend(&block[..rows.len()]));
            chunk.clear();
        }
        let of_weight = |weight: usize| {
            let (column, slopes) = (&columns[weight % inputs], &slopes[weight / inputs]);
            let of_rows = match &fitted.risks {
                Some(risks) => risks.score_residuals(column),
                None => column.iter().zip(slopes).map(|(value, slope)| value * slope).collect(),
            };
            let mut sums = vec![0.0; count];
            numbers.iter().zip(of_rows).for_each(|(&group, score)| sums[group] += score);
            sums
        };
        Ok((0..outputs * inputs).into_par_iter().map(of_weight).collect())
    }

    fn squares_of_means(&self, risks: &Risks<'_>, blocks: Blocks) -> Vec<f64> {
        let [mut rows, mut means] =
            [self.is_sparse, false].map(|is_sparse| Chunk::new(self.inputs, is_sparse));
        let mut sum = vec![0.0; blocks.numbers()];
        let read = |row: usize, features: &mut [f64]| {
            if row.is_multiple_of(BLOCK_ROWS) {
                rows.clear();
                (self.read)(row..self.rows.min(row + BLOCK_ROWS), &mut rows);
            }
            rows.copy_row(row % BLOCK_ROWS, features);
        };
        risks.for_each_mean(self.inputs, read, |weight, mean| {
            means.weights[means.len()] = weight;
            mean.iter().enumerate().for_each(|(feature, &value)| means.push(feature, value));
            means.end_row(0.0);
            if means.len() == BLOCK_ROWS {
                means.add_squares(&mut sum, &[means.weights]);
                means.clear();
            }
        });
        means.add_squares(&mut sum, &[means.weights]);
        sum
    }
}
