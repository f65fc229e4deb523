//! Steps of the penalties on one sum's [`Surface`]. They take no messages.
//!
//! A step changes the variances exp(-x), in which a term that the rows have no use for reaches zero at once, where
//! its x would creep up for ever. Far from the answer it is Fisher's scoring, and near it Newton's method.

use itertools::Itertools;

use super::surface::{Curvatures, Fit, ROUNDING, Surface};
use crate::vector::dot;

/// The most that an entry of x moves in one step, or on one sum unless that is exact.
pub(super) const REACH: f64 = 4.0;
/// The relative slope below which a group is near its answer.
const NEAR: f64 = 0.3;
const MOST_FITS: usize = 40;
const SWEEPS: usize = 100;

/// The largest relative slope of the first so many groups, but for those that push against a bound.
pub(super) fn steepness(
    surface: Surface<'_>,
    fit: &Fit,
    count: usize,
    bounds: impl Fn(usize) -> [f64; 2],
) -> f64 {
    let of_group = |(group, entry): (usize, usize)| {
        let (slope, [low, high]) = (fit.relative_slope(group), bounds(entry));
        let room = if slope > 0.0 { fit.x[entry] - low } else { high - fit.x[entry] };
        if room > 1e-9 { slope.abs() } else { 0.0 }
    };
    surface
        .layout
        .groups()
        .map(|group| group.entry)
        .take(count)
        .enumerate()
        .map(of_group)
        .fold(0.0, f64::max)
}

/// The next x for the groups that there are curvatures of, and the fall of V that it promises.
pub(super) fn propose(
    surface: Surface<'_>,
    fit: &Fit,
    curvatures: &Curvatures,
    bounds: impl Fn(usize) -> [f64; 2],
) -> (Vec<f64>, f64) {
    let Curvatures { expected, observed } = curvatures;
    let entries =
        surface.layout.groups().map(|group| group.entry).take(expected.len()).collect_vec();
    let is_near = |group: usize| {
        fit.relative_slope(group).abs() < NEAR
            && (0.1..10.0).contains(&(observed[group][group] / expected[group][group]))
    };
    let row = |one: usize| {
        let entry = |other: usize| if is_near(one) && is_near(other) { observed } else { expected }[one][other];
        (0..entries.len()).map(entry).collect_vec()
    };
    let matrix = (0..entries.len()).map(row).collect_vec();
    let reach = |&entry: &usize| {
        let ([low, high], x) = (bounds(entry), fit.x[entry]);
        [high.min(x + REACH), low.max(x - REACH)].map(|end| libm::expm1(x - end))
    };
    let ranges = entries.iter().map(reach).collect_vec();

    // The least of the quadratic within the ranges, one group at a time.
    let mut changes = vec![0.0; entries.len()];
    for (_, group) in (0..SWEEPS).cartesian_product(0..entries.len()) {
        let (row, [least, most]) = (&matrix[group], ranges[group]);
        let change =
            (fit.slope(group) - dot(row, &changes)) / row[group].max(f64::EPSILON * f64::EPSILON);
        changes[group] = (changes[group] + change).max(least).min(most);
    }
    let (mut x, mut fall) = (fit.x.clone(), 0.0);
    for (group, (&entry, change)) in entries.iter().zip(&changes).enumerate() {
        let [low, high] = bounds(entry);
        x[entry] = (x[entry] - libm::log1p(*change)).max(low).min(high);
        fall += change * (fit.slope(group) - dot(&matrix[group], &changes) / 2.0);
    }
    (x, fall)
}

/// Moves the common penalties until their steepness is down to the goal.
pub(super) fn minimize(
    surface: Surface<'_>,
    mut best: Fit,
    goal: f64,
    bounds: impl Fn(usize) -> [f64; 2] + Copy,
) -> Fit {
    let mut proposed: Option<Vec<f64>> = None;
    for _ in 0..MOST_FITS {
        if steepness(surface, &best, surface.layout.common.len(), bounds) <= goal {
            break;
        }
        let x = proposed.take().unwrap_or_else(|| {
            propose(surface, &best, &surface.curvatures(&best, false), bounds).0
        });
        if x.iter().zip(&best.x).all(|(new, old)| (new - old).abs() < 1e-12) {
            break;
        }
        let fit = surface.fit(x);
        if fit.value <= best.value + 100.0 * ROUNDING * (best.value.abs() + surface.rules.rows) {
            best = fit;
        } else {
            proposed =
                Some(best.x.iter().zip(&fit.x).map(|(old, new)| old + (new - old) / 3.0).collect());
        }
    }
    best
}

/// How much a group adds to the log evidence at its best penalty, if its weights were all known equally well.
pub(super) fn gain(freedom: f64, information: f64) -> f64 {
    let fitted = (2.0 * information / freedom).clamp(1e-9, 1.0 - 1e-9);
    freedom * (1.0 / (1.0 - fitted) + libm::log1p(-fitted) / fitted) / 2.0
}
