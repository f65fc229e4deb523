//! The least of the models' Phi within a trust box. It takes no messages.

use super::models::{Fit, Models, Problem};
use crate::solver::penalties::{Descent, Region};

/// The models' Phi is minimized until its steepness has fallen to this share, or for so many fits.
const FLATTENED: f64 = 0.05;
const MOST_FITS: usize = 100;

pub(super) fn minimize(
    problem: Problem<'_>,
    models: &Models,
    start: &Fit,
    region: &Region,
    tolerance: f64,
) -> Fit {
    let is_exact = problem.ridge.loss.is_quadratic();
    let steepness = |fit: &Fit| region.steepness(&fit.x, &fit.gradient);
    let least = FLATTENED * tolerance * problem.ridge.scale(start.phi, tolerance);
    let goal = least.max(if is_exact { 0.0 } else { FLATTENED * steepness(start) });

    let (mut descent, mut lowest) = (Descent::new(region.clone()), start.clone());
    let (mut x, mut is_accepted) = (Vec::new(), true);
    for _ in 0..MOST_FITS {
        if is_accepted {
            descent.accept(&lowest.x, &lowest.gradient);
            x = descent.advance(problem.ridge.prior.stiffness(lowest.phi));
        } else {
            descent.retreat(1.0 / 3.0, &mut x);
        }
        if steepness(&lowest) <= goal || region.distance(&x, &lowest.x) < f64::EPSILON.sqrt() {
            break;
        }
        let fit = problem.fit(models, &x);
        is_accepted =
            fit.is_sound() && fit.phi <= lowest.phi + problem.rounding(lowest.phi) / 100.0;
        if is_accepted {
            lowest = fit;
        }
    }
    lowest
}
