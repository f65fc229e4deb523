//! Applying a [`Policy`], in this order:
//!
//! 1. [`screen`] settles which columns an agent offers, before it names any.
//! 2. [`labels`] settles whether there are classes, and leaves out the rows of rare ones.
//! 3. [`cells`] changes the few cells by which a total would single out a row.
//! 4. [`rows`] checks that the agent, and each total, has enough rows, and [`folds`] that each fold has.
//!
//! All that is withheld goes before the first sum over cells. Else the difference of two totals would
//! show it.

pub(super) mod cells;
pub(super) mod folds;
mod labels;
pub(super) mod rows;
pub(super) mod screen;

use super::table::Agreement;
use super::{Allow, GuardError, Notice, Policy, Shard};
use crate::{Network, Result};

/// What a shard keeps of its policy, for the problem that is made of it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Guard {
    pub(crate) min_bin_count: usize,
    /// The fewest rows that one of a model's columns may set apart.
    pub(crate) fewest_apart: usize,
    pub(crate) objects_to_small_totals: bool,
    /// If not, no label is ever named.
    pub(crate) has_classes: bool,
}

impl Guard {
    pub(super) fn put_on(shards: &mut [Shard], policy: &Policy, has_classes: bool) {
        let guard = Self {
            min_bin_count: policy.min_bin_count,
            fewest_apart: if policy.allows(Allow::RareColumns) { 1 } else { policy.min_count },
            objects_to_small_totals: policy.objects_to_small_totals(),
            has_classes,
        };
        shards.iter_mut().for_each(|shard| shard.guard = Some(guard));
    }
}

/// Takes rare classes out of dealt rows. Returns the labels that the hosted agents may name as numbers.
pub(super) fn withhold_labels(
    shards: &mut [Shard],
    agreement: &Agreement,
    has_classes: Option<bool>,
    policy: &Policy,
    network: &mut Network,
    notices: &mut Vec<Notice>,
) -> Result<Vec<f64>> {
    let are_named = !agreement.labels.class_names.is_empty();
    let numbers = match has_classes {
        _ if are_named => Vec::new(),
        Some(false) => Vec::new(),
        _ => shards
            .iter()
            .map(|shard| labels::common(shard, policy, has_classes.is_none()))
            .collect(),
    };
    let has_classes = match has_classes {
        _ if are_named => true,
        Some(is_so) => is_so,
        None => labels::guess(shards, numbers.clone(), policy, network, notices)?,
    };
    labels::withhold(shards, [has_classes, are_named], policy, notices);
    if has_classes {
        labels::withhold_lone_rows(shards, policy, network, notices)?;
    }
    Guard::put_on(shards, policy, has_classes);
    Ok(numbers.concat())
}

/// An error, or a notice under a policy that only warns.
fn object(policy: &Policy, cause: GuardError, notices: &mut Vec<Notice>) -> Result<()> {
    if !policy.only_warns() {
        return Err(super::DataError::Guard(cause).into());
    }
    let notice = Notice::Unguarded(cause);
    notices.extend((!notices.contains(&notice)).then_some(notice));
    Ok(())
}
