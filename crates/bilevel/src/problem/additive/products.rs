//! Which pairs of columns are worth a product, by how the residuals lean on each.
//!
//! Take a product's columns to be uncorrelated, each with the gradient g and the curvature h. Under the
//! penalty p and the dispersion s, each then adds `(g^2 / s (h + p) - log(1 + h / p)) / 2` to the log evidence.

use itertools::Itertools;

use super::CLEAR_GAIN;
use super::basis::Basis;
use super::cells::Cells;
use super::layout::{FIRST_TERM, Layout, is_on};
use super::site::Site;
use super::variable::Variable;
use crate::dense::{self, triangle};
use crate::problem::response::Fitted;
use crate::real::Block;

/// With more columns than this, chance would hide all pairs among so many.
const MOST_VARIABLES: usize = 64;
const MOST_AT_ONCE: usize = 8;

#[derive(Default)]
pub(super) struct Products {
    /// Those that may be multiplied.
    variables: Vec<usize>,
    pub(super) candidates: Vec<[usize; 2]>,
    /// The most columns of the model with them.
    pub(super) most_inputs: usize,
}

impl Products {
    /// A product of two rare values could single out a row, so a guard leaves `only_curves`.
    pub(super) fn new(basis: &Basis, only_curves: bool, most_inputs: usize) -> Self {
        let may_multiply =
            |own: &Variable| own.factors() > 0 && (own.curve.is_some() || !only_curves);
        let mut variables = basis.variables.iter().positions(may_multiply).collect_vec();
        if variables.len() > MOST_VARIABLES || most_inputs <= basis.inputs() {
            variables.clear();
        }
        let candidates = variables.iter().copied().array_combinations().collect_vec();
        let most_inputs = if candidates.is_empty() { basis.inputs() } else { most_inputs };
        Self { variables, candidates, most_inputs }
    }

    pub(super) fn factors(&self, basis: &Basis) -> usize {
        self.variables.iter().map(|&at| basis.variables[at].factors()).sum()
    }

    /// Triangles over all pairs of factors: for each output the gradient, then for each the curvature, and then
    /// for each the gradient's variance.
    pub(super) fn screen(
        &self,
        site: &Site,
        reader: &Cells,
        basis: &Basis,
        fitted: &Fitted<'_>,
    ) -> Vec<f64> {
        let (count, outputs) = (self.factors(basis), fitted.outputs.len());
        let of_power = |power: usize| {
            let write = |cells: &[Block<f64>], columns: &mut [Block<f64>]| {
                let factors = self
                    .variables
                    .iter()
                    .flat_map(|&at| basis.variables[at].factor_values(&cells[at]));
                for (column, factor) in columns.iter_mut().zip(factors) {
                    *column = if power == 1 { factor } else { factor.map(|value| value * value) };
                }
            };
            site.with_matrix(reader, (count, false), write, |matrix| {
                matrix.sum(power * outputs * triangle(count), |sums, rows, chunk| {
                    let derivatives = fitted.derivatives(rows);
                    let curvatures =
                        (1..=outputs).map(|rows| derivatives.curvatures[triangle(rows) - 1]);
                    let squares = derivatives.squares();
                    let weights = if power == 1 {
                        derivatives.slopes.clone()
                    } else {
                        curvatures.chain(squares).collect()
                    };
                    chunk.add_squares(sums, &weights);
                })
            })
        };
        [of_power(1), of_power(2)].concat()
    }

    /// Switches on the most promising ones, by the totals of [`screen`](Self::screen). Returns whether there are any.
    pub(super) fn choose(
        &self,
        layout: &Layout,
        totals: &[f64],
        dispersion: f64,
        x: &mut [f64],
    ) -> bool {
        let Layout { basis, outputs, .. } = layout;
        let triangles = totals.chunks(triangle(self.factors(basis))).collect_vec();
        let first = |variable: usize| -> usize {
            self.variables
                .iter()
                .take_while(|&&at| at < variable)
                .map(|&at| basis.variables[at].factors())
                .sum()
        };
        let promise = |(entry, &[one, other]): (usize, &[usize; 2])| {
            let (pairs, corner) =
                (basis.variables[one].pairs(&basis.variables[other]), [one, other].map(first));
            let column = |((i, j), output): ((usize, usize), usize)| {
                let [gradient, curvature, variance] = [0, 1, 2].map(|kind| {
                    dense::entry(triangles[kind * outputs + output], corner[0] + i, corner[1] + j)
                });
                // The larger variance keeps a few wild rows from making the case.
                [
                    gradient * gradient
                        / variance.max(dispersion * curvature).max(f64::MIN_POSITIVE),
                    curvature,
                ]
            };
            let (gain, penalty) =
                best_gain(&pairs.cartesian_product(0..*outputs).map(column).collect_vec());
            (gain, entry, penalty, basis.width_of([one, other]))
        };
        // The log odds against a product, which fall as more pairs have one (Scott and Berger, 2010).
        let least = |chosen: usize| {
            libm::log((self.candidates.len() - chosen) as f64 / (chosen + 1) as f64).max(0.0)
                + CLEAR_GAIN
        };
        let unused = (FIRST_TERM + basis.variables.len()..)
            .zip(&self.candidates)
            .filter(|own| !is_on(x[own.0]));
        let promising = unused.map(promise).sorted_by(|a, b| b.0.total_cmp(&a.0));
        let (mut inputs, mut chosen) = (layout.inputs, basis.products.len());
        for (gain, entry, penalty, width) in promising.take(MOST_AT_ONCE) {
            if gain > least(chosen) && inputs + width <= self.most_inputs {
                (x[entry], inputs, chosen) = (libm::log(penalty), inputs + width, chosen + 1);
            }
        }
        inputs > layout.inputs
    }
}

/// With its penalty, from each column's squared z-score and curvature.
fn best_gain(columns: &[[f64; 2]]) -> (f64, f64) {
    let largest = columns.iter().fold(f64::MIN_POSITIVE, |most, own| most.max(own[1]));
    let under = |penalty: f64| {
        let gain = |&[score, curvature]: &[f64; 2]| {
            score * curvature / (curvature + penalty) - libm::log1p(curvature / penalty)
        };
        (columns.iter().map(gain).sum::<f64>() / 2.0, penalty)
    };
    let penalties = (-12..2).map(|power| largest * libm::exp(power.into()));
    penalties
        .map(under)
        .fold((0.0, largest), |best, other| if other.0 > best.0 { other } else { best })
}
