//! Redrawing training labels at random, to test how well they are cleaned.

use rand::RngExt;
use rand::seq::IndexedRandom;

use super::{DataError, Shard};
use crate::limits::MAX_CLASSES;
use crate::random::{Purpose, stream};
use crate::{Network, Result};

/// Each training label is redrawn with this probability, uniformly from all agents' classes.
pub(super) fn corrupt(
    shards: &mut [Shard],
    probability: f64,
    seed: u64,
    network: &mut Network,
) -> Result<()> {
    let own = shards.iter().map(|shard| {
        let mut labels = shard.train.targets().chain(shard.validation.targets()).collect();
        keep_distinct(&mut labels);
        labels
    });
    let classes = network.agree(own.collect(), |all: &mut Vec<f64>, more| {
        all.extend(more);
        keep_distinct(all);
    })?;
    if classes.len() > MAX_CLASSES {
        return Err(DataError::TooManyClasses.into());
    }
    for (agent, shard) in network.hosted().zip(shards) {
        let mut rng = stream(seed, Purpose::Corruption, agent, 0);
        let redraw = |label| {
            let is_redrawn = rng.random_bool(probability);
            classes.choose(&mut rng).copied().filter(|_| is_redrawn).unwrap_or(label)
        };
        let labels = shard.train.targets().map(redraw).collect();
        shard.train.relabel(labels);
    }
    Ok(())
}

/// Leaves the smallest distinct labels, one more than there can be classes.
pub(crate) fn keep_distinct(labels: &mut Vec<f64>) {
    labels.sort_unstable_by(f64::total_cmp);
    labels.dedup();
    labels.truncate(MAX_CLASSES + 1);
    labels.shrink_to_fit();
}
