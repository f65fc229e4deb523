//! Whether to stop, judged at each settled point from the step that would follow it.

use serde::{Deserialize, Serialize};

use super::check::Check;
use super::pace::Settled;
use crate::Status;
use crate::problem::ridge::LOST;
use crate::solver::account::share;
use crate::solver::outer::{Plan, resolution};

/// One small step can be luck: a stale curvature, or a hypergradient that is small by its error.
const SMALL_STEPS: usize = 2;
/// Quasi-Newton steps with no line search go uphill now and then, but not this often in a row.
const PATIENCE: usize = 20;
/// A wait is long once it has lasted three time constants of the greatest momentum, and of mixing.
const LONG_WAIT: f64 = 3.0;
const SLOWEST_MOMENTUM: f64 = 100.0;
/// y has run away once its residual is this many times the first, and any that a step of x gave a settled y.
const RUNAWAY: f64 = 100.0;
/// So many checks in a row may have a high loss through their batches alone.
const UNLUCKY_BATCHES: usize = 3;
/// After this many waits in a row in which y has not settled, the last of them long, it is not going to.
const MOST_OVERDUE: usize = 8;

#[derive(Serialize, Deserialize)]
pub(super) struct StoppingRule {
    tolerance: f64,
    /// The relative change of Phi that counts as progress.
    resolution: f64,
    long_wait: u64,
    point: Point,
    /// The lowest Phi and gradient since the hypergradients were last made more exact than ever.
    lowest: Option<[f64; 2]>,
    strictest: f64,
    small_steps: usize,
    idle_steps: usize,
    /// The greatest of those residuals.
    #[serde(default)]
    settled_start: Option<f64>,
    #[serde(default)]
    overdue_waits: usize,
    #[serde(default)]
    lost_checks: usize,
}

#[derive(Default, Serialize, Deserialize)]
struct Point {
    /// Whether the residuals and the disagreement are within the tolerance.
    is_solved: bool,
    /// Whether y and v had their chance to settle.
    is_evidence: bool,
    loss: f64,
    gradient_scale: f64,
}

impl StoppingRule {
    pub(super) fn new(tolerance: f64, gap: f64) -> Self {
        Self {
            tolerance,
            // Near the answer, Phi changes with the square of the distance.
            resolution: resolution(tolerance * tolerance).min(tolerance),
            long_wait: (LONG_WAIT * SLOWEST_MOMENTUM.max(gap.recip())) as u64,
            point: Point::default(),
            lowest: None,
            strictest: 1.0,
            small_steps: 0,
            idle_steps: 0,
            settled_start: None,
            overdue_waits: 0,
            lost_checks: 0,
        }
    }

    pub(super) fn tolerance(&self) -> f64 {
        self.tolerance
    }

    pub(super) fn steepness(&self, plan: Plan) -> f64 {
        share(plan.gradient_size, self.point.gradient_scale)
    }

    /// `empty_loss` is that of a model with no weights, if the problem knows it.
    pub(super) fn has_run_away(&mut self, check: &Check<'_>, empty_loss: Option<f64>) -> bool {
        let start = self.settled_start.get_or_insert(check.peaks[0]);
        if self.overdue_waits == 0 {
            *start = start.max(check.jumps[0]);
        }
        // Where the loss levels off, y can be far out with a modest residual.
        let is_lost = empty_loss.is_some_and(|empty| check.loss.abs() > LOST * empty);
        self.lost_checks = if is_lost { self.lost_checks + 1 } else { 0 };
        self.lost_checks > if check.is_sampling { UNLUCKY_BATCHES } else { 0 }
            || check.residuals[0] > RUNAWAY * start.max(check.floors[0])
    }

    pub(super) fn note_point(&mut self, check: &Check<'_>, settled: Settled, strictness: f64) {
        let is_small = |level: usize| {
            let allowed = check.floors[level].max(self.tolerance * check.records[level]);
            check.residuals[level].max(check.disagreements[level]) <= allowed
        };
        let is_overdue = matches!(settled, Settled::Overdue(_));
        self.overdue_waits = if is_overdue { self.overdue_waits + 1 } else { 0 };
        self.point = Point {
            // One batch can be fitted well by luck.
            is_solved: !check.is_sampling && (0..2).all(is_small),
            is_evidence: !matches!(settled, Settled::Overdue(waited) if waited < self.long_wait),
            loss: check.loss,
            gradient_scale: check.hypergradient_scale,
        };
        // A rough y flatters Phi, so a more exact one cannot be held to its values.
        if strictness > 2.0 * self.strictest && !check.is_sampling {
            (self.strictest, self.lowest) = (strictness, None);
        }
    }

    pub(super) fn judge(&mut self, plan: Plan) -> Option<Status> {
        let (Point { is_solved, is_evidence, loss, gradient_scale }, tolerance) =
            (&self.point, self.tolerance);
        let gradient = plan.gradient_size;
        // Where the answer is x = 0 no step is small beside x, but the gradient sinks to rounding.
        let is_still = plan.wanted_length <= tolerance * plan.x_size
            || gradient <= tolerance.powf(1.5) * gradient_scale;
        let is_small = is_still && gradient <= tolerance * gradient_scale;
        self.small_steps = if is_small { self.small_steps + 1 } else { 0 };

        if *is_evidence {
            let [lowest_loss, lowest_gradient] = self.lowest.get_or_insert([f64::MAX; 2]);
            let has_descended = *loss < *lowest_loss - self.resolution * lowest_loss.abs();
            let has_flattened = gradient < *lowest_gradient / 2.0;
            *lowest_loss = lowest_loss.min(*loss);
            if has_flattened {
                *lowest_gradient = gradient;
            }
            self.idle_steps = if has_descended || has_flattened { 0 } else { self.idle_steps + 1 };
        }
        if tolerance == 0.0 {
            None
        } else if *is_solved && self.small_steps >= SMALL_STEPS {
            Some(Status::Converged)
        } else {
            (self.idle_steps >= PATIENCE || (*is_evidence && self.overdue_waits >= MOST_OVERDUE))
                .then_some(Status::Stalled)
        }
    }
}
