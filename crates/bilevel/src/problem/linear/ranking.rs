//! The area under the ROC curve, from counts of the agents' scores.

use itertools::Itertools;
use rayon::prelude::*;

use crate::data::Shard;
use crate::{Network, Result};

const KIND: &str = "histograms of scores";

/// Scores whose first bits agree share a bin, which is then at most 0.1% wide.
const DROPPED_BITS: u32 = f64::MANTISSA_DIGITS - 11;

/// Merged bins lie on a grid that all agents know: 32 to a doubling, for sizes from 2^-40 to 2^24.
const GRID_DROPPED_BITS: u32 = f64::MANTISSA_DIGITS - 6;
const LEAST_ON_GRID: f64 = 1.0 / (1_u64 << 40) as f64;
const HALF_GRID: usize = 32 * 64;

/// How the agents' scores are counted.
#[derive(Clone, Copy)]
pub(in crate::problem) enum Ranking {
    /// In bins that often hold one row.
    Fine,
    /// Each agent joins its scores of one class into groups of at least so many, and counts each group
    /// at its mean. A class with fewer rows is left out.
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
    pub(super) fn of(shard: &Shard, network: &Network) -> Self {
        let least =
            shard.guard.map(|guard| guard.min_bin_count).or(network.is_masked().then_some(1));
        least.map_or(Self::Fine, |least| Self::Merged(least.max(1)))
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
                let bins = network.merge_openly(KIND, each, |all, more| {
                    *all = joined(all.iter().copied().merge(more));
                })?;
                area(bins.into_iter().map(|(_, counts)| counts.map(|count| count as f64)))
            }
            Self::Merged(least) => {
                let each = scores.par_iter().map(|own| merged_bins(own, least).into_flattened());
                area(network.total(KIND, each.collect())?.as_chunks().0.iter().copied())
            }
        })
    }
}

fn fine_bins(scores: Vec<(f64, bool)>) -> Bins {
    let binned = scores.into_iter().map(|(score, is_positive)| (bin(score), is_positive));
    let sorted = binned.sorted_unstable_by_key(|&(bin, _)| bin);
    joined(sorted.map(|(bin, is_positive)| (bin, [!is_positive, is_positive].map(u64::from))))
}

fn merged_bins(scores: &[(f64, bool)], least: usize) -> Vec<[f64; 2]> {
    let mut bins = vec![[0.0; 2]; 2 * HALF_GRID + 1];
    for class in [false, true] {
        let of_class = scores.iter().filter(|row| row.1 == class).map(|row| row.0);
        let sorted = of_class.sorted_unstable_by(f64::total_cmp).collect_vec();
        let groups = sorted.len() / least;
        for (start, end) in (0..=groups).map(|at| at * sorted.len() / groups.max(1)).tuple_windows()
        {
            let rows = (end - start) as f64;
            let mean = sorted[start..end].iter().sum::<f64>() / rows;
            let steps =
                mean.abs().to_bits().saturating_sub(LEAST_ON_GRID.to_bits()) >> GRID_DROPPED_BITS;
            let size = (steps as usize).min(HALF_GRID);
            bins[if mean < 0.0 { HALF_GRID - size } else { HALF_GRID + size }]
                [usize::from(class)] += rows;
        }
    }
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

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;
    use crate::random::{Purpose, stream};

    #[test]
    fn merged_bins_hold_enough_rows_and_keep_the_area() {
        for (rows, size, most_error) in [(60, 1.0, 0.02), (2_000, 1e-6, 1e-3), (2_000, 1e4, 1e-3)] {
            let mut rng = stream(rows as u64, Purpose::Split, 0, 0);
            let mut draw = |row: usize| {
                (size * (rng.random_range(-1.0..0.5) + (row % 3 / 2) as f64), row % 3 == 2)
            };
            let scores = (0..rows).map(&mut draw).collect_vec();
            let pairs = itertools::iproduct!(&scores, &scores).filter(|(a, b)| a.1 && !b.1);
            let wins = pairs.clone().filter(|(a, b)| a.0 > b.0).count();
            let bins = merged_bins(&scores, 5);
            assert!(bins.as_flattened().iter().all(|&count| count == 0.0 || count >= 5.0));
            assert_eq!(bins.as_flattened().iter().sum::<f64>(), rows as f64);
            let error = area(bins.into_iter()).unwrap() - wins as f64 / pairs.count() as f64;
            assert!(error.abs() < most_error, "{rows} rows: {error}");
        }
        assert_eq!(merged_bins(&[(1.0, true); 4], 5).as_flattened().iter().sum::<f64>(), 0.0);
    }
}
