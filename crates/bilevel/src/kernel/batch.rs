//! The batches of rows that a pass reads.

use crate::query::Sample;
use crate::random::{Purpose, Sampler, stream};

/// The batches of one agent for one of its losses.
pub(super) struct Batches {
    agent: usize,
    purpose: Purpose,
    /// What one row counts for in a full batch.
    pub(super) row_weight: f64,
    sampler: Sampler,
}

#[derive(Clone, Copy)]
pub(super) struct Drawn<'a> {
    pub(super) rows: &'a [u32],
    /// What each of them counts for.
    pub(super) scale: f64,
}

impl Batches {
    pub(super) fn new(agent: usize, purpose: Purpose, row_weight: f64, rows: usize) -> Self {
        Self { agent, purpose, row_weight, sampler: Sampler::new(rows) }
    }

    pub(super) fn draw(&mut self, Sample { batch, seed, draw }: Sample) -> Drawn<'_> {
        let available = self.sampler.available;
        let rows =
            self.sampler.draw(batch.of(available), || stream(seed, self.purpose, self.agent, draw));
        Drawn { rows, scale: self.row_weight * available as f64 / rows.len().max(1) as f64 }
    }
}
