//! Network-wide maxima and sums for solvers. They ride on ordinary rounds, one hop at a time, up the
//! spanning tree and back down, so that all agents have the same result in the same round.

use serde::{Deserialize, Serialize};

use super::remote::find;
use super::{Network, NetworkError};
use crate::Stack;

/// One row of numbers for each hosted agent, on its way to being that of the whole network.
#[derive(Serialize, Deserialize)]
pub(crate) struct AllReduce {
    pub(super) rows: Stack,
    /// This many numbers at the start of a row are merged by their maximum, and the rest are summed.
    maxima: usize,
    hop: usize,
    hops: usize,
}

impl AllReduce {
    /// An all-reduce with nothing under way.
    pub(crate) fn new(network: &Network) -> Self {
        let hops = network.layout.tree.round_trip();
        let rows = Stack::new("the all-reduce", vec![Vec::new(); network.hosted.len()]);
        Self { rows, maxima: 0, hop: hops, hops }
    }

    /// Sets off. `fill` appends a hosted agent's numbers to its empty row, equally many for all.
    pub(crate) fn launch(&mut self, maxima: usize, mut fill: impl FnMut(usize, &mut Vec<f64>)) {
        for (index, row) in self.rows.rows_mut().iter_mut().enumerate() {
            row.clear();
            fill(index, row);
        }
        (self.maxima, self.hop) = (maxima, 0);
    }

    /// The maxima and then the sums, once every agent has them.
    pub(crate) fn result(&self) -> Option<&[f64]> {
        (self.hop == self.hops).then(|| self.rows.row(0))
    }

    fn width(&self) -> usize {
        self.rows.row(0).len()
    }
}

impl Network {
    /// Makes rounds that carry the all-reduce alone, until it is back.
    pub(crate) fn wait_for<'s>(
        &mut self,
        reduction: &'s mut AllReduce,
    ) -> Result<&'s [f64], NetworkError> {
        while reduction.result().is_none() {
            self.differences([], [], reduction)?;
        }
        Ok(reduction.rows.row(0))
    }

    /// The (sender, receiver) pairs of the all-reduce's next hop.
    fn moves(&self, reduction: &AllReduce) -> impl Iterator<Item = (usize, usize)> + use<'_> {
        let hop = (reduction.hop < reduction.hops).then_some(reduction.hop);
        hop.into_iter().flat_map(|hop| self.layout.tree.moves(hop))
    }

    /// Looks for a fault in the all-reduce's own numbers, and in sums that are about to leave.
    pub(super) fn inspect_reduction(&mut self, reduction: &AllReduce) {
        if reduction.hop == 0 || (reduction.hop < reduction.hops && !self.is_local()) {
            self.inspect(&reduction.rows, self.log.rounds + 1);
        }
    }

    /// Adds the rows that leave this process to their messages, and says which are due to arrive.
    pub(super) fn post(&mut self, reduction: &AllReduce) {
        let mut remote = std::mem::take(&mut self.remote);
        let mut sent = 0;
        for (from, to) in self.moves(reduction) {
            let [sends, receives] = [from, to].map(|agent| self.hosted.contains(&agent));
            sent += usize::from(sends);
            if sends && !receives {
                let link = find(&remote.links, from, to);
                remote.links[link].append(reduction.rows.row(from - self.hosted.start));
            } else if receives && !sends {
                remote.expected[find(&remote.links, to, from)] += reduction.width();
            }
        }
        self.remote = remote;
        self.log.bytes_sent += (sent * reduction.width() * size_of::<f64>()) as u64;
    }

    /// Takes in the rows that have arrived, which lie `offset` numbers into the messages.
    pub(super) fn collect(&self, reduction: &mut AllReduce, offset: usize) {
        let ascends = self.layout.tree.ascends(reduction.hop);
        for (from, to) in self.moves(reduction).filter(|(_, to)| self.hosted.contains(to)) {
            let mut held = std::mem::take(&mut reduction.rows.rows_mut()[to - self.hosted.start]);
            let arrived = if self.hosted.contains(&from) {
                reduction.rows.row(from - self.hosted.start)
            } else {
                &self.remote.inboxes[find(&self.remote.links, to, from)][offset..]
            };
            for (at, (entry, &arrived)) in held.iter_mut().zip(arrived).enumerate() {
                *entry = match (ascends, at < reduction.maxima) {
                    (true, true) => entry.max(arrived),
                    (true, false) => *entry + arrived,
                    (false, _) => arrived,
                };
            }
            reduction.rows.rows_mut()[to - self.hosted.start] = held;
        }
        reduction.hop = reduction.hops.min(reduction.hop + 1);
    }
}
