//! What the methods on exact sums may know of [`Regularization`](super::Regularization) beyond its
//! derivatives: that x only sets the penalties, and how large things are. It is alike on all agents.

mod completion;
mod effects;
mod likelihood;
mod plain;
mod prior;
mod tables;

pub(crate) use super::blocks::Blocks;
pub(crate) use plain::{Gauge, Plain};
pub(crate) use prior::Prior;
pub(crate) use tables::{Expansion, Tables};

use super::Linear;
use crate::loss::Loss;

/// A y whose validation loss is this many times the empty model's is a worse start than that.
pub(crate) const LOST: f64 = 10.0;

/// How far a search on exact sums may pass the usual bounds on x: by factors of 1e8 and 100. The least
/// penalty is then 1e-12 of the curvature, below which a sum of squares has too few digits. Bounds that
/// hold x in place stay as they are.
pub(crate) fn widened([low, high]: [f64; 2]) -> [f64; 2] {
    if low < high { [low - 18.4, high + 4.6] } else { [low, high] }
}

/// A linear model under ridge penalties.
pub struct Ridge {
    pub(crate) loss: Loss,
    /// The length of a row of y, in which any intercept follows the features.
    pub(crate) inputs: usize,
    /// Feature j has the penalty k exp(x_j). A plain model has k = 0.
    pub(super) k: f64,
    pub(crate) prior: Prior,
    /// For each feature, its mean if there is an intercept to take that up, and its typical square.
    pub(crate) means: Vec<f64>,
    pub(crate) squares: Vec<f64>,
    /// The validation loss of the model with no weights, and its y.
    pub(crate) empty_loss: f64,
    pub(crate) start: Vec<f64>,
    /// The mean number of features that are not zero in a row.
    pub(crate) row_size: f64,
    /// Whether the rows are so sparse that `lbfgs` sums only their terms, and [completes](Self::complete) those.
    pub(crate) is_sparse: bool,
    /// The hosted agents' rows, if y is short enough for its Hessians.
    pub(crate) tables: Option<Tables>,
    /// If there is no penalty at all.
    pub(crate) plain: Option<Plain>,
}

impl Ridge {
    pub(super) fn new(linear: &mut Linear, k: f64, prior: Prior, tables: Option<Tables>) -> Self {
        let (start, linear) = (std::mem::take(&mut linear.empty.y), &*linear);
        let schema = &linear.schema;
        let squares = linear.typical_curvatures.iter();
        Self {
            loss: schema.loss,
            inputs: schema.inputs(),
            k,
            prior,
            means: if schema.intercept { linear.means.clone() } else { Vec::new() },
            squares: squares.map(|curvature| curvature / linear.starting_curvature).collect(),
            empty_loss: linear.empty_loss(),
            start,
            is_sparse: linear.is_sparse,
            row_size: linear.row_size(),
            plain: tables.as_ref().filter(|_| k == 0.0).map(|tables| Plain::new(linear, tables)),
            tables,
        }
    }

    /// The penalty of each entry in a row of y, to the same bit on every system.
    pub(crate) fn write_penalties(&self, x: &[f64], penalties: &mut [f64]) {
        let (features, intercept) = penalties.split_at_mut(self.squares.len());
        let penalty = |x: f64| self.k * libm::exp(x);
        match x {
            [shared] => features.fill(penalty(*shared)),
            _ => features.iter_mut().zip(x).for_each(|(own, &x)| *own = penalty(x)),
        }
        intercept.fill(0.0);
    }

    /// The x at which the penalties are as great as the features' mean curvature can be.
    pub(crate) fn middling_x(&self) -> f64 {
        libm::log(self.squares.iter().sum::<f64>() / self.squares.len() as f64 / self.k)
    }

    /// What a change of Phi is small beside: Phi itself, unless that is next to nothing. A loss of
    /// amounts is a square, so a tiny share of the empty model's still counts.
    pub(crate) fn scale(&self, phi: f64, tolerance: f64) -> f64 {
        let share = if self.loss.has_classes() { tolerance } else { tolerance * tolerance };
        (phi.abs() + share * self.empty_loss).max(f64::MIN_POSITIVE)
    }
}
