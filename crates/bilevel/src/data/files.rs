//! The tables of one run: reading the hosted agents' files, and giving their rows targets.

use std::ops::Range;
use std::sync::Arc;

use itertools::Itertools;

use super::dataset::{Store, Values};
use super::table::{Agreement, Features, Gaps};
use super::{DataError, Dataset, Encoding, Kind, Notice, Table};
use crate::Result;
use crate::parallel::try_map;

/// What holds the rows of one role.
#[derive(Clone)]
pub(super) enum Files<T> {
    None,
    /// One for all agents, which every process has.
    Shared(T),
    /// One for each hosted agent.
    Own(Vec<T>),
}

impl<T> Files<T> {
    /// `items` has one entry for all agents, or one for each. Only the hosted agents' are opened.
    pub(super) fn open<I: Sync>(
        items: &[I],
        role: &'static str,
        hosted: Range<usize>,
        agents: usize,
        open: impl Fn(&I) -> Result<T> + Sync + Send,
    ) -> Result<Self>
    where
        T: Send,
    {
        match items {
            [] => Ok(Self::None),
            [item] => Ok(Self::Shared(open(item)?)),
            _ if items.len() == agents => try_map(&items[hosted], open).map(Self::Own),
            _ => Err(DataError::FileCount { role, files: items.len(), agents }.into()),
        }
    }

    pub(super) fn all(&self) -> &[T] {
        match self {
            Self::None => &[],
            Self::Shared(one) => std::slice::from_ref(one),
            Self::Own(each) => each,
        }
    }

    /// What the `index`-th hosted agent tells the others of. Agent 0 speaks for what is shared.
    pub(super) fn spoken_for(&self, index: usize, agent: usize) -> Option<&T> {
        self.all().get(if let Self::Own(_) = self { index } else { agent })
    }

    /// What goes with the `index`-th hosted agent's own training file, or with one that all share.
    pub(super) fn alongside(&mut self, index: Option<usize>) -> &mut [T] {
        match (self, index) {
            (Self::Own(each), Some(index)) => &mut each[index..=index],
            (Self::Own(each), None) => each,
            (Self::Shared(one), None) => std::slice::from_mut(one),
            _ => &mut [],
        }
    }

    pub(super) fn try_map<U>(self, mut convert: impl FnMut(T) -> Result<U>) -> Result<Files<U>> {
        Ok(match self {
            Self::None => Files::None,
            Self::Shared(one) => Files::Shared(convert(one)?),
            Self::Own(each) => Files::Own(each.into_iter().map(convert).collect::<Result<_>>()?),
        })
    }
}

/// A validation or test file with its columns named as in training, if it only writes them otherwise.
pub(super) fn respelled(mut table: Arc<Table>, agreement: &Agreement) -> Arc<Table> {
    let names = table.respellings(agreement.names());
    if !names.is_empty() {
        Arc::make_mut(&mut table).rename(names);
    }
    table
}

/// The rows that have a label, still as cells.
pub(super) fn labelled(
    table: Arc<Table>,
    agreement: &Agreement,
    group: Option<&String>,
    notices: &mut Vec<Notice>,
) -> Result<Dataset> {
    let targets = agreement.labels.targets(&table, agreement.label_in(&table)?)?;
    if targets.iter().all(|target| target.is_nan()) {
        let (file, column) = (table.source.clone(), agreement.labels.label.clone());
        return Err(DataError::NoLabels { file, column }.into());
    }
    if let Some(name) = agreement.time.as_ref().or(agreement.exposure.as_ref()) {
        let rows = targets.iter().positions(|target| !target.is_nan());
        table.check_spans(name, agreement.time.is_some(), rows)?;
    }
    if let Some(name) = group {
        table.check_groups(name, targets.iter().positions(|target| !target.is_nan()))?;
    }
    notices.extend(agreement.lacking_columns(&table));
    let all = Dataset::new(store_of(&table, (Values::Cells(Arc::clone(&table)), 0), targets))?;
    Ok(without_unlabelled(&all, notices))
}

/// The rows of a file that goes with built-in data of this many features.
pub(super) fn plain(table: &Table, features: usize, notices: &mut Vec<Notice>) -> Result<Dataset> {
    let encoding = Encoding::plain(features);
    let values = encoded(&encoding, table, &mut Gaps::default())?;
    let label = if table.sparse.is_some() { 0 } else { table.require(&encoding.labels.label)? };
    let rows = Dataset::new(store_of(table, values, encoding.labels.targets(table, label)?))?;
    Ok(without_unlabelled(&rows, notices))
}

/// A table's features, and their number.
pub(super) fn encoded(
    encoding: &Encoding,
    table: &Table,
    gaps: &mut Gaps,
) -> Result<(Values, usize), DataError> {
    Ok(match encoding.encode(table, gaps)? {
        (Features::Dense(values), width) => (Values::Dense(values), width),
        (Features::Sparse(rows), width) => (Values::Sparse(rows), width),
    })
}

pub(super) fn store_of(
    table: &Table,
    (values, width): (Values, usize),
    targets: Vec<f64>,
) -> Store {
    Store {
        name: table.source.clone(),
        kind: if table.sparse.is_some() { Kind::Sparse } else { Kind::Table },
        width,
        values,
        targets,
        lines: Some(table.lines.clone()).filter(|lines| !lines.is_empty()),
        weights: table.weights.clone(),
        spans: table.spans(),
        groups: table.groups(),
        encoding: None,
    }
}

fn without_unlabelled(all: &Dataset, notices: &mut Vec<Notice>) -> Dataset {
    let kept = all.select(all.targets().positions(|target| !target.is_nan()));
    if kept.len() < all.len() {
        let (file, rows) = (all.store().name.clone(), all.len() - kept.len());
        notices.push(Notice::Unlabelled { file, rows });
    }
    kept
}
