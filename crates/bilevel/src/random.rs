//! Random streams. Each is a pure function of its key, so results depend on the seed alone and
//! there is no generator state to save.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

pub(crate) type Rng = ChaCha8Rng;

/// What a stream is for. The numbers are part of every seeded result: never reuse or reorder them.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Purpose {
    Graph = 1,
    Partition = 2,
    Shares = 3,
    Split = 4,
    SyntheticTruth = 5,
    SyntheticRows = 6,
    TrainingBatch = 7,
    ValidationBatch = 8,
    Probe = 9,
    Series = 10,
    Links = 11,
    Corruption = 12,
    Tasks = 13,
    Folds = 14,
}

/// The stream for one `call` by one `owner`, which is usually an agent.
pub(crate) fn stream(seed: u64, purpose: Purpose, owner: usize, call: u64) -> Rng {
    let words = [seed, purpose as u64, owner as u64, call].map(u64::to_le_bytes);
    Rng::from_seed(bytemuck::cast(words))
}

/// Draws rows without replacement, and without allocating.
pub(crate) struct Sampler {
    pub(crate) available: usize,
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
            let is_free = self.marks[candidate / 64] >> (candidate % 64) & 1 == 0;
            let row = if is_free { candidate } else { last };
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
