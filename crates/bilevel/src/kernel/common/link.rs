//! From the outputs of one agent's rows to their weighted derivatives.

use itertools::izip;
use rayon::prelude::*;

use super::{CommonQuery, Panels, SCALARS};
use crate::kernel::side::Side;
use crate::loss::across;
use crate::real::{BLOCK_ROWS, Block, Real, combine};
use crate::vector::{add_scaled, widely};

const TASK_ROWS: usize = 8 * BLOCK_ROWS;

/// Returns the scalars, and then the sum of each column.
pub(super) fn apply<T: Real>(
    panels: Panels,
    [train, validation]: &[Side<T>; 2],
    query: &CommonQuery<'_>,
    constants: &[f64],
    outputs: &mut [T],
) -> Vec<f64> {
    let (first, second) = outputs.split_at_mut(train.matrix.rows * panels.stride());
    let mut total = vec![0.0; SCALARS + panels.columns()];
    for (side, is_outer, outputs) in [(train, false, first), (validation, true, second)] {
        let link = Link { panels, side, is_outer, query, constants };
        let tasks = outputs.par_chunks_mut(TASK_ROWS * panels.stride()).enumerate();
        let parts: Vec<_> =
            tasks.map(|(task, outputs)| link.of_rows(task * TASK_ROWS, outputs)).collect();
        parts.iter().for_each(|part| add_scaled(&mut total, 1.0, part));
    }
    total
}

struct Link<'a, T> {
    panels: Panels,
    side: &'a Side<T>,
    is_outer: bool,
    query: &'a CommonQuery<'a>,
    constants: &'a [f64],
}

impl<T: Real> Link<'_, T> {
    fn of_rows(&self, first: usize, outputs: &mut [T]) -> Vec<f64> {
        let (count, stride) = (self.panels.columns(), self.panels.stride());
        let mut columns = vec![[T::zero(); BLOCK_ROWS]; count];
        let mut sums = vec![0.0; SCALARS + count];
        for (first, rows) in
            (first..).step_by(BLOCK_ROWS).zip(outputs.chunks_mut(BLOCK_ROWS * stride))
        {
            for (at, (column, &constant)) in columns.iter_mut().zip(self.constants).enumerate() {
                column.fill(T::zero());
                let entries = column.iter_mut().zip(rows.chunks_exact(stride));
                entries.for_each(|(own, row)| *own = row[at] + T::from_f64(constant));
            }
            widely(
                #[inline(always)]
                || self.of_block(first..first + rows.len() / stride, &mut columns, &mut sums),
            );
            for (at, (column, sum)) in columns.iter().zip(&mut sums[SCALARS..]).enumerate() {
                for (&own, row) in column.iter().zip(rows.chunks_exact_mut(stride)) {
                    row[at] = own;
                    *sum += own.as_f64();
                }
            }
        }
        sums
    }

    #[inline(always)]
    fn of_block(&self, rows: std::ops::Range<usize>, columns: &mut [Block<T>], sums: &mut [f64]) {
        let (Self { side, is_outer, query, .. }, layout) = (self, self.panels.layout);
        let (mut targets, mut weights) = ([T::zero(); BLOCK_ROWS], [0.0; BLOCK_ROWS]);
        for (target, weight, row) in izip!(&mut targets, &mut weights, rows.clone()) {
            let own = side.row_weights.as_ref().map_or(1.0, |all| all[row]);
            (*target, *weight) = (side.targets[row], own * side.batches.row_weight * query.share);
        }
        let (outputs, tangents) = columns.split_at_mut(layout.outputs);
        sums[usize::from(*is_outer)] +=
            layout.loss.total(&targets, outputs, &weights[..rows.len()]);
        layout.loss.differentiate(
            &targets,
            outputs,
            if *is_outer { &mut [] } else { &mut *tangents },
        );
        if *is_outer {
            weights.iter_mut().for_each(|weight| *weight *= query.outer_factor);
            for (sum, tangent) in sums[3..].iter_mut().zip(tangents.chunks(layout.outputs)) {
                for (slopes, changes) in outputs.iter().zip(tangent) {
                    let terms = izip!(&weights, slopes, changes).take(rows.len());
                    *sum +=
                        terms.map(|(weight, a, b)| weight * a.as_f64() * b.as_f64()).sum::<f64>();
                }
            }
            // These rows add only -grad f, which goes with H v.
            tangents.as_flattened_mut().fill(T::zero());
            tangents[..layout.outputs].swap_with_slice(outputs);
            weights = weights.map(|weight| -weight);
        } else {
            for (row, target) in targets.iter().enumerate().take(rows.len()) {
                sums[2] +=
                    weights[row] * layout.loss.curvature(across(outputs, row), target.as_f64());
            }
        }
        let weights = weights.map(T::from_f64);
        columns
            .iter_mut()
            .for_each(|column| combine(column, &weights, |entry, weight| entry * weight));
    }
}
