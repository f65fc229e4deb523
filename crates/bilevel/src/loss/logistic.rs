//! Softmax for two classes, with a quicker derivative.

use super::softmax::Softmax;
use super::{Family, Labels, Outputs, Scores, Tally};
use crate::real::{BLOCK_ROWS, Block, Real, combine};

pub(super) struct Logistic;

impl Family for Logistic {
    const LABELS: Labels = Labels::TwoClasses;
    const IS_ON_GPU: bool = true;

    fn value(mut outputs: impl Outputs, target: f64) -> f64 {
        let output = outputs.next().unwrap_or(f64::NAN);
        (-output.abs()).exp().ln_1p() + (output.max(0.0) - target * output)
    }

    #[inline(always)]
    fn values<T: Real>(targets: &Block<T>, outputs: &[Block<T>], rows: usize) -> Block<f64> {
        let mut values = [0.0; BLOCK_ROWS];
        for (value, output) in values.iter_mut().zip(&outputs[0]) {
            *value = (-output.as_f64().abs()).exp_of_negative();
        }
        for (value, output, target) in itertools::izip!(&mut values[..rows], &outputs[0], targets) {
            let output = output.as_f64();
            *value = value.ln_1p() + (output.max(0.0) - target.as_f64() * output);
        }
        values
    }

    #[inline(always)]
    fn differentiate<T: Real>(
        targets: &Block<T>,
        outputs: &mut [Block<T>],
        tangents: &mut [Block<T>],
    ) {
        let mut curvatures = [T::zero(); BLOCK_ROWS];
        for ((output, curvature), &target) in
            outputs[0].iter_mut().zip(&mut curvatures).zip(targets)
        {
            // Working from the smaller of p and 1 - p keeps its digits when the other is nearly 1.
            let odds = (-output.abs()).exp_of_negative();
            let smaller = odds / (T::one() + odds);
            *curvature = smaller * (T::one() - smaller);
            *output =
                if *output > T::zero() { (T::one() - target) - smaller } else { smaller - target };
        }
        for tangent in tangents {
            combine(tangent, &curvatures, |u, curvature| u * curvature);
        }
    }

    fn curvature(gradient: impl Outputs, target: f64) -> f64 {
        Softmax::curvature(gradient, target)
    }

    fn scores(tally: &Tally) -> Scores {
        Softmax::scores(tally)
    }
}

pub(crate) fn sigmoid(log_odds: f64) -> f64 {
    (1.0 + (-log_odds).exp()).recip()
}
