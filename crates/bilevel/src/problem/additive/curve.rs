//! Smooth functions of a rank, which runs from 0 to 1.

use std::f64::consts::{PI, SQRT_2};
use std::sync::LazyLock;

use crate::stack::{add_scaled, dot};

/// Cubic B-splines, evenly spaced.
const SPLINES: usize = 10;
/// A curve's columns: the rank, and one for each second difference of the splines' weights.
pub(super) const COLUMNS: usize = SPLINES - 1;
/// The cosines that a column lends to its products with others.
pub(super) const WAVES: usize = 5;

/// Each spline's part in the columns. Past the first they are the pseudo-inverse of the second
/// differences, so a ridge on them is the penalty of Eilers and Marx (1996). Together they have variance 1.
static PARTS: LazyLock<[[f64; COLUMNS]; SPLINES]> = LazyLock::new(|| {
    let places: [f64; SPLINES] = std::array::from_fn(|at| at as f64 - (SPLINES - 1) as f64 / 2.0);
    let column = |kink: usize| {
        if kink == 0 {
            return places.map(|place| place / (SPLINES - 3) as f64);
        }
        let mut hinge = places.map(|place| (place - places[kink]).max(0.0));
        for line in [[1.0; SPLINES], places] {
            let share = dot(&hinge, &line) / dot(&line, &line);
            add_scaled(&mut hinge, -share, &line);
        }
        hinge
    };
    let columns: [_; COLUMNS] = std::array::from_fn(column);
    let parts = std::array::from_fn(|spline| columns.map(|column| column[spline]));
    let rows = Vec::from_iter((0..100).map(|at| blend(&parts, (f64::from(at) + 0.5) / 100.0)));
    let mut mean = [0.0; COLUMNS];
    rows.iter().for_each(|row| add_scaled(&mut mean, 0.01, row));
    let variance = rows.iter().map(|row| 0.01 * dot(row, row)).sum::<f64>() - dot(&mean, &mean);
    parts.map(|part| part.map(|entry| entry / variance.sqrt()))
});

fn blend(parts: &[[f64; COLUMNS]; SPLINES], rank: f64) -> [f64; COLUMNS] {
    let place = rank * (SPLINES - 3) as f64;
    let first = (place as usize).min(SPLINES - 4);
    let (after, before) = (place - first as f64, (first + 1) as f64 - place);
    let (outer, inner) = (|t: f64| t * t * t / 6.0, |t: f64| (t / 2.0 - 1.0) * t * t + 2.0 / 3.0);
    let mut columns = [0.0; COLUMNS];
    let heights = [outer(before), inner(after), inner(before), outer(after)];
    parts[first..]
        .iter()
        .zip(heights)
        .for_each(|(part, height)| add_scaled(&mut columns, height, part));
    columns
}

pub(super) fn columns(rank: f64) -> [f64; COLUMNS] {
    blend(&PARTS, rank)
}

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
        let unit = (columns(1.0)[0] - columns(0.0)[0]).recip();
        assert!(((columns(0.3)[0] - columns(0.0)[0]) * unit - 0.3).abs() < 1e-14);
        for (kink, column) in itertools::iproduct!(1..COLUMNS, 0..COLUMNS) {
            let bend =
                PARTS[kink - 1][column] - 2.0 * PARTS[kink][column] + PARTS[kink + 1][column];
            assert!((bend * unit - f64::from(kink == column)).abs() < 1e-13);
        }
        assert!((waves(0.3)[3] - SQRT_2 * (1.2 * PI).cos() / 4.0).abs() < 1e-14);
    }
}
