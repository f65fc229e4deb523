//! The losses of a linear model. Each is one file that implements [`Family`], and one line here.
//!
//! A row's outputs z are its amount on the link's scale, or the log-odds of each class but the first
//! against the first. Its target is the amount, or the index of its class.

pub(crate) mod concordance;
mod cox;
mod logistic;
mod poisson;
mod scores;
mod softmax;
mod squared;

pub(crate) use cox::{Risks, Stratum};
pub(crate) use logistic::sigmoid;
pub use scores::Scores;
pub(crate) use scores::Tally;
pub(crate) use softmax::probabilities;

use crate::real::{BLOCK_ROWS, Block, Real};

/// What the targets of a loss are.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Labels {
    /// y has one row.
    Amounts,
    /// y has one row, for the greater label.
    TwoClasses,
    /// y has a row for each.
    Classes,
}

/// One number for each of a row's outputs.
pub(crate) trait Outputs: Iterator<Item = f64> + Clone {}
impl<T: Iterator<Item = f64> + Clone> Outputs for T {}

/// All that is particular to one loss. It must be convex in the outputs.
trait Family {
    const LABELS: Labels;
    /// Whether `kernel/gpu/passes.wgsl` computes it too.
    #[cfg_attr(not(feature = "gpu"), expect(dead_code))]
    const IS_ON_GPU: bool = false;
    /// Whether its Hessian is the same everywhere.
    const IS_QUADRATIC: bool = false;

    /// It tends to 0 as the fit gets perfect, since cleaning ranks rows by it.
    fn value(outputs: impl Outputs, target: f64) -> f64;

    /// The same for the first so many rows of a block.
    #[inline(always)]
    fn values<T: Real>(targets: &Block<T>, outputs: &[Block<T>], rows: usize) -> Block<f64> {
        let mut values = [0.0; BLOCK_ROWS];
        for (row, value) in values.iter_mut().enumerate().take(rows) {
            *value = Self::value(across(outputs, row), targets[row].as_f64());
        }
        values
    }

    /// For a block of rows, replaces the outputs z by the gradient in z, and each tangent u by the
    /// Hessian in z times u. Mark it `#[inline(always)]`, so that it gets the kernel's instruction set.
    fn differentiate<T: Real>(
        targets: &Block<T>,
        outputs: &mut [Block<T>],
        tangents: &mut [Block<T>],
    );

    /// The size of that Hessian's diagonal, from the gradient. It only preconditions, so a bound will do.
    fn curvature(gradient: impl Outputs, target: f64) -> f64;

    /// For amounts, the output that predicts this mean.
    fn link(mean: f64) -> f64 {
        mean
    }

    fn inverse_link(output: f64) -> f64 {
        output
    }

    /// The scores of at least one row, beside their mean loss.
    fn scores(tally: &Tally) -> Scores;
}

