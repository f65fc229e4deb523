//! Where the agents stand, as all of them know it.

use crate::solver::account::share;
use crate::solver::{Certificate, OuterStep};
use crate::vector::largest;

/// A check that has come back. Pairs are for y and v: norms in the metric of D, over all agents.
pub(super) struct Check<'a> {
    pub(super) agents: f64,
    pub(super) is_sampling: bool,
    pub(super) bound: f64,
    /// The largest entry that any agent's gx has had. It is the scale of a hypergradient.
    pub(super) hypergradient_scale: f64,
    pub(super) residuals: [f64; 2],
    /// The largest residuals since x last moved, and in the whole run.
    pub(super) peaks: [f64; 2],
    pub(super) records: [f64; 2],
    /// The residuals that x's last step caused at once.
    pub(super) jumps: [f64; 2],
    /// The residuals that the agents' distance from their mean could cause, at most.
    pub(super) disagreements: [f64; 2],
    /// The residuals that rounding would cause by itself.
    pub(super) floors: [f64; 2],
    pub(super) curvature_along_v: Option<f64>,
    pub(super) curvature_along_motion: Option<f64>,
    /// |H v|^2 / v.H v.
    pub(super) product_noise: Option<f64>,
    /// An estimate of Phi.
    pub(super) loss: f64,
    /// The sum of the agents' diagonals.
    pub(super) diagonal: &'a [f64],
    /// The sum of the agents' gx. It is empty for a private x.
    pub(super) hypergradient: &'a [f64],
}

impl Check<'_> {
    /// For the trace. The figures are shares of their largest so far, and certify nothing.
    pub(super) fn as_step(&self, round: u64, is_kept: bool, tolerance: f64) -> OuterStep {
        let [inner_residual, adjoint_residual] =
            [0, 1].map(|level| share(self.residuals[level], self.records[level]));
        let hypergradient =
            share(largest(self.hypergradient) / self.agents, self.hypergradient_scale);
        let certificate =
            Certificate { inner_residual, adjoint_residual, hypergradient, tolerance };
        OuterStep { round, phi: self.loss, is_kept, certificate }
    }
}
