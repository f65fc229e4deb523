//! What a problem can tell solvers about itself.

use serde::{Deserialize, Serialize};

/// Facts that hold for a whole run.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Hints {
    /// The most rows that a hosted agent has for either loss, so that a batch of this many leaves
    /// none out. 0, the default, says that calls ignore the batch.
    pub rows: usize,
    /// The relative rounding error of its arithmetic. That of `f64` by default.
    pub epsilon: f64,
}

impl Default for Hints {
    fn default() -> Self {
        Self { rows: 0, epsilon: f64::EPSILON }
    }
}

impl Hints {
    /// Makes these the hints of both processes' agents.
    pub(crate) fn merge(&mut self, other: Self) {
        (self.rows, self.epsilon) = (self.rows.max(other.rows), self.epsilon.max(other.epsilon));
    }
}
