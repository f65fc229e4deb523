//! Random streams, each a pure function of its key.

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

/// The numbers are part of every seeded result. They are far from those of the core's streams.
#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    Weights = 101,
    HoldOut = 102,
    TrainingTask = 103,
    TestTask = 104,
}

pub(crate) fn stream(seed: u64, purpose: Purpose, index: usize) -> ChaCha8Rng {
    let mut key = [0; 32];
    key[..24]
        .copy_from_slice([seed, purpose as u64, index as u64].map(u64::to_le_bytes).as_flattened());
    ChaCha8Rng::from_seed(key)
}
