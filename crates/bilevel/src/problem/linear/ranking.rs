//! The area under the ROC curve, from counts of the agents' scores.

use itertools::Itertools;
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

fn joined(sorted: impl Iterator<Item = (i64, [u64; 2])>) -> Bins {
    let join = |a: (i64, [u64; 2]), b: (i64, [u64; 2])| match a.0 == b.0 {
        true => Ok((a.0, [a.1[0] + b.1[0], a.1[1] + b.1[1]])),
        false => Err((a, b)),
    };
    sorted.coalesce(join).collect()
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
                let bins = network.merge_openly(ranks::KIND, each, |all, more| {
                    *all = joined(all.iter().copied().merge(more));
                })?;
                area(bins.into_iter().map(|(_, counts)| counts.map(|count| count as f64)))
            }
            Self::Merged(least) => ranks::area_under_roc(&scores, least, network)?,
        })
    }
}

fn fine_bins(scores: Vec<(f64, bool)>) -> Bins {
    let binned = scores.into_iter().map(|(score, is_positive)| (bin(score), is_positive));
    let sorted = binned.sorted_unstable_by_key(|&(bin, _)| bin);
    joined(sorted.map(|(bin, is_positive)| (bin, [!is_positive, is_positive].map(u64::from))))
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
