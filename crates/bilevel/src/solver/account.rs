//! What the self-tuning methods tell of their work.

use serde::{Deserialize, Serialize};

/// How far a point is from a solution, each figure on the problem's own scale at that point. A run
/// is [`Converged`](crate::Status::Converged) only if all three are within the tolerance.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Certificate {
    /// The step that y still needs, relative to y.
    pub inner_residual: f64,
    /// The same for v, the solution of H v = the outer gradient by y.
    pub adjoint_residual: f64,
    /// The gradient of Phi, without the entries that push against a bound.
    pub hypergradient: f64,
    /// What they are held to.
    pub tolerance: f64,
}

impl Certificate {
    pub(super) fn is_solved(&self) -> bool {
        self.inner_residual <= self.tolerance && self.adjoint_residual <= self.tolerance
    }

    pub(super) fn is_stationary(&self) -> bool {
        self.hypergradient <= self.tolerance
    }
}

/// One x that a method has tried.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct OuterStep {
    /// The round in which it was judged.
    pub round: u64,
    /// Phi there, with any prior on x.
    pub phi: f64,
    /// Whether the search went on from there.
    pub is_kept: bool,
    /// How well it was solved, and how steep Phi is.
    #[serde(flatten)]
    pub certificate: Certificate,
}

#[derive(Clone, Copy)]
pub(crate) struct Account {
    pub(crate) method: &'static str,
    pub(crate) step: Option<OuterStep>,
    /// That of the answer, if the method gives one.
    pub(crate) certificate: Option<Certificate>,
}

/// `part / whole`, but at most 1, and 0 for no part of nothing.
pub(super) fn share(part: f64, whole: f64) -> f64 {
    if part <= 0.0 { 0.0 } else { (part / whole.max(part)).min(1.0) }
}
