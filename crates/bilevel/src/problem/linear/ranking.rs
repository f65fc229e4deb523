//! The area under the ROC curve, from counts of the agents' scores. No single score travels.

use std::collections::BTreeMap;

use crate::{Network, Result};

/// Scores whose first bits agree share a bin, which is then at most 0.1% wide.
const DROPPED_BITS: u32 = f64::MANTISSA_DIGITS - 11;

/// The chance that a random positive has a higher score than a random negative; ties count half.
/// Each hosted agent gives its scores, which are not negative, and whether each is a positive.
pub(in crate::problem) fn area_under_roc(
    own: Vec<Vec<(f64, bool)>>,
    network: &mut Network,
) -> Result<Option<f64>> {
    let count = |scores: Vec<(f64, bool)>| {
        let mut bins = BTreeMap::<u64, [u64; 2]>::new();
        for (score, is_positive) in scores {
            bins.entry(score.abs().to_bits() >> DROPPED_BITS).or_default()
                [usize::from(is_positive)] += 1;
        }
        bins
    };
    let bins = network.agree(own.into_iter().map(count).collect(), |all, more| {
        for (bin, more) in more {
            let counts = all.entry(bin).or_default();
            *counts = [counts[0] + more[0], counts[1] + more[1]];
        }
    })?;
    let (mut negatives, mut positives, mut wins) = (0.0, 0.0, 0.0);
    for [negative, positive] in bins.into_values().map(|counts| counts.map(|count| count as f64)) {
        wins += positive * (negatives + negative / 2.0);
        (negatives, positives) = (negatives + negative, positives + positive);
    }
    Ok((negatives * positives > 0.0).then(|| wins / (negatives * positives)))
}
