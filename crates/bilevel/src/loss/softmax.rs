//! Cross-entropy. The loops run over a block's rows, so they vectorize however few the classes are.

use itertools::izip;

use super::{Family, Labels, Outputs, Scores, Tally};
use crate::moments::Moments;
use crate::real::{BLOCK_ROWS, Block, Real, combine};

pub(super) struct Softmax;

impl Family for Softmax {
    const LABELS: Labels = Labels::Classes;
    const IS_ON_GPU: bool = true;

    fn value(outputs: impl Outputs, target: f64) -> f64 {
        let mut outputs = std::iter::once(0.0).chain(outputs);
        let largest = outputs.clone().fold(0.0, f64::max);
        let first = outputs.clone().position(|output| output == largest);
        let others = outputs.clone().enumerate().filter(|&(at, _)| Some(at) != first);
        let rest: f64 = others.map(|(_, output)| (output - largest).exp()).sum();
        rest.ln_1p() + (largest - outputs.nth(target as usize).unwrap_or(f64::NAN))
    }

    #[inline(always)]
    fn values<T: Real>(targets: &Block<T>, outputs: &[Block<T>], rows: usize) -> Block<f64> {
        let largest = largest(outputs);
        // Beside the 1 of the likeliest class, a row that fits well would lose its digits. So each term is
        // held back until a greater one comes.
        let (mut totals, mut held) = ([0.0; BLOCK_ROWS], [0.0; BLOCK_ROWS]);
        for class in [&[T::zero(); BLOCK_ROWS]].into_iter().chain(outputs) {
            for (total, held, output, largest) in izip!(&mut totals, &mut held, class, &largest) {
                let term = (output.as_f64() - largest.as_f64()).exp_of_negative();
                let (less, more) = if term > *held { (*held, term) } else { (term, *held) };
                (*total, *held) = (*total + less, more);
            }
        }
        for (row, total) in totals.iter_mut().enumerate().take(rows) {
            let own = (targets[row].as_f64() as usize).checked_sub(1);
            let own =
                own.map_or(0.0, |at| outputs.get(at).map_or(f64::NAN, |class| class[row].as_f64()));
            *total = total.ln_1p() + (largest[row].as_f64() - own);
        }
        totals
    }

    /// With p = softmax(z), the gradient is p - onehot and the product is p * (u - p.u). Where a row fits
    /// well, both would cancel in its own class. So 1 - p is the sum of the other classes' p there, and u
    /// is taken relative to that class.
    #[inline(always)]
    fn differentiate<T: Real>(
        targets: &Block<T>,
        outputs: &mut [Block<T>],
        tangents: &mut [Block<T>],
    ) {
        let largest = largest(outputs);
        let mut first = largest;
        for weight in &mut first {
            *weight = (-*weight).exp_of_negative();
        }
        let mut totals = first;
        for class in outputs.iter_mut() {
            for (output, &largest) in class.iter_mut().zip(&largest) {
                *output = (*output - largest).exp_of_negative();
            }
            combine(&mut totals, class, |total, weight| total + weight);
        }
        totals.iter_mut().for_each(|total| *total = total.recip());
        for class in outputs.iter_mut().chain([&mut first]) {
            combine(class, &totals, |weight, reciprocal| weight * reciprocal);
        }

        for tangent in tangents.chunks_mut(outputs.len()) {
            let mut own = [T::zero(); BLOCK_ROWS];
            for (index, u) in (1..).zip(&*tangent) {
                replace_where(targets, index, &mut own, u);
            }
            let mut means = first;
            combine(&mut means, &own, |p, own| -p * own);
            for (u, p) in tangent.iter_mut().zip(outputs.iter()) {
                combine(u, &own, |u, own| u - own);
                for ((mean, &u), &p) in means.iter_mut().zip(&*u).zip(p) {
                    *mean += p * u;
                }
            }
            for (u, p) in tangent.iter_mut().zip(outputs.iter()) {
                for ((u, &mean), &p) in u.iter_mut().zip(&means).zip(p) {
                    *u = p * (*u - mean);
                }
            }
        }
        let mut others = first.map(|p| -p);
        for (index, class) in (1..).zip(&mut *outputs) {
            replace_where(targets, index, class, &[T::zero(); BLOCK_ROWS]);
            combine(&mut others, class, |sum, p| sum - p);
        }
        for (index, class) in (1..).zip(outputs) {
            replace_where(targets, index, class, &others);
        }
    }

