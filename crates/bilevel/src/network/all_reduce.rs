//! Network-wide maxima and sums for solvers. They ride on ordinary rounds, one hop at a time, up the
//! spanning tree and back down, so that all agents have the same result in the same round. On a
//! graph that changes, a hop lasts until each of its links has carried its row.

use serde::{Deserialize, Serialize};

use super::remote::find;
use super::{Network, NetworkError};
use crate::Stack;
use crate::vector::add_scaled;

/// One row of numbers for each hosted agent, on its way to being that of the whole network.
#[derive(Serialize, Deserialize)]
pub(crate) struct AllReduce {
    pub(super) rows: Stack,
    /// This many numbers at the start of a row are merged by their maximum, and the rest are summed.
    pub(super) maxima: usize,
    hop: usize,
    hops: usize,
    /// For each move of the hop under way, whether an earlier round has made it.
    #[serde(default)]
    made: Vec<bool>,
    /// Whether the first row is the total already, and the hops that are left are only counted.
    #[serde(default)]
    is_merged: bool,
    /// Whether the first maximum is 1 for a row that has overflowed. A sum with such a row is void.
    #[serde(skip)]
    pub(super) may_overflow: bool,
    /// So many numbers at the end of a row are of moderate size.
    #[serde(skip)]
    pub(super) moderate: usize,
}

impl AllReduce {
    /// An all-reduce with nothing under way.
    pub(crate) fn new(network: &Network) -> Self {
        let hops = network.layout.tree.round_trip();
        let rows = Stack::new("the all-reduce", vec![Vec::new(); network.hosted.len()]);
        Self {
            rows,
            maxima: 0,
            hop: hops,
            hops,
            made: Vec::with_capacity(network.graph().agents()),
            is_merged: false,
            may_overflow: false,
            moderate: 0,
        }
    }

    /// Sets off. `fill` appends a hosted agent's numbers to its empty row, equally many for all.
    pub(crate) fn launch(&mut self, maxima: usize, mut fill: impl FnMut(usize, &mut Vec<f64>)) {
        self.launch_rows(maxima).iter_mut().enumerate().for_each(|(index, row)| fill(index, row));
    }

    /// The same, for a caller that fills all the empty rows before the next round.
    pub(crate) fn launch_rows(&mut self, maxima: usize) -> &mut [Vec<f64>] {
        self.clear();
        (self.maxima, self.hop, self.may_overflow, self.moderate) = (maxima, 0, false, 0);
        self.is_merged = false;
        self.rows.rows_mut()
    }

    /// The same for a caller that adds up the agents' rows itself, in the order of [`Network::merges`], and
    /// gets only a row for their total.
    pub(crate) fn launch_merged(&mut self, maxima: usize) -> &mut [Vec<f64>] {
        self.launch_rows(maxima);
        self.is_merged = true;
        &mut self.rows.rows_mut()[..1]
    }

    /// Lets a row that masks cannot hold count as one that has overflowed. Call it in the iteration that
    /// has launched the sum and makes its first round.
    pub(crate) fn tolerate_overflow(&mut self) {
        self.may_overflow = true;
    }

    /// Likewise says that so many numbers at the end of a row have no use for bits below 1e-29, and are
    /// seldom large. Under masks that halves their bytes, and a large one costs a second attempt.
    pub(crate) fn expect_moderate(&mut self, numbers: usize) {
        self.moderate = numbers;
    }

    pub(super) fn finish(&mut self, result: Vec<f64>) {
        // Only the first row is ever read.
        self.clear();
        (self.rows.rows_mut()[0], self.hop) = (result, self.hops);
    }

    /// Drops a result that has been read, so that no checkpoint holds it.
    pub(crate) fn clear(&mut self) {
        self.rows.rows_mut().iter_mut().for_each(Vec::clear);
    }

    /// The maxima and then the sums, once every agent has them.
    pub(crate) fn result(&self) -> Option<&[f64]> {
        (self.hop == self.hops).then(|| self.rows.row(0))
    }

    pub(crate) fn result_mut(&mut self) -> Option<&mut Vec<f64>> {
        (self.hop == self.hops).then(|| &mut self.rows.rows_mut()[0])
    }

    fn hop_under_way(&self) -> Option<usize> {
        (self.hop < self.hops).then_some(self.hop)
    }

    fn width(&self) -> usize {
        self.rows.row(0).len()
    }
}

impl Network {
    /// The (sender, receiver) pairs in the order that every sum adds them up, if this process can do that at once.
    pub(crate) fn merges(&self) -> Option<Vec<(usize, usize)>> {
        (self.is_local() && self.is_fixed() && !self.is_masked())
            .then(|| self.layout.tree.ascent().collect())
    }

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

