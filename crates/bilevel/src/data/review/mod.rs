//! A look at the dealt rows for what their owner would not have meant.

mod classes;

use super::table::Agreement;
use super::{DataSettings, Dataset, Notice, Shard};
use crate::{Network, Result};

/// The rows are still cells, and any policy has withheld what it does. `files` are the whole training
/// files, if each agent has its own.
pub(super) fn review(
    shards: &mut [Shard],
    files: Vec<Dataset>,
    agreement: &Agreement,
    _: &DataSettings,
    network: &mut Network,
    notices: &mut Vec<Notice>,
) -> Result<()> {
    let name = |class: f64| agreement.labels.name(class).map_or(class.to_string(), str::to_owned);
    notices.extend(classes::review(shards, files, name, network)?);
    if agreement.time.is_some() {
        notices.extend(of_events(shards));
    }
    Ok(())
}

fn of_events(shards: &[Shard]) -> impl Iterator<Item = Notice> {
    let has_only = |shard: &Shard, label: f64| shard.train.targets().all(|event| event == label);
    let without_events = shards.iter().filter(move |shard| has_only(shard, 0.0));
    let uncensored = shards.iter().all(|shard| has_only(shard, 1.0)).then_some(Notice::NoCensoring);
    without_events.map(|shard| Notice::NoEvents { rows: shard.name() }).chain(uncensored)
}
