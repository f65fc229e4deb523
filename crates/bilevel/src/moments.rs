//! A mean and a spread that can be summed over agents.

use serde::{Deserialize, Serialize};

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
}

impl Extend<f64> for Moments {
    fn extend<I: IntoIterator<Item = f64>>(&mut self, values: I) {
        values.into_iter().for_each(|value| self.merge(Self::of_constant(value, 1.0)));
    }
}
