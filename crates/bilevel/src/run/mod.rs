//! The loop: budgets, stopping, observers and scoring. It knows no solver in particular.

mod budget;
mod convergence;
mod footprint;
mod identity;
mod outcome;
mod saving;
mod scoring;

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

pub use budget::Budget;
pub use outcome::{Outcome, Progress, Record};

use crate::checkpoint::{self, Identity};
use crate::graph::{ChangingGraph, Schedule};
use crate::network::Topic;
use crate::problem::{Hints, Problem, ProblemError, starting_stacks};
use crate::setting::{Fraction, NonNegative};
use crate::solver::{Context, Oracle, Recursion, Shape, Triple, curving, start};
use crate::{Batch, Network, Result, SettingError, Solver, Stack, Status};
use convergence::Convergence;
use scoring::{Scored, Scorer};

/// The settings of a [`Run`] that every solver shares.
///
/// ```
/// use bilevel::{Batch, RunSettings};
///
/// let mut settings = RunSettings::default();
/// (settings.seed, settings.batch) = (7, Some(Batch::Full));
/// settings.tolerance = Some(1e-6.try_into()?);
/// # Ok::<(), bilevel::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct RunSettings {
    /// The seed of the batches, and of the graph's changes.
    pub seed: u64,
    /// Rows, or tasks if the problem has any. The solver's or the problem's choice by default.
    pub batch: Option<Batch>,
    /// The relative size of residuals at which the run has converged; 0 never stops early. The
    /// solver's own by default.
    pub tolerance: Option<NonNegative>,
    /// Which of the graph's edges a round uses: all, by default.
    pub schedule: Schedule,
    /// The probability that a link carries nothing in a round: none, by default.
    pub drop: Option<Fraction>,
    /// The rounds between scorings. By default they thin out, to about 35 for each tenfold.
    /// With tasks they are 100 iterations apart or more.
    pub score_every: Option<std::num::NonZeroU64>,
    /// Whether each scoring solves the inner problem at the agents' mean x, for [`Record::phi`] and
    /// [`Record::hypergradient_norm`]. That is off the clock, but may take far longer than the run.
    pub exact_scores: bool,
}

/// A solver at work on a problem. It can be advanced any number of times.
///
/// ```
/// use bilevel::data::DataSettings;
/// use bilevel::problem::Regularization;
/// use bilevel::{Graph, Network, Run, RunSettings, Solver, Topology};
///
/// let mut network = Network::local(Graph::from_topology(&Topology::Ring, 5, 0)?);
/// let digits = DataSettings::default().deal(0, &mut network)?;
/// let mut problem = Regularization::new(digits, &Default::default(), &mut network)?;
/// let mut run = Run::new(&mut problem, network, &Solver::default(), &RunSettings::default())?;
/// let outcome = run.advance_to(300)?;
/// assert!(outcome.last.scores.test_accuracy > Some(0.9));
/// # Ok::<(), bilevel::Error>(())
/// ```
pub struct Run<'a> {
    oracle: Oracle<'a>,
    network: Network,
    recursion: Box<dyn Recursion>,
    scorer: Scorer,
    course: Course,
    identity: Identity,
    checkpoints: Option<checkpoint::Folder>,
}

/// The loop's own state.
#[derive(Serialize, Deserialize)]
struct Course {
    iterations: u64,
    solving: Duration,
    /// The latest x and y that were finite.
    kept: [Stack; 2],
    convergence: Option<Convergence>,
    has_converged: bool,
    /// The records on the schedule. One that only marks a stop is not among them.
    history: Vec<Record>,
    scored: Option<Scored>,
}

