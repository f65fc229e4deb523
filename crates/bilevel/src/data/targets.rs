//! The distinct targets of all agents. Amounts are cells of private rows, so an agent tells its own
//! only if they are few enough to be classes.

use super::{Dataset, Shard};
use crate::moments::Moments;
use crate::{Network, Result};

/// Integer targets with more distinct values than this are taken for amounts, not classes.
pub(crate) const MOST_GUESSED_CLASSES: usize = 20;

/// In ascending order, or `None` if there are more than `most`.
fn at_most(most: usize, targets: impl IntoIterator<Item = f64>) -> Option<Vec<f64>> {
    let mut targets = Vec::from_iter(targets);
    targets.sort_unstable_by(f64::total_cmp);
    targets.dedup();
    (targets.len() <= most).then(|| targets.to_vec())
}

/// The distinct targets in some parts of all agents' shards, in ascending order, or `None` if there
/// are more than `most`.
pub(crate) fn agree_on_classes<const N: usize>(
    shards: &[Shard],
    parts: impl Fn(&Shard) -> [&Dataset; N],
    most: usize,
    network: &mut Network,
) -> Result<Option<Vec<f64>>> {
    let of_shard = |shard| at_most(most, parts(shard).into_iter().flat_map(Dataset::targets));
    Ok(network.agree(shards.iter().map(of_shard).collect(), |all, more| {
        *all = all.take().zip(more).and_then(|(all, more)| at_most(most, [all, more].concat()));
    })?)
}

/// Those of all agents' training rows.
pub(crate) fn target_moments(shards: &[Shard], network: &mut Network) -> Result<Moments> {
    let of = |shard: &Shard| {
        let mut moments = Moments::default();
        moments.extend(shard.train.targets());
        moments
    };
    Ok(network.agree(shards.iter().map(of).collect(), Moments::merge)?)
}
