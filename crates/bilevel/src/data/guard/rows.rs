//! The fewest rows of one agent, and of a total.

use super::object;
use crate::data::{Allow, DataError, GuardError, Notice, Policy, Shard};
use crate::network::Topic;
use crate::{Network, Result};

/// As in DataSHIELD, which refuses a model with more parameters than a third of its rows.
const ROWS_PER_FEATURE: usize = 3;

pub(in crate::data) const ROLES: [&str; 2] = ["training", "validation"];

pub(in crate::data) fn check_own(
    file: &str,
    rows: usize,
    policy: &Policy,
    notices: &mut Vec<Notice>,
) -> Result<()> {
    let least = policy.min_rows;
    if rows >= least {
        return Ok(());
    }
    object(policy, GuardError::TooFewRows { file: file.to_owned(), rows, least }, notices)
}

pub(in crate::data) fn check_shards(
    shards: &[Shard],
    policy: &Policy,
    notices: &mut Vec<Notice>,
) -> Result<()> {
    let rows = |shard: &Shard| shard.train.len() + shard.validation.len();
    shards.iter().try_for_each(|shard| check_own(&shard.name(), rows(shard), policy, notices))
}

/// The rows that a total over so many features and an intercept needs, beside the reader's own.
pub(crate) fn needed_for(features: usize) -> usize {
    ROWS_PER_FEATURE * (features + 1)
}

/// Each agent checks what it would itself learn of the others, and says only whether that is too much.
pub(in crate::data) fn check_totals(
    shards: &[Shard],
    policy: &Policy,
    all_rows_train: bool,
    network: &mut Network,
    notices: &mut Vec<Notice>,
) -> Result<()> {
    if network.graph().agents() == 1 {
        return Ok(());
    }
    let features = features(shards, network)?;
    let (needed, batch) = (needed_for(features), policy.batch.unwrap_or(usize::MAX));
    let own = |shard: &Shard| match shard.learned_from().map(|part| part.len().min(batch) as f64) {
        [train, validation] if all_rows_train => [train + validation; 2],
        both => both,
    };
    let totals = network.sum("counts of rows", shards.iter().map(own))?;
    let are_small = shards
        .iter()
        .map(|shard| [0, 1].map(|part| totals[part] - own(shard)[part] < needed as f64));
    let cause = |part: usize| GuardError::SmallTotals { role: ROLES[part], needed, features };
    refuse_if_small(are_small, cause, policy, network, notices)
}

/// The most that any agent's rows have.
pub(super) fn features(shards: &[Shard], network: &mut Network) -> Result<usize> {
    let widths = shards.iter().map(|shard| shard.train.width().max(shard.validation.width()));
    let widest = |most: &mut usize, other: usize| *most = other.max(*most);
    Ok(network.announce(Topic::Shapes, "features", widths.collect(), widest)?)
}

/// Each hosted agent says which of two totals are small to it. All stop for the first that is to any, unless all
/// allow that.
pub(super) fn refuse_if_small(
    are_small: impl Iterator<Item = [bool; 2]>,
    cause: impl Fn(usize) -> GuardError,
    policy: &Policy,
    network: &mut Network,
    notices: &mut Vec<Notice>,
) -> Result<()> {
    let objects = policy.objects_to_small_totals();
    let flags = are_small.map(|[first, second]| [first, second, objects].map(f64::from));
    let [small @ .., objections] = network.largest("whether a total is small", flags)?;
    let Some(cause) = small.iter().position(|&flag| flag != 0.0).map(cause) else { return Ok(()) };
    if objections != 0.0 {
        return Err(DataError::Guard(cause).into());
    }
    if policy.allows(Allow::SmallTotals) { Ok(()) } else { object(policy, cause, notices) }
}
