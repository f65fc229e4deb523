//! Whether the labels are classes, which each agent judges by its own, and the rows of rare classes.

use std::collections::HashMap;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::rows::ROLES;
use crate::data::table::UNKNOWN_CLASS;
use crate::data::targets::{agree_on_classes, agree_on_few, are_classes};
use crate::data::{
    DataError, Dataset, GuardError, MOST_GUESSED_CLASSES, Notice, Policy, Shard, Withheld,
};
use crate::limits::MAX_CLASSES;
use crate::network::Topic;
use crate::{Network, Result};

/// The fewest rows of a class whose sum another agent may see.
pub(super) const ENOUGH_OF_A_CLASS: f64 = 3.0;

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

/// Leaves out the rows of an agent's rare classes, and any part that is as small as those. `are_named`
/// says that a label may be one that no agent has named.
pub(super) fn withhold(
    shards: &mut [Shard],
    [has_classes, are_named]: [bool; 2],
    policy: &Policy,
    notices: &mut Vec<Notice>,
) {
    let least = policy.min_count;
    for shard in shards {
        let mut counts = counts(shard.learned_from());
        counts.retain(|&label, _| !are_named || label != UNKNOWN_CLASS.to_bits());
        let kept_from =
            if has_classes { policy.least_of_class(counts.values().copied()) } else { 0 };
        if has_classes && kept_from < least {
            notices.push(Notice::Withheld(Withheld::Nothing {
                file: shard.name(),
                what: "rare labels",
            }));
        }
        for (role, part) in ROLES.into_iter().zip([&mut shard.train, &mut shard.validation]) {
            let is_small = part.len() < least && !policy.only_warns();
            let is_rare =
                |label: f64| counts.get(&label.to_bits()).is_none_or(|&rows| rows < kept_from);
            leave_out(part, role, |label| is_small || is_rare(label), notices);
        }
    }
}

/// The gradient of a total holds the sum of each class's rows in one part. If some agent would see that
/// of one or two rows of the others, those are left out. A minimum for each agent's own part would
/// instead take most rows of an uncommon outcome out of the validation loss.
pub(super) fn withhold_lone_rows(
    shards: &mut [Shard],
    policy: &Policy,
    network: &mut Network,
    notices: &mut Vec<Notice>,
) -> Result<()> {
    let classes =
        agree_on_classes(shards, Shard::learned_from, MAX_CLASSES, network)?.unwrap_or_default();
    let of_part = |part: &Dataset| {
        let counts = counts([part]);
        Vec::from_iter(
            classes
                .iter()
                .map(|class| counts.get(&class.to_bits()).map_or(0.0, |&rows| rows as f64)),
        )
    };
    let each = shards.iter().map(|shard| shard.learned_from().map(of_part).concat()).collect_vec();
    let totals = network.total("counts of classes", each.clone())?;
    let sees_few = |own: &Vec<f64>| {
        own.iter()
            .zip(&totals)
            .map(|(own, all)| f64::from((1.0..ENOUGH_OF_A_CLASS).contains(&(all - own))))
            .collect()
    };
    let readers = network.total("counts of classes", each.iter().map(sees_few).collect())?;
    let least =
        if policy.only_warns() { 0.0 } else { ENOUGH_OF_A_CLASS.min(policy.min_count as f64) };
    for (shard, own) in shards.iter_mut().zip(each) {
        for (side, part) in [&mut shard.train, &mut shard.validation].into_iter().enumerate() {
            let place =
                |label: f64| side * classes.len() + classes.partition_point(|&class| class < label);
            let is_lone = |at: usize| {
                readers.get(at).is_some_and(|&readers| readers > 0.0 && own[at] < least)
            };
            leave_out(part, ROLES[side], |label| is_lone(place(label)), notices);
        }
    }
    Ok(())
}

fn leave_out(
    part: &mut Dataset,
    role: &'static str,
    is_withheld: impl Fn(f64) -> bool,
    notices: &mut Vec<Notice>,
) {
    let Some(first) = part.targets().position(&is_withheld).map(|row| part.origin(row)) else {
        return;
    };
    let kept = part.select(part.targets().positions(|label| !is_withheld(label)));
    notices.push(Notice::Withheld(Withheld::Rows { role, rows: part.len() - kept.len(), first }));
    *part = kept;
}
