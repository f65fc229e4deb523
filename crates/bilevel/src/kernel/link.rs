//! From a block's outputs to the derivatives of its rows' losses. The loops run over rows, so they
//! vectorize however few the classes are.

use super::real::Real;
use super::{BLOCK_ROWS, Block};
use crate::problem::Loss;

/// The loss of one row, from its outputs and its encoded target. Those of a classifier are the
/// log-odds of each class but the first against the first.
pub(crate) fn row_loss(loss: Loss, outputs: impl Iterator<Item = f64> + Clone, target: f64) -> f64 {
    if loss == Loss::Squared {
        return outputs.map(|output| (output - target).powi(2) / 2.0).sum();
    }
    let mut outputs = std::iter::once(0.0).chain(outputs);
    let largest = outputs.clone().fold(0.0, f64::max);
    let total: f64 = outputs.clone().map(|output| (output - largest).exp()).sum();
    total.ln() + (largest - outputs.nth(target as usize).unwrap_or(f64::NAN))
}

pub(crate) fn sigmoid(log_odds: f64) -> f64 {
    (1.0 + (-log_odds).exp()).recip()
}

/// The mean over the classes of p (1 - p), from a row's gradient in its outputs: the probabilities
/// of all classes but the first, less 1 for its own.
pub(super) fn row_curvature(loss: Loss, gradient: impl Iterator<Item = f64>, target: f64) -> f64 {
    if loss == Loss::Squared {
        return 1.0;
    }
    let (mut classes, mut rest, mut spread) = (1.0, 1.0, 0.0);
    for entry in gradient {
        let p = entry + f64::from(classes == target);
        (classes, rest, spread) = (classes + 1.0, rest - p, spread + p * (1.0 - p));
    }
    ((spread + rest * (1.0 - rest)) / classes).max(0.0)
}

/// Replaces the outputs z = y a by the loss's gradient in z, and each tangent u = v a by the loss's
/// Hessian in z times u.
#[inline(always)]
pub(super) fn differentiate<T: Real>(
    loss: Loss,
    targets: &Block<T>,
    outputs: &mut [Block<T>],
    tangents: &mut [Block<T>],
) {
    match loss {
        Loss::Squared => combine(&mut outputs[0], targets, |output, target| output - target),
        Loss::Logistic => logistic(targets, &mut outputs[0], tangents),
        Loss::Softmax => softmax(targets, outputs, tangents),
    }
}

#[inline(always)]
fn logistic<T: Real>(targets: &Block<T>, outputs: &mut Block<T>, tangents: &mut [Block<T>]) {
    let mut curvatures = [T::zero(); BLOCK_ROWS];
    for ((output, curvature), &target) in outputs.iter_mut().zip(&mut curvatures).zip(targets) {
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

/// With p = softmax(z), the gradient is p - onehot and the product is p * (u - p.u).
#[inline(always)]
fn softmax<T: Real>(targets: &Block<T>, outputs: &mut [Block<T>], tangents: &mut [Block<T>]) {
    // The reference class has the output 0.
    let mut largest = [T::zero(); BLOCK_ROWS];
    for class in outputs.iter() {
        combine(&mut largest, class, |most, output| if output > most { output } else { most });
    }
    let mut totals = largest;
    for total in &mut totals {
        *total = (-*total).exp_of_negative();
    }
    for class in outputs.iter_mut() {
        for (output, &largest) in class.iter_mut().zip(&largest) {
            *output = (*output - largest).exp_of_negative();
        }
        combine(&mut totals, class, |total, weight| total + weight);
    }
    totals.iter_mut().for_each(|total| *total = total.recip());
    for class in outputs.iter_mut() {
        combine(class, &totals, |weight, reciprocal| weight * reciprocal);
    }

    for tangent in tangents.chunks_mut(outputs.len()) {
        let mut means = [T::zero(); BLOCK_ROWS];
        for (u, p) in tangent.iter().zip(outputs.iter()) {
            for ((mean, &u), &p) in means.iter_mut().zip(u).zip(p) {
                *mean += p * u;
            }
        }
        for (u, p) in tangent.iter_mut().zip(outputs.iter()) {
            for ((u, &mean), &p) in u.iter_mut().zip(&means).zip(p) {
                *u = p * (*u - mean);
            }
        }
    }
    for (index, class) in (1..).zip(outputs) {
        let index = T::from_f64(f64::from(index));
        combine(class, targets, |p, target| if target == index { p - T::one() } else { p });
    }
}

#[inline(always)]
pub(super) fn combine<T: Real>(own: &mut Block<T>, other: &Block<T>, formula: impl Fn(T, T) -> T) {
    for (own, &other) in own.iter_mut().zip(other) {
        *own = formula(*own, other);
    }
}
