//! New rows whose values are unlike the training rows', as other units or codes for missing make them.

use super::Scaling;
use crate::data::{Dataset, Notice};

/// By Chebyshev's inequality, at most one training row in 36 lies further from its column's mean.
const DEVIATIONS: f64 = 6.0;
/// Fewer far values than this may be a long tail's, unless they are all that there is.
const FEWEST: u64 = 3;

#[derive(Default)]
pub(in crate::problem) struct FarValues {
    rows: u64,
    /// One for each feature.
    counts: Vec<u64>,
}

impl FarValues {
    pub(super) fn count(&mut self, rows: &Dataset, Scaling { mean, deviation }: &Scaling) {
        self.rows += rows.len() as u64;
        self.counts.resize(mean.len(), 0);
        for row in 0..rows.len() {
            rows.for_each_nonzero(row, |at, value| {
                // A 1 is far in any column that marks something rare.
                if let Some(count) = self.counts.get_mut(at).filter(|_| value != 1.0) {
                    *count += u64::from((value - mean[at]).abs() > DEVIATIONS * deviation[at]);
                }
            });
        }
    }

    pub(super) fn notice(&self, names: impl Iterator<Item = String>) -> Option<Notice> {
        let least = FEWEST.min(self.rows).max((self.rows as f64 / DEVIATIONS.powi(2)) as u64 + 1);
        let counts = names.zip(self.counts.iter().copied()).filter(|&(_, count)| count >= least);
        Some(Vec::from_iter(counts))
            .filter(|counts| !counts.is_empty())
            .map(|counts| Notice::FarValues { counts })
    }
}
