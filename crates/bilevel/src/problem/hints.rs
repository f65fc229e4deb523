//! What a problem can tell solvers about itself.

use serde::{Deserialize, Serialize};

/// Facts that hold for a whole run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Hints {
    /// The most rows that a hosted agent has for either loss, so that a batch of this many leaves
    /// none out. 0, the default, says that calls ignore the batch.
    pub rows: usize,
}

impl Hints {
    /// Makes these the hints of both processes' agents.
    pub(crate) fn merge(&mut self, other: Self) {
        self.rows = self.rows.max(other.rows);
    }
}