impl<'a> Run<'a> {
    /// Sets the solver at the problem's starting point. With agents in several processes, all
    /// must make this call, and each later one, together and with the same settings.
    pub fn new(
        problem: &'a mut dyn Problem,
        mut network: Network,
        solver: &Solver,
        settings: &RunSettings,
    ) -> Result<Self> {
        let hosted = network.hosted();
        let (x, y) = starting_stacks(problem, hosted.start)?;
        if x.rows().len() != hosted.len() {
            return Err(
                ProblemError::AgentCount { found: x.rows().len(), expected: hosted.len() }.into()
            );
        }
        for stack in [&x, &y].into_iter().filter(|stack| !stack.is_private()) {
            let length = stack.row(0).len();
            let longest = network.announce_per_process(
                Topic::Shapes,
                "the length of x or y",
                length,
                |most, other| *most = other.max(*most),
            )?;
            if length != longest {
                let variable = stack.name().to_owned();
                return Err(
                    ProblemError::Unlike { variable, here: length, elsewhere: longest }.into()
                );
            }
        }
        let method = solver.method_for(problem, settings.batch, settings.exact_scores)?;
        let (batch, mut at) = (settings.batch, Triple::new(x, y));
        let hints = problem.hints().agree(&mut network)?;
        admit(&at, hints, solver, settings)?;
        let (seed, drop) = (settings.seed, settings.drop.unwrap_or(Fraction(0.0)));
        network.set_changes(ChangingGraph::new(network.graph(), settings.schedule, drop, seed)?);
        let shape = Shape::of(&at, problem, hints, batch, &network);
        footprint::check(&at, shape, solver.name(), method, settings)?;
        let starts = match method.stops_by_itself() {
            true => start::agree(&mut at, problem, &mut network)?,
            false => Vec::new(),
        };
        let tolerance = settings.tolerance.map(NonNegative::get);
        let identity = identity::of(problem, &at, &network, solver, settings);
        let may_curve = matches!(solver, Solver::Auto(_))
            && !problem.is_surely_convex()
            && hints.tasks == 0
            && !at.y.is_private();
        let mut oracle = Oracle::new(problem, hints, &at, hosted.start, batch, seed);
        oracle.may_use_card = method.suits_a_card() && network.is_local() && !network.is_masked();
        oracle.merges = network.merges();
        let is_concave =
            may_curve && curving::is_negative(&at, hints.epsilon, &mut oracle, &mut network)?;
        let mut context = Context {
            batch,
            shape,
            is_taking_over: false,
            ..oracle.context(&at, &network, &starts, tolerance)
        };
        context.shape.is_concave = is_concave;
        let recursion = method.start(at.clone(), &context)?;
        let tolerance = tolerance.filter(|&tolerance| tolerance > 0.0 && !method.stops_by_itself());
        Ok(Self {
            identity,
            oracle,
            scorer: Scorer::new(&at, settings.score_every, hints.tasks > 0, settings.exact_scores),
            course: Course {
                iterations: 0,
                solving: Duration::ZERO,
                kept: [at.x.clone(), at.y.clone()],
                convergence: tolerance.map(|tolerance| Convergence::new(&at, tolerance)),
                has_converged: false,
                history: Vec::new(),
                scored: None,
            },
            recursion,
            network,
            checkpoints: None,
        })
    }

    /// Iterates until the budget, which counts from round 0, is used up, or until the run stops by itself.
    /// It stops only between iterations, so a solver with inner loops may go a little further.
    pub fn advance_to(&mut self, budget: impl Into<Budget>) -> Result<Outcome> {
        self.observe_to(budget, |_| ControlFlow::Continue(()))
    }

    /// Like [`advance_to`](Self::advance_to), but calls `observer` before each iteration, off the
    /// clock. If that breaks, all agents stop together as [`Status::Interrupted`].
    pub fn observe_to(
        &mut self,
        budget: impl Into<Budget>,
        mut observer: impl FnMut(&Progress<'_>) -> ControlFlow<()>,
    ) -> Result<Outcome> {
        let budget = budget.into();
        let status = loop {
            let (rounds, iterations) = (self.network.rounds(), self.course.iterations);
            let last = self.course.history.last();
            if last.is_none_or(|last| self.scorer.is_due(last, rounds, iterations)) {
                let record = self.score()?.record.clone();
                self.course.history.push(record);
                self.course.has_converged = self.has_converged()?;
            }
            if self.course.has_converged {
                break Status::Converged;
            }
            if let Some(status) = self.recursion.status() {
                break status;
            }
            if budget.is_used_up(rounds, iterations) {
                break Status::Budget;
            }
            if observer(&self.progress()).is_break() || self.network.has_fault() {
                self.network.request_halt();
            }
            if self.network.take_halt() {
                break Status::Interrupted;
            }
            if self.checkpoints.as_ref().is_some_and(|folder| folder.is_due(rounds)) {
                self.save()?;
            }
            self.iterate()?;
        };
        self.save()?;
        self.finish(status)
    }

    /// How far it has got.
    pub fn progress(&self) -> Progress<'_> {
        let account = self.recursion.account();
        Progress {
            method: account.map(|account| account.method),
            step: account.and_then(|account| account.step),
            rounds: self.network.rounds(),
            iterations: self.course.iterations,
            history: &self.course.history,
            unsaved: self.checkpoints.as_ref().and_then(|folder| folder.failure.as_ref()),
        }
    }

    /// The run as it stood when it was last scored, which is what remains after an error. Its status
    /// is [`Status::Interrupted`]. This needs no other process.
    pub fn last_scored(&self) -> Option<Outcome> {
        let scored = self.course.scored.clone()?;
        Some(scored.into_outcome(Status::Interrupted, &self.course.history))
    }

