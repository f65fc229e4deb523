//! What a run hands back if it ends now: an x together with a y that fits it.

use serde::{Deserialize, Serialize};

use super::check::Check;
use super::pace::{NOISE_SHARE, Settled};
use crate::Stack;
use crate::solver::Triple;

/// The loss at a roughly settled y may be this share off.
const ROUGHNESS: f64 = 0.01;

#[derive(Serialize, Deserialize)]
pub(super) struct Answer {
    x: Stack,
    y: Stack,
    /// The mean of y since x last moved. With batches it is much nearer to y*(x) than y is.
    mean_y: Stack,
    rounds_in_mean: usize,
    /// The residual of the stored y, while the current one has yet to catch up with x's last step.
    residual_to_match: Option<f64>,
    /// The least Phi at which y has settled on all rows. Those of batches are too noisy to compare.
    #[serde(default)]
    lowest: Option<f64>,
}

impl Answer {
    pub(super) fn new(start: &Triple) -> Self {
        let (x, y) = (start.x.clone(), start.y.clone());
        Self { x, mean_y: y.clone(), y, rounds_in_mean: 0, residual_to_match: None, lowest: None }
    }

    pub(super) fn get<'a>(&'a self, at: &'a Triple) -> [&'a Stack; 2] {
        match (self.residual_to_match, self.rounds_in_mean) {
            (Some(_), _) => [&self.x, &self.y],
            (None, 0) => [&at.x, &at.y],
            (None, _) => [&at.x, &self.mean_y],
        }
    }

    /// Round k has the weight k, so the mean soon forgets where y started.
    pub(super) fn note_noisy_round(&mut self, y: &Stack) {
        self.rounds_in_mean += 1;
        self.mean_y.blend(y, 2.0 / (self.rounds_in_mean + 1) as f64);
    }

    pub(super) fn note_residual(&mut self, residual: f64) {
        self.residual_to_match.take_if(|stored| NOISE_SHARE * residual <= *stored);
    }

    pub(super) fn forget_rounds(&mut self) {
        (self.rounds_in_mean, self.residual_to_match) = (0, self.residual_to_match.or(Some(0.0)));
    }

    /// Stores the point before x moves on, and returns true, unless an earlier one was clearly better.
    pub(super) fn keep(&mut self, at: &Triple, check: &Check<'_>, settled: Settled) -> bool {
        if self.lowest.is_some_and(|lowest| check.loss > lowest + ROUGHNESS * lowest.abs()) {
            (self.rounds_in_mean, self.residual_to_match) = (0, Some(0.0));
            return false;
        }
        if settled == Settled::Fully && !check.is_sampling {
            self.lowest = Some(check.loss.min(self.lowest.unwrap_or(f64::MAX)));
        }
        self.x.copy_from(&at.x);
        self.y.copy_from(if self.rounds_in_mean > 0 { &self.mean_y } else { &at.y });
        (self.rounds_in_mean, self.residual_to_match) = (0, Some(check.residuals[0]));
        true
    }
}
