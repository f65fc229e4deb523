//! One agent's rows under the model. Its own weights follow from x and y, so it never stores or sends them.

use std::ops::Range;

use super::cells::Cells;
use super::layout::Layout;
use super::share::Share;
use crate::data::Shard;
use crate::dense::{self, triangle};
use crate::problem::chunk::Chunk;
use crate::problem::linear::scoring::{Fit, Judged};
use crate::problem::passes::Matrix;
use crate::problem::response::{Fitted, Response};
use crate::real::Block;
use crate::schema::Schema;
use crate::vector::{add_scaled, dot, weighted_square};

/// A step of Newton's method that promises less than this share of the loss leaves only rounding.
const LAST_STEP: f64 = 1e-11;
const MOST_STEPS: usize = 200;
const MOST_HALVINGS: i32 = 60;

pub(super) struct Site {
    pub(super) shard: Shard,
    pub(super) response: Response,
    /// Whether it marks each variable's missing cells.
    pub(super) marks: Vec<bool>,
}

/// The common model.
#[derive(Clone, Copy)]
pub(super) struct Common<'a> {
    pub(super) schema: &'a Schema,
    pub(super) reader: &'a Cells,
    pub(super) layout: &'a Layout,
    pub(super) x: &'a [f64],
    pub(super) y: &'a [f64],
}

impl Site {
    /// Works on the training rows, in the columns that `write` makes of their cells.
    pub(super) fn with_matrix<T>(
        &self,
        reader: &Cells,
        (inputs, is_sparse): (usize, bool),
        write: impl Fn(&[Block<f64>], &mut [Block<f64>]) + Sync,
        work: impl FnOnce(&Matrix<'_>) -> T,
    ) -> T {
        let rows = &self.shard.train;
        let read = |block: Range<usize>, chunk: &mut Chunk| {
            chunk.fill(block.len(), |columns| write(&reader.read(rows, block), columns));
        };
        work(&Matrix { rows: rows.len(), inputs, is_sparse, read: &read })
    }

    pub(super) fn with_all_columns<T>(
        &self,
        Common { reader, layout, .. }: Common<'_>,
        work: impl FnOnce(&Matrix<'_>) -> T,
    ) -> T {
        let write =
            |cells: &[_], columns: &mut [_]| layout.basis.write(cells, &self.marks, columns);
        self.with_matrix(reader, (layout.inputs, layout.basis.is_sparse()), write, work)
    }

    /// Its best own weights, and its rows under those.
    pub(super) fn fit(&self, common: Common<'_>) -> (Vec<f64>, Fitted<'_>) {
        let Common { schema, reader, layout, x, y } = common;
        let start = self.response.at(self.with_all_columns(common, |matrix| matrix.outputs(y)));
        let inputs = layout.own_inputs();
        if inputs == 0 {
            return (Vec::new(), start);
        }
        let write =
            |cells: &[_], columns: &mut [_]| layout.basis.write_lines(cells, &self.marks, columns);
        let (penalties, is_quadratic) = (layout.own_penalties(x), schema.loss.is_quadratic());
        self.with_matrix(reader, (inputs, false), write, |matrix| {
            self.minimize(matrix, start, &penalties, is_quadratic)
        })
    }

    /// Newton's method from zero, with halved steps where one would go uphill.
    fn minimize<'a>(
        &'a self,
        matrix: &Matrix<'_>,
        mut fitted: Fitted<'a>,
        penalties: &[f64],
        is_quadratic: bool,
    ) -> (Vec<f64>, Fitted<'a>) {
        let (mut own, mut loss) = (vec![0.0; penalties.len()], fitted.loss());
        for _ in 0..MOST_STEPS {
            let [mut gradient, mut hessian] = matrix.expand(&fitted);
            for (at, penalty) in penalties.iter().enumerate() {
                gradient[at] += penalty * own[at];
                hessian[triangle(at + 1) - 1] += penalty;
            }
            let (factor, _) =
                dense::damped_factor(own.len(), f64::EPSILON, |matrix| matrix.clone_from(&hessian));
            let mut step = gradient.clone();
            dense::solve(&factor, &mut step);
            let is_last = is_quadratic || dot(&step, &gradient) <= LAST_STEP * loss;
            let change = matrix.outputs(&step);
            let attempt = |length: f64| {
                let (mut own, mut outputs) = (own.clone(), fitted.outputs.clone());
                add_scaled(&mut own, -length, &step);
                outputs
                    .iter_mut()
                    .zip(&change)
                    .for_each(|(output, by)| add_scaled(output, -length, by));
                let fitted = self.response.at(outputs);
                let lower = if is_last {
                    loss
                } else {
                    fitted.loss() + weighted_square(&own, penalties) / 2.0
                };
                (is_last || lower < loss).then_some((own, fitted, lower))
            };
            let Some(next) =
                (0..MOST_HALVINGS).map(|halvings| 0.5_f64.powi(halvings)).find_map(attempt)
            else {
                break;
            };
            (own, fitted, loss) = next;
            if is_last {
                break;
            }
        }
        (own, fitted)
    }

    /// `covariance` is that of the last sum, or empty.
    pub(super) fn share(
        &self,
        common: Common<'_>,
        own: &[f64],
        fitted: &Fitted<'_>,
        covariance: &[Vec<f64>],
    ) -> Share {
        let [gradient, hessian] = self.with_all_columns(common, |matrix| matrix.expand(fitted));
        let mut share = Share {
            loss: fitted.loss(),
            misses: fitted.misses(),
            pearson: fitted.pearson(),
            gradient,
            hessian,
            ..Share::default()
        };
        if !own.is_empty() {
            share.eliminate(own, common.layout, common.x, covariance);
        }
        share
    }

    pub(super) fn own_weights(&self, common: Common<'_>) -> Vec<f64> {
        if common.layout.of_sites.is_empty() { Vec::new() } else { self.fit(common).0 }
    }

    /// Visits each of its test rows with its outputs. Those of no site get the common model.
    pub(super) fn apply_to_test(
        &self,
        Common { reader, layout, y, .. }: Common<'_>,
        own: &[f64],
        visit: impl FnMut(usize, &[f64]),
    ) {
        let Shard { test: rows, foreign_test_rows: foreign, .. } = &self.shard;
        let weights = |row: usize| if row + foreign < rows.len() { own } else { &[] };
        layout.basis.apply((rows, reader), y, weights, visit);
    }

    pub(super) fn judge(&self, common: Common<'_>, own: &[f64]) -> Judged {
        let rows = &self.shard.test;
        let (targets, spans, mut fits) = (Vec::from_iter(rows.targets()), rows.spans(), Vec::new());
        self.apply_to_test(common, own, |row, outputs| {
            fits.push(Fit::new(
                common.schema,
                outputs,
                targets[row],
                spans.as_ref().map(|all| all[row]),
            ));
        });
        Judged { fits, foreign: self.shard.foreign_test_rows }
    }
}
