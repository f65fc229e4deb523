//! The distinct targets of all agents. Amounts are cells of private rows, so an agent tells its own
//! only if they are few enough to be classes.

use rayon::prelude::*;

use super::{Dataset, Shard};
use crate::moments::Moments;
use crate::network::Topic;
use crate::{Network, Result};

/// Integer targets with more distinct values than this are taken for amounts, not classes.
pub(crate) const MOST_GUESSED_CLASSES: usize = 20;

/// In ascending order, or `None` if there are more than `most`.
fn at_most(most: usize, targets: impl IntoIterator<Item = f64>) -> Option<Vec<f64>> {
    let mut targets = Vec::from_iter(targets);
    crate::vector::sort(&mut targets);
    targets.dedup();
    (targets.len() <= most).then(|| targets.to_vec())
}

/// The distinct targets in some parts of all agents' shards, in ascending order, or `None` if there
/// are more than `most` or a policy takes them for amounts.
pub(crate) fn agree_on_classes<const N: usize>(
    shards: &[Shard],
    parts: impl Fn(&Shard) -> [&Dataset; N],
    most: usize,
    network: &mut Network,
) -> Result<Option<Vec<f64>>> {
    if shards.iter().any(|shard| shard.guard.is_some_and(|guard| !guard.has_classes)) {
        return Ok(None);
    }
    let of_shard = |shard| parts(shard).into_iter().flat_map(Dataset::targets).collect();
    agree_on_few(shards.iter().map(of_shard).collect(), most, network)
}

/// The same for any targets of each hosted agent.
pub(super) fn agree_on_few(
    each: Vec<Vec<f64>>,
    most: usize,
    network: &mut Network,
) -> Result<Option<Vec<f64>>> {
    let each = each.into_par_iter().map(|own| at_most(most, own)).collect();
    Ok(network.announce(Topic::Classes, "labels that are numbers", each, |all, more| {
        *all = all.take().zip(more).and_then(|(all, more)| at_most(most, [all, more].concat()));
    })?)
}

/// Whether a few distinct numbers are taken for classes.
pub(crate) fn are_classes(targets: &[f64]) -> bool {
    targets.len() == 2 || targets.iter().all(|target| target.fract() == 0.0)
}

/// Those of all agents' training rows.
pub(crate) fn target_moments(shards: &[Shard], network: &mut Network) -> Result<Moments> {
    let of = |shard: &Shard| {
        let mut moments = Moments::default();
        let rows = shard.train.targets().zip(shard.train.weights());
        rows.for_each(|(target, weight)| moments.merge(Moments::of_constant(target, weight)));
        vec![moments]
    };
    Ok(Moments::agree("moments of labels", shards.iter().map(of).collect(), network)?[0])
}
