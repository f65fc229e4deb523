//! Smooth functions of a rank, which runs from 0 to 1.

use std::f64::consts::{PI, SQRT_2};
use std::sync::LazyLock;

use crate::moments::Moments;
use crate::vector::dot;

/// Cubic B-splines, evenly spaced.
const SPLINES: usize = 10;
const INTERVALS: f64 = (SPLINES - 3) as f64;
/// A curve's columns: the rank, and one for each second difference of the splines' weights.
pub(super) const COLUMNS: usize = SPLINES - 1;
/// The cosines that a column lends to its products with others.
pub(super) const WAVES: usize = 5;

/// Splines whose weights have one second difference make a hinge, rounded off within one knot of its kink.
#[inline(always)]
fn rounded_hinge(distance: f64) -> f64 {
    let near = 1.0 - distance.abs();
    let near = if near > 0.0 { near } else { 0.0 };
    (distance + distance.abs()) / 2.0 + near * near * near * (1.0 / 6.0)
}

/// One of a curve's columns: a hinge, and a line in the rank.
#[derive(Clone, Copy)]
pub(super) struct Column {
    kink: f64,
    /// The weights of the hinge, of the rank and of 1.
    weights: [f64; 3],
}

impl Column {
    #[inline(always)]
    pub(super) fn at(self, rank: f64) -> f64 {
        let [of_hinge, of_rank, constant] = self.weights;
        of_hinge * rounded_hinge(INTERVALS * (rank - 0.5) - self.kink)
            + of_rank * (rank - 0.5)
            + constant
    }
}

/// Past the first, their splines' weights are the pseudo-inverse of the second differences. So a ridge on them is the
/// penalty of Eilers and Marx (1996). Together they have variance 1.
pub(super) static EACH: LazyLock<[Column; COLUMNS]> = LazyLock::new(|| {
    let places: [f64; SPLINES] = std::array::from_fn(|at| at as f64 - (SPLINES - 1) as f64 / 2.0);
    let column = |at: usize| {
        let (kink, hinge) = (places[at], places.map(|place| (place - places[at]).max(0.0)));
        let [slope, level] =
            [places, [1.0; SPLINES]].map(|line| dot(&hinge, &line) / dot(&line, &line));
        Column {
            kink,
            weights: if at == 0 { [0.0, 1.0, 0.0] } else { [1.0, -INTERVALS * slope, -level] },
        }
    };
    let variance = |column: Column| {
        let mut moments = Moments::default();
        moments.extend((0..100).map(|at| column.at((f64::from(at) + 0.5) / 100.0)));
        moments.squares / moments.count
    };
    let columns: [_; COLUMNS] = std::array::from_fn(column);
    let unit = columns.map(variance).iter().sum::<f64>().sqrt();
    columns.map(|own| Column { weights: own.weights.map(|weight| weight / unit), ..own })
});

/// Wave k has the variance 1 / k^2, so that a ridge on products favours the smooth ones.
pub(super) fn waves(rank: f64) -> [f64; WAVES] {
    let first = libm::cos(PI * rank);
    let mut cosines = [first, 1.0];
    std::array::from_fn(|at| {
        cosines = [cosines[1], 2.0 * first * cosines[1] - cosines[0]];
        SQRT_2 * cosines[1] / (at + 1) as f64
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_column_is_one_second_difference_and_the_first_is_the_rank() {
        let unit = (EACH[0].at(1.0) - EACH[0].at(0.0)).recip();
        assert!(((EACH[0].at(0.3) - EACH[0].at(0.0)) * unit - 0.3).abs() < 1e-14);
        // At a knot, the second derivative of such splines is a second difference of their weights.
        for (knot, at) in itertools::iproduct!(0..8, 0..COLUMNS) {
            let near = |step: f64| EACH[at].at((f64::from(knot) + step) / INTERVALS);
            let bend = (near(1e-4) - 2.0 * near(0.0) + near(-1e-4)) / 1e-8;
            assert!((bend * unit - f64::from(knot + 1 == at as i32)).abs() < 1e-4);
        }
        assert!((waves(0.3)[3] - SQRT_2 * (1.2 * PI).cos() / 4.0).abs() < 1e-14);
    }
}
