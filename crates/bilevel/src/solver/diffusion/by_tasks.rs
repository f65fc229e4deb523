//! `tasks`: the method for a problem that is a mean over tasks, so that each batch's hypergradient is a fresh sample.
//!
//! An iteration takes one batch. It settles those tasks' blocks of y and v by [`inner`](super::inner)
//! steps, pools gx in one [`check`](super::check), and moves x by [`adam`](super::adam). The other
//! blocks are neither touched nor sent.

use serde::{Deserialize, Serialize};

use super::adam::{Adam, WINDOW};
use super::check::Check;
use super::checker::Checker;
use super::curvature::{Curvature, REMEMBERED_SHARE};
use super::inner::{CHECK, Inner};
use crate::network::AllReduce;
use crate::problem::Wanted;
use crate::solver::outer::resolution;
use crate::solver::tasks::{gather, scatter};
use crate::solver::{Account, Context, Oracle, OuterStep, Recursion, Triple};
use crate::{Network, Result, Stack, Status};

/// The share of their peaks to which the residuals should fall. The hypergradient is then about as
/// far off, which is far less than one batch's differs from the next.
const SETTLED_SHARE: f64 = 0.1;
/// The inner rounds of a batch: at first, and at most. Each batch corrects them for the next.
const FIRST_ROUNDS: f64 = 20.0;
const MOST_ROUNDS: f64 = 1_000.0;
/// The least, in time constants of mixing. Small residuals do not show that the agents agree.
const MIXINGS: f64 = 2.0;
/// The power iteration starts from the last batch's vector, which is nearer than a random one.
const LATER_PRODUCTS: usize = 2;
/// After this many windows without a new low, the step is a sixteenth of one that did not help.
const PATIENCE: usize = 4;

/// gx costs the most, and only the last one is used.
const SETTLING: Wanted =
    Wanted { mixed_product: false, outer_gradient_x: false, ..Wanted::DIRECTIONS };

#[derive(Serialize, Deserialize)]
pub(in crate::solver) struct ByTasks {
    /// The running mean of x, and the blocks of all tasks as their last batches left them.
    all: Triple,
    all_corrections: [Stack; 2],
    block: usize,
    /// x, and the blocks of the batch.
    at: Triple,
    curvature: Curvature,
    inner: Inner,
    checker: Checker,
    #[serde(rename = "survey")]
    reduction: AllReduce,
    /// One for each hosted agent if x is private, and otherwise one for all.
    adams: Vec<Adam>,
    inner_rounds: Option<f64>,
    trend: Trend,
    may_stop: bool,
    #[serde(default)]
    latest: Option<OuterStep>,
}

/// Whether Phi still falls, judged by its mean over each window of steps.
#[derive(Serialize, Deserialize)]
struct Trend {
    resolution: f64,
    sum: f64,
    steps: usize,
    lowest: f64,
    idle_windows: usize,
}

impl ByTasks {
    pub(in crate::solver) fn new(all: Triple, context: &Context<'_>) -> Self {
        let Context { network, starts, hints, batch, tolerance, .. } = *context;
        let block = all.y.row(0).len() / hints.tasks;
        let at = Triple::new(all.x.clone(), all.y.with_width(block * hints.tasks_in_batch(batch)));
        let inner = Inner::new(&at, network);
        let mut state = Self {
            adams: starts.iter().cloned().map(Adam::new).collect(),
            all_corrections: [(); 2].map(|()| all.y.zeros_like("")),
            curvature: Curvature::new(&at.y, context),
            checker: Checker::new(&at, network.graph().agents(), hints.epsilon, inner.gap()),
            reduction: AllReduce::new(network),
            inner_rounds: None,
            trend: Trend {
                resolution: resolution(hints.epsilon).max(context.tolerance()),
                sum: 0.0,
                steps: 0,
                lowest: f64::MAX,
                idle_windows: 0,
            },
            may_stop: tolerance != Some(0.0),
            latest: None,
            all,
            block,
            at,
            inner,
        };
        state.write_x();
        state
    }

    /// Measures the batch's curvature, and returns the rounds that it gets.
    fn prepare(&mut self, oracle: &mut Oracle<'_>, network: &mut Network) -> Result<f64> {
        let Self { at, curvature, reduction, .. } = self;
        if let Some(rounds) = self.inner_rounds {
            curvature.probe_bound(at, oracle, LATER_PRODUCTS)?;
            return Ok(rounds);
        }
        curvature.launch_first_diagonal(at, oracle, reduction)?;
        curvature.set_diagonal(network.wait_for(reduction)?, 0.0);
        curvature.launch_first_bound(at, oracle, reduction)?;
        curvature.set_bound(network.wait_for(reduction)?[0]);
        Ok(FIRST_ROUNDS)
    }