    /// The mean over the classes of p (1 - p). Each entry of the gradient is p or p - 1, and they sum to zero.
    fn curvature(gradient: impl Outputs, _: f64) -> f64 {
        let spread = |entry: f64| entry.abs() * (1.0 - entry.abs());
        let (mut classes, mut first, mut total) = (1.0, 0.0, 0.0);
        for entry in gradient {
            (classes, first, total) = (classes + 1.0, first - entry, total + spread(entry));
        }
        ((total + spread(first)) / classes).max(0.0)
    }

    fn scores(Tally { targets, classes, .. }: &Tally) -> Scores {
        let (mut recalls, seen) =
            (Moments::default(), classes.iter().filter(|[rows, _]| *rows > 0.0));
        recalls.extend(seen.map(|[rows, correct]| correct / rows));
        let correct: f64 = classes.iter().map(|[_, correct]| correct).sum();
        Scores {
            test_accuracy: Some(correct / targets.count),
            test_balanced_accuracy: Some(recalls.mean),
            ..Scores::default()
        }
    }
}

/// Each row's largest output. That of the reference class is 0.
#[inline(always)]
fn largest<T: Real>(outputs: &[Block<T>]) -> Block<T> {
    let mut largest = [T::zero(); BLOCK_ROWS];
    for class in outputs {
        combine(&mut largest, class, |most, output| if output > most { output } else { most });
    }
    largest
}

/// Takes the new entries for the rows of this class.
#[inline(always)]
fn replace_where<T: Real>(targets: &Block<T>, class: u32, entries: &mut Block<T>, new: &Block<T>) {
    let class = T::from_f64(f64::from(class));
    for ((entry, &new), &target) in entries.iter_mut().zip(new).zip(targets) {
        // A choice between the two would be compiled as one between their addresses, row by row.
        let share = if target == class { T::one() } else { T::zero() };
        *entry = share * new + (T::one() - share) * *entry;
    }
}

/// That of each class.
pub(crate) fn probabilities(outputs: &[f64]) -> impl Iterator<Item = f64> {
    let largest = outputs.iter().copied().fold(0.0, f64::max);
    let odds = [0.0].iter().chain(outputs).map(move |output| (output - largest).exp());
    let total: f64 = odds.clone().sum();
    odds.map(move |odds| odds / total)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_that_fits_well_keeps_its_digits_in_f32() {
        let mut outputs = [20.0_f32, 0.0].map(|z| [z; BLOCK_ROWS]);
        let mut tangents = [3.0_f32, 1.0].map(|u| [u; BLOCK_ROWS]);
        Softmax::differentiate(&[1.0; BLOCK_ROWS], &mut outputs, &mut tangents);
        let other = (-20.0_f32).exp();
        for (got, right) in [(outputs[0][0], -2.0 * other), (tangents[0][0], 5.0 * other)] {
            assert!((got / right - 1.0).abs() < 1e-5, "{got} for {right}");
        }
    }

    #[test]
    fn and_so_do_its_loss_and_its_curvature() {
        let (outputs, other) = ([40.0_f32, 0.0], (-40.0_f64).exp());
        let values = Softmax::values(&[1.0; BLOCK_ROWS], &outputs.map(|z| [z; BLOCK_ROWS]), 1);
        let value = Softmax::value(outputs.into_iter().map(f64::from), 1.0);
        let curvature = Softmax::curvature([-2.0 * other, other].into_iter(), 1.0);
        for (got, right) in [(values[0], 2.0), (value, 2.0), (curvature, 4.0 / 3.0)] {
            assert!((got / other / right - 1.0).abs() < 1e-12, "{got}");
        }
    }
}
