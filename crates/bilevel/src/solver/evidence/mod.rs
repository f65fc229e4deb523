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

mod search;
mod surface;

use serde::{Deserialize, Serialize};

use super::account::share;
use super::{
    Account, Certificate, Context, Method, Oracle, OuterStep, Recursion, Size, Triple, newton,
};
use crate::network::AllReduce;
use crate::problem::additive::layout::{Layout, OFF, SITE_SLOPES, is_on};
use crate::problem::additive::{Posterior, Share};
use crate::problem::{Additive, Loss};
use crate::stack::{add_scaled, dot, is_finite};
use crate::{Network, Result, Stack, Status, dense};
use surface::{Fit, Surface};

const TOLERANCE: f64 = 1e-6;
/// The residual of y and the fall of V below which the model has roughly settled, and the sums after which it is
/// taken to have.
const ROUGH: [f64; 2] = [0.03, 1.0];
const MOST_ROUGH_SUMS: usize = 8;
/// Slopes at sites stay if they add this much to the log evidence, which makes them 20 times as likely.
const CLEAR_GAIN: f64 = 3.0;
/// The times that products are looked for.
const SEARCHES: usize = 2;
/// So many sums without a smaller certificate show that more would not help.
const PATIENCE: usize = 25;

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

/// How the sums since the last change of terms have gone.
#[derive(Default, Serialize, Deserialize)]
struct Pace {
    sums: usize,
    /// The least certificate, and the sums that had been made then.
    best: Option<(f64, usize)>,
    /// The last move of x that was proposed, in standard errors, and how often moves are halved.
    last_move: Vec<f64>,
    halvings: i32,
}

impl Pace {
    /// The share of a move to take. The Hessian follows the weights, which can make the penalties swing.
    fn damp(&mut self, proposed: Vec<f64>) -> f64 {
        let last = std::mem::replace(&mut self.last_move, proposed);
        if last.len() == self.last_move.len() {
            let repeated = dot(&last, &self.last_move) / dot(&last, &last);
            self.halvings = (self.halvings + i32::from(repeated < -0.6)
                - i32::from(repeated > 0.6))
            .clamp(0, 6);
        }
        0.5_f64.powi(self.halvings)
    }

    fn is_stuck(&mut self, figure: f64) -> bool {
        let best = self.best.filter(|best| best.0 * 0.9 < figure).unwrap_or((figure, self.sums));
        self.sums > self.best.insert(best).1 + PATIENCE
    }
}

impl State {
    /// Acts on a sum. Returns the x that it has judged, unless it has to shorten the step of y first.
    fn read(&mut self, problem: &Additive, layout: &Layout, total: &Share) -> Option<OuterStep> {
        let (rules, y) = (problem.rules, self.y[..layout.order()].to_vec());
        let freedom = self.posterior.as_ref().map_or(0.0, |own| own.freedoms.iter().sum());
        let dispersion = match rules.loss {
            Loss::Poisson => (total.pearson / (rules.rows - 1.0 - freedom).max(1.0)).max(1.0),
            _ => 1.0,
        };
        let surface = Surface { rules, layout, total, y: &y, dispersion };
        self.pace.sums += 1;
        if let Some((origin, most)) = &self.origin {
            let rise = surface.inner_loss(&self.x, |_| 1.0) - most;
            if rise > 1e-9 * most + rules.rounding && !self.pace.is_stuck(f64::MAX) {
                let share = if rise > *most { 0.25 } else { 0.5 };
                self.y.iter_mut().zip(origin).for_each(|(y, from)| *y = from + share * (*y - from));
                return None;
            }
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
        let is_certified = certificate.is_solved() && certificate.is_stationary();
        let is_stuck =
            self.pace.is_stuck(certificate.inner_residual.max(certificate.hypergradient));
        let may_change = self.searches > 0 && (rules.has_products || rules.judges_slopes);
        if (is_certified || is_stuck) && !may_change && self.tolerance > 0.0 {
            self.status = Some(if is_certified { Status::Converged } else { Status::Stalled });
            return Some(step);
        }
        let (fall, slopes) = self.advance(surface, fit, certificate);
        if std::mem::take(&mut self.is_choosing) {
            self.change_terms(problem, surface, slopes);
            if is_certified && self.searches == 0 && self.pace.sums > 0 && self.tolerance > 0.0 {
                self.status = Some(Status::Converged);
            }
        } else {
            let is_rough = (rules.loss.is_quadratic() || certificate.inner_residual < ROUGH[0])
                && fall < ROUGH[1];
            self.is_choosing = may_change && (is_rough || self.pace.sums >= MOST_ROUGH_SUMS);
        }
        Some(step)
    }

    fn keep(&mut self, Surface { rules, total, .. }: Surface<'_>, fit: &Fit) {
        self.answer.x.fill_rows(&self.x);
        self.answer.y.fill_rows(&self.y);
        self.posterior = Some(Posterior {
            outer_loss: fit.value / rules.rows,
            loss: total.loss / rules.rows,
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
        let (region, is_exact) = (
            search::region(surface, &from),
            rules.loss.is_quadratic() && layout.of_sites.is_empty(),
        );
        let goal = (if is_exact { 0.0 } else { 0.05 * certificate.hypergradient })
            .max(0.1 * certificate.tolerance);
        let fit = search::minimize(surface, start, goal, region);
        let curvatures = surface.curvatures(&fit, true);
        let (proposed, fall) = search::propose(surface, &fit, &curvatures, region);

        let groups = || layout.groups().map(|group| group.entry).enumerate();
        let error = |group: usize| curvatures.expected[group][group].max(0.0).sqrt();
        let length = self
            .pace
            .damp(groups().map(|(group, at)| (proposed[at] - from[at]) * error(group)).collect());
        groups().for_each(|(_, at)| {
            self.x[at] = proposed[at] + (1.0 - length) * (from[at] - proposed[at])
        });

        let [factor, mut step] = surface.system(&self.x);
        for (group, at) in groups().skip(layout.common.len()) {
            add_scaled(&mut step, -(self.x[at] - from[at]).clamp(-1.0, 1.0), &fit.pulls[group]);
        }
        dense::solve(&factor, &mut step);
        // The sites' best loss is concave in their penalties, so its tangent bounds it.
        let most =
            surface.inner_loss(&self.x, |group| libm::exp(self.x[group.entry] - from[group.entry]));
        self.origin = (!rules.loss.is_quadratic()).then(|| (self.y.clone(), most));
        add_scaled(&mut self.y, 1.0, &step);
        let slopes = groups().find(|own| own.1 == SITE_SLOPES);
        let gain = slopes
            .map(|(group, _)| search::gain(fit.freedoms[group], curvatures.expected[group][group]));
        (value - fit.value + fall, gain)
    }

    fn change_terms(
        &mut self,
        problem: &Additive,
        Surface { rules, layout, total, .. }: Surface<'_>,
        slopes: Option<f64>,
    ) {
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
