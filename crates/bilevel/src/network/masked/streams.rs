//! The masks: for each pair of agents and each sum, one stream of ChaCha20.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha20Rng;

use super::fixed;

/// An agent's secrets. They are never saved, and neither is the count of sums.
pub(in crate::network) struct Masks {
    /// The one that it shares with each agent, and in its own place one that it shares with none. A
    /// simulation has none.
    secrets: Vec<[u8; 32]>,
    agent: usize,
    sums: u64,
}

impl Masks {
    pub(super) fn new(secrets: Vec<[u8; 32]>, agent: usize) -> Self {
        Self { secrets, agent, sums: 0 }
    }

    /// No two calls give the same streams.
    pub(super) fn for_next_sum(&mut self) -> Streams<'_> {
        self.sums += 1;
        Streams(self)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Streams<'a>(&'a Masks);

impl Streams<'_> {
    fn of(self, secret: [u8; 32]) -> ChaCha20Rng {
        let mut stream = ChaCha20Rng::from_seed(secret);
        stream.set_stream(self.0.sums);
        stream
    }

    /// Masks numbers of L words, which begin at word `first` of the sum. The stream of a later partner
    /// is added, and that of an earlier one subtracted.
    pub(super) fn mask<const L: usize>(self, words: &mut [u64], first: usize) {
        let Masks { secrets, agent, .. } = self.0;
        let mut bytes = Vec::new();
        for (partner, &secret) in secrets.iter().enumerate().filter(|(other, _)| other != agent) {
            let mut stream = self.of(secret);
            // The stream's own words have 32 bits.
            stream.set_word_pos(2 * first as u128);
            bytes.resize(size_of_val(words), 0);
            stream.fill_bytes(&mut bytes);
            fixed::add_bytes::<L>(words, &bytes, partner < *agent);
        }
    }

    /// Words that no other agent can tell. A total of some is zero once in 2^64 times.
    pub(super) fn noise(self) -> impl FnMut() -> u64 {
        let mut own = self.0.secrets.get(self.0.agent).map(|&secret| self.of(secret));
        move || own.as_mut().map_or(1, Rng::next_u64)
    }
}
