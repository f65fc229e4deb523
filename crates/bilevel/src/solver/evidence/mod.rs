//! `newton` on an additive problem: Newton's method on the weights, with the penalties that maximize the evidence.
//!
//! An iteration is one sum. After each:
//!
//! 1. If the step of the weights has raised the penalized loss, shorten it.
//! 2. Find the best common penalties on that sum's [`surface`], by a [`search`] without messages.
//! 3. Take one step of all penalties, those of the sites too, and go to the weights for those.
//!
//! Once that has roughly settled, slopes at sites go unless the evidence for them is clear, and the products that
//! the residuals speak for come in.

mod pace;
mod search;
mod surface;

use serde::{Deserialize, Serialize};

use super::account::share;
use super::{
    Account, Certificate, Context, Method, Oracle, OuterStep, Recursion, Size, Triple, newton,
};
use crate::network::AllReduce;
use crate::problem::Additive;
use crate::problem::additive::layout::{Group, Layout, OFF, SITE_SLOPES, is_on};
use crate::problem::additive::{CLEAR_GAIN, Posterior, Rules, Share};
use crate::vector::{add_scaled, dot, is_finite, largest};
use crate::{Network, Result, Stack, Status, dense};
use pace::Pace;
use surface::{Fit, Surface};

const TOLERANCE: f64 = 1e-6;
/// Past this residual of y, the sum promises to take away most of the loss, and cannot judge x.
const FAR: f64 = 0.9;
const FIRST_RADIUS: f64 = 5.0;
const MOST_DAMPINGS: usize = 20;
/// The residual of y and the fall of V below which the model has roughly settled, and the sums after which it is
/// taken to have.
const ROUGH: [f64; 2] = [0.03, 1.0];
const MOST_ROUGH_SUMS: usize = 8;
/// The times that products are looked for.
const SEARCHES: usize = 3;

pub(super) struct Evidence;

impl Method for Evidence {
    fn start(&self, mut at: Triple, context: &Context<'_>) -> Result<Box<dyn Recursion>> {
        at.v = Stack::default();
        Ok(Box::new(State {
            x: at.x.row(0).to_vec(),
            y: at.y.row(0).to_vec(),
            answer: at,
            tolerance: context.tolerance.unwrap_or(TOLERANCE),
            searches: SEARCHES,
            radius: FIRST_RADIUS,
            ..State::default()
        }))
    }

    /// The problem has checked the memory of its sums.
    fn numbers(&self, size: Size) -> usize {
        size.x + size.y
    }

    fn stops_by_itself(&self) -> bool {
        true
    }
}

#[derive(Default, Serialize, Deserialize)]
struct State {
    /// The point of the next sum.
    x: Vec<f64>,
    y: Vec<f64>,
    /// Where the step of y is from, and the most that the penalized loss is there.
    origin: Option<(Vec<f64>, f64)>,
    /// The most that a weight may move in one step.
    radius: f64,
    /// The last point that was judged.
    answer: Triple,
    posterior: Option<Posterior>,
    step: Option<OuterStep>,
    tolerance: f64,
    /// The times that the terms may yet change, and whether the next sum decides that.
    searches: usize,
    is_choosing: bool,
    pace: Pace,
    status: Option<Status>,
}

impl State {
    /// Acts on a sum. Returns the x that it has judged, unless it has to shorten the step of y first.
    fn read(&mut self, problem: &Additive, layout: &Layout, total: &Share) -> Option<OuterStep> {
        let (rules, y) = (problem.rules, self.y[..layout.order()].to_vec());
        let surface =
            Surface { rules, layout, total, y: &y, dispersion: self.dispersion(rules, total) };
        self.pace.sums += 1;
        if self.backtrack(surface) {
            return None;
        }
        let fit = surface.fit(self.x.clone());
        let certificate = Certificate {
            inner_residual: share(fit.decrement, 2.0 * fit.inner_loss + rules.rounding).sqrt(),
            adjoint_residual: 0.0,
            hypergradient: search::steepness(surface, &fit, usize::MAX, |_| rules.bounds),
            tolerance: if self.tolerance > 0.0 { self.tolerance } else { f64::EPSILON },
        };
        let step = OuterStep { phi: fit.value / rules.rows, is_kept: true, certificate, round: 0 };
        self.keep(surface, &fit);

        let mut may_change = self.searches > 0 && (rules.has_products || rules.judges_slopes);
        let is_certified = certificate.is_solved() && certificate.is_stationary();
        let is_stuck =
            self.pace.is_stuck(certificate.inner_residual.max(certificate.hypergradient));
        if certificate.inner_residual > FAR && !rules.loss.is_quadratic() {
            self.step_y(surface, &fit);
        } else if may_change || !is_certified || self.tolerance == 0.0 {
            let (fall, slopes) = self.advance(surface, fit, certificate);
            if std::mem::take(&mut self.is_choosing) {
                may_change = self.change_terms(problem, surface, slopes);
            } else {
                let is_near = rules.loss.is_quadratic() || certificate.inner_residual < ROUGH[0];
                self.is_choosing = may_change
                    && ((is_near && fall < ROUGH[1]) || self.pace.sums >= MOST_ROUGH_SUMS);
            }
        }
        if self.tolerance > 0.0 && (is_stuck || is_certified && !may_change) {
            self.status = Some(if is_certified { Status::Converged } else { Status::Stalled });
        }
        Some(step)
    }

