//! Both losses to second order at one y, and the bilevel problem that they make.
//!
//! With g and H of the training loss, f, q and Q of the validation loss, and the penalties P(x):
//!
//! ```text
//! K = H + P;     d = -K^-1 (g + P y);     Phi = f + q.d + d.Q d / 2
//! v = K^-1 (q + Q d);                     dPhi / dx_j = -v.P_j (y + d)
//! ```
//!
//! Q is the Hessian of the Lagrangian, as in sequential quadratic programming (Nocedal and Wright,
//! Numerical Optimization, 2006, chapter 18). That of f alone would miss how H changes with y, give Phi
//! the wrong curvature, and converge only linearly.

use serde::{Deserialize, Serialize};

use crate::dense::{self, triangle};
use crate::problem::ridge::{Expansion, Ridge, Tables};
use crate::solver::account::share;
use crate::vector::{add_scaled, dot};

/// The share by which K's diagonal is raised at first, which is too little to change it.
const FIRST_DAMPING: f64 = 1e-17;
/// A loss that is below this share of the empty model's is mostly rounding.
const ROUNDING: f64 = 1e-13;

/// y is in the coordinates of [`Tables`].
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Models {
    pub(super) y: Vec<f64>,
    pub(super) sum: Vec<f64>,
}

/// What the models say of one x.
#[derive(Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(Default))]
pub(super) struct Fit {
    pub(super) x: Vec<f64>,
    pub(super) phi: f64,
    /// Roughly how far that may be off.
    pub(super) error: f64,
    pub(super) gradient: Vec<f64>,
    /// d, and Newton's decrement d.K d: twice the fall of the inner loss that it promises.
    pub(super) step: Vec<f64>,
    pub(super) decrement: f64,
    pub(super) inner_loss: f64,
    pub(super) v: Vec<f64>,
    /// Those of y and v.
    pub(super) residuals: [f64; 2],
}

impl Fit {
    /// Under a tiny penalty K may be singular to rounding, and then no number here means anything.
    pub(super) fn is_sound(&self) -> bool {
        self.residuals[1] <= 1e-3
    }
}

#[derive(Clone, Copy)]
pub(super) struct Problem<'a> {
    pub(super) ridge: &'a Ridge,
    pub(super) tables: &'a Tables,
}

impl<'a> Problem<'a> {
    pub(super) fn of(ridge: Option<&'a Ridge>) -> Option<Self> {
        Some(Self { ridge: ridge?, tables: ridge?.tables.as_ref()? })
    }

    /// What rounding does to an inner loss of this size.
    pub(super) fn rounding(self, loss: f64) -> f64 {
        ROUNDING * (loss + self.ridge.empty_loss)
    }

    /// The inner loss at the y of a sum.
    pub(super) fn inner_loss(self, x: &[f64], y: &[f64], sum: &[f64]) -> f64 {
        self.tables.parts(sum).losses[0] + dot(y, &self.pull(&self.penalties(x), y)) / 2.0
    }

    pub(super) fn fit(self, Models { y, sum }: &Models, x: &[f64]) -> Fit {
        let Expansion { losses, gradients: [g, q], hessians: [h, curvature] } =
            self.tables.parts(sum);
        let (blocks, penalties) = (self.tables.blocks, self.penalties(x));
        let factor = self.factor(h, &penalties);
        let solved = |vector: &[f64]| {
            let mut solution = vector.to_vec();
            dense::solve(&factor, &mut solution);
            solution
        };
        let mut descent = self.pull(&penalties, y);
        let inner_loss = losses[0] + dot(y, &descent) / 2.0;
        descent.iter_mut().zip(g).for_each(|(entry, g)| *entry = -(*entry + g));
        let step = solved(&descent);
        let decrement = dot(&descent, &step);

        let mut slope = q.to_vec();
        blocks.add_product(curvature, &step, &mut slope);
        let loss = losses[1] + (dot(q, &step) + dot(&slope, &step)) / 2.0;
        let (v, (phi, weight)) = (solved(&slope), self.ridge.prior.objective(x, loss));
        let mut miss = self.pull(&penalties, &v);
        blocks.add_product(h, &v, &mut miss);
        add_scaled(&mut miss, -1.0, &slope);
        dense::solve_lower(&factor, &mut miss);

        let mut fitted = y.clone();
        add_scaled(&mut fitted, 1.0, &step);
        let mut gradient = vec![0.0; x.len()];
        for (at, (pull, v)) in self.pull(&penalties, &fitted).iter().zip(&v).enumerate() {
            // An intercept has no pull.
            gradient[(at % blocks.inputs).min(x.len() - 1)] -= weight * pull * v;
        }
        self.ridge.prior.add_gradient(x, loss, &mut gradient);
        let squares = [
            share(decrement, 2.0 * inner_loss + self.rounding(0.0)),
            share(dot(&miss, &miss), dot(&v, &slope)),
        ];
        let residuals = squares.map(f64::sqrt);
        // What is predicted of Phi is of first order in d, and what is left out of higher order.
        let predicted = (loss - losses[1]).abs().max(residuals[0] * phi.abs() / 3.0);
        let left_out = if self.ridge.loss.is_quadratic() {
            0.0
        } else {
            predicted * (10.0 * residuals[0]).min(1.0)
        };
        let error = left_out + residuals[1] * phi.abs();
        Fit { x: x.to_vec(), phi, error, gradient, step, decrement, inner_loss, v, residuals }
    }

