//! Newton's method on y and on the penalties together. After each sum:
//!
//! 1. If y's step has not lowered the inner loss, shorten it (Armijo's rule).
//! 2. If y is still too far from y*(x) for the models to judge x, step y alone.
//! 3. If Phi is higher than at the best x, go back to that and its models, and shrink the trust box.
//! 4. Minimize the models' Phi within the box, and go to their y for that x.
//!
//! At a minimum it follows any [`leads`](super::leads) to others, and hands back the lowest. For the
//! squared loss the models are exact, so the first sum gives the answer and the second confirms it.

use serde::{Deserialize, Serialize};

use super::leads::{self, Lead, Leads};
use super::minimize::minimize;
use super::models::{Fit, Models, Problem};
use crate::network::AllReduce;
use crate::problem::ridge::Ridge;
use crate::solver::account::share;
use crate::solver::penalties::{Region, WORTHWHILE};
use crate::solver::summing::OnSums;
use crate::solver::{Certificate, Context, Oracle, OuterStep};
use crate::vector::add_scaled;
use crate::{Result, Stack, Status};

/// The residual of y up to which the models judge x, and up to which their step surely improves y.
const NEAR: f64 = 0.45;
const VERY_NEAR: f64 = 0.1;
/// And up to which their Phi counts against other points.
const TRUSTED: f64 = 0.003;
/// The widest trust box reaches this far in each logarithm.
const RADIUS: f64 = 4.0;
/// The share of its promise that a step of y must keep.
const ARMIJO: f64 = 1e-4;
/// Where Newton's method is getting anywhere, it does not take this many sums to show it.
const PATIENCE: usize = 30;
/// The typical squares of features that need few bits in a masked Hessian.
const MODERATE: std::ops::Range<f64> = 1e-6..1e6;

#[derive(Clone, Serialize, Deserialize)]
struct Point {
    models: Models,
    fit: Fit,
}

/// A point that is fit to hand back.
#[derive(Clone, Serialize, Deserialize)]
struct Answer {
    x: Vec<f64>,
    y: Vec<f64>,
    phi: f64,
    certificate: Certificate,
}

#[derive(Serialize, Deserialize)]
pub(in crate::solver) struct OnModels {
    region: Region,
    tolerance: f64,
    /// The point of the next sum, and the v of its Lagrangian.
    trial: Lead,
    v: Vec<f64>,
    /// Where the trial's step of y is from, and the share of that step which is taken.
    origin: Option<Point>,
    length: f64,
    /// The lowest point of this descent, the trust box about it, and the fall that the models promised.
    best: Option<Point>,
    radius: f64,
    promised: f64,
    /// The lowest of the descents that have ended.
    lowest: Option<Answer>,
    leads: Leads,
    /// Phi and the largest figure of the certificate when either last fell, and the sums since.
    progress: [f64; 2],
    idle_sums: usize,
    status: Option<Status>,
}

impl OnModels {
    /// `None` if the problem offers no models.
    pub(in crate::solver) fn new(context: &Context<'_>) -> Option<Self> {
        let problem = Problem::of(context.problem.ridge())?;
        let start = context.starts.first()?;
        Some(Self {
            leads: Leads::new(start),
            region: Region::new(start, problem.ridge),
            tolerance: context.goal(),
            trial: Lead { x: start.x.clone(), y: Vec::new() },
            v: vec![0.0; problem.tables.blocks.order()],
            origin: None,
            length: 1.0,
            best: None,
            radius: RADIUS,
            promised: 0.0,
            lowest: None,
            progress: [f64::MAX; 2],
            idle_sums: 0,
            status: None,
        })
    }

    /// Returns whether the step of y has failed, and is tried again shorter.
    fn backtrack(&mut self, problem: Problem<'_>, sum: &[f64]) -> bool {
        let Some(Point { models, fit }) = &self.origin else { return false };
        let promise = self.length * fit.decrement;
        let rise = problem.inner_loss(&fit.x, &self.trial.y, sum) - fit.inner_loss;
        if problem.ridge.loss.is_quadratic()
            || rise <= problem.rounding(fit.inner_loss) - ARMIJO * promise
        {
            return false;
        }
        // The least of the parabola through what is known.
        self.length *= (promise / (2.0 * (rise + promise))).clamp(0.1, 0.5);
        self.trial.y.clone_from(&models.y);
        add_scaled(&mut self.trial.y, self.length, &fit.step);
        true
    }

