//! Drawing a batch of rows without replacement, and without allocating.

use rand::RngExt;

use crate::problem::Sample;
use crate::random::{Purpose, Rng, stream};

/// The batches of one agent for one of its losses.
pub(super) struct Batches {
    agent: usize,
    purpose: Purpose,
    /// What one row counts for in a full batch.
    row_weight: f64,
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

pub(crate) struct Sampler {
    available: usize,
    /// One bit for each row, all clear between draws.
    marks: Vec<u64>,
    rows: Vec<u32>,
}

impl Sampler {
    pub(crate) fn new(available: usize) -> Self {
        Self { available, marks: vec![0; available.div_ceil(64)], rows: Vec::new() }
    }

    /// A uniformly random set of `count` rows, in ascending order.
    pub(crate) fn draw(&mut self, count: usize, rng: impl FnOnce() -> Rng) -> &[u32] {
        if count == self.available {
            if self.rows.len() != count {
                self.rows.clear();
                self.rows.extend(0..count as u32);
            }
            return &self.rows;
        }
        // Floyd's method: each step adds a random row up to `last`, or `last` if that one is taken.
        let mut rng = rng();
        for last in self.available - count..self.available {
            let candidate = rng.random_range(0..=last as u32) as usize;
            let row = if self.marks[candidate / 64] >> (candidate % 64) & 1 == 0 {
                candidate
            } else {
                last
            };
            self.marks[row / 64] |= 1 << (row % 64);
        }
        self.rows.clear();
        for (index, word) in self.marks.iter_mut().enumerate() {
            while *word != 0 {
                self.rows.push(64 * index as u32 + word.trailing_zeros());
                *word &= *word - 1;
            }
        }
        &self.rows
    }
}
