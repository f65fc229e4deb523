//! Standard scaling by the moments of all agents' training rows.

use serde::{Deserialize, Serialize};

use crate::data::{DataError, Dataset, Shard};
use crate::{Network, Result};

/// Feature j is read as `(a[j] - mean[j]) / deviation[j]`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Scaling {
    /// The mean of each feature.
    pub mean: Vec<f64>,
    /// The standard deviation of each feature, or 1 if it is constant.
    pub deviation: Vec<f64>,
}

impl Scaling {
    pub(super) fn agree(shards: &[Shard], features: usize, network: &mut Network) -> Result<Self> {
        let own = shards.iter().map(|shard| column_moments(&shard.train, features)).collect();
        let pooled = network.agree(own, |all: &mut Vec<Moments>, more| {
            all.iter_mut().zip(more).for_each(|(all, more)| all.merge(more));
        })?;
        if let Some(column) = pooled.iter().position(|moments| !moments.squares.is_finite()) {
            return Err(DataError::Unscalable { feature: column + 1 }.into());
        }
        let deviation = |moments: &Moments| {
            if moments.squares > 0.0 { (moments.squares / moments.count).sqrt() } else { 1.0 }
        };
        let mean = pooled.iter().map(|moments| moments.mean).collect();
        Ok(Self { mean, deviation: pooled.iter().map(deviation).collect() })
    }
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Moments {
    count: f64,
    mean: f64,
    /// The sum of squared distances from the mean.
    squares: f64,
}

impl Moments {
    fn of_constant(value: f64, count: f64) -> Self {
        Self { count, mean: value, squares: 0.0 }
    }

    /// The pairwise update, which does not cancel when the mean dwarfs the deviation, and leaves a
    /// constant with exactly none.
    fn merge(&mut self, other: Self) {
        if other.count > 0.0 {
            let (gap, share) = (other.mean - self.mean, other.count / (self.count + other.count));
            self.squares += other.squares + self.count * share * gap * gap;
            self.mean += gap * share;
            self.count += other.count;
        }
    }
}

fn column_moments(rows: &Dataset, features: usize) -> Vec<Moments> {
    let mut columns = vec![Moments::default(); features];
    for row in 0..rows.len() {
        rows.for_each_nonzero(row, |column, value| {
            columns[column].merge(Moments::of_constant(value, 1.0))
        });
    }
    for moments in &mut columns {
        moments.merge(Moments::of_constant(0.0, rows.len() as f64 - moments.count));
    }
    columns
}