/// Declares the losses, and passes each call on to the chosen one's [`Family`].
macro_rules! losses {
    ($($(#[$doc:meta])* $variant:ident = $name:literal => $family:ty,)+) => {
        crate::setting::named_choices! {
            /// The loss of one row a with target b.
            Loss, "loss" { $($(#[$doc])* $variant = $name,)+ }
        }

        impl Loss {
            /// The names of all losses.
            pub const NAMES: &'static [&'static str] = &[$($name),+];

            /// Whether its targets are classes, and not amounts.
            pub fn has_classes(self) -> bool {
                self.labels() != Labels::Amounts
            }

            pub(crate) fn labels(self) -> Labels {
                match self { $(Self::$variant => <$family>::LABELS,)+ }
            }

            #[cfg(feature = "gpu")]
            pub(crate) fn is_on_gpu(self) -> bool {
                match self { $(Self::$variant => <$family>::IS_ON_GPU,)+ }
            }

            pub(crate) fn is_quadratic(self) -> bool {
                match self { $(Self::$variant => <$family>::IS_QUADRATIC,)+ }
            }

            pub(crate) fn value(self, outputs: impl Outputs, target: f64) -> f64 {
                match self { $(Self::$variant => <$family>::value(outputs, target),)+ }
            }

            /// The sum of those of a block's rows, each times its weight.
            #[inline(always)]
            pub(crate) fn total<T: Real>(self, targets: &Block<T>, outputs: &[Block<T>], weights: &[f64]) -> f64 {
                let values = match self { $(Self::$variant => <$family>::values(targets, outputs, weights.len()),)+ };
                weights.iter().zip(values).map(|(weight, value)| weight * value).sum()
            }

            #[inline(always)]
            pub(crate) fn differentiate<T: Real>(self, targets: &Block<T>, z: &mut [Block<T>], u: &mut [Block<T>]) {
                match self { $(Self::$variant => <$family>::differentiate(targets, z, u),)+ }
            }

            pub(crate) fn curvature(self, gradient: impl Outputs, target: f64) -> f64 {
                match self { $(Self::$variant => <$family>::curvature(gradient, target),)+ }
            }

            pub(crate) fn link(self, mean: f64) -> f64 {
                match self { $(Self::$variant => <$family>::link(mean),)+ }
            }

            pub(crate) fn inverse_link(self, output: f64) -> f64 {
                match self { $(Self::$variant => <$family>::inverse_link(output),)+ }
            }

            pub(crate) fn scores(self, tally: &Tally) -> Scores {
                let test_loss = (tally.losses.count > 0.0).then_some(tally.losses.mean);
                match self {
                    _ if tally.targets.count == 0.0 => Scores::default(),
                    $(Self::$variant => Scores { test_loss, ..<$family>::scores(tally) },)+
                }
            }
        }
    };
}

losses! {
    /// log(1 + exp(-b y.a)), where b is +1 for the greater of two labels and -1 for the other.
    Logistic = "logistic" => logistic::Logistic,
    /// The cross-entropy of softmax(y a).
    Softmax = "softmax" => softmax::Softmax,
    /// (y.a - b)^2 / 2.
    Squared = "squared" => squared::Squared,
    /// Half the deviance of a count b whose mean is exp(y.a) times the row's exposure.
    Poisson = "poisson" => poisson::Poisson,
    /// Minus the log partial likelihood of the hazard ratios exp(y.a), where b is 1 for an event and 0 for a
    /// row that is censored. Each agent is a stratum, and ties are Efron's.
    Cox = "cox" => cox::Cox,
}

impl Loss {
    /// Whether it becomes a log-likelihood only over a variance that the rows have to tell.
    pub(crate) fn has_dispersion(self) -> bool {
        matches!(self, Self::Squared | Self::Poisson)
    }
}

/// One row's numbers in each of these columns.
#[inline(always)]
pub(crate) fn across<T: Real>(
    columns: &[Block<T>],
    row: usize,
) -> impl Iterator<Item = f64> + Clone {
    columns.iter().map(move |column| column[row].as_f64())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_loss_has_the_derivatives_of_its_value() {
        const STEP: f64 = 1e-5;
        let names = Loss::NAMES.iter().map(|name| name.parse::<Loss>().unwrap());
        for (loss, size, target) in itertools::iproduct!(names, [0.3, -2.0, 6.0, 53.0], [0.0, 1.0])
        {
            let count = if loss.labels() == Labels::Classes { 3 } else { 1 };
            let (z, u) = (&[1.0, -0.5, 0.8][..count], &[0.7, 1.1, -0.4][..count]);
            let along = |step: f64| z.iter().zip(u).map(move |(z, u)| size * z + step * u);
            // Along u, the slope and the curvature.
            let derivatives = |step: f64| {
                let mut outputs = Vec::from_iter(along(step).map(|z| [z; BLOCK_ROWS]));
                let mut tangents = Vec::from_iter(u.iter().map(|&u| [u; BLOCK_ROWS]));
                loss.differentiate(&[target; BLOCK_ROWS], &mut outputs, &mut tangents);
                [outputs, tangents].map(|all| all.iter().zip(u).map(|(a, u)| a[0] * u).sum::<f64>())
            };
            let [ahead, behind] =
                [STEP, -STEP].map(|at| [loss.value(along(at), target), derivatives(at)[0]]);
            for (order, given) in derivatives(0.0).into_iter().enumerate() {
                let measured = (ahead[order] - behind[order]) / (2.0 * STEP);
                assert!((given - measured).abs() < 1e-7 * (1.0 + given.abs()), "{loss}, {order}");
            }
            let outputs = Vec::from_iter(along(0.0).map(|z| [z; BLOCK_ROWS]));
            let (total, one) = (
                loss.total(&[target; BLOCK_ROWS], &outputs, &[2.0, 1.0]),
                loss.value(along(0.0), target),
            );
            assert!((total - 3.0 * one).abs() <= 1e-14 * (1.0 + total.abs()), "{loss}");
            assert!((loss.link(loss.inverse_link(size / 2.0)) - size / 2.0).abs() < 1e-9, "{loss}");
        }
    }
}
