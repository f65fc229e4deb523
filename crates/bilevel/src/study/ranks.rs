//! The area under the ROC curve, from sums over groups of rows.
//!
//! If F is the distribution function of all scores, the area is 1/2 + E F(positive) - E F(negative). So
//! the agents pool a histogram for F in which no bin has few rows, and then one sum over all their rows.
//! Bins for each class would tell more, and be biased: a group's mean hides how far the classes overlap.

use itertools::Itertools;

use crate::data::Shard;
use crate::{Network, Result};

pub(crate) const KIND: &str = "histograms of scores";
const OF_RANKS: &str = "ranks of scores";

/// The grid has 32 bins to a doubling, for sizes from 2^-40 to 2^24.
const DROPPED_BITS: u32 = f64::MANTISSA_DIGITS - 6;
const LEAST: u64 = (1.0 / (1_u64 << 40) as f64).to_bits();
const HALF: usize = 32 * 64;
pub(super) const BINS: usize = 2 * HALF + 1;
/// Scores that spread this much more than their groups' means do are drawn in to match. Less would
/// only move tied scores out of their bin.
const NOTABLE_STRETCH: f64 = 1.1;

pub(super) fn bin(score: f64) -> usize {
    let size = ((score.abs().to_bits().saturating_sub(LEAST) >> DROPPED_BITS) as usize).min(HALF);
    if score < 0.0 { HALF - size } else { HALF + size }
}

pub(super) fn middle(bin: usize) -> f64 {
    let size = f64::from_bits(LEAST + ((2 * bin.abs_diff(HALF) as u64 + 1) << (DROPPED_BITS - 1)));
    if bin < HALF { -size } else { size }
}

/// The fewest rows whose scores are counted together, unless single ones may be sent.
pub fn least_in_a_group(shard: &Shard, network: &Network) -> Option<usize> {
    shard.guard.map(|guard| guard.min_bin_count.max(1)).or(network.is_masked().then_some(1))
}

/// Neighbours in groups of `least` or more. Fewer rows give none.
pub(super) fn in_groups<T>(sorted: &[T], least: usize) -> impl Iterator<Item = &[T]> {
    let groups = sorted.len() / least;
    let ends = (0..=groups).map(move |at| at * sorted.len() / groups.max(1));
    ends.tuple_windows().map(|(start, end)| &sorted[start..end])
}

/// Each group of scores is counted at its mean.
fn histogram(scores: &[(f64, bool)], least: usize) -> Vec<f64> {
    let sorted = scores.iter().map(|row| row.0).sorted_unstable_by(f64::total_cmp).collect_vec();
    let mut bins = vec![0.0; BINS];
    for group in in_groups(&sorted, least) {
        let rows = group.len() as f64;
        bins[bin(group.iter().sum::<f64>() / rows)] += rows;
    }
    bins
}

/// Each hosted agent gives its scores, and whether each is a positive.
pub(crate) fn area_under_roc(
    scores: &[Vec<(f64, bool)>],
    least: usize,
    network: &mut Network,
) -> Result<Option<f64>> {
    Ok(area_and_pairs(scores, least, network)?.map(|(area, _)| area))
}

/// The same, with the pairs of a positive and a negative.
pub(super) fn area_and_pairs(
    scores: &[Vec<(f64, bool)>],
    least: usize,
    network: &mut Network,
) -> Result<Option<(f64, f64)>> {
    let bins = network.total(KIND, scores.iter().map(|own| histogram(own, least)).collect())?;
    let (mut binned, mut ranks) = (0.0, Vec::new());
    for rows in &bins {
        ranks.push(binned + rows / 2.0);
        binned += rows;
    }
    let median = middle(
        ranks.iter().zip(&bins).take_while(|(rank, rows)| 2.0 * **rank + **rows < binned).count(),
    );
    let distance = |bin: usize| (middle(bin) - median).abs();
    let of_rows = |own: &Vec<(f64, bool)>| {
        let positives = own.iter().filter(|row| row.1).count();
        [
            (own.len() - positives) as f64,
            positives as f64,
            own.iter().map(|row| distance(bin(row.0))).sum(),
        ]
    };
    let [negatives, positives, spread] = network.sum(OF_RANKS, scores.iter().map(of_rows))?;
    if binned * negatives * positives == 0.0 {
        return Ok(None);
    }
    let of_groups =
        bins.iter().enumerate().map(|(bin, rows)| rows * distance(bin)).sum::<f64>() / binned;
    let stretch = spread / (negatives + positives) / of_groups;
    let is_notable = stretch.is_finite() && stretch > NOTABLE_STRETCH;
    let share = |&(score, is_positive): &(f64, bool)| {
        let place = if is_notable { median + (score - median) / stretch } else { score };
        ranks[bin(place)] / binned / if is_positive { positives } else { -negatives }
    };
    let [gap] = network.sum(OF_RANKS, scores.iter().map(|own| [own.iter().map(share).sum()]))?;
    Ok(Some(((0.5 + gap).clamp(0.0, 1.0), negatives * positives)))
}

#[cfg(test)]
mod tests {
    use rand::RngExt;
    use rand_distr::StandardNormal;

    use super::*;
    use crate::random::{Purpose, stream};
    use crate::{Graph, Topology};

    #[test]
    fn the_area_is_near_that_of_all_pairs() {
        let shapes: [fn(f64) -> f64; 3] = [|z| 1e-6 * z, |z| (2.0 * z).exp(), |z| z.round() + 0.3];
        let studies =
            [(3, 40, 0.4, 0.007), (4, 165, 0.06, 0.002), (60, 8, 0.4, 0.05), (5, 400, 0.3, 0.0005)];
        for ((agents, rows, prevalence, most_error), (kind, shape)) in
            itertools::iproduct!(studies, shapes.iter().enumerate())
        {
            let mut network =
                Network::local(Graph::from_topology(&Topology::Star, agents, 0).unwrap());
            let error = |seed: u64| {
                let of_agent = |agent: usize| {
                    let (mut rng, offset) =
                        (stream(seed, Purpose::Split, agent, 0), (agent % 3) as f64 / 3.0);
                    let row = |_| {
                        let is_positive = rng.random_bool(prevalence * (0.7 + offset));
                        (
                            shape(
                                rng.sample::<f64, _>(StandardNormal)
                                    + f64::from(is_positive)
                                    + offset,
                            ),
                            is_positive,
                        )
                    };
                    (0..rows).map(row).collect_vec()
                };
                let scores = (0..agents).map(of_agent).collect_vec();
                assert!(histogram(&scores[0], 5).iter().all(|&rows| rows == 0.0 || rows >= 5.0));
                let (positives, negatives): (Vec<_>, Vec<_>) =
                    scores.concat().into_iter().partition(|row| row.1);
                let wins: f64 = itertools::iproduct!(&positives, &negatives)
                    .map(|(a, b)| f64::from(a.0 > b.0) + f64::from(a.0 == b.0) / 2.0)
                    .sum();
                area_under_roc(&scores, 5, &mut network).unwrap().unwrap()
                    - wins / (positives.len() * negatives.len()) as f64
            };
            let errors = (0..20).map(error).collect_vec();
            let size = (errors.iter().map(|error| error * error).sum::<f64>() / 20.0).sqrt();
            assert!(size < most_error, "{agents} agents of {rows} rows, shape {kind}: {size}");
        }
    }
}
