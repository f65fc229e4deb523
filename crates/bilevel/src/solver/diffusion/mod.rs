//! `diffusion`: the method for mini-batches. Its parts are known, but the whole is unproved.
//!
//! Every round is an accelerated, preconditioned step of y and v ([`inner`]),
//! whose constants are measured as it goes ([`curvature`]). Now and then a [`check`] gathers a few
//! sums and maxima over the network. When one shows that y and v have settled ([`pace`]), all agents
//! take the same quasi-Newton step of x ([`outer`](super::outer)), or stop ([`stopping`]).
//!
//! What follows from a check is the same for all agents, so each process works it out once.
//! Where each hypergradient is a fresh sample, [`by_tasks`] puts the same parts under another outer step.

mod adam;
mod answer;
mod by_tasks;
mod check;
mod checker;
mod curvature;
mod inner;
mod pace;
mod rollback;
mod stopping;

use serde::{Deserialize, Serialize};

use super::outer::{self, Outer, Slope};
use super::{Account, Context, Oracle, OuterStep, Recursion, Size, Triple};
use crate::network::AllReduce;
use crate::problem::Wanted;
use crate::{Network, Result, Stack, Status};
use answer::Answer;
pub(super) use by_tasks::ByTasks;
use checker::Checker;
use curvature::Curvature;
use inner::Inner;
use pace::{Pace, Settled};
use rollback::Rollback;
use stopping::StoppingRule;

/// A step that has been cut to less than this share of the usual one is getting nowhere.
const LEAST_CARE: f64 = 1.0 / 64.0;

/// What the all-reduce under way is for. There is one at a time.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Phase {
    Unstarted,
    FirstDiagonal,
    FirstBound,
    None,
    Check,
    /// Inner products and then the step's length, which for a private x are spread over the agents.
    Products,
    Length,
}

#[derive(Serialize, Deserialize)]
pub(super) struct State {
    at: Triple,
    curvature: Curvature,
    inner: Inner,
    checker: Checker,
    pace: Pace,
    outer: Outer,
    #[serde(rename = "verdict")]
    stopping: StoppingRule,
    #[serde(rename = "refuge")]
    rollback: Rollback,
    #[serde(rename = "survey")]
    reduction: AllReduce,
    #[serde(rename = "errand")]
    phase: Phase,
    answer: Answer,
    status: Option<Status>,
    #[serde(default)]
    latest: Option<OuterStep>,
    /// Whether y and v have settled on all rows.
    #[serde(default)]
    reads_all_rows: bool,
    #[serde(default)]
    has_run_away: bool,
}

pub(super) fn numbers(Size { x, y, distinct_x, .. }: Size) -> usize {
    6 * x + 24 * y + 73 * distinct_x
}

impl Recursion for State {
    fn step(&mut self, oracle: &mut Oracle<'_>, network: &mut Network) -> Result<()> {
        self.read_reductions(oracle, network)?;
        if matches!(self.phase, Phase::FirstDiagonal | Phase::FirstBound) {
            network.differences([], [], &mut self.reduction)?;
        } else {
            self.inner_round(oracle, network)?;
        }
        self.read_reductions(oracle, network)
    }

    fn iterate(&self) -> &Triple {
        &self.at
    }

    fn answer(&self) -> [&Stack; 2] {
        self.answer.get(&self.at)
    }

    fn status(&self) -> Option<Status> {
        // Its residuals are small beside their peaks, which certifies nothing.
        (self.status.is_some() || self.has_failed()).then_some(Status::Stalled)
    }

    fn account(&self) -> Option<Account> {
        Some(Account { method: "diffusion", step: self.latest, certificate: None })
    }
}

impl State {
    pub(super) fn new(mut at: Triple, context: &Context<'_>) -> Self {
        let outer = Outer::new(context);
        outer.write(&mut at.x);
        let (network, epsilon) = (context.network, context.hints.epsilon);
        let inner = Inner::new(&at, network);
        let checker = Checker::new(&at, network.graph().agents(), epsilon, inner.gap());
        Self {
            curvature: Curvature::new(&at.y, context),
            rollback: Rollback::new(&at, &checker),
            checker,
            pace: Pace::new(),
            outer,
            stopping: StoppingRule::new(context.tolerance(), inner.gap()),
            inner,
            reduction: AllReduce::new(network),
            phase: Phase::Unstarted,
            answer: Answer::new(&at),
            status: None,
            latest: None,
            reads_all_rows: false,
            has_run_away: false,
            at,
        }
    }

    pub(super) fn reads_all_rows(&self) -> bool {
        self.reads_all_rows
    }

    /// Whether its steps have proved unstable, so that it cannot go on.
    pub(super) fn has_failed(&self) -> bool {
        self.has_run_away || self.curvature.care() < LEAST_CARE
    }

    fn inner_round(&mut self, oracle: &mut Oracle<'_>, network: &mut Network) -> Result<()> {
        let Self { at, curvature, inner, checker, pace, reduction, phase, answer, .. } = self;
        let is_check = *phase == Phase::None && pace.is_check_due(network.rounds());
        if is_check {
            curvature.probe_bound(at, oracle, 1)?;
            curvature.probe_motion(at, oracle)?;
        }
        let is_sampling = oracle.is_sampling();
        let wanted =
            if is_check { curvature.with_diagonal(inner::CHECK) } else { Wanted::DIRECTIONS };
        let terms = inner.measure(at, curvature, oracle, wanted)?;
        inner.g.each().into_iter().for_each(|g| network.inspect(g, network.rounds() + 1));
        checker.note_hypergradient(&inner.g.x, is_sampling);
        if is_check {
            checker.launch(reduction, at, inner, curvature, terms);
            pace.note_launch(network.rounds());
            *phase = Phase::Check;
        }
        inner.step(at, curvature, reduction, network)?;
        if is_sampling {
            answer.note_noisy_round(&at.y);
        }
        Ok(())
    }