    fn penalties(self, x: &[f64]) -> Vec<f64> {
        let mut penalties = vec![0.0; self.ridge.inputs];
        self.ridge.write_penalties(x, &mut penalties);
        penalties
    }

    /// P times a vector.
    fn pull(self, penalties: &[f64], vector: &[f64]) -> Vec<f64> {
        if vector.len() == penalties.len() && self.tables.coupling() == 0.0 {
            return vector.iter().zip(penalties).map(|(entry, penalty)| penalty * entry).collect();
        }
        let mut mean = vec![0.0; penalties.len()];
        vector
            .chunks(mean.len())
            .for_each(|row| add_scaled(&mut mean, self.tables.coupling(), row));
        let entries = vector.iter().zip(penalties.iter().zip(&mean).cycle());
        entries.map(|(entry, (penalty, mean))| penalty * (entry - mean)).collect()
    }

    fn factor(self, h: &[f64], penalties: &[f64]) -> Vec<f64> {
        let blocks = self.tables.blocks;
        dense::damped_factor(blocks.order(), FIRST_DAMPING, |matrix| {
            blocks.unfold(h, matrix);
            for (row, penalty) in (0..blocks.order()).zip(penalties.iter().cycle()) {
                for column in (row % blocks.inputs..=row).step_by(blocks.inputs) {
                    matrix[triangle(row) + column] +=
                        penalty * (f64::from(row == column) - self.tables.coupling());
                }
            }
        })
        .0
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::{Dataset, Shard};
    use crate::problem::{Loss, Penalty, Regularization, RegularizationSettings, Scale};
    use crate::{Graph, Network, Problem as _, Topology};

    /// Rows of the two classes lie at -1 and 1, and one validation row in four is on the wrong side. So y
    /// solves exp(x) y = sigmoid(-y), and Phi = log(1 + exp(-y)) + y / 4.
    #[test]
    fn the_models_have_phi_to_second_order() {
        let rows = |values: &[f64]| {
            Dataset::from_table(values.to_vec(), 1, vec![0.0, 0.0, 1.0, 1.0]).unwrap()
        };
        let shard = Shard::new(rows(&[-1.0, -1.0, 1.0, 1.0]), rows(&[-1.0, 1.0, 1.0, 1.0]));
        let mut settings =
            RegularizationSettings { penalty: Some(Penalty::Shared), ..Default::default() };
        (settings.model.loss, settings.model.scale) = (Some(Loss::Logistic), Some(Scale::None));
        settings.model.intercept = false;
        let mut network = Network::local(Graph::from_topology(&Topology::Ring, 1, 0).unwrap());
        let regularization = Regularization::new(vec![shard], &settings, &mut network).unwrap();
        let problem = Problem::of(regularization.ridge()).unwrap();

        let x_of = |y: f64| [-(y * (1.0 + y.exp())).ln()];
        let models_at = |y: f64, v: &[f64]| {
            let mut shares = [Vec::new()];
            problem.tables.expand(&[y], Some(v), &mut shares);
            Models { y: vec![y], sum: shares.concat() }
        };
        let solved = problem.fit(&models_at(2.0, &[0.0]), &x_of(2.0));
        assert!(solved.residuals.iter().all(|&residual| residual < 1e-14));
        let models = models_at(2.0, &solved.v);
        let miss = |y: f64| problem.fit(&models, &x_of(y)).phi - ((-y).exp().ln_1p() + y / 4.0);
        // An error of third order grows a thousandfold with ten times the distance.
        let growth = miss(2.01) / miss(2.001);
        assert!(miss(2.0).abs() < 1e-15 && (950.0..1050.0).contains(&growth), "{growth}");

        let [up, down] = [1e-5, -1e-5].map(|by| problem.fit(&models, &[solved.x[0] + by]).phi);
        assert!((solved.gradient[0] - (up - down) / 2e-5).abs() < 1e-9);
    }
}
