//! Random streams. Each is a pure function of its key, so results depend on the seed alone and
//! there is no generator state to save.

use rand::SeedableRng;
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
}

/// The stream for one `call` by one `owner`, which is usually an agent.
pub(crate) fn stream(seed: u64, purpose: Purpose, owner: usize, call: u64) -> Rng {
    let words = [seed, purpose as u64, owner as u64, call].map(u64::to_le_bytes);
    Rng::from_seed(bytemuck::cast(words))
}
