//! A round: every agent sends its rows to its neighbours, and weighs what it gets by W.

use super::ledger::Label;
use super::remote::{Remote, find};
use super::{AllReduce, ITERATES, Masking, Network, NetworkError, SOLVER_SUMS};
use crate::graph::{ChangingGraph, Graph};
use crate::stack::Stack;
use crate::stack::card::Operation;
use crate::vector::{add_scaled, in_pieces, widely};

/// A row is mixed in pieces of so many numbers, which stay in the nearest cache.
const PIECE: usize = 1_024;

impl Network {
    /// One round: `a = W a` for each stack, all in one message. A private stack stays as it is.
    pub(crate) fn mix(&mut self, stacks: &mut [&mut Stack]) -> Result<(), NetworkError> {
        self.mix_lazily(stacks, 0.0)
    }

    /// One round of `a = kept a + (1 - kept) W a`.
    pub(crate) fn mix_lazily(
        &mut self,
        stacks: &mut [&mut Stack],
        kept: f64,
    ) -> Result<(), NetworkError> {
        if let Some(means) = self.exchange(stacks.iter().map(|stack| &**stack), None)? {
            let mut rest = &means[..];
            for stack in stacks.iter_mut().filter(|stack| !stack.is_private()) {
                let mean = rest.split_off(..stack.row(0).len()).unwrap_or_default();
                stack.for_each_row(&|_, row| {
                    row.iter_mut()
                        .zip(mean)
                        .for_each(|(own, mean)| *own = kept * *own + (1.0 - kept) * mean);
                });
            }
            return Ok(());
        }
        let (mut mixed, mut offset) = (std::mem::take(&mut self.mixed), 0);
        for (slot, stack) in stacks.iter_mut().filter(|stack| !stack.is_private()).enumerate() {
            let (width, card) = (stack.width(), stack.card());
            if mixed.len() == slot {
                mixed.push(stack.with_width(width));
            }
            if let Some(card) = &card {
                let weights = &Vec::from_iter(
                    self.hosted().map(|agent| weights(self.graph(), self.changing.as_ref(), agent)),
                );
                let (target, source) = (mixed[slot].move_to(card), stack.on(card));
                card.apply(Operation::Mix { kept, weights }, &[target], &[source]);
            } else {
                mixed[slot].rows_mut().iter_mut().for_each(|row| row.resize(width, 0.0));
                let weigh =
                    |weight, is_own| Some((1.0 - kept) * weight + if is_own { kept } else { 0.0 });
                self.gather(stack, offset, &mut mixed[slot], weigh, |_, other| other);
            }
            stack.swap(&mut mixed[slot]);
            offset += width;
        }
        self.mixed = mixed;
        Ok(())
    }

    /// One round that writes `a - W a` for each shared stack, and takes the all-reduce one hop further.
    ///
    /// The two ends of an edge get exactly opposite terms. So rounding is in proportion to the
    /// differences and not to a, and their sum over many rounds and all agents stays at zero.
    pub(crate) fn differences<const N: usize>(
        &mut self,
        stacks: [&Stack; N],
        differences: [&mut Stack; N],
        reduction: &mut AllReduce,
    ) -> Result<(), NetworkError> {
        let means = self.exchange(stacks.into_iter(), Some(reduction))?;
        let mut offset = 0;
        for (stack, differences) in stacks.into_iter().zip(differences) {
            match &means {
                Some(means) => differences.for_each_row(&|index, row| {
                    row.copy_from_slice(stack.row(index));
                    add_scaled(row, -1.0, &means[offset..][..row.len()]);
                }),
                None => {
                    let weigh = |weight, is_own: bool| (!is_own).then_some(weight);
                    self.gather(stack, offset, differences, weigh, |own, other| own - other);
                }
            }
            offset += stack.row(0).len();
        }
        Ok(())
    }