    /// The (sender, receiver) pairs that the all-reduce's hop has yet to make.
    fn moves<'a>(
        &'a self,
        hop: Option<usize>,
        made: &'a [bool],
    ) -> impl Iterator<Item = (usize, usize)> {
        let all = hop.into_iter().flat_map(|hop| self.layout.tree.moves(hop)).enumerate();
        all.filter(|(at, _)| made.get(*at) != Some(&true)).map(|(_, pair)| pair)
    }

    fn has_carried(&self, (from, to): (usize, usize)) -> bool {
        self.changing.as_ref().is_none_or(|now| now.has_carried(from, to))
    }

    /// Looks for a fault in the all-reduce's own numbers, and in sums that are about to leave.
    pub(super) fn inspect_reduction(&mut self, reduction: &AllReduce) {
        if reduction.hop == 0 || (reduction.hop < reduction.hops && !self.is_local()) {
            self.inspect(&reduction.rows, self.log.rounds + 1);
        }
    }

    /// Looks for one in its result, since finite numbers may have a sum that is not.
    pub(crate) fn inspect_result(&mut self, reduction: &AllReduce) {
        self.inspect(&reduction.rows, self.log.rounds);
    }

    /// Adds the rows that leave this process to their messages, and says which are due to arrive.
    pub(super) fn post(&mut self, reduction: &AllReduce) {
        let mut remote = std::mem::take(&mut self.remote);
        let mut sent = 0;
        for (from, to) in self.moves(reduction.hop_under_way(), &reduction.made) {
            let [sends, receives] = [from, to].map(|agent| self.hosted.contains(&agent));
            let is_tried = self.changing.as_ref().is_none_or(|now| now.is_tried(from, to));
            sent += usize::from(sends && is_tried);
            if !self.has_carried((from, to)) {
                continue;
            }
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
        let Some(hop) = reduction.hop_under_way() else { return };
        let ascends = self.layout.tree.ascends(hop);
        let arrivals =
            self.moves(Some(hop), &reduction.made).filter(|&pair| self.has_carried(pair));
        // Only the first row is read, so within one process the total goes there at once.
        if !ascends && self.is_local() && !std::mem::replace(&mut reduction.is_merged, true) {
            reduction.rows.rows_mut().swap(0, self.layout.tree.root());
        }
        for (from, to) in
            arrivals.filter(|(_, to)| self.hosted.contains(to) && !reduction.is_merged)
        {
            let mut held = std::mem::take(&mut reduction.rows.rows_mut()[to - self.hosted.start]);
            let arrived = if self.hosted.contains(&from) {
                reduction.rows.row(from - self.hosted.start)
            } else {
                &self.remote.inboxes[find(&self.remote.links, to, from)][offset..]
            };
            if ascends {
                let (maxima, sums) = held.split_at_mut(reduction.maxima);
                maxima.iter_mut().zip(arrived).for_each(|(most, other)| *most = most.max(*other));
                add_scaled(sums, 1.0, &arrived[reduction.maxima..]);
            } else {
                held.iter_mut().zip(arrived).for_each(|(entry, arrived)| *entry = *arrived);
            }
            reduction.rows.rows_mut()[to - self.hosted.start] = held;
        }
        reduction.made.resize(self.layout.tree.moves(hop).count(), false);
        for (is_made, pair) in reduction.made.iter_mut().zip(self.layout.tree.moves(hop)) {
            *is_made |= self.has_carried(pair);
        }
        if !reduction.made.contains(&false) {
            reduction.made.clear();
            reduction.hop += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Graph;
    use crate::graph::ChangingGraph;

    #[test]
    fn a_sum_waits_for_its_links_and_counts_every_agent_once() {
        let changes = [("fixed", 0.0), ("fixed", 0.6), ("matching", 0.2), ("random:0.3", 0.0)];
        for (topology, (schedule, drop)) in itertools::iproduct!(["ring", "star", "path"], changes)
        {
            let graph = Graph::from_topology(&topology.parse().unwrap(), 7, 0).unwrap();
            let (schedule, drop) = (schedule.parse().unwrap(), drop.try_into().unwrap());
            let mut network = Network::local(graph);
            network.set_changes(ChangingGraph::new(network.graph(), schedule, drop, 1).unwrap());
            let mut sum = AllReduce::new(&network);
            for _ in 0..20 {
                sum.launch(1, |agent, row| row.extend([agent as f64, f64::from(1 << agent)]));
                assert_eq!(network.wait_for(&mut sum).unwrap(), [6.0, 127.0]);
            }
            assert_eq!(network.rounds() == 20 * sum.hops as u64, network.is_fixed());
        }
    }
}
