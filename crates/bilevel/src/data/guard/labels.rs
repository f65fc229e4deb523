//! Whether the labels are classes, which each agent judges by its own, and the rows of rare classes.

use std::collections::HashMap;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::rows::ROLES;
use crate::data::table::UNKNOWN_CLASS;
use crate::data::targets::{agree_on_few, are_classes};
use crate::data::{
    DataError, Dataset, GuardError, MOST_GUESSED_CLASSES, Notice, Policy, Shard, Withheld,
};
use crate::network::Topic;
use crate::{Network, Result};

/// The agents whose labels look like each kind.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Kinds {
    two_classes: usize,
    classes: usize,
    amounts: usize,
}

/// The rows of each label, by its bits.
fn counts<'a>(parts: impl IntoIterator<Item = &'a Dataset>) -> HashMap<u64, usize> {
    parts.into_iter().flat_map(Dataset::targets).map(f64::to_bits).counts()
}

impl Kinds {
    /// A few integers that are mostly rare could be either, and count as none.
    fn of(shard: &Shard, least: usize) -> Self {
        let counts = counts(shard.learned_from());
        let rows = |test: &dyn Fn(f64, usize) -> bool| -> usize {
            counts
                .iter()
                .filter(|&(&bits, &rows)| test(f64::from_bits(bits), rows))
                .map(|own| own.1)
                .sum()
        };
        let (fractions, rare) =
            (rows(&|label, _| label.fract() != 0.0), rows(&|_, rows| rows < least));
        let mut kinds = Self::default();
        match counts.len() {
            2 if rare == 0 => kinds.two_classes = 1,
            0..=2 => kinds.classes = 1,
            distinct if distinct > MOST_GUESSED_CLASSES || fractions >= least.max(1) => {
                kinds.amounts = 1
            }
            _ => kinds.classes = usize::from(2 * rare <= rows(&|_, _| true)),
        }
        kinds
    }

    fn merge(&mut self, other: Self) {
        self.two_classes += other.two_classes;
        self.classes += other.classes;
        self.amounts += other.amounts;
    }
}

/// The labels that enough rows have. There are none if the agent `may_judge` them to be amounts, and does.
pub(super) fn common(shard: &Shard, policy: &Policy, may_judge: bool) -> Vec<f64> {
    if may_judge && Kinds::of(shard, policy.min_count).amounts > 0 {
        return Vec::new();
    }
    let counts = counts(shard.learned_from());
    let least = policy.least_of_class(counts.values().copied());
    let labels = counts.into_iter().filter(|own| own.1 >= least).map(|own| f64::from_bits(own.0));
    labels.sorted_by(f64::total_cmp).collect()
}

/// Whether labels that are numbers stand for classes. Each agent names its `common` ones, unless any
/// has amounts.
pub(super) fn guess(
    shards: &[Shard],
    common: Vec<Vec<f64>>,
    policy: &Policy,
    network: &mut Network,
    notices: &mut Vec<Notice>,
) -> Result<bool> {
    let each = shards.iter().map(|shard| Kinds::of(shard, policy.min_count)).collect_vec();
    let with_amounts = each.iter().position(|own| own.amounts > 0).map(|index| &shards[index]);
    let Kinds { two_classes, classes, amounts } =
        network.announce(Topic::Classes, "sites with each kind of label", each, Kinds::merge)?;
    if amounts > 0 && two_classes > 0 && !policy.only_warns() {
        let own = with_amounts.filter(|_| amounts <= two_classes).and_then(rarest_label);
        return Err(DataError::Guard(GuardError::UnlikeLabels {
            classes: two_classes,
            amounts,
            own,
        })
        .into());
    }
    if amounts > 0 || two_classes + classes == 0 {
        notices.extend(with_amounts.and_then(few_amounts));
        return Ok(false);
    }
    let all = agree_on_few(common, MOST_GUESSED_CLASSES, network)?;
    Ok(all.is_some_and(|all| are_classes(&all)))
}

fn few_amounts(shard: &Shard) -> Option<Notice> {
    let count =
        Some(counts(shard.learned_from()).len()).filter(|&count| count <= MOST_GUESSED_CLASSES)?;
    let mut labels = shard.learned_from().into_iter().flat_map(Dataset::targets);
    Some(Notice::FewAmounts { count, fraction: labels.find(|label| label.fract() != 0.0)? })
}

fn rarest_label(Shard { train, .. }: &Shard) -> Option<String> {
    let counts = counts([train]);
    let (row, label) =
        train.targets().enumerate().min_by_key(|(_, label)| counts[&label.to_bits()])?;
    Some(format!("{} has {label}", train.origin(row)))
}

/// Leaves out the rows of each class that has too few in a part, since each part is summed by itself.
/// Amounts are all one class. `are_named` says that a label may be one that no agent has named.
pub(super) fn withhold(
    shards: &mut [Shard],
    [has_classes, are_named]: [bool; 2],
    policy: &Policy,
    notices: &mut Vec<Notice>,
) {
    let class = |label: f64| match has_classes {
        true => Some(label.to_bits()).filter(|_| !are_named || label != UNKNOWN_CLASS),
        false => Some(0),
    };
    for shard in shards {
        let name = shard.name();
        for (role, part) in ROLES.into_iter().zip([&mut shard.train, &mut shard.validation]) {
            let counts = part.targets().filter_map(class).counts();
            let kept_from = policy.least_of_class(counts.values().copied());
            let is_kept = |label| class(label).is_some_and(|class| counts[&class] >= kept_from);
            let kept = part.select(part.targets().positions(is_kept));
            let (file, rows, least) = (name.clone(), part.len() - kept.len(), policy.min_count);
            if kept_from < least {
                let (file, what) = (name.clone(), "labels");
                notices.push(Notice::Withheld(Withheld::Nothing { file, role, what, least }));
            }
            if rows > 0 {
                notices.push(Notice::Withheld(Withheld::Rows { file, role, rows, least }));
                *part = kept;
            }
        }
    }
}
