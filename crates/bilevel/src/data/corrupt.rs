//! Redrawing training labels at random, to test how well they are cleaned.

use rand::RngExt;
use rand::seq::IndexedRandom;

use super::{DataError, Shard, agree_on_classes};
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
    let classes = agree_on_classes(shards, Shard::learned_from, MAX_CLASSES, network)?
        .ok_or(DataError::TooManyClasses)?;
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
