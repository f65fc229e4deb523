//! A diagonal guess of H for a linear model's features less their means m.
//!
//! A mean couples each weight with the intercept, and puts one eigenvalue of H / D far above the rest. So the
//! guess is M = A^T D A, where A takes a row of y, (w, b), to (w, b + m.w). Without means, M is D.

use itertools::izip;

use crate::vector::{add_scaled, dot, sum_over, weighted_square, widely};

#[derive(Clone, Copy)]
pub(super) struct Centred<'a> {
    pub(super) diagonal: &'a [f64],
    /// Its reciprocal.
    pub(super) inverse: &'a [f64],
    pub(super) means: &'a [f64],
}

impl Centred<'_> {
    /// `y . M y`.
    pub(super) fn square(self, y: &[f64]) -> f64 {
        let of_row = |(row, diagonal): (&[f64], &[f64])| {
            let (weights, last) = (&row[..self.means.len()], self.means.len());
            let level = row[last] + dot(weights, self.means);
            weighted_square(weights, diagonal) + diagonal[last] * level * level
        };
        match self.means {
            [] => weighted_square(y, self.diagonal),
            _ => y.chunks(self.width()).zip(self.diagonal.chunks(self.width())).map(of_row).sum(),
        }
    }

    /// `g . M^-1 g`.
    pub(super) fn inverse_square(self, g: &[f64]) -> f64 {
        let of_row = |(row, inverse): (&[f64], &[f64])| {
            let pull = row[self.means.len()];
            let term = |[g, mean, inverse]: [f64; 3]| inverse * (g - mean * pull).powi(2);
            sum_over([row, self.means, inverse], term) + inverse[self.means.len()] * pull * pull
        };
        match self.means {
            [] => weighted_square(g, self.inverse),
            _ => g.chunks(self.width()).zip(self.inverse.chunks(self.width())).map(of_row).sum(),
        }
    }

    /// `g = M^-1 g`.
    pub(super) fn solve(self, g: &mut [f64]) {
        for (row, inverse) in g.chunks_mut(self.width()).zip(self.inverse.chunks(self.width())) {
            solve_row(row, self.means, inverse, |entry, inverse| entry * inverse);
        }
    }

    /// `sum += factor M d`.
    pub(super) fn add_product(self, sum: &mut [f64], factor: f64, d: &[f64]) {
        let width = self.width();
        for (sum, d, diagonal) in
            izip!(sum.chunks_mut(width), d.chunks(width), self.diagonal.chunks(width))
        {
            let entries = izip!(&mut *sum, d, diagonal);
            widely(
                #[inline(always)]
                move || entries.for_each(|(sum, d, diagonal)| *sum += factor * d * diagonal),
            );
            if let last @ 1.. = self.means.len() {
                let (shift, weight) = (dot(&d[..last], self.means), factor * diagonal[last]);
                add_scaled(sum, weight * (d[last] + shift), self.means);
                sum[last] += weight * shift;
            }
        }
    }

    fn width(self) -> usize {
        if self.means.is_empty() { self.diagonal.len().max(1) } else { self.means.len() + 1 }
    }
}

/// Multiplies one row by M^-1, given how an entry is divided by its number in D.
pub(super) fn solve_row(
    row: &mut [f64],
    means: &[f64],
    by: &[f64],
    divided: impl Fn(f64, f64) -> f64,
) {
    let last = row.len() - 1;
    let pull = row[last];
    add_scaled(row, -pull, means);
    let entries = row.iter_mut().zip(by);
    widely(
        #[inline(always)]
        move || entries.for_each(|(entry, &own)| *entry = divided(*entry, own)),
    );
    row[last] -= dot(&row[..means.len()], means);
}

#[test]
fn it_is_the_hessian_of_uncorrelated_features_however_far_their_means() {
    // Two features of variances 4 and 1/4, in two classes of curvatures 1 and 2.
    let (means, diagonal) = ([1_024.0, -3.0], [4.0, 0.25, 1.0, 8.0, 0.5, 2.0]);
    let (inverse, y) = (diagonal.map(f64::recip), [1.0, -2.0, 5.0, 0.5, 3.0, -7.0]);
    let metric = Centred { diagonal: &diagonal, inverse: &inverse, means: &means };
    let mut expected = [0.0; 6];
    for (first, second) in itertools::iproduct!([-2.0, 2.0], [-0.5, 0.5]) {
        let a = [means[0] + first, means[1] + second, 1.0];
        for (sum, y, curvature) in izip!(expected.chunks_mut(3), y.chunks(3), [1.0, 2.0]) {
            add_scaled(sum, curvature * dot(&a, y) / 4.0, &a);
        }
    }
    let mut product = [0.0; 6];
    metric.add_product(&mut product, 1.0, &y);
    assert_eq!(product, expected);
    assert_eq!([metric.square(&y), metric.inverse_square(&product)], [dot(&y, &expected); 2]);
    metric.solve(&mut product);
    assert_eq!(product, y);
}
