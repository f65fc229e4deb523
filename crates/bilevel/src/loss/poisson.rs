//! Half the Poisson deviance of a count b with the mean exp(z): exp(z) - b - b (z - log b).

use super::{Family, Labels, Outputs, Scores, Tally};
use crate::real::{Block, Real};

/// Past this output the loss goes on as a parabola, so that a step which overshoots stays finite.
const CAP: f64 = 50.0;

pub(super) struct Poisson;

impl Family for Poisson {
    const LABELS: Labels = Labels::Amounts;

    fn value(outputs: impl Outputs, target: f64) -> f64 {
        let of = |output: f64| {
            let (capped, excess) = (output.min(CAP), (output - CAP).max(0.0));
            let (mean, gap) = (capped.exp(), capped - target.ln());
            // Near a good fit the three terms would cancel.
            let within = match gap.abs() < 1.0 {
                true => target * (gap.exp_m1() - gap),
                false if target == 0.0 => mean,
                false => mean - target * (1.0 + gap),
            };
            within + excess * (mean - target + mean * excess / 2.0)
        };
        outputs.map(of).sum()
    }

    #[inline(always)]
    fn differentiate<T: Real>(
        targets: &Block<T>,
        outputs: &mut [Block<T>],
        tangents: &mut [Block<T>],
    ) {
        let cap = T::from_f64(CAP);
        for (row, (output, &target)) in outputs[0].iter_mut().zip(targets).enumerate() {
            let mean = output.min(cap).exp();
            *output = mean * (T::one() + (*output - cap).max(T::zero())) - target;
            tangents.iter_mut().for_each(|tangent| tangent[row] = tangent[row] * mean);
        }
    }

    fn curvature(gradient: impl Outputs, target: f64) -> f64 {
        (gradient.sum::<f64>() + target).max(0.0)
    }

    fn link(mean: f64) -> f64 {
        mean.ln()
    }

    fn inverse_link(output: f64) -> f64 {
        output.min(CAP).exp()
    }

    fn scores(tally: &Tally) -> Scores {
        Scores { test_deviance: Some(2.0 * tally.losses.mean), ..Scores::default() }
    }
}