    /// Each stack of the batch's blocks, with that of all blocks.
    fn stores(&mut self) -> [(&mut Stack, &mut Stack); 4] {
        let ([of_y, of_v], [all_of_y, all_of_v]) =
            (self.inner.corrections(), &mut self.all_corrections);
        [
            (&mut self.at.y, &mut self.all.y),
            (&mut self.at.v, &mut self.all.v),
            (of_y, all_of_y),
            (of_v, all_of_v),
        ]
    }

    fn write_x(&mut self) {
        let adam = |index: usize| &self.adams[index % self.adams.len()];
        self.at.x.for_each_row(&|index, row| row.copy_from_slice(&adam(index).x));
        self.all.x.for_each_row(&|index, row| row.copy_from_slice(&adam(index).mean_x));
    }
}

impl Recursion for ByTasks {
    fn step(&mut self, oracle: &mut Oracle<'_>, network: &mut Network) -> Result<()> {
        let block = self.block;
        for (part, whole) in self.stores() {
            gather(part, whole, oracle.tasks(), block);
        }
        let rounds = self.prepare(oracle, network)?.max(MIXINGS / self.inner.gap());

        let Self { at, curvature, inner, checker, reduction, adams, trend, .. } = self;
        inner.restart(at);
        for _ in 0..rounds.round() as usize {
            inner.measure(at, curvature, oracle, SETTLING)?;
            inner.step(at, curvature, reduction, network)?;
        }
        let terms = inner.measure(at, curvature, oracle, curvature.with_diagonal(CHECK))?;
        network.inspect(&inner.g.x, network.rounds() + 1);
        checker.note_hypergradient(&inner.g.x, false);
        checker.launch(reduction, at, inner, curvature, terms);
        let check = checker.read(network.wait_for(reduction)?, at);

        curvature.update(&check, REMEMBERED_SHARE);
        self.latest = Some(check.as_step(network.rounds(), true, trend.resolution));
        self.inner_rounds = Some(next_rounds(rounds, &check));
        for (adam, gradient) in adams.iter_mut().zip(inner.g.x.rows()) {
            adam.step(if at.x.is_private() { gradient } else { check.hypergradient });
        }
        if let Some(has_descended) = trend.note(check.loss) {
            adams.iter_mut().for_each(|adam| adam.adapt(has_descended));
        }
        self.write_x();
        for (part, whole) in self.stores() {
            scatter(part, whole, oracle.tasks(), block);
        }
        Ok(())
    }

    fn iterate(&self) -> &Triple {
        &self.all
    }

    fn status(&self) -> Option<Status> {
        (self.may_stop && self.trend.idle_windows >= PATIENCE).then_some(Status::Stalled)
    }

    fn account(&self) -> Option<Account> {
        Some(Account { method: "tasks", step: self.latest, certificate: None })
    }
}

impl Trend {
    /// At the end of a window, whether it was the lowest yet.
    fn note(&mut self, loss: f64) -> Option<bool> {
        (self.sum, self.steps) = (self.sum + loss, (self.steps + 1) % WINDOW);
        let sum = (self.steps == 0).then(|| std::mem::take(&mut self.sum))?;
        let has_descended = sum < self.lowest - self.resolution * self.lowest.abs();
        self.lowest = self.lowest.min(sum);
        self.idle_windows = if has_descended { 0 } else { self.idle_windows + 1 };
        Some(has_descended)
    }
}

/// A residual's logarithm falls in proportion to the rounds. Batches differ, so each one moves the
/// rounds only a quarter of the way to what it needed.
fn next_rounds(rounds: f64, Check { residuals, peaks, floors, .. }: &Check<'_>) -> f64 {
    let unsettled = (0..2).filter(|&level| residuals[level] > floors[level]);
    let reached = unsettled.map(|level| residuals[level] / peaks[level]).fold(0.0, f64::max);
    let needed = SETTLED_SHARE.ln() / reached.min(SETTLED_SHARE.sqrt()).ln();
    (rounds * needed.max(0.5).powf(0.25)).min(MOST_ROUNDS)
}