    fn step_from(&mut self, point: Point) {
        (self.trial, self.length) = (Lead::of(&point.models, &point.fit), 1.0);
        if self.best.is_some() {
            self.v.clone_from(&point.fit.v);
        }
        self.origin = Some(point);
    }

    /// Judges a point whose y is near y*(x), and chooses the next. Returns whether it is the best.
    fn judge(&mut self, problem: Problem<'_>, point: Point) -> bool {
        let Point { fit, .. } = &point;
        let last = self.best.take().filter(|best| best.fit.x != fit.x);
        let moved = last.as_ref().map_or(0.0, |last| self.region.distance(&last.fit.x, &fit.x));
        let fall = last.as_ref().map_or(0.0, |last| last.fit.phi - fit.phi);
        // A point that is better solved than the last may only be showing that the last was flattered.
        let allowed_rise = |last: &Point| {
            problem.rounding(fit.phi)
                + if fit.error < last.fit.error { last.fit.error } else { 0.0 }
        };
        match last.filter(|last| -fall > allowed_rise(last)) {
            None => {
                if fall > self.promised / 2.0 {
                    self.radius = self.radius.max(RADIUS.min(2.0 * moved));
                }
                self.go_on_from(problem, point);
                return true;
            }
            // The rise may only be the models' error, so they get nearer first.
            Some(last) if -fall < fit.error && fit.residuals[0] > self.tolerance => {
                self.best = Some(last);
                self.step_from(point);
            }
            // Or the last point's, so that is solved before it rules out more.
            Some(last) if last.fit.residuals[0] > self.tolerance.max(TRUSTED) => {
                self.radius = moved / 2.0;
                self.best = Some(last.clone());
                self.step_from(last);
            }
            Some(last) => {
                self.radius = moved / 3.0;
                self.go_on_from(problem, last);
            }
        }
        false
    }

    fn go_on_from(&mut self, problem: Problem<'_>, best: Point) {
        let (Point { models, fit }, _) = (best.clone(), self.best.replace(best));
        let certificate = self.certify(problem, &fit);
        let is_minimum = certificate.is_stationary() && certificate.is_solved();
        if is_minimum {
            self.leads.look_around(problem, &models, &fit, &self.region, self.tolerance);
        }
        if is_minimum || self.leads.is_futile(&fit) {
            return self.end_descent(problem);
        }
        // Exact models hold everywhere, until rounding shows otherwise.
        let is_trusted = problem.ridge.loss.is_quadratic() && self.radius == RADIUS;
        let region = self.region.near(&fit.x, if is_trusted { f64::INFINITY } else { self.radius });
        let next = minimize(problem, &models, &fit, &region, self.tolerance);
        self.promised = fit.phi - next.phi;
        self.leads.note_passed(&models, &fit);
        self.step_from(Point { models, fit: next });
    }

    /// Keeps the descent's best point if it is the lowest, and follows the next lead or stops.
    fn end_descent(&mut self, problem: Problem<'_>) {
        self.lowest = self.answer(problem);
        let lowest = self.lowest.as_ref();
        match self.leads.next(lowest.map_or(f64::INFINITY, |lowest| lowest.phi)) {
            Some(lead) => {
                (self.trial, self.origin, self.best, self.radius) = (lead, None, None, RADIUS);
                (self.progress, self.idle_sums) = ([f64::MAX; 2], 0);
                self.v.fill(0.0);
            }
            None => {
                let is_certified = lowest.is_some_and(|Answer { certificate, .. }| {
                    certificate.is_solved() && certificate.is_stationary()
                });
                self.status = Some(if is_certified { Status::Converged } else { Status::Stalled });
                (self.origin, self.best) = (None, None);
            }
        }
    }

    fn certify(&self, problem: Problem<'_>, fit: &Fit) -> Certificate {
        let ([inner_residual, adjoint_residual], tolerance) = (fit.residuals, self.tolerance);
        let steepness = self.region.steepness(&fit.x, &fit.gradient);
        let hypergradient = share(steepness, problem.ridge.scale(fit.phi, tolerance));
        Certificate { inner_residual, adjoint_residual, hypergradient, tolerance }
    }

