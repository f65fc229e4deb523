//! Noticing that a run can no longer write its checkpoints.

use bilevel::Progress;

#[derive(Default)]
pub struct CheckpointWatch {
    was_failing: bool,
}

impl CheckpointWatch {
    /// A warning for the first failure after a success. A full disk fails every checkpoint alike.
    pub fn warning(&mut self, progress: &Progress<'_>) -> Option<String> {
        let was_failing = std::mem::replace(&mut self.was_failing, progress.unsaved.is_some());
        let cause = progress.unsaved.filter(|_| !was_failing)?;
        Some(format!("{cause}; the run goes on, and earlier checkpoints are kept"))
    }
}