    /// Sends the shared stacks' rows, fills the inboxes and counts the round. Under masks it returns
    /// their means instead.
    fn exchange<'a>(
        &mut self,
        stacks: impl Iterator<Item = &'a Stack> + Clone,
        reduction: Option<&mut AllReduce>,
    ) -> Result<Option<Vec<f64>>, NetworkError> {
        // Before mixing, a number that is not finite is still with the agent that produced it.
        stacks.clone().for_each(|stack| self.inspect(stack, self.log.rounds + 1));
        reduction.iter().for_each(|reduction| self.inspect_reduction(reduction));
        if let Some(changing) = &mut self.changing {
            changing.draw(self.log.rounds);
        }
        let shared = stacks.filter(|stack| !stack.is_private());
        if self.is_masked() {
            return self.masked_round(shared, reduction).map(Some);
        }
        let width: usize = shared.clone().map(Stack::width).sum();
        for link in &mut self.remote.links {
            link.begin_round(self.halt_at);
            let index = link.local - self.hosted.start;
            shared.clone().for_each(|stack| link.append(stack.row(index)));
        }
        self.remote.expected.fill(width);
        if let Some(reduction) = &reduction {
            self.post(reduction);
        }

        let label = Label::new(if width > 0 { ITERATES } else { SOLVER_SUMS }, Masking::Open);
        self.remote.exchange(Label { idle_bytes: size_of_val(&self.halt_at), ..label })?;
        let Remote { links, expected, inboxes, .. } = &mut self.remote;
        for ((link, &count), inbox) in links.iter().zip(&*expected).zip(inboxes) {
            self.halt_at = self.halt_at.min(link.read_round(count, inbox)?);
        }
        if let Some(reduction) = reduction {
            self.collect(reduction, width);
        }

        let degree = |agent| match &self.changing {
            Some(changing) => changing.degree(agent),
            None => self.graph().degree(agent),
        };
        // A sum on a long ring has many rounds, in each of which only two agents send.
        let messages: usize = if width > 0 { self.hosted().map(degree).sum() } else { 0 };
        self.log.bytes_sent += (messages * width * size_of::<f64>()) as u64;
        self.log.rounds += 1;
        Ok(None)
    }

    /// Sums a weighted term of its own and the other's number over each hosted agent's neighbours and itself, in
    /// order of id. The stack's rows lie `offset` numbers into the neighbours' messages.
    fn gather(
        &self,
        stack: &Stack,
        offset: usize,
        sums: &mut Stack,
        weigh: impl Fn(f64, bool) -> Option<f64> + Sync,
        term: impl Fn(f64, f64) -> f64 + Copy + Sync,
    ) {
        let Self { layout, hosted, remote: Remote { links, inboxes, .. }, changing, .. } = self;
        sums.for_each_row(&|index, sum| {
            let agent = hosted.start + index;
            let weights = weights(&layout.graph, changing.as_ref(), agent);
            let row_of = |other: usize| match hosted.contains(&other) {
                true => stack.row(other - hosted.start),
                false => &inboxes[find(links, agent, other)][offset..],
            };
            in_pieces(sum, &|first, sum| {
                for (start, sum) in (first..).step_by(PIECE).zip(sum.chunks_mut(PIECE)) {
                    let used =
                        weights.iter().filter(|&&(other, weight)| weight != 0.0 || other == agent);
                    let rows = used.filter_map(|&(other, weight)| {
                        Some((weigh(weight, other == agent)?, &row_of(other)[start..]))
                    });
                    write_sum(sum, &stack.row(index)[start..], rows, term);
                }
            });
        });
    }
}

/// Three rows are read side by side, since memory serves several streams faster than one after another.
fn write_sum<'a>(
    sum: &mut [f64],
    own: &[f64],
    mut rows: impl Iterator<Item = (f64, &'a [f64])>,
    term: impl Fn(f64, f64) -> f64 + Copy,
) {
    #[inline(always)]
    fn add<const N: usize>(
        sum: &mut [f64],
        own: &[f64],
        mut rows: [(f64, &[f64]); N],
        term: impl Fn(f64, f64) -> f64,
    ) {
        widely(
            #[inline(always)]
            move || {
                rows.iter_mut().for_each(|(_, row)| *row = &row[..sum.len()]);
                for (at, (sum, &own)) in sum.iter_mut().zip(own).enumerate() {
                    for (weight, row) in rows {
                        *sum += weight * term(own, row[at]);
                    }
                }
            },
        );
    }
    sum.fill(0.0);
    loop {
        match [rows.next(), rows.next(), rows.next()] {
            [Some(a), Some(b), Some(c)] => add(sum, own, [a, b, c], term),
            [Some(a), Some(b), _] => return add(sum, own, [a, b], term),
            [Some(a), ..] => return add(sum, own, [a], term),
            [None, ..] => return,
        }
    }
}

/// An agent's weights in this round, for its neighbours and itself.
fn weights<'a>(
    graph: &'a Graph,
    changing: Option<&'a ChangingGraph>,
    agent: usize,
) -> &'a [(usize, f64)] {
    changing.map_or(graph.weights(agent), |now| now.weights(agent))
}