    /// The lowest point that has been judged. A later descent must be clearly lower than an earlier one.
    fn answer(&self, problem: Problem<'_>) -> Option<Answer> {
        let is_lower = |best: &&Point| {
            self.lowest.as_ref().is_none_or(|Answer { phi, .. }| {
                let margin = self.tolerance * problem.ridge.scale(*phi, self.tolerance);
                best.fit.phi + best.fit.error < phi - WORTHWHILE * margin
            })
        };
        let Some(Point { models, fit }) = self.best.as_ref().filter(is_lower) else {
            return self.lowest.clone();
        };
        let certificate = self.certify(problem, fit);
        let is_improved = fit.residuals[0] <= VERY_NEAR || problem.ridge.loss.is_quadratic();
        let y = if is_improved && !certificate.is_solved() {
            Lead::of(models, fit).y
        } else {
            models.y.clone()
        };
        Some(Answer { x: fit.x.clone(), y, phi: fit.phi, certificate })
    }

    fn note_progress(&mut self, OuterStep { phi, certificate, .. }: &OuterStep) {
        let figure = certificate.hypergradient.max(certificate.inner_residual);
        if *phi < self.progress[0] - self.tolerance * phi.abs() || figure < self.progress[1] / 2.0 {
            self.progress = [phi.min(self.progress[0]), figure.min(self.progress[1])];
            self.idle_sums = 0;
        }
    }
}

impl OnSums for OnModels {
    const NAME: &'static str = super::NAME;

    fn begin(&mut self, y: &[f64], ridge: Option<&Ridge>) {
        let problem = Problem::of(ridge);
        self.trial.y = problem.map_or_else(Vec::new, |problem| problem.tables.to_coordinates(y));
    }

    fn ask(&mut self, oracle: &mut Oracle<'_>, sum: &mut AllReduce) -> Result<()> {
        let rows = Problem::of(oracle.problem.ridge()).map_or(0, |Problem { ridge, tables }| {
            let has_hessians = ridge.loss.is_quadratic() && self.origin.is_some();
            let rows = tables.expand(
                &self.trial.y,
                (!has_hessians).then_some(&self.v),
                sum.launch_rows(0),
            );
            if !has_hessians && ridge.squares.iter().all(|square| MODERATE.contains(square)) {
                sum.expect_moderate(2 * tables.blocks.numbers());
            }
            rows
        });
        oracle.count_rows(rows);
        Ok(())
    }

    fn read(&mut self, sum: &[f64], ridge: Option<&Ridge>) -> Option<OuterStep> {
        let problem = Problem::of(ridge)?;
        self.idle_sums += 1;
        if self.idle_sums > PATIENCE {
            self.end_descent(problem);
            return None;
        }
        if self.backtrack(problem, sum) {
            return None;
        }
        let origin = self.origin.take();
        let hessians = origin.as_ref().map_or(&[][..], |origin| &origin.models.sum[sum.len()..]);
        let models = Models { y: self.trial.y.clone(), sum: [sum, hessians].concat() };
        let mut fit = problem.fit(&models, &self.trial.x);
        if origin.is_none() && self.lowest.is_none() {
            if leads::is_lost(problem, &models) {
                self.begin(&problem.ridge.start, ridge);
                return None;
            }
            fit = self.leads.first(problem, &models, fit, &self.region, self.tolerance);
        }
        if fit.residuals[0] > NEAR && !problem.ridge.loss.is_quadratic() {
            if origin.is_none_or(|origin| fit.inner_loss < 0.9 * origin.fit.inner_loss) {
                self.idle_sums = 0;
            }
            self.step_from(Point { models, fit });
            return None;
        }
        let mut step = OuterStep {
            phi: fit.phi,
            certificate: self.certify(problem, &fit),
            ..OuterStep::default()
        };
        self.note_progress(&step);
        step.is_kept = self.judge(problem, Point { models, fit });
        Some(step)
    }

    fn write_answer(
        &self,
        x: &mut Stack,
        y: &mut Stack,
        ridge: Option<&Ridge>,
    ) -> Option<Certificate> {
        let problem = Problem::of(ridge)?;
        let answer = self.answer(problem);
        let (own_x, own_y) = match (&answer, &self.origin) {
            (Some(answer), _) => (&answer.x, &answer.y),
            (None, Some(origin)) => (&origin.fit.x, &origin.models.y),
            (None, None) => return None,
        };
        x.fill_rows(own_x);
        y.fill_rows(&problem.tables.to_model(own_y));
        answer.map(|answer| answer.certificate)
    }

    fn status(&self) -> Option<Status> {
        self.status
    }
}
