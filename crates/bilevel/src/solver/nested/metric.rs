//! What the nested method needs of an inverse of H.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Result;
use crate::problem::ridge::Ridge;
use crate::solver::{Oracle, Triple};

/// The variable that is being solved for.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::solver) enum Level {
    Y,
    V,
}

/// An inverse of H, exact or not, which all agents hold alike.
pub(in crate::solver) trait Metric: Serialize + DeserializeOwned + Send {
    const NAME: &'static str;

    fn new(length: usize, epsilon: f64) -> Self;

    /// Appends what it needs to each hosted agent's share of the sum. It may overwrite v.
    fn ask(&self, at: &mut Triple, oracle: &mut Oracle<'_>, shares: &mut [Vec<f64>]) -> Result<()>;

    /// Takes the mean of that.
    fn read(&mut self, sum: &[f64], x: &[f64], row_curvature: f64, ridge: Option<&Ridge>);

    /// Multiplies a vector for y and one for v by the inverse.
    fn apply(&mut self, vectors: [&mut [f64]; 2], ridge: Option<&Ridge>);

    /// The weights by which the entries of y are compared.
    fn diagonal(&self) -> &[f64];

    /// Whether it knows how large H is.
    fn has_scale(&self) -> bool {
        true
    }

    fn is_convex(&self) -> bool {
        true
    }

    /// An upper bound on `residual . H^-1 residual`, if it may be too low itself. Rounding gives each
    /// entry a square of `noise` times its diagonal, which is left out.
    fn bound(&self, _residual: &[f64], _noise: f64, _: &Ridge) -> f64 {
        0.0
    }

    fn note_move(&mut self) {}

    /// H s is about t.
    fn note_pair(&mut self, _: Level, _s: &[f64], _t: &[f64]) {}

    fn note_row_curvature(&mut self, _: f64, _: &Ridge) {}

    /// Its last step left this share of the residual.
    fn note_contraction(&mut self, _share: f64) {}
}
