//! The model that reads no feature, which any other has to beat.

use super::Schema;
use crate::data::Shard;
use crate::loss::{Labels, Loss};
use crate::problem::response::Response;
use crate::{Network, Result};

pub(in crate::problem) struct Empty {
    pub(in crate::problem) y: Vec<f64>,
    pub(in crate::problem) validation_loss: f64,
}

/// `start` is the y that a run starts from, whose intercept is already that of the mean amount.
pub(super) fn agree(
    shards: &[Shard],
    schema: &Schema,
    validation_weight: f64,
    start: &[f64],
    network: &mut Network,
) -> Result<Empty> {
    let outputs: Vec<f64> = match (schema.loss.labels(), schema.intercept) {
        (Labels::Amounts, _) => vec![start[schema.inputs() - 1]],
        (_, false) => vec![0.0; schema.classes.len() - 1],
        (_, true) => {
            let counts = shards.iter().map(|shard| class_counts(shard, schema)).collect();
            let counts = network.total("counts of classes", counts)?;
            // A class that only validation rows have counts as half a row.
            let logarithms: Vec<f64> = counts.iter().map(|count| count.max(0.5).ln()).collect();
            logarithms[1..].iter().map(|logarithm| logarithm - logarithms[0]).collect()
        }
    };
    let loss = |shard: &Shard| {
        if schema.loss == Loss::Cox {
            return [Response::new(&shard.validation, schema).at_constant(&[0.0]).loss()];
        }
        let rows = shard.validation.targets().zip(shard.validation.weights());
        let loss = |(target, weight)| {
            Some(schema.loss.value(outputs.iter().copied(), schema.encode(target)?) * weight)
        };
        [rows.filter_map(loss).sum()]
    };
    let [total] = network.sum("the validation loss", shards.iter().map(loss))?;
    let mut y = start.to_vec();
    if schema.intercept {
        // Under softmax, y also has a row for the first class.
        let rows = y.chunks_mut(schema.inputs()).rev().zip(outputs.iter().rev());
        rows.for_each(|(row, &output)| row[schema.features] = output);
    }
    Ok(Empty { y, validation_loss: total / validation_weight })
}

pub(in crate::problem) fn class_counts(shard: &Shard, schema: &Schema) -> Vec<f64> {
    let mut counts = vec![0.0; schema.classes.len()];
    for (target, weight) in shard.train.targets().zip(shard.train.weights()) {
        schema.encode(target).into_iter().for_each(|class| counts[class as usize] += weight);
    }
    counts
}
