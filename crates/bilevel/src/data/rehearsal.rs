//! One agent's set-up by itself, which shows what it would name before it talks to anyone.

use itertools::{Either, Itertools};

use super::deal::Dealer;
use super::guard::rows::needed_for;
use super::table::{Field, Purpose};
use super::{DataSettings, Dataset, Encoding, Notice, Source, Withheld};
use crate::{Graph, Network, Result};

/// What an agent would name at the most. The others may have no use for some of it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Rehearsal {
    /// The columns of its training file that it would name.
    pub columns: Vec<String>,
    /// The others.
    pub withheld_columns: Vec<String>,
    /// The columns that give features, with their categories, if its rows are from files.
    pub encoding: Option<Encoding>,
    /// The labels of such rows that it would name.
    pub classes: Vec<String>,
    /// Its training, validation and test rows, before any are drawn by number.
    pub rows: [usize; 3],
    /// Its features, and the rows of other agents that a total over so many needs.
    pub features: [usize; 2],
    /// A hash of all that it would learn from and score on.
    pub fingerprint: u64,
    /// What its owner should hear of.
    pub notices: Vec<Notice>,
}

impl DataSettings {
    /// Sets up one of so many agents as if there were no others. It refuses what
    /// [`deal`](Self::deal) would refuse for the agent's own files, and keeps them for that.
    pub fn rehearse(&mut self, seed: u64, agent: usize, agents: usize) -> Result<Rehearsal> {
        self.check()?;
        if agent >= agents {
            return Err(crate::graph::GraphError::UnknownAgent { agent, agents }.into());
        }
        self.keep(agent..agent + 1)?;
        let train = if let Source::Files(files) = &self.source { &files[..] } else { &[] };
        let own = train.get(if train.len() == 1 { 0 } else { agent });

        let alone = Self { train_rows: None, validation_rows: None, corrupt: None, ..self.clone() };
        let dealer =
            Dealer { settings: &alone, seed, hosted: agent..agent + 1, agents, is_alone: true };
        let (mut network, mut notices) = (Network::local(Graph::from_edges(1, &[])?), Vec::new());
        let (mut shards, numbers) = dealer.deal(&mut network, &mut notices)?;
        let shard = shards.swap_remove(0);
        let encoding = shard.train.encoding().cloned();
        let names = encoding.iter().flat_map(|encoding| encoding.labels.class_names.clone());
        let classes = names.chain(numbers.iter().map(f64::to_string)).collect_vec();
        let table = own.map(|input| self.read(input)).transpose()?;
        let is_identifier = |name: &String| {
            notices.iter().any(|notice| matches!(notice, Notice::Withheld(Withheld::Identifiers { columns, .. }) if columns.contains(name)))
        };
        let fields = table.iter().flat_map(|table| &table.fields[..table.filled_width()]);
        let (columns, withheld_columns) =
            fields.partition_map(|Field { name, purpose, .. }| {
                if matches!(purpose, Purpose::Ignored | Purpose::Group) || is_identifier(name) {
                    Either::Right(name.clone())
                } else {
                    Either::Left(name.clone())
                }
            });
        let features = shard.train.width();
        let rows = shard.parts().map(Dataset::len);
        let (features, fingerprint) = ([features, needed_for(features)], shard.fingerprint());
        Ok(Rehearsal {
            columns,
            withheld_columns,
            encoding,
            classes,
            rows,
            features,
            fingerprint,
            notices,
        })
    }
}
