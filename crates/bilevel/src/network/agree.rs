//! Network-wide values for set-up and scoring: up the spanning tree and back down, at once.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::ledger::Label;
use super::remote::find;
use super::{Masking, Network, NetworkError, Topic};
use crate::graph::SpanningTree;

/// Sees the sender, the receiver's value, and what came from another process.
pub(super) type Check<T> = fn(usize, &T, &T) -> Result<(), NetworkError>;

#[derive(Clone, Copy)]
pub(super) enum Content<'a> {
    /// Numbers of this kind, which a masked network never sends as they are.
    Numbers(&'static str),
    Text(Topic, &'a str),
}

impl Network {
    /// Merges one value from every agent, and gives all of them the same result.
    ///
    /// `values` has one entry for each hosted agent. All processes must make this call together.
    /// It is not counted as rounds, so it is for set-up and scoring, never for a solver's steps.
    /// A [masked](Self::mask) network refuses it, and has [`total`](Self::total) instead.
    pub fn agree<T: Clone + Serialize + DeserializeOwned>(
        &mut self,
        values: Vec<T>,
        merge: impl Fn(&mut T, T),
    ) -> Result<T, NetworkError> {
        self.merge_openly("values", values, merge)
    }

    /// Like [`agree`](Self::agree), for rows of one length that are merged entry by entry.
    pub fn agree_entrywise<T: Clone + Serialize + DeserializeOwned>(
        &mut self,
        rows: Vec<Vec<T>>,
        merge: impl Fn(&mut T, T),
    ) -> Result<Vec<T>, NetworkError> {
        self.merge_entries_openly("values", rows, merge)
    }

    /// Like [`agree`](Self::agree), for the few things that even a masked network sends as they are.
    /// A [`Ledger`](super::Ledger) gets what they are `about`, and then all of them as JSON.
    pub fn announce<T: Clone + Serialize + DeserializeOwned>(
        &mut self,
        topic: Topic,
        about: &str,
        values: Vec<T>,
        merge: impl Fn(&mut T, T),
    ) -> Result<T, NetworkError> {
        self.agree_checking(Content::Text(topic, about), values, |_, _, _| Ok(()), &merge)
    }

    /// The same value from each hosted agent, for what a process knows and its agents do not.
    pub(crate) fn announce_per_process<T: Clone + Serialize + DeserializeOwned>(
        &mut self,
        topic: Topic,
        about: &str,
        value: T,
        merge: impl Fn(&mut T, T),
    ) -> Result<T, NetworkError> {
        self.announce(topic, about, vec![value; self.hosted.len()], merge)
    }

    pub(crate) fn merge_openly<T: Clone + Serialize + DeserializeOwned>(
        &mut self,
        kind: &'static str,
        values: Vec<T>,
        merge: impl Fn(&mut T, T),
    ) -> Result<T, NetworkError> {
        self.agree_checking(Content::Numbers(kind), values, |_, _, _| Ok(()), &merge)
    }

    pub(crate) fn merge_entries_openly<T: Clone + Serialize + DeserializeOwned>(
        &mut self,
        kind: &'static str,
        rows: Vec<Vec<T>>,
        merge: impl Fn(&mut T, T),
    ) -> Result<Vec<T>, NetworkError> {
        let check = |peer, held: &Vec<T>, row: &Vec<T>| check_length(peer, held.len(), row.len());
        self.agree_checking(Content::Numbers(kind), rows, check, &|all, more| {
            all.iter_mut().zip(more).for_each(|(all, more)| merge(all, more));
        })
    }

    /// It is generic in the value alone, which spares compiling it anew for each caller.
    pub(super) fn agree_checking<T: Clone + Serialize + DeserializeOwned>(
        &mut self,
        content: Content<'_>,
        mut values: Vec<T>,
        check: Check<T>,
        merge: &dyn Fn(&mut T, T),
    ) -> Result<T, NetworkError> {
        self.check_count(values.len())?;
        let (kind, about) = match content {
            Content::Numbers(kind) if self.is_masked() => {
                return Err(NetworkError::Unmasked { kind });
            }
            Content::Numbers(kind) => (kind, None),
            Content::Text(topic, about) => (topic.kind(), Some(about)),
        };
        if self.is_local() {
            return Ok(merged_up(&self.layout.tree, values, merge));
        }
        let Self { layout, hosted, remote, .. } = self;
        let is_local = |agent: usize| hosted.contains(&agent);
        for hop in 0..layout.tree.round_trip() {
            remote.clear_outgoing();
            let mut text = String::new();
            for (from, to) in
                layout.tree.moves(hop).filter(|&(from, to)| is_local(from) && !is_local(to))
            {
                let link = find(&remote.links, from, to);
                postcard::to_io(&values[from - hosted.start], &mut remote.links[link].outgoing)
                    .map_err(|cause| NetworkError::Transport(cause.into()))?;
                if let (Some(about), Some(_)) = (about, &remote.ledger) {
                    let json = serde_json::to_string(&values[from - hosted.start])
                        .map_err(|cause| NetworkError::Transport(cause.into()))?;
                    text = format!("{about}: {json}");
                }
            }
            remote.exchange(Label { text: &text, ..Label::new(kind, Masking::Open) })?;
            for (from, to) in layout.tree.moves(hop).filter(|&(_, to)| is_local(to)) {
                let arrived = if is_local(from) {
                    values[from - hosted.start].clone()
                } else {
                    let message = &remote.links[find(&remote.links, to, from)].incoming;
                    let arrived = postcard::from_bytes(message).map_err(|cause| {
                        NetworkError::Malformed { peer: from, detail: cause.to_string() }
                    })?;
                    check(from, &values[to - hosted.start], &arrived)?;
                    arrived
                };
                let held = &mut values[to - hosted.start];
                if layout.tree.ascends(hop) { merge(held, arrived) } else { *held = arrived }
            }
        }
        Ok(values.swap_remove(0))
    }

    pub(super) fn check_count(&self, values: usize) -> Result<(), NetworkError> {
        if values == self.hosted.len() {
            return Ok(());
        }
        let cause = format!("{values} values were given for {} agents", self.hosted.len());
        Err(NetworkError::Transport(cause.into()))
    }
}

/// Where one process has all the values, none need be copied, or come back down.
fn merged_up<T>(tree: &SpanningTree, values: Vec<T>, merge: &dyn Fn(&mut T, T)) -> T {
    let mut values = Vec::from_iter(values.into_iter().map(Some));
    for (from, to) in tree.ascent() {
        if let (Some(arrived), Some(held)) = (values[from].take(), &mut values[to]) {
            merge(held, arrived);
        }
    }
    values.swap_remove(tree.root()).expect("the root sends nothing")
}

pub(super) fn check_length(peer: usize, expected: usize, found: usize) -> Result<(), NetworkError> {
    if found == expected {
        return Ok(());
    }
    Err(NetworkError::Malformed { peer, detail: format!("{found} values in place of {expected}") })
}
