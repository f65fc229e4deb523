//! The slope of calibration: that of a regression of the labels on the model's own scores. It is 1 if they are
//! right, and below 1 if they are too extreme.

use rayon::prelude::*;

use super::Case;
use crate::loss::{Loss, sigmoid};
use crate::moments::Moments;
use crate::{Network, Result};

const KIND: &str = "sums for calibration";
const MOST_STEPS: usize = 25;
const LAST_STEP: f64 = 1e-9;

/// The slope, and what each hosted agent's rows add to its error. `None` if the scores are all alike, or
/// separate the labels.
pub(super) fn fit(
    each: &[Vec<Case>],
    loss: Loss,
    scores: Moments,
    network: &mut Network,
) -> Result<Option<(f64, Vec<Vec<f64>>)>> {
    let spread = (scores.squares / scores.count).sqrt();
    if spread <= 1e-12 * scores.mean.abs() || !spread.is_normal() {
        return Ok(None);
    }
    // Newton's method overshoots from steep log-odds, and from a flat log count.
    let mut line = if loss.has_classes() { [0.0; 2] } else { [scores.mean, spread] };
    for _ in 0..MOST_STEPS {
        // A row's place, its residual and its variance.
        let of_case = move |case: &Case| {
            let place = (case.score - scores.mean) / spread;
            let output = line[0] + line[1] * place;
            let (mean, variance) = match loss {
                Loss::Squared => (output, 1.0),
                Loss::Poisson => [loss.inverse_link(output); 2].into(),
                _ => {
                    let smaller = sigmoid(-output.abs());
                    (if output > 0.0 { 1.0 - smaller } else { smaller }, smaller * (1.0 - smaller))
                }
            };
            [place, case.observed - mean, variance]
        };
        let sums = |own: &Vec<Case>| {
            own.iter().map(of_case).fold([0.0; 5], |sums, [place, residual, variance]| {
                let terms = [
                    residual,
                    residual * place,
                    variance,
                    variance * place,
                    variance * place * place,
                ];
                std::array::from_fn(|at| sums[at] + terms[at])
            })
        };
        let sums: Vec<_> = each.par_iter().map(sums).collect();
        let [residuals, tilt, ones, places, squares] = network.sum(KIND, sums)?;
        let (centre, curvature) = (places / ones, squares - places * places / ones);
        let steeper = (tilt - centre * residuals) / curvature;
        let higher = residuals / ones - centre * steeper;
        if !(curvature > 1e-9 * ones && steeper.is_finite() && higher.is_finite()) {
            return Ok(None);
        }
        line = [line[0] + higher, line[1] + steeper];
        let unit =
            if loss.is_quadratic() { spread + scores.mean.abs() + line[1].abs() } else { 1.0 };
        if steeper.abs().max(higher.abs()) <= LAST_STEP * unit {
            let influence =
                |[place, residual, _]: [f64; 3]| residual * (place - centre) / curvature / spread;
            let of_agent = |own: &Vec<Case>| own.iter().map(of_case).map(influence).collect();
            return Ok(Some((line[1] / spread, each.par_iter().map(of_agent).collect())));
        }
    }
    Ok(None)
}
