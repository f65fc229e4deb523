//! The summed loss of the training rows to second order.
//!
//! It is in weights w whose [coupled](couple) outputs are the log-odds, so that a ridge on y is one on w.

use rayon::prelude::*;

use super::Tables;
use crate::Result;
use crate::data::Dataset;
use crate::dense;
use crate::problem::passes::Matrix;
use crate::problem::response::{Fitted, Response, couple, uncouple};

/// The parts of a total.
pub(crate) struct SecondOrder<'a> {
    pub(crate) loss: f64,
    /// The sums for the dispersion of counts.
    pub(super) pearson: [f64; 2],
    pub(super) gradient: &'a [f64],
    pub(super) hessian: &'a [f64],
}

impl Tables {
    fn for_each_input(&self, mut weights: Vec<f64>, change: fn(&mut [f64])) -> Vec<f64> {
        for input in 0..self.blocks.inputs {
            let mut outputs =
                Vec::from_iter(weights[input..].iter().step_by(self.blocks.inputs).copied());
            change(&mut outputs);
            weights[input..]
                .iter_mut()
                .step_by(self.blocks.inputs)
                .zip(outputs)
                .for_each(|(old, new)| *old = new);
        }
        weights
    }

    pub(crate) fn to_weights(&self, y: &[f64]) -> Vec<f64> {
        self.for_each_input(self.to_coordinates(y), uncouple)
    }

    pub(crate) fn weights_to_model(&self, weights: &[f64]) -> Vec<f64> {
        self.to_model(&self.for_each_input(weights.to_vec(), couple))
    }

    /// Works on each hosted agent's training rows under these weights.
    fn for_each_fit<T: Send>(
        &self,
        weights: &[f64],
        work: impl Fn(&Dataset, &Matrix<'_>, &Fitted<'_>) -> T + Sync,
    ) -> Vec<T> {
        let of_agent = |[rows, _]: &[Dataset; 2]| {
            let response = Response::new(rows, &self.schema);
            self.with_matrix(rows, |matrix| {
                work(rows, matrix, &response.at(matrix.outputs(weights)))
            })
        };
        self.rows.par_iter().map(of_agent).collect()
    }

    /// Each hosted agent's share of a [`SecondOrder`].
    pub(crate) fn second_orders(&self, weights: &[f64]) -> Vec<Vec<f64>> {
        self.for_each_fit(weights, |_, matrix, fitted| {
            let [gradient, hessian] = matrix.expand(fitted);
            [&[fitted.loss()][..], &fitted.pearson(), &gradient, &hessian].concat()
        })
    }

    pub(crate) fn second_order<'a>(&self, total: &'a [f64]) -> SecondOrder<'a> {
        let (gradient, hessian) = total[3..].split_at(self.blocks.order());
        SecondOrder { loss: total[0], pearson: [total[1], total[2]], gradient, hessian }
    }

    /// Those of the hosted agents.
    pub(crate) fn training_rows(&self) -> u64 {
        self.rows.iter().map(|[rows, _]| rows.len() as u64).sum()
    }

    /// If rows have groups, each hosted agent's sum of their gradients' squares, and then their number.
    pub(super) fn squares_of_groups(&self, weights: &[f64]) -> Option<Result<Vec<Vec<f64>>>> {
        let of_agent = |rows: &Dataset, matrix: &Matrix<'_>, fitted: &Fitted<'_>| {
            let scores = matrix.scores_of_groups(fitted, &rows.groups().unwrap_or_default())?;
            Ok([dense::gram(&scores), vec![scores[0].len() as f64]].concat())
        };
        self.rows[0][0]
            .has_groups()
            .then(|| self.for_each_fit(weights, of_agent).into_iter().collect())
    }
}
