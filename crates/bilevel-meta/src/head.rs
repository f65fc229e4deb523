//! A linear softmax head Y on features A, with a row of Y for each class and of A for each image.
//!
//! All its derivatives are in closed form. With P = softmax(A Y') and R = P - the labels, and S the
//! change of P along a direction V, they are sums over the images:
//!
//! ```text
//! gradient by Y = R' A;        H V = S' A;        S = P (U - sum_c P U),   U = A V'
//! gradient by A = R Y;         that of <R' A, V> by A = R V + S Y
//! ```

use faer::{Mat, MatRef, Scale};

/// A fit ends when its gradient is this share of the first, which is far more than accuracy needs.
const TOLERANCE: f64 = 1e-4;
/// Only a ridge near zero takes this long, and then stopping early is the penalty.
const MOST_STEPS: usize = 2_000;

/// What a head makes of some labelled images.
pub(crate) struct Outputs {
    /// The sum of the cross-entropies.
    pub(crate) loss: f64,
    probabilities: Mat<f64>,
    /// R.
    pub(crate) residuals: Mat<f64>,
}

impl Outputs {
    pub(crate) fn new(features: MatRef<'_, f64>, labels: &[usize], head: MatRef<'_, f64>) -> Self {
        let mut probabilities = features * head.transpose();
        let mut loss = 0.0;
        for (row, &label) in labels.iter().enumerate() {
            loss -= probabilities[(row, label)];
            loss += softmax(&mut probabilities, row);
        }
        let mut residuals = probabilities.clone();
        labels.iter().enumerate().for_each(|(row, &label)| residuals[(row, label)] -= 1.0);
        Self { loss, probabilities, residuals }
    }

    /// S.
    pub(crate) fn change_along(&self, features: MatRef<'_, f64>, v: MatRef<'_, f64>) -> Mat<f64> {
        let mut change = features * v.transpose();
        for (mut row, probabilities) in change.row_iter_mut().zip(self.probabilities.row_iter()) {
            let mean: f64 = row.as_ref().iter().zip(probabilities.iter()).map(|(u, p)| u * p).sum();
            let pairs = row.as_mut().iter_mut().zip(probabilities.iter());
            pairs.for_each(|(u, p)| *u = p * (*u - mean));
        }
        change
    }
}

/// Minimizes the mean cross-entropy plus (ridge / 2) |Y|^2, by Nesterov's method.
pub(crate) fn fit(
    features: MatRef<'_, f64>,
    labels: &[usize],
    classes: usize,
    ridge: f64,
) -> Mat<f64> {
    let rows = labels.len() as f64;
    // The softmax's curvature is at most 1/2, and the norm of A'A is at least its largest eigenvalue.
    let bound = ridge + (features.transpose() * features).norm_l2() / (2.0 * rows);
    let momentum = 1.0 - 2.0 / ((bound / ridge).sqrt() + 1.0);
    let mut head = Mat::zeros(classes, features.ncols());
    let (mut ahead, mut first_size) = (head.clone(), None);
    for _ in 0..MOST_STEPS {
        let Outputs { residuals, .. } = Outputs::new(features, labels, ahead.as_ref());
        let gradient =
            residuals.transpose() * features * Scale(rows.recip()) + &ahead * Scale(ridge);
        let size = gradient.norm_l2();
        if size <= TOLERANCE * *first_size.get_or_insert(size) || !size.is_finite() {
            break;
        }
        let next = &ahead - gradient * Scale(bound.recip());
        ahead = &next + (&next - &head) * Scale(momentum);
        head = next;
    }
    ahead
}

/// Each image's likeliest class, and its probability.
pub(crate) fn predict(features: MatRef<'_, f64>, head: MatRef<'_, f64>) -> Vec<(usize, f64)> {
    let mut probabilities = features * head.transpose();
    let likeliest = |row: usize| {
        softmax(&mut probabilities, row);
        let of_classes = probabilities.row(row).iter().copied().enumerate();
        of_classes.max_by(|a, b| a.1.total_cmp(&b.1)).unwrap_or_default()
    };
    (0..features.nrows()).map(likeliest).collect()
}

/// Turns a row of scores into probabilities, and returns the logarithm of their exponentials' sum.
fn softmax(scores: &mut Mat<f64>, row: usize) -> f64 {
    let largest = scores.row(row).iter().copied().fold(f64::NEG_INFINITY, f64::max);
    scores.row_mut(row).iter_mut().for_each(|score| *score = (*score - largest).exp());
    let sum = scores.row(row).sum();
    scores.row_mut(row).iter_mut().for_each(|score| *score /= sum);
    largest + sum.ln()
}