    /// It is 1 unless counts vary more than Poisson's do.
    fn dispersion(&self, rules: Rules, total: &Share) -> f64 {
        let freedom = self.posterior.as_ref().map_or(0.0, |own| own.freedoms.iter().sum());
        let [squares, means] = total.pearson;
        (squares / means.max(f64::MIN_POSITIVE) * rules.rows
            / (rules.rows - 1.0 - freedom).max(1.0))
        .max(1.0)
    }

    /// Returns whether the step of y has gone uphill, and is tried again shorter.
    fn backtrack(&mut self, surface: Surface<'_>) -> bool {
        let Some((origin, most)) = &self.origin else { return false };
        let rise = surface.inner_loss(&self.x, |_| 1.0) - most;
        let has_failed =
            rise > 1e-9 * most + surface.rules.rounding && !self.pace.is_stuck(f64::MAX);
        if has_failed {
            let share = if rise > *most { 0.25 } else { 0.5 };
            self.y.iter_mut().zip(origin).for_each(|(y, from)| *y = from + share * (*y - from));
            self.radius =
                self.y.iter().zip(origin).fold(0.0, |most, (y, from)| (y - from).abs().max(most));
        }
        has_failed
    }

    fn keep(&mut self, Surface { rules, total, .. }: Surface<'_>, fit: &Fit) {
        self.answer.x.fill_rows(&self.x);
        self.answer.y.fill_rows(&self.y);
        self.posterior = Some(Posterior {
            outer_loss: fit.value / rules.rows,
            loss: total.loss / rules.rows,
            misses: total.misses,
            dispersion: fit.dispersion,
            covariance: fit.covariance.clone(),
            freedoms: fit.freedoms.clone(),
        });
    }

    /// Chooses the next point. Returns the fall of V that is promised, and the gain of any slopes at sites.
    fn advance(
        &mut self,
        surface: Surface<'_>,
        start: Fit,
        certificate: Certificate,
    ) -> (f64, Option<f64>) {
        let (Surface { rules, layout, .. }, from, value) = (surface, start.x.clone(), start.value);
        let region = |entry: usize| {
            let [mut down, mut up] = self.pace.reach(entry);
            // The squared loss has an exact surface, and any has a good one for weights that only shrink.
            if entry > SITE_SLOPES && rules.loss.is_quadratic() {
                (down, up) = (f64::INFINITY, f64::INFINITY);
            } else if entry > SITE_SLOPES && certificate.inner_residual < ROUGH[0] {
                up *= 3.0;
            }
            [rules.bounds[0].max(from[entry] - down), rules.bounds[1].min(from[entry] + up)]
        };
        let is_last = rules.loss.is_quadratic() && layout.of_sites.is_empty();
        let goal = (if is_last { 0.0 } else { 0.05 * certificate.hypergradient })
            .max(0.1 * certificate.tolerance);
        let fit = search::minimize(surface, start, goal, region);
        let curvatures = surface.curvatures(&fit, true);
        let (proposed, fall) = search::propose(surface, &fit, &curvatures, region);

        let groups = || layout.groups().map(|group| group.entry).enumerate();
        let error = |group: usize| curvatures.expected[group][group].max(0.0).sqrt();
        let length = self
            .pace
            .damp(groups().map(|(group, at)| (proposed[at] - from[at]) * error(group)).collect());
        for (_, at) in groups() {
            // A share of the way would never get to a bound.
            let is_arriving = rules
                .bounds
                .iter()
                .any(|bound| (proposed[at] - bound).abs() < 1e-9 && (from[at] - bound).abs() < 1.0);
            let length = if is_arriving { 1.0 } else { length };
            self.x[at] = proposed[at] + (1.0 - length) * (from[at] - proposed[at]);
        }
        layout.of_sites.iter().for_each(|group| {
            self.pace.note_move(group.entry, self.x[group.entry] - from[group.entry])
        });
        self.step_y(surface, &fit);
        let slopes = groups().find(|own| own.1 == SITE_SLOPES);
        let gain = slopes
            .map(|(group, _)| search::gain(fit.freedoms[group], curvatures.expected[group][group]));
        (value - fit.value + fall, gain)
    }

