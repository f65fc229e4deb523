//! The links that leave this process, and the encoding of what crosses them.

use std::ops::Range;

use super::ledger::Label;
use super::{Ledger, Link, NetworkError, Transport};
use crate::graph::Graph;
use crate::vector::is_finite;

#[derive(Default)]
pub(super) struct Remote {
    pub(super) links: Vec<Link>,
    /// For each link, how many numbers are due in this round.
    pub(super) expected: Vec<usize>,
    /// For each link, the numbers that arrived in this round.
    pub(super) inboxes: Vec<Vec<f64>>,
    pub(super) ledger: Option<Ledger>,
    pub(super) transport: Option<Box<dyn Transport>>,
}

impl Remote {
    pub(super) fn new(
        graph: &Graph,
        hosted: &Range<usize>,
        transport: Option<Box<dyn Transport>>,
    ) -> Self {
        let mut links = Vec::new();
        for local in hosted.clone() {
            for remote in graph.neighbours(local).filter(|other| !hosted.contains(other)) {
                links.push(Link { local, remote, outgoing: Vec::new(), incoming: Vec::new() });
            }
        }
        let (expected, inboxes) = (vec![0; links.len()], vec![Vec::new(); links.len()]);
        Self { links, expected, inboxes, ledger: None, transport }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.links.is_empty()
    }

    pub(super) fn clear_outgoing(&mut self) {
        self.links.iter_mut().for_each(|link| link.outgoing.clear());
    }

    pub(super) fn exchange(&mut self, label: Label<'_>) -> Result<(), NetworkError> {
        for (ledger, link) in self.ledger.iter().cycle().zip(&self.links) {
            let bytes = link.outgoing.len();
            let Label { kind, masking, text, .. } =
                if bytes > label.idle_bytes { label } else { Label::IDLE };
            ledger.record(kind, link.remote, masking, text, bytes);
        }
        match &mut self.transport {
            Some(transport) if !self.links.is_empty() => transport.exchange(&mut self.links),
            _ => Ok(()),
        }
    }
}

/// The position of the link between a hosted agent and its neighbour elsewhere.
pub(super) fn find(links: &[Link], local: usize, remote: usize) -> usize {
    links.partition_point(|link| (link.local, link.remote) < (local, remote))
}

impl Link {
    /// Starts the message of a round, which opens with the round at which to halt.
    pub(super) fn begin_round(&mut self, halt_at: u64) {
        self.outgoing.clear();
        self.outgoing.extend(halt_at.to_le_bytes());
    }

    pub(super) fn append(&mut self, numbers: &[f64]) {
        self.append_words(numbers.iter().map(|number| number.to_bits()));
    }

    pub(super) fn append_words(&mut self, words: impl ExactSizeIterator<Item = u64>) {
        let start = self.outgoing.len();
        self.outgoing.resize(start + 8 * words.len(), 0);
        let places = self.outgoing[start..].as_chunks_mut().0.iter_mut();
        places.zip(words).for_each(|(place, word)| *place = word.to_le_bytes());
    }

    /// The message that has come, which must have this length.
    pub(super) fn message_of(&self, bytes: usize) -> Result<&[u8], NetworkError> {
        if self.incoming.len() == bytes {
            return Ok(&self.incoming);
        }
        let detail = format!("{} bytes in place of {bytes}", self.incoming.len());
        Err(NetworkError::Malformed { peer: self.remote, detail })
    }

    /// Reads the message of a round, which must hold `count` numbers, and returns its halt round.
    pub(super) fn read_round(
        &self,
        count: usize,
        numbers: &mut Vec<f64>,
    ) -> Result<u64, NetworkError> {
        let words = self.message_of(8 + 8 * count)?.as_chunks().0;
        numbers.clear();
        numbers.extend(words[1..].iter().map(|&word| f64::from_le_bytes(word)));
        match u64::from_le_bytes(words[0]) {
            // An agent that diverges asks for a halt before it sends the result.
            u64::MAX if !is_finite(numbers) => Err(NetworkError::NotFinite { peer: self.remote }),
            halt_at => Ok(halt_at),
        }
    }
}
