//! The record of what has left a process.

use std::sync::{Arc, Mutex, PoisonError};

use indexmap::IndexMap;

/// Whether the receiver of a message could read it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Masking {
    /// It could.
    Open,
    /// It is a part of a sum, under masks.
    Masked,
    /// It is the total of such a sum over all agents, which all of them learn.
    Total,
}

/// Messages that are alike.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Sent {
    /// What they are about.
    pub kind: &'static str,
    /// The neighbour that they went to.
    pub to: usize,
    /// Whether it could read them.
    pub masking: Masking,
    /// All that they hold, unless that is numbers.
    pub text: String,
}

/// Counts messages. Its clones share the counts.
#[derive(Clone, Default)]
pub struct Ledger(Arc<Mutex<IndexMap<Sent, [u64; 2]>>>);

impl Ledger {
    /// Counts one message of so many bytes.
    pub fn record(
        &self,
        kind: &'static str,
        to: usize,
        masking: Masking,
        text: &str,
        bytes: usize,
    ) {
        let mut entries = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let counts = entries.entry(Sent { kind, to, masking, text: text.to_owned() }).or_default();
        *counts = [counts[0] + 1, counts[1] + bytes as u64];
    }

    /// In order of first sending, each with its number of messages and their bytes.
    pub fn entries(&self) -> Vec<(Sent, [u64; 2])> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clone().into_iter().collect()
    }
}

/// What the messages of one exchange are recorded as.
#[derive(Clone, Copy)]
pub(super) struct Label<'a> {
    pub(super) kind: &'static str,
    pub(super) masking: Masking,
    pub(super) text: &'a str,
    /// A message of this length holds nothing, and only keeps the neighbours in step.
    pub(super) idle_bytes: usize,
}

impl Label<'_> {
    pub(super) const IDLE: Self = Self::new("keeping in step", Masking::Open);

    pub(super) const fn new(kind: &'static str, masking: Masking) -> Self {
        Self { kind, masking, text: "", idle_bytes: 0 }
    }
}