    /// Goes toward the weights for the next x. The fit has the sum's own penalties of sites.
    fn step_y(&mut self, surface: Surface<'_>, fit: &Fit) {
        let Surface { rules, layout, .. } = surface;
        let moved = |group: &Group| self.x[group.entry] - fit.x[group.entry];
        let mut descent = surface.descent(&self.x);
        for (group, pull) in layout.of_sites.iter().zip(&fit.pulls[layout.common.len()..]) {
            add_scaled(&mut descent, -moved(group).clamp(-1.0, 1.0), pull);
        }
        // Where the loss has gone flat a plain step would be far too long, and a shorter one would hold back all else.
        let (mut step, mut damping) = (descent.clone(), 0.0);
        for _ in 0..MOST_DAMPINGS {
            step.clone_from(&descent);
            dense::solve(&surface.factor(&self.x, damping), &mut step);
            if rules.loss.is_quadratic() || largest(&step) <= self.radius {
                break;
            }
            damping = (4.0 * damping).max(dot(&step, &descent) / dot(&step, &step));
        }
        self.radius = self.radius.max(3.0 * largest(&step));
        // The sites' best loss is concave in their penalties, so its tangent bounds it.
        let most = surface.inner_loss(&self.x, |group| libm::exp(moved(group)));
        self.origin = (!rules.loss.is_quadratic()).then(|| (self.y.clone(), most));
        add_scaled(&mut self.y, 1.0, &step);
    }

    /// Returns whether any term has come or gone.
    fn change_terms(
        &mut self,
        problem: &Additive,
        Surface { rules, layout, total, .. }: Surface<'_>,
        slopes: Option<f64>,
    ) -> bool {
        let dispersion = self.posterior.as_ref().map_or(1.0, |own| own.dispersion);
        let has_more = problem.add_products(layout, total, dispersion, &mut self.x);
        self.searches = if has_more { self.searches - 1 } else { 0 };
        let drops_slopes =
            rules.judges_slopes && slopes.is_some_and(|gain| gain.is_nan() || gain < CLEAR_GAIN);
        if drops_slopes {
            self.x[SITE_SLOPES] = OFF;
        }
        if has_more || drops_slopes {
            self.x
                .iter_mut()
                .filter(|x| is_on(**x))
                .for_each(|x| *x = x.clamp(rules.bounds[0], rules.bounds[1]));
            let (length, wider) = (self.y.len(), problem.layout(&self.x));
            self.y = layout.carry(&self.y, &wider);
            self.y.resize(length, 0.0);
            (self.origin, self.pace) = (None, Pace::default());
        }
        has_more || drops_slopes
    }
}

impl Recursion for State {
    fn step(&mut self, oracle: &mut Oracle<'_>, network: &mut Network) -> Result<()> {
        let Some(problem) = oracle.problem.additive().filter(|_| !network.has_fault()) else {
            return Ok(network.mix(&mut [])?);
        };
        let (layout, mut sum) = (problem.layout(&self.x), AllReduce::new(network));
        let covariance = self
            .posterior
            .iter()
            .map(|own| &own.covariance[..])
            .find(|own| own.len() == layout.order());
        let screens = self.is_choosing && problem.rules.has_products;
        let rows = problem.write_shares(
            [&self.x, &self.y],
            covariance.unwrap_or_default(),
            screens,
            sum.launch_rows(0),
        );
        sum.expect_moderate(Share::matrix_numbers(&layout));
        // A lone agent makes a round too.
        network.differences([], [], &mut sum)?;
        match network.wait_for(&mut sum)? {
            total if is_finite(total) => {
                let step = self.read(problem, &layout, &Share::read(total, &layout));
                self.step =
                    step.map(|step| OuterStep { round: network.rounds(), ..step }).or(self.step);
            }
            _ => network.inspect_result(&sum),
        }
        oracle.count_rows(rows);
        Ok(())
    }

    fn iterate(&self) -> &Triple {
        &self.answer
    }

    fn status(&self) -> Option<Status> {
        self.status
    }

    fn account(&self) -> Option<Account> {
        Some(Account {
            method: newton::NAME,
            step: self.step,
            certificate: self.step.map(|step| step.certificate),
        })
    }

    fn posterior(&self) -> Option<&Posterior> {
        self.posterior.as_ref()
    }
}