    /// Leaves the problem's own scores out of all records but an outcome's last, for when nobody will see those.
    #[doc(hidden)]
    pub fn score_briefly(&mut self) {
        self.scorer.is_brief = true;
    }

    /// Ends it, and leaves its network as it was before the first round.
    #[doc(hidden)]
    pub fn into_network(mut self) -> Network {
        self.network.forget_run();
        self.network
    }

    fn iterate(&mut self) -> Result<()> {
        let started = Instant::now();
        self.oracle.draw_tasks();
        let before = self.network.rounds();
        self.recursion.step(&mut self.oracle, &mut self.network)?;
        self.course.iterations += 1;
        if !self.stands_since(before) {
            self.keep_answer();
        }
        self.course.solving += started.elapsed();
        if self.network.is_far_ahead() { self.settle() } else { Ok(()) }
    }

    /// Waits for any card, on the clock, and learns of its faults.
    fn settle(&mut self) -> Result<()> {
        let started = Instant::now();
        if self.network.settle().map_err(ProblemError::Failed)? {
            self.course.solving += started.elapsed();
        }
        Ok(())
    }

    fn stands_since(&self, round: u64) -> bool {
        self.recursion.answered_in().is_some_and(|answered| answered <= round)
    }

    fn keep_answer(&mut self) {
        let [x, y] = self.recursion.answer();
        for stack in [x, y] {
            self.network.inspect(stack, self.network.rounds());
        }
        if !self.network.has_fault() {
            self.course.kept.iter_mut().zip([x, y]).for_each(|(kept, stack)| kept.copy_from(stack));
        }
    }

    fn score(&mut self) -> Result<&Scored> {
        self.settle()?;
        // All processes have the same history, so all of them skip a scoring or none does.
        let is_known =
            self.course.history.last().is_some_and(|last| self.stands_since(last.rounds));
        let Course { iterations, solving, kept, scored, .. } = &mut self.course;
        let mut new = match scored.as_ref().filter(|_| is_known) {
            Some(known) => known.clone().with_costs(&self.oracle, &mut self.network)?,
            None => self.scorer.score(kept, &mut self.oracle, &mut self.network)?,
        };
        (new.record.iterations, new.record.solve_seconds) = (*iterations, solving.as_secs_f64());
        if let Some(posterior) = self.recursion.posterior() {
            new.record.validation_loss = posterior.outer_loss;
        }
        Ok(scored.insert(new))
    }

    fn has_converged(&mut self) -> Result<bool> {
        let Some(convergence) = &mut self.course.convergence else { return Ok(false) };
        convergence.test(self.recursion.iterate(), &mut self.oracle, &mut self.network)
    }

    fn finish(&mut self, status: Status) -> Result<Outcome> {
        let mut scored = match &self.course.scored {
            Some(scored) if scored.record.iterations == self.course.iterations => scored.clone(),
            _ => self.score()?.clone(),
        };
        self.scorer.complete(&mut scored.record, &mut self.oracle, &mut self.network)?;
        let divergence = self.network.first_divergence()?;
        let status = if divergence.is_some() { Status::Diverged } else { status };
        if !matches!(status, Status::Diverged | Status::Interrupted) {
            self.oracle.problem.score_at_end(
                [&scored.x, &scored.y],
                &mut scored.record.scores,
                &mut self.network,
            )?;
        }
        if let Some(additive) = self.oracle.problem.additive() {
            additive.posterior = self.recursion.posterior().cloned();
        }
        let account = self.recursion.account();
        let method = account.map(|account| account.method);
        let certificate =
            account.and_then(|account| account.certificate).filter(|_| divergence.is_none());
        Ok(Outcome {
            divergence,
            method,
            certificate,
            ..scored.into_outcome(status, &self.course.history)
        })
    }
}

/// Refuses what does not go with a private y or with tasks.
fn admit(
    at: &Triple,
    hints: Hints,
    solver: &Solver,
    settings: &RunSettings,
) -> Result<(), SettingError> {
    let has_tasks = hints.tasks > 0;
    if at.y.is_private() && (at.x.is_private() || has_tasks) {
        return Err(SettingError::conflict("a private y", "with a private x or with tasks"));
    } else if has_tasks && settings.exact_scores {
        return Err(SettingError::conflict(
            "‹exact_scores›",
            "with a problem that is made of tasks",
        ));
    } else if has_tasks && matches!(solver, Solver::Own(_)) {
        return Err(SettingError::conflict(solver.name(), "with a problem that is made of tasks"));
    }
    if at.y.is_private() { solver.admit_private_y() } else { Ok(()) }
}
