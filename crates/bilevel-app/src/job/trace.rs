//! A line for each x that the solver tries.

use bilevel::Progress;

use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::plan::Plan;
use crate::report::text;

pub(super) struct Trace {
    /// Where the lines go, if anywhere.
    write: Option<fn(&str)>,
    last_round: Option<u64>,
}

impl Trace {
    pub(super) fn new(plan: &Plan, start: &Progress<'_>, engine: &dyn Engine) -> Result<Self> {
        if plan.settings.trace && start.method.is_none() {
            let context = format!(
                "‹solver = {}›, which moves x in every iteration; use ‹score_every = 1›",
                plan.settings.solver()
            );
            return Err(Error::does_not_apply("‹trace›", context));
        }
        let write = (plan.settings.trace && engine.reports()).then_some(plan.supplied.watcher.note);
        Ok(Self { write, last_round: None })
    }

    pub(super) fn note(&mut self, progress: &Progress<'_>) {
        if let (Some(write), Some(method), Some(step)) =
            (self.write, progress.method, progress.step)
            && self.last_round.replace(step.round) != Some(step.round)
        {
            write(&text::describe_step(method, &step));
        }
    }
}
