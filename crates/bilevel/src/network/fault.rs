//! Tracing a NaN or an infinity to the agent that produced it.

use serde::{Deserialize, Serialize};

use super::{Network, NetworkError, Topic};
use crate::stack::Stack;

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

impl Network {
    /// Whether an agent of this process has held a number that is not finite.
    pub(crate) fn has_fault(&self) -> bool {
        self.log.fault.is_some()
    }

    /// Records a NaN or an infinity in `stack` as the fault of `round`, and asks all to stop.
    pub(crate) fn inspect(&mut self, stack: &Stack, round: u64) {
        if self.log.fault.is_none()
            && let Some(index) = stack.first_non_finite()
        {
            let (agent, variable) = (self.hosted.start + index, stack.name().to_owned());
            let divergence = Divergence { round, agent, variable };
            self.log.fault = Some(Fault { seen_after: self.log.rounds, divergence });
            self.request_halt();
        }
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
