//! How large each feature is, which says where H's diagonal and the useful penalties lie.

use serde::{Deserialize, Serialize};

use super::Schema;
use crate::data::Dataset;

/// One feature's sums over some rows, as the model sees it.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Sums {
    pub(super) values: f64,
    pub(super) squares: f64,
    nonzeros: f64,
    /// The values that were not zero before scaling.
    pub(super) stored: f64,
}

impl Sums {
    fn of_constant(value: f64, count: f64) -> Self {
        Self { values: count * value, squares: count * value * value, nonzeros: count, stored: 0.0 }
    }

    pub(super) fn merge(&mut self, other: Self) {
        self.values += other.values;
        self.squares += other.squares;
        self.nonzeros += other.nonzeros;
        self.stored += other.stored;
    }
}

pub(super) fn tally(rows: &Dataset, schema: &Schema) -> Vec<Sums> {
    let mut tally = vec![Sums::default(); schema.features];
    let seen = |column: usize, value: f64| {
        schema.scaling.as_ref().map_or(value, |by| (value - by.mean[column]) / by.deviation[column])
    };
    for row in 0..rows.len() {
        rows.for_each_nonzero(row, |column, value| {
            tally[column].merge(Sums::of_constant(seen(column, value), 1.0))
        });
    }
    tally.iter_mut().for_each(|sums| sums.stored = sums.nonzeros);
    // Scaling moves the zeros too.
    for (column, sums) in tally.iter_mut().enumerate().filter(|_| schema.scaling.is_some()) {
        sums.merge(Sums::of_constant(seen(column, 0.0), rows.len() as f64 - sums.nonzeros));
    }
    tally
}

/// The features that would lose over five bits to their means, with those means.
pub(super) fn far_means(tally: &[Sums], rows: usize) -> Vec<(usize, f64)> {
    let moments = tally.iter().map(|sums| [sums.values, sums.squares].map(|sum| sum / rows as f64));
    let is_far = |[mean, square]: [f64; 2]| mean * mean > 1024.0 * (square - mean * mean);
    moments.enumerate().filter(|&(_, own)| is_far(own)).map(|(at, [mean, _])| (at, mean)).collect()
}

/// The mean square that each feature would have if it were non-zero as often as the others. It
/// follows the feature's unit, but not its rarity. An intercept takes out the feature's mean, and
/// a feature that is left with nothing gets the others' mean.
pub(super) fn typical_squares(tally: &[Sums], rows: usize, has_intercept: bool) -> Vec<f64> {
    // What cancellation leaves of a constant's squares is rounding.
    const ROUNDING: f64 = 1e-10;
    let spread = |sums: &Sums| {
        let left = sums.squares
            - if has_intercept { sums.values * sums.values / rows as f64 } else { 0.0 };
        if left > ROUNDING * sums.squares { left } else { 0.0 }
    };
    let cells = tally.len() as f64 * rows as f64;
    let mean_square = tally.iter().map(spread).sum::<f64>() / cells;
    let density = tally.iter().map(|sums| sums.nonzeros).sum::<f64>() / cells;
    let typical = |sums: &Sums| {
        let candidates = [density * spread(sums) / sums.nonzeros, mean_square];
        candidates.into_iter().find(|square| square.is_normal()).unwrap_or(1.0)
    };
    tally.iter().map(typical).collect()
}
