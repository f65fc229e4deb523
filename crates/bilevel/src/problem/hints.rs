//! What a problem can tell solvers about itself.

use serde::{Deserialize, Serialize};

use crate::Batch;
use crate::network::{Network, NetworkError, Topic};

/// Facts that hold for a whole run.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Hints {
    /// The most rows that a hosted agent has for either loss, so that a batch of this many leaves
    /// none out. 0, the default, says that calls ignore the batch.
    pub rows: usize,
    /// The relative rounding error of its arithmetic. That of `f64` by default.
    pub epsilon: f64,
    /// The number of tasks, if both losses are means over tasks that share only x. 0 by default.
    ///
    /// y is then one block for each task, all equally long. A batch is a few whole tasks, the same on
    /// all agents and for all calls of an iteration, and a [`Query`](super::Query) holds only their
    /// blocks. Its losses are the means over those tasks.
    pub tasks: usize,
    /// The tasks in a batch, unless the run sets that: 1 by default.
    pub task_batch: usize,
}

impl Default for Hints {
    fn default() -> Self {
        Self { rows: 0, epsilon: f64::EPSILON, tasks: 0, task_batch: 1 }
    }
}

impl Hints {
    /// Those of all processes' agents. Under masks the rows are only bounded, by a power of two.
    pub(crate) fn agree(self, network: &mut Network) -> Result<Self, NetworkError> {
        let is_coarse = network.is_masked() && self.rows > 0;
        let own = if is_coarse { self.rows.checked_next_power_of_two() } else { None }
            .unwrap_or(self.rows);
        let [rows] =
            network.largest("counts of rows", vec![[own as f64]; network.hosted().len()])?;
        let own = (self.epsilon, self.tasks, self.task_batch);
        let (epsilon, tasks, task_batch) = network.announce_per_process(
            Topic::Shapes,
            "precision and tasks",
            own,
            |all, other| {
                *all = (all.0.max(other.0), all.1.max(other.1), all.2.max(other.2));
            },
        )?;
        Ok(Self { rows: rows as usize, epsilon, tasks, task_batch })
    }

    pub(crate) fn tasks_in_batch(self, batch: Option<Batch>) -> usize {
        batch.map_or(self.task_batch.max(1).min(self.tasks), |batch| batch.of(self.tasks))
    }
}
