//! The totals with and without a fold differ by that fold, so it must be as safe a total as any other.

use itertools::{Itertools, chain};

use super::labels::ENOUGH_OF_A_CLASS;
use super::rows::{needed_for, refuse_if_small};
use crate::data::{Dataset, GuardError, Notice, Policy, Shard, agree_on_classes};
use crate::limits::MAX_CLASSES;
use crate::{Network, Result};

const KIND: &str = "counts of rows in folds";

/// Each agent checks what it would itself learn of the others, and says only whether that is too much.
pub(in crate::data) fn check(
    shards: &[Shard],
    folds: &[Vec<Dataset>],
    policy: &Policy,
    network: &mut Network,
    notices: &mut Vec<Notice>,
) -> Result<()> {
    if network.graph().agents() == 1 {
        return Ok(());
    }
    let classes = agree_on_classes(shards, Shard::learned_from, MAX_CLASSES, network)?;
    let (classes, needed) =
        (classes.unwrap_or_default(), needed_for(super::rows::features(shards, network)?));
    let counts = |rows: &Dataset| {
        let each = rows.targets().map(f64::to_bits).counts();
        let of_classes =
            classes.iter().map(|class| each.get(&class.to_bits()).copied().unwrap_or(0));
        chain([rows.len()], of_classes).map(|count| count as f64).collect_vec()
    };
    let each = folds.iter().map(|own| own.iter().flat_map(counts).collect_vec()).collect_vec();
    let totals = network.total(KIND, each.clone())?;
    let least = ENOUGH_OF_A_CLASS.min(policy.min_count as f64);
    let sees_too_few = |own: &Vec<f64>| {
        let others = totals.iter().zip(own).map(|(all, own)| all - own).collect_vec();
        let folds = || others.chunks(1 + classes.len());
        let has_lone_rows = |fold: &[f64]| fold[1..].iter().any(|rows| (1.0..least).contains(rows));
        [folds().any(|fold| fold[0] < needed as f64), folds().any(has_lone_rows)]
    };
    let cause = |kind: usize| GuardError::SmallFolds { needed: (kind == 0).then_some(needed) };
    refuse_if_small(each.iter().map(sees_too_few), cause, policy, network, notices)
}
