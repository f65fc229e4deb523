//! Tracing a NaN or an infinity to the agent that produced it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Network, NetworkError, Topic};
use crate::stack::Stack;
use crate::stack::card::{Card, Operation};

/// A card is asked for its findings after so many inspections at the latest.
const MOST_PENDING: usize = 1 << 20;

/// Where a run first held a NaN or an infinity.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Divergence {
    /// The round, counted from 1.
    pub round: u64,
    /// The agent's id.
    pub agent: usize,
    /// The variable's name in the solver's recursion.
    pub variable: String,
}

impl std::fmt::Display for Divergence {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { round, agent, variable } = self;
        write!(formatter, "{variable} of agent {agent} is not finite in round {round}")
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Fault {
    /// The rounds completed when it was seen. What a neighbour passed on is seen later.
    seen_after: u64,
    divergence: Divergence,
}

/// Inspections on a card, each with the fault that it would be.
pub(super) struct Pending {
    card: Arc<dyn Card>,
    faults: Vec<Fault>,
}

impl Network {
    /// Whether an agent of this process has held a number that is not finite.
    pub(crate) fn has_fault(&self) -> bool {
        self.log.fault.is_some()
    }

    /// Records a NaN or an infinity in `stack` as the fault of `round`, and asks all to stop. A card's
    /// show only once it is [settled](Self::settle).
    pub(crate) fn inspect(&mut self, stack: &Stack, round: u64) {
        if self.has_fault() {
            return;
        }
        let fault = |agent| {
            let divergence = Divergence { round, agent, variable: stack.name().to_owned() };
            Fault { seen_after: self.log.rounds, divergence }
        };
        if let Some(card) = stack.card() {
            let pending = self.pending.get_or_insert(Pending { card, faults: Vec::new() });
            let (card, number) = (&pending.card, pending.faults.len());
            card.apply(Operation::Inspect { number }, &[], &[stack.on(card)]);
            pending.faults.push(fault(0));
        } else if let Some(index) = stack.first_non_finite() {
            self.log.fault = Some(fault(self.hosted.start + index));
            self.request_halt();
        }
    }

    pub(crate) fn is_far_ahead(&self) -> bool {
        self.pending.as_ref().is_some_and(|pending| pending.faults.len() >= MOST_PENDING)
    }

    /// Records what a card's inspections have found. Returns whether there were any to wait for.
    pub(crate) fn settle(&mut self) -> Result<bool, Box<dyn std::error::Error + Send + Sync>> {
        let Some(Pending { card, mut faults }) = self.pending.take() else { return Ok(false) };
        if let Some([number, agent]) = card.settle()?.filter(|&[number, _]| number < faults.len()) {
            self.log.fault.insert(faults.swap_remove(number)).divergence.agent = agent;
            self.request_halt();
        }
        Ok(true)
    }

    /// The earliest fault of any agent. All processes must make this call together.
    pub(crate) fn first_divergence(&mut self) -> Result<Option<Divergence>, NetworkError> {
        let order =
            |fault: &Fault| (fault.seen_after, fault.divergence.round, fault.divergence.agent);
        let first = self.announce_per_process(
            Topic::Faults,
            "the first number that was not finite",
            self.log.fault.clone(),
            |first, other| {
                *first = first.take().into_iter().chain(other).min_by_key(order);
            },
        )?;
        Ok(first.map(|fault| fault.divergence))
    }
}