    /// Acts on each all-reduce that has come back, which may launch the next.
    fn read_reductions(&mut self, oracle: &mut Oracle<'_>, network: &Network) -> Result<()> {
        while let Some(result) = self.reduction.result() {
            self.phase = match self.phase {
                Phase::None => break,
                Phase::Unstarted => {
                    // A batch says nothing of the private entries whose rows it leaves out.
                    if self.at.x.is_private() {
                        oracle.prefer_full_batch();
                    }
                    self.curvature.launch_first_diagonal(&self.at, oracle, &mut self.reduction)?;
                    Phase::FirstDiagonal
                }
                Phase::FirstDiagonal => {
                    self.curvature.set_diagonal(result, 0.0);
                    self.curvature.launch_first_bound(&self.at, oracle, &mut self.reduction)?;
                    Phase::FirstBound
                }
                Phase::FirstBound => {
                    self.curvature.set_bound(result[0]);
                    self.pace.start_wait(network.rounds());
                    Phase::None
                }
                Phase::Check => self.read_check(oracle, network.rounds())?,
                Phase::Products => {
                    self.outer.read_products(result);
                    self.reduction
                        .launch(outer::LENGTHS, |index, row| row.extend(self.outer.lengths(index)));
                    Phase::Length
                }
                Phase::Length => {
                    self.outer.read_lengths(result);
                    self.move_x(oracle, network.rounds())?
                }
            };
        }
        Ok(())
    }

    fn read_check(&mut self, oracle: &mut Oracle<'_>, round: u64) -> Result<Phase> {
        let Self { at, curvature, checker, pace, outer, reduction, answer, .. } = self;
        let check = checker.read(reduction.result().unwrap_or_default(), at);
        if self.rollback.is_needed(&check) {
            if self.rollback.go_back(at, &mut self.inner, checker) {
                curvature.take_more_care();
            }
            answer.forget_rounds();
            outer.retreat(0.5);
            return self.follow_x(oracle, round).map(|()| Phase::None);
        }
        let ridge = oracle.problem.ridge();
        if self.stopping.has_run_away(&check, ridge.map(|ridge| ridge.empty_loss)) {
            answer.forget_rounds();
            self.has_run_away = true;
            return Ok(Phase::None);
        }
        let kept = if check.is_sampling { curvature::remembered(oracle.batch_rows()) } else { 0.0 };
        if curvature.update(&check, kept) {
            curvature.probe_bound(at, oracle, curvature::RENEWING_PRODUCTS)?;
        }
        if pace.sees_instability(&check) {
            curvature.take_more_care();
        }
        pace.set_spacing(curvature.time_constant());
        answer.note_residual(check.residuals[0]);
        let Some(settled) = pace.judge(&check, round) else { return Ok(Phase::None) };

        let is_kept = answer.keep(at, &check, settled);
        self.latest = Some(check.as_step(round, is_kept, self.stopping.tolerance()));
        self.reads_all_rows = !check.is_sampling;
        self.stopping.note_point(&check, settled, pace.strictness());
        let prior = oracle.problem.ridge().map(|ridge| ridge.prior).unwrap_or_default();
        let slope = Slope {
            loss: check.loss,
            scale: check.hypergradient_scale,
            is_sampling: check.is_sampling,
            shared: check.hypergradient,
            weight: check.agents.recip(),
            stiffness: prior.stiffness(check.loss),
        };
        outer.note_gradient(slope, checker.hypergradient());
        if settled == Settled::InNoise {
            oracle.grow_batch();
        }
        if at.x.is_private() {
            reduction.launch(outer::PRODUCT_MAXIMA, |index, row| outer.products(index, row));
            return Ok(Phase::Products);
        }
        outer.plan_alone();
        self.move_x(oracle, round)
    }

    fn move_x(&mut self, oracle: &mut Oracle<'_>, round: u64) -> Result<Phase> {
        self.status = self.stopping.judge(self.outer.plan());
        if let Some(step) = &mut self.latest {
            step.certificate.hypergradient = self.stopping.steepness(self.outer.plan());
        }
        if self.status.is_none() {
            self.rollback.keep(&mut self.at, &mut self.inner, &self.checker);
            self.outer.advance();
            self.pace.note_step(self.outer.plan().went_uphill);
            self.follow_x(oracle, round)?;
        }
        Ok(Phase::None)
    }

    /// Starts the wait for y and v at the outer step's new x.
    fn follow_x(&mut self, oracle: &mut Oracle<'_>, round: u64) -> Result<()> {
        self.outer.write(&mut self.at.x);
        // H may have jumped, and the next check is some rounds away.
        self.curvature.probe_bound(&self.at, oracle, 1)?;
        self.curvature.start_wait();
        self.inner.forget_peaks();
        self.checker.forget_hypergradients();
        self.pace.start_wait(round);
        Ok(())
    }
}
