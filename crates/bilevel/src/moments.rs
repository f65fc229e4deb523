//! A mean and a spread that can be summed over agents.

use serde::{Deserialize, Serialize};

use crate::network::{Network, NetworkError};

/// A column whose deviation is under this share of its mean is constant but for rounding.
pub(crate) const ROUNDING: f64 = 1e-14;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Moments {
    pub(crate) count: f64,
    pub(crate) mean: f64,
    /// The sum of squared distances from the mean.
    pub(crate) squares: f64,
}

impl Moments {
    pub(crate) fn of_constant(value: f64, count: f64) -> Self {
        Self { count, mean: value, squares: 0.0 }
    }

    /// The pairwise update, which does not cancel when the mean dwarfs the deviation, and leaves a
    /// constant with exactly none.
    pub(crate) fn merge(&mut self, other: Self) {
        if other.count > 0.0 {
            let (gap, share) = (other.mean - self.mean, other.count / (self.count + other.count));
            self.squares += other.squares + self.count * share * gap * gap;
            self.mean += gap * share;
            self.count += other.count;
        }
    }

    /// Merges a row from every agent, entry by entry.
    pub(crate) fn agree(
        kind: &'static str,
        rows: Vec<Vec<Self>>,
        network: &mut Network,
    ) -> Result<Vec<Self>, NetworkError> {
        if !network.is_masked() {
            return network.merge_entries_openly(kind, rows, Self::merge);
        }
        // Masks allow only sums, so there are two passes. The second also corrects the rounding of the
        // first one's mean, which leaves a constant with no spread.
        let mut pass = |terms: &dyn Fn(usize, &Self) -> [f64; 2]| {
            let of_row = |row: &Vec<Self>| {
                row.iter().enumerate().flat_map(|(at, own)| terms(at, own)).collect()
            };
            network.total(kind, rows.iter().map(of_row).collect())
        };
        let firsts = pass(&|_, own| [own.count, own.count * own.mean])?;
        let rough = |&[count, sum]: &[f64; 2]| Self::of_constant(sum / count.max(1.0), count);
        let mut all: Vec<Self> = firsts.as_chunks().0.iter().map(rough).collect();
        let seconds = pass(&|at, own| {
            let gap = own.mean - all[at].mean;
            [own.count * gap, own.squares + own.count * gap * gap]
        })?;
        for (moments, &[gaps, squares]) in all.iter_mut().zip(seconds.as_chunks().0) {
            let shift = gaps / moments.count.max(1.0);
            moments.mean += shift;
            moments.squares = (squares - gaps * shift).clamp(0.0, f64::INFINITY);
        }
        Ok(all)
    }
}

impl Extend<f64> for Moments {
    fn extend<I: IntoIterator<Item = f64>>(&mut self, values: I) {
        values.into_iter().for_each(|value| self.merge(Self::of_constant(value, 1.0)));
    }
}
