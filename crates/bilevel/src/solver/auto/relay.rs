//! Handing a run's best point from one method to the next.

use std::io::{self, Read};

use serde::{Deserialize, Serialize};

use super::choice::{self, Choice};
use crate::checkpoint::Stored;
use crate::solver::diffusion::{self, ByTasks};
use crate::solver::lbfgs::Memory;
use crate::solver::nested::Nested;
use crate::solver::newton::{Factor, OnModels};
use crate::solver::nonconvex::Steps;
use crate::solver::personal::Personal;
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
    Nonconvex(Summing<Steps>),
    Personal(Personal),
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
            Active::Nonconvex($state) => $work,
            Active::Personal($state) => $work,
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
            Choice::Nonconvex => {
                Self::Nonconvex(Summing::new(Steps::new(&at, context), at, context))
            }
            Choice::Personal => Self::Personal(Personal::new(at, context)),
            Choice::Tasks => Self::Tasks(ByTasks::new(at, context)),
        }
    }
}

/// Where `nonconvex` has ended, while an exact method tries whether l is convex about that point.
#[derive(Serialize, Deserialize)]
struct Shelved {
    ended: Active,
    loss: f64,
    /// The rounds that are left for that method to converge, or to solve a point of a lower loss.
    patience: u64,
    is_beaten: bool,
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
    #[serde(default)]
    is_surely_convex: bool,
    /// Whether diffusion was chosen for its batches, and ends once they have grown to all rows.
    is_for_batches: bool,
    /// Whether the state is from a release in which `auto` always diffused.
    is_inherited: bool,
    #[serde(default)]
    shelved: Option<Box<Shelved>>,
    #[serde(default)]
    has_shelved: bool,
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
            is_surely_convex: context.problem.is_surely_convex(),
            is_for_batches: is_chosen && !shape.is_private,
            is_inherited: false,
            shelved: None,
            has_shelved: false,
        }
    }

    fn has_ended(&self) -> bool {
        with_active!(&self.active, state => state.status()).is_some()
    }

    fn pending(&self) -> Option<&Shelved> {
        self.shelved.as_deref().filter(|own| !own.is_beaten)
    }

    fn shown(&self) -> &Active {
        self.pending().map_or(&self.active, |shelved| &shelved.ended)
    }

    fn successor(&self) -> Option<Choice> {
        let refuge =
            |is_convex: bool| (!is_convex && !self.is_surely_convex).then_some(Choice::Nonconvex);
        if self.pending().is_some_and(|own| own.patience == 0 || self.has_ended()) {
            return Some(Choice::Nonconvex);
        }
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
            Active::Nonconvex(_) => {
                (self.has_ended() && !self.has_shelved && !self.has_given_batch)
                    .then_some(self.exact)
            }
            Active::OnModels(_) | Active::Tasks(_) | Active::Personal(_) | Active::Resting(_) => {
                None
            }
        }
    }

    fn hand_over(&mut self, next: Choice, oracle: &Oracle<'_>, network: &Network) {
        if let Some(shelved) = self.shelved.take_if(|_| next == Choice::Nonconvex) {
            self.active = shelved.ended;
            return;
        }
        let [x, y] = self.answer().map(Stack::clone);
        self.starts.iter_mut().zip(x.rows()).for_each(|(start, x)| start.x.clone_from(x));
        let ended = std::mem::replace(&mut self.active, Active::Resting(Resting::default()));
        if let Active::Nonconvex(Summing { method, .. }) = &ended {
            // It gets a quarter of the work so far, and reads all rows in each step.
            let (batch, rows) = (method.batch() as u64, oracle.problem_rows() as u64);
            let (loss, patience) =
                (method.lowest(), network.rounds() * batch / rows.max(batch) / 4);
            self.shelved = Some(Box::new(Shelved { ended, loss, patience, is_beaten: false }));
            self.has_shelved = true;
        } else {
            drop(ended);
        }
        let at = Triple::new(x, y);
        let context = oracle.context(&at, network, &self.starts, self.tolerance);
        self.active = Active::new(next, at, &context);
        (self.is_for_batches, self.is_inherited) = (false, false);
    }
}

impl Recursion for Relay {
    fn step(&mut self, oracle: &mut Oracle<'_>, network: &mut Network) -> Result<()> {
        if let Some(next) = self.successor() {
            self.hand_over(next, oracle, network);
        }
        with_active!(&mut self.active, state => state.step(oracle, network))?;
        if let Some(shelved) = &mut self.shelved {
            let (status, account) =
                with_active!(&self.active, state => (state.status(), state.account()));
            let solved = account.and_then(|own| own.certificate.and(own.step));
            shelved.patience = shelved.patience.saturating_sub(1);
            shelved.is_beaten |= status == Some(Status::Converged)
                || solved.is_some_and(|step| step.is_kept && step.phi <= shelved.loss);
        }
        Ok(())
    }

    fn iterate(&self) -> &Triple {
        with_active!(self.shown(), state => state.iterate())
    }

    fn answer(&self) -> [&Stack; 2] {
        with_active!(self.shown(), state => state.answer())
    }

    fn answered_in(&self) -> Option<u64> {
        with_active!(&self.active, state => state.answered_in()).filter(|_| !self.has_shelved)
    }

    fn status(&self) -> Option<Status> {
        with_active!(&self.active, state => state.status()).filter(|_| self.successor().is_none())
    }

    fn account(&self) -> Option<Account> {
        with_active!(self.shown(), state => state.account())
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
