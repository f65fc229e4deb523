//! Where else Phi may be low: what the models say of the whole range of penalties.

use std::borrow::Borrow;

use itertools::Itertools;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::models::{Fit, Models, Problem};
use crate::problem::ridge::LOST;
use crate::solver::penalties::{Region, WORTHWHILE, level};
use crate::solver::start::Start;
use crate::stack::rows_per_task;
use crate::vector::add_scaled;

/// A direction takes about four units of x to enter the model, so this spacing misses no valley.
const SPACING: f64 = 1.25;
/// The models are believed for an x whose y is within this residual of their own.
const BELIEVED: f64 = 0.65;
/// They may be this far off there, so a valley that is this much higher is tried too.
const DOUBT: f64 = 0.02;
/// And one that turns out this much higher is given up.
const HOPELESS: f64 = 0.2;
/// Minima whose levels are nearer than this are one.
const SAME_VALLEY: f64 = 1.5;

/// A point to go to.
#[derive(Serialize, Deserialize)]
pub(super) struct Lead {
    pub(super) x: Vec<f64>,
    pub(super) y: Vec<f64>,
}

impl Lead {
    pub(super) fn of(models: &Models, fit: &Fit) -> Self {
        let mut y = models.y.clone();
        add_scaled(&mut y, 1.0, &fit.step);
        Self { x: fit.x.clone(), y }
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Leads {
    /// The x that gives each penalty its feature's own size.
    middle: Vec<f64>,
    /// Each with the Phi that it promises.
    open: Vec<(f64, Lead)>,
    /// The levels of x that have been led to or ended at, and the level and Phi of each minimum found.
    followed: Vec<f64>,
    minima: Vec<[f64; 2]>,
    /// An x on a line along which exact models have shown a single valley.
    #[serde(default)]
    lone_valley: Option<Vec<f64>>,
}

impl Leads {
    pub(super) fn new(start: &Start) -> Self {
        let middle = start.bounds.iter().map(|[low, high]| low.midpoint(*high)).collect();
        Self {
            middle,
            open: Vec::new(),
            followed: Vec::new(),
            minima: Vec::new(),
            lone_valley: None,
        }
    }

    /// The x to begin with, by the first models. Their valleys are for later.
    ///
    /// One step of Newton's method overfits less than y*(x) does, so models that are not exact flatter low
    /// penalties. The search then begins halfway down the first slope, and so meets the valleys in turn.
    pub(super) fn first(
        &mut self,
        problem: Problem<'_>,
        models: &Models,
        start: Fit,
        region: &Region,
        tolerance: f64,
    ) -> Fit {
        // If features differ in size, equal penalties leave some where no gradient would reach them.
        let is_uneven = !is_on_line(&self.middle, &start.x);
        let other = (is_uneven && !self.middle.iter().all_equal())
            .then(|| problem.fit(models, &self.middle));
        let lines = [&start].into_iter().chain(&other).map(|from| {
            let ([below, above], fit) = (sides(from, region), |x: &[f64]| problem.fit(models, x));
            let to_the_end = |points| {
                until_flat(Vec::from_iter(points), fit, |phi| margin(problem, phi, tolerance))
            };
            let below = || match problem.ridge.loss.is_quadratic() {
                true => to_the_end(below),
                // A lower penalty only takes y further from where the models hold.
                false => {
                    below.map(|x| fit(&x)).take_while(|fit| is_believed(problem, fit)).collect()
                }
            };
            let (below, above) = match is_worth_threads(problem) {
                true => rayon::join(below, || to_the_end(above)),
                false => (below(), to_the_end(above)),
            };
            let downwards = above.into_iter().rev().chain([from.clone()]).chain(below);
            Vec::from_iter(downwards.filter(|fit| is_believed(problem, fit)))
        });
        let least = |line: &[Fit]| line.iter().map(|fit| fit.phi).fold(f64::MAX, f64::min);
        let line = lines.min_by(|a, b| least(a).total_cmp(&least(b))).unwrap_or_default();
        let found = valleys(line.iter(), f64::MAX, |phi| margin(problem, phi, tolerance));
        if problem.ridge.loss.is_quadratic() {
            self.lone_valley = found.iter().exactly_one().ok().map(|fit| fit.x.clone());
            return found
                .into_iter()
                .min_by(|a, b| a.phi.total_cmp(&b.phi))
                .map_or(start, Fit::clone);
        }
        let (Some(top), Some(bottom)) = (line.first(), found.first()) else { return start };
        let halfway = top.phi.midpoint(bottom.phi);
        for (index, fit) in found.iter().enumerate() {
            // The search is bound for the first one, and needs no benefit of the doubt to get there.
            let promise = if index == 0 { (1.0 + DOUBT) * fit.phi } else { fit.phi };
            self.open.push((promise, Lead::of(models, fit)));
        }
        line.into_iter().find(|fit| fit.phi <= halfway).unwrap_or(start)
    }

    /// Notes a minimum, and the other valleys that its models show.
    pub(super) fn look_around(
        &mut self,
        problem: Problem<'_>,
        models: &Models,
        minimum: &Fit,
        region: &Region,
        tolerance: f64,
    ) {
        self.minima.push([level(&minimum.x), minimum.phi]);
        self.followed.push(level(&minimum.x));
        if self.lone_valley.as_ref().is_some_and(|x| is_on_line(&minimum.x, x)) {
            return;
        }
        let of_side = |points| {
            let fits = Iterator::map(points, |x: Vec<f64>| problem.fit(models, &x));
            let believed = fits.take_while(|fit| is_believed(problem, fit));
            valleys(believed, minimum.phi, |phi| margin(problem, phi, tolerance))
        };
        let found: Vec<_> = sides(minimum, region)
            .into_par_iter()
            .with_min_len(if is_worth_threads(problem) { 1 } else { 2 })
            .flat_map_iter(of_side)
            .collect();
        self.open.extend(found.iter().map(|fit| (fit.phi, Lead::of(models, fit))));
    }

    /// Notes a point that a descent leaves, since the next may only seem lower.
    pub(super) fn note_passed(&mut self, models: &Models, fit: &Fit) {
        self.open.push(((1.0 + DOUBT) * fit.phi, Lead::of(models, fit)));
    }

    /// Whether a descent has come to a minimum that an earlier one found, or is far above one.
    pub(super) fn is_futile(&self, fit: &Fit) -> bool {
        self.minima.iter().any(|&[at, phi]| {
            let is_near = (level(&fit.x) - at).abs() < SAME_VALLEY / 2.0;
            fit.phi - fit.error > (1.0 + HOPELESS) * phi || (is_near && fit.phi >= phi)
        })
    }

    /// The most promising lead that may still beat the lowest Phi.
    pub(super) fn next(&mut self, lowest: f64) -> Option<Lead> {
        self.open.retain(|(phi, lead)| {
            let is_new = self.followed.iter().all(|at| (level(&lead.x) - at).abs() > SAME_VALLEY);
            is_new && *phi < lowest + DOUBT * lowest.abs()
        });
        let best = self.open.iter().position_min_by(|a, b| a.0.total_cmp(&b.0))?;
        let (_, lead) = self.open.swap_remove(best);
        self.followed.push(level(&lead.x));
        Some(lead)
    }
}

pub(super) fn is_lost(problem: Problem<'_>, models: &Models) -> bool {
    let is_start = models.y == problem.tables.to_coordinates(&problem.ridge.start);
    !is_start && problem.tables.parts(&models.sum).losses[1] > LOST * problem.ridge.empty_loss
}

/// Whether x is as near to the line of common shifts through another as a scan's points are to each other.
fn is_on_line(x: &[f64], other: &[f64]) -> bool {
    let apart = x.iter().zip(other).map(|(x, other)| x - other).minmax();
    apart.into_option().is_none_or(|(least, most)| most - least <= SPACING)
}

/// Whether the ten or so fits on one side of a point are work enough for a thread.
fn is_worth_threads(problem: Problem<'_>) -> bool {
    rows_per_task(10 * problem.tables.blocks.order().pow(2)) == 1
}

fn is_believed(problem: Problem<'_>, fit: &Fit) -> bool {
    fit.is_sound() && (problem.ridge.loss.is_quadratic() || fit.residuals[0] <= BELIEVED)
}

fn margin(problem: Problem<'_>, phi: f64, tolerance: f64) -> f64 {
    tolerance * problem.ridge.scale(phi, tolerance)
}

/// The fits of points that lead outwards, without those that are as good as the last.
///
/// Each direction enters the model once along such a line, and adds to the decrement as it does. So
/// from where that and Phi are the last point's, nothing is left to happen.
fn until_flat(
    mut points: Vec<Vec<f64>>,
    fit: impl Fn(&[f64]) -> Fit,
    margin: impl Fn(f64) -> f64,
) -> Vec<Fit> {
    let Some(last) = points.pop().map(|x| fit(&x)) else { return Vec::new() };
    let least = WORTHWHILE * margin(last.phi);
    let is_flat = |own: &Fit| {
        let changes = [own.phi - last.phi, own.decrement - last.decrement];
        last.is_sound() && changes.iter().all(|change| change.abs() <= least)
    };
    let mut fits =
        points.iter().map(|x| fit(x)).take_while_inclusive(|own| !is_flat(own)).collect_vec();
    fits.push(last);
    fits
}

/// The lowest fit of each stretch on which Phi falls by more than the margin, coming from `height`.
fn valleys<F: Borrow<Fit>>(
    fits: impl Iterator<Item = F>,
    mut height: f64,
    margin: impl Fn(f64) -> f64,
) -> Vec<F> {
    let (mut found, mut lowest) = (Vec::new(), None::<F>);
    for own in fits {
        let fit = own.borrow();
        // What rounding may have taken off Phi is no gain.
        let (phi, margin) = (fit.phi + fit.residuals[1] * fit.phi.abs(), margin(fit.phi));
        match lowest.as_ref().map(F::borrow) {
            None if phi < height - margin => lowest = Some(own),
            None => height = height.max(fit.phi),
            Some(low) if phi < low.phi - WORTHWHILE * margin => lowest = Some(own),
            Some(low) if fit.phi > low.phi + margin => {
                height = fit.phi;
                found.extend(lowest.take());
            }
            Some(_) => {}
        }
    }
    found.extend(lowest);
    found
}

/// The x below a point and above it, each outwards.
fn sides(from: &Fit, region: &Region) -> [impl Iterator<Item = Vec<f64>> + Send; 2] {
    [-SPACING, SPACING].map(|spacing| {
        (1..).map_while(move |count| region.shifted(&from.x, f64::from(count) * spacing))
    })
}

#[test]
fn a_line_is_cut_short_only_where_both_phi_and_the_decrement_have_settled() {
    let kept = |phis: [f64; 6], decrements: [f64; 6]| {
        let fit = |x: &[f64]| {
            let (phi, decrement) = (phis[x[0] as usize], decrements[x[0] as usize]);
            Fit { x: x.to_vec(), phi, decrement, ..Fit::default() }
        };
        let fits = until_flat((0..6).map(|at| vec![f64::from(at)]).collect(), fit, |_| 1e-3);
        fits.iter().map(|fit| fit.x[0] as usize).collect_vec()
    };
    assert_eq!(kept([3.0, 2.0, 1.0, 1.0, 1.0, 1.0], [0.0, 1.0, 2.0, 2.0, 2.0, 2.0]), [0, 1, 2, 5]);
    // A direction that enters late has a valley between two equal values of Phi.
    assert_eq!(
        kept([1.0, 1.0, 1.0, 0.5, 1.0, 1.0], [1.0, 1.0, 1.0, 1.5, 2.0, 2.0]),
        [0, 1, 2, 3, 4, 5]
    );
}
