//! The area under the ROC curve, from counts of the agents' scores.

use rayon::prelude::*;

use crate::data::Shard;
use crate::study::ranks;
use crate::{Network, Result};

/// Scores whose first bits agree share a bin, which is then at most 0.1% wide.
const DROPPED_BITS: u32 = f64::MANTISSA_DIGITS - 11;

/// How the agents' scores are counted.
#[derive(Clone, Copy)]
pub(in crate::problem) enum Ranking {
    /// In bins that often hold one row.
    Fine,
    /// In [groups](ranks) of at least so many rows.
    Merged(usize),
}

/// In ascending order, each with its negatives and its positives.
type Bins = Vec<(i64, [u64; 2])>;

fn bin(score: f64) -> i64 {
    let size = (score.abs().to_bits() >> DROPPED_BITS) as i64;
    if score < 0.0 { -size } else { size }
}

/// Adds up the neighbours that are one bin.
fn join(bins: &mut Bins) {
    bins.dedup_by(|(bin, more), (last, counts)| {
        if bin == last {
            *counts = [counts[0] + more[0], counts[1] + more[1]];
        }
        bin == last
    });
}

impl Ranking {
    pub(in crate::problem) fn of(shard: &Shard, network: &Network) -> Self {
        ranks::least_in_a_group(shard, network).map_or(Self::Fine, Self::Merged)
    }

    /// Histograms under many models would together tell the rows of a group apart.
    pub(in crate::problem) fn is_for_the_end(self) -> bool {
        matches!(self, Self::Merged(_))
    }

    /// The chance that a random positive has a higher score than a random negative; ties count half.
    /// Each hosted agent gives its scores, and whether each is a positive.
    pub(in crate::problem) fn area_under_roc(
        self,
        scores: Vec<Vec<(f64, bool)>>,
        network: &mut Network,
    ) -> Result<Option<f64>> {
        Ok(match self {
            Self::Fine => {
                let each = scores.into_par_iter().map(fine_bins).collect();
                let bins = network.merge_openly(ranks::KIND, each, |all: &mut Bins, more| {
                    all.extend(more);
                    // This sort merges the two runs.
                    all.sort_by_key(|&(bin, _)| bin);
                    join(all);
                })?;
                area(bins.into_iter().map(|(_, counts)| counts.map(|count| count as f64)))
            }
            Self::Merged(least) => ranks::area_under_roc(&scores, least, network)?,
        })
    }
}

fn fine_bins(scores: Vec<(f64, bool)>) -> Bins {
    let keyed =
        scores.into_iter().map(|(score, is_positive)| 2 * bin(score) + i64::from(is_positive));
    let mut keys = Vec::from_iter(keyed);
    keys.sort_unstable();
    let mut bins = Vec::from_iter(
        keys.iter().map(|key| (key >> 1, [!key & 1, key & 1].map(|count| count as u64))),
    );
    join(&mut bins);
    bins
}

/// From the negatives and the positives of each bin, in ascending order.
fn area(bins: impl Iterator<Item = [f64; 2]>) -> Option<f64> {
    let (mut negatives, mut positives, mut wins) = (0.0, 0.0, 0.0);
    for [negative, positive] in bins {
        wins += positive * (negatives + negative / 2.0);
        (negatives, positives) = (negatives + negative, positives + positive);
    }
    (negatives * positives > 0.0).then(|| wins / (negatives * positives))
}
