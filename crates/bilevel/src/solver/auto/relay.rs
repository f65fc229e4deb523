//! Handing a run's best point from one method to the next.

use std::io::{self, Read};

use serde::{Deserialize, Serialize};

use super::choice::{self, Choice};
use crate::checkpoint::Stored;
use crate::solver::diffusion::{self, ByTasks};
use crate::solver::lbfgs::Memory;
use crate::solver::nested::Nested;
use crate::solver::newton::{Factor, OnModels};
use crate::solver::start::Start;
use crate::solver::summing::Summing;
use crate::solver::{Account, Context, Oracle, Recursion, Triple};
use crate::{Network, Result, Stack, Status};

#[derive(Serialize, Deserialize)]
#[expect(clippy::large_enum_variant, reason = "a run has one")]
enum Active {
    OnModels(Summing<OnModels>),
    Newton(Summing<Nested<Factor>>),
    Lbfgs(Summing<Nested<Memory>>),
    Diffusion(diffusion::State),
    Tasks(ByTasks),
    Resting(Resting),
}

/// What stands in between two methods, so that their states never take memory together.
#[derive(Default, Serialize, Deserialize)]
struct Resting(Triple);

impl Recursion for Resting {
    fn step(&mut self, _: &mut Oracle<'_>, network: &mut Network) -> Result<()> {
        Ok(network.mix(&mut [])?)
    }

    fn iterate(&self) -> &Triple {
        &self.0
    }
}

macro_rules! with_active {
    ($active:expr, $state:ident => $work:expr) => {
        match $active {
            Active::OnModels($state) => $work,
            Active::Newton($state) => $work,
            Active::Lbfgs($state) => $work,
            Active::Diffusion($state) => $work,
            Active::Tasks($state) => $work,
            Active::Resting($state) => $work,
        }
    };
}

impl Active {
    fn new(choice: Choice, at: Triple, context: &Context<'_>) -> Self {
        match choice {
            Choice::Newton => match OnModels::new(context) {
                Some(method) => Self::OnModels(Summing::new(method, at, context)),
                None => Self::Newton(Summing::new(Nested::new(&at, context), at, context)),
            },
            Choice::Lbfgs => Self::Lbfgs(Summing::new(Nested::new(&at, context), at, context)),
            Choice::Diffusion => Self::Diffusion(diffusion::State::new(at, context)),
            Choice::Tasks => Self::Tasks(ByTasks::new(at, context)),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Relay {
    active: Active,
    /// The bounds, for the next method.
    starts: Vec<Start>,
    tolerance: Option<f64>,
    first: Choice,
    /// The method that follows diffusion. If the user has given a batch, it only does so after a failure.
    exact: Choice,
    has_given_batch: bool,
    allows_newton: bool,
    /// Whether diffusion was chosen for its batches, and ends once they have grown to all rows.
    is_for_batches: bool,
    has_diffused: bool,
    /// Whether the state is from a release in which `auto` always diffused.
    is_inherited: bool,
}

impl Relay {
    pub(super) fn new(first: Choice, is_chosen: bool, at: Triple, context: &Context<'_>) -> Self {
        let shape = context.shape;
        Self {
            active: Active::new(first, at, context),
            starts: if first == Choice::Tasks { Vec::new() } else { context.starts.to_vec() },
            tolerance: context.tolerance,
            first,
            exact: choice::exact(shape),
            has_given_batch: shape.has_given_batch,
            allows_newton: choice::allows_newton(shape),
            is_for_batches: is_chosen && !shape.is_private,
            has_diffused: first == Choice::Diffusion,
            is_inherited: false,
        }
    }

    fn successor(&self) -> Option<Choice> {
        // Diffusion solves nothing exactly, so it can get on where l has no minimum to solve for.
        let refuge =
            |is_convex: bool| (!is_convex && !self.has_diffused).then_some(Choice::Diffusion);
        match &self.active {
            Active::Diffusion(_) if self.is_inherited && self.first != Choice::Diffusion => {
                Some(self.first)
            }
            Active::Diffusion(state) => {
                let is_outgrown = self.is_for_batches && state.reads_all_rows();
                let has_ended = !self.has_given_batch && (is_outgrown || state.status().is_some());
                (has_ended || state.has_failed()).then_some(self.exact)
            }
            Active::Newton(state) => refuge(state.method.is_convex()),
            Active::Lbfgs(state) => refuge(state.method.is_convex()).or_else(|| {
                (state.method.is_stuck() && self.allows_newton).then_some(Choice::Newton)
            }),
            Active::OnModels(_) | Active::Tasks(_) | Active::Resting(_) => None,
        }
    }

    fn hand_over(&mut self, next: Choice, oracle: &Oracle<'_>, network: &Network) {
        let [x, y] = self.answer().map(Stack::clone);
        self.starts.iter_mut().zip(x.rows()).for_each(|(start, x)| start.x.clone_from(x));
        self.active = Active::Resting(Resting::default());
        let at = Triple::new(x, y);
        let context = oracle.context(&at, network, &self.starts, self.tolerance);
        self.active = Active::new(next, at, &context);
        self.has_diffused |= next == Choice::Diffusion;
        (self.is_for_batches, self.is_inherited) = (false, false);
    }
}

impl Recursion for Relay {
    fn step(&mut self, oracle: &mut Oracle<'_>, network: &mut Network) -> Result<()> {
        if let Some(next) = self.successor() {
            self.hand_over(next, oracle, network);
        }
        with_active!(&mut self.active, state => state.step(oracle, network))
    }

    fn iterate(&self) -> &Triple {
        with_active!(&self.active, state => state.iterate())
    }

    fn answer(&self) -> [&Stack; 2] {
        with_active!(&self.active, state => state.answer())
    }

    fn status(&self) -> Option<Status> {
        with_active!(&self.active, state => state.status()).filter(|_| self.successor().is_none())
    }

    fn account(&self) -> Option<Account> {
        with_active!(&self.active, state => state.account())
    }

    /// That format has the state of diffusion or of the method for tasks, and nothing around it.
    fn restore_version_1(&mut self, file: &mut dyn Read) -> io::Result<()> {
        if let Active::Tasks(state) = &mut self.active {
            return state.restore(file);
        }
        self.active = Active::Diffusion(rmp_serde::from_read(file).map_err(io::Error::other)?);
        self.is_inherited = true;
        Ok(())
    }
}
