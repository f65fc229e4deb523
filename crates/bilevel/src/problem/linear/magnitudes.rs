//! How large each feature is, which says where H's diagonal and the useful penalties lie.

use super::Schema;
use crate::data::{DataError, Dataset};
use crate::{Network, Result};

/// Smaller values have squares of which a masked sum keeps under twelve digits.
const LEAST_UNDER_MASKS: f64 = 1e-13;

/// What cancellation leaves of a constant's squares is rounding.
const ROUNDING: f64 = 1e-10;

/// One feature's sums over some rows, as the model sees it.
#[derive(Clone, Copy, Default)]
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

    /// The sum of squares about the mean of so many rows. For a constant it is at least what rounding could hide.
    pub(super) fn spread(&self, rows: usize) -> f64 {
        (self.squares - self.values * self.values / rows as f64).max(ROUNDING * self.squares)
    }

    fn merge(&mut self, other: Self) {
        self.values += other.values;
        self.squares += other.squares;
        self.nonzeros += other.nonzeros;
        self.stored += other.stored;
    }
}

/// The sums of all agents.
pub(super) fn agree(
    tallies: Vec<Vec<Sums>>,
    rows: usize,
    network: &mut Network,
) -> Result<Vec<Sums>> {
    let numbers = |sums: Sums| [sums.values, sums.squares, sums.nonzeros, sums.stored];
    let each = tallies.into_iter().map(|tally| tally.into_iter().flat_map(numbers).collect());
    let totals = network.total("moments of columns", each.collect())?;
    let sums = |&[values, squares, nonzeros, stored]: &[f64; 4]| Sums {
        values,
        squares,
        nonzeros,
        stored,
    };
    let pooled: Vec<Sums> = totals.as_chunks().0.iter().map(sums).collect();
    for (at, sums) in pooled.iter().enumerate() {
        check_size(sums.squares / rows as f64, || format!("feature {}", at + 1), network)?;
    }
    Ok(pooled)
}

/// Refuses values that solvers' masked sums would round away.
pub(in crate::problem) fn check_size(
    mean_square: f64,
    what: impl FnOnce() -> String,
    network: &Network,
) -> Result<(), DataError> {
    let size = mean_square.sqrt();
    match network.is_masked() && size > 0.0 && size < LEAST_UNDER_MASKS {
        true => Err(DataError::TooSmallToMask { what: what(), size, limit: LEAST_UNDER_MASKS }),
        false => Ok(()),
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
    let spread = |sums: &Sums| {
        let left = if has_intercept { sums.spread(rows) } else { sums.squares };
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
