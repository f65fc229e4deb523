//! (z - b)^2 / 2.

use super::{Family, Labels, Outputs, Scores, Tally};
use crate::real::{Block, Real, combine};

pub(super) struct Squared;

impl Family for Squared {
    const LABELS: Labels = Labels::Amounts;
    const IS_ON_GPU: bool = true;
    const IS_QUADRATIC: bool = true;

    fn value(outputs: impl Outputs, target: f64) -> f64 {
        outputs.map(|output| (output - target).powi(2) / 2.0).sum()
    }

    #[inline(always)]
    fn differentiate<T: Real>(targets: &Block<T>, outputs: &mut [Block<T>], _: &mut [Block<T>]) {
        combine(&mut outputs[0], targets, |output, target| output - target);
    }

    fn curvature(_: impl Outputs, _: f64) -> f64 {
        1.0
    }

    fn scores(Tally { losses, targets, .. }: &Tally) -> Scores {
        let (error, variance) = (2.0 * losses.mean, targets.squares / targets.count);
        let (test_rmse, test_r2) = (Some(error.sqrt()), Some(1.0 - error / variance));
        Scores { test_rmse, test_r2, ..Scores::default() }
    }
}
