//! The stopping test for solvers that have none of their own.
//!
//! A small hypergradient proves nothing by itself: it is zero whenever v has not left its start. So
//! the residuals of y and v must be small too, and the agents must agree.

use serde::{Deserialize, Serialize};

use super::scoring::{centre, norm_of_mean};
use crate::solver::{Oracle, Triple};
use crate::vector::norm;
use crate::{Network, Result};

#[derive(Serialize, Deserialize)]
pub(super) struct Convergence {
    tolerance: f64,
    mean: Triple,
    directions: Triple,
    /// The largest norm so far of the mean of gx, gy and gv.
    peaks: [f64; 3],
}

impl Convergence {
    pub(super) fn new(start: &Triple, tolerance: f64) -> Self {
        Self { tolerance, mean: start.clone(), directions: start.zeros_like("g"), peaks: [0.0; 3] }
    }

    /// Whether, at the agents' mean and on all rows, each direction is within the tolerance of its
    /// peak, and each variable's disagreement within the tolerance of its size.
    pub(super) fn test(
        &mut self,
        at: &Triple,
        oracle: &mut Oracle<'_>,
        network: &mut Network,
    ) -> Result<bool> {
        let mut is_small = true;
        for (stack, mean) in at.each().into_iter().zip(self.mean.each_mut()) {
            let apart =
                centre(stack, mean, |network, kind, own| network.mean(kind, own.rows()), network)?;
            is_small &= apart <= self.tolerance * norm(mean.row(0));
        }
        oracle.measure_directions(&self.mean, &mut self.directions)?;
        for (direction, peak) in self.directions.each().into_iter().zip(&mut self.peaks) {
            let size = norm_of_mean(direction, network)?;
            *peak = peak.max(size);
            is_small &= peak.is_finite() && size <= self.tolerance * *peak;
        }
        Ok(is_small)
    }
}
