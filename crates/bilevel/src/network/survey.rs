//! Network-wide maxima and sums for solvers. They ride on ordinary rounds, one hop at a time, up the
//! spanning tree and back down, so that all agents have the same result in the same round.

use serde::{Deserialize, Serialize};

use super::remote::find;
use super::{Network, NetworkError};
use crate::Stack;

/// One row of numbers for each hosted agent, on its way to being that of the whole network.
#[derive(Serialize, Deserialize)]
pub(crate) struct Survey {
    pub(super) rows: Stack,
    /// This many numbers at the start of a row are merged by their maximum, and the rest are summed.
    maxima: usize,
    hop: usize,
    hops: usize,
}

impl Survey {
    /// A survey with nothing under way.
    pub(crate) fn new(network: &Network) -> Self {
        let hops = network.layout.tree.round_trip();
        let rows = Stack::new("the survey", vec![Vec::new(); network.hosted.len()]);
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
    /// Makes rounds that carry the survey alone, until it is back.
    pub(crate) fn wait_for<'s>(
        &mut self,
        survey: &'s mut Survey,
    ) -> Result<&'s [f64], NetworkError> {
        while survey.result().is_none() {
            self.differences([], [], survey)?;
        }
        Ok(survey.rows.row(0))
    }

    /// The (sender, receiver) pairs of the survey's next hop.
    fn moves(&self, survey: &Survey) -> impl Iterator<Item = (usize, usize)> + use<'_> {
        let hop = (survey.hop < survey.hops).then_some(survey.hop);
        hop.into_iter().flat_map(|hop| self.layout.tree.moves(hop))
    }

    /// Looks for a fault in the survey's own numbers, and in sums that are about to leave.
    pub(super) fn inspect_survey(&mut self, survey: &Survey) {
        if survey.hop == 0 || (survey.hop < survey.hops && !self.is_local()) {
            self.inspect(&survey.rows, self.log.rounds + 1);
        }
    }

    /// Adds the rows that leave this process to their messages, and says which are due to arrive.
    pub(super) fn post(&mut self, survey: &Survey) {
        let mut remote = std::mem::take(&mut self.remote);
        let mut sent = 0;
        for (from, to) in self.moves(survey) {
            let [sends, receives] = [from, to].map(|agent| self.hosted.contains(&agent));
            sent += usize::from(sends);
            if sends && !receives {
                let link = find(&remote.links, from, to);
                remote.links[link].append(survey.rows.row(from - self.hosted.start));
            } else if receives && !sends {
                remote.expected[find(&remote.links, to, from)] += survey.width();
            }
        }
        self.remote = remote;
        self.log.bytes_sent += (sent * survey.width() * size_of::<f64>()) as u64;
    }

    /// Takes in the rows that have arrived, which lie `offset` numbers into the messages.
    pub(super) fn collect(&self, survey: &mut Survey, offset: usize) {
        let ascends = self.layout.tree.ascends(survey.hop);
        for (from, to) in self.moves(survey).filter(|(_, to)| self.hosted.contains(to)) {
            let mut own = std::mem::take(&mut survey.rows.rows_mut()[to - self.hosted.start]);
            let arrived = if self.hosted.contains(&from) {
                survey.rows.row(from - self.hosted.start)
            } else {
                &self.remote.inboxes[find(&self.remote.links, to, from)][offset..]
            };
            for (at, (own, &arrived)) in own.iter_mut().zip(arrived).enumerate() {
                *own = match (ascends, at < survey.maxima) {
                    (true, true) => own.max(arrived),
                    (true, false) => *own + arrived,
                    (false, _) => arrived,
                };
            }
            survey.rows.rows_mut()[to - self.hosted.start] = own;
        }
        survey.hop = survey.hops.min(survey.hop + 1);
    }
}
