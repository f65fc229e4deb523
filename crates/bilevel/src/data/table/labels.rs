//! From a label column to targets: merged classes, and classes that have names.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::cell::finite;
use super::{Cell, Content, Spelling, Table, checks, in_natural_order};
use crate::data::{DataError, Notice};
use crate::limits::MAX_CLASSES;
use crate::setting::serde_as_text;
use crate::{Result, SettingError};

/// The target of a row whose class is not among the names.
pub(in crate::data) const UNKNOWN_CLASS: f64 = -1.0;

/// Labels that count as one class, written `CLASS=LABEL,LABEL,...`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Merge {
    pub(super) class: String,
    pub(super) labels: Vec<String>,
}

impl FromStr for Merge {
    type Err = SettingError;

    fn from_str(text: &str) -> Result<Self, SettingError> {
        let name = |text: &str| match Spelling::default().read(text.trim(), true) {
            Content::Number(value) => Some((value + 0.0).to_string()),
            Content::Word(word) => Some(word.to_owned()),
            Content::Missing => None,
        };
        let merge = text.split_once('=').and_then(|(class, labels)| {
            let labels = labels.split(',').map(name).collect::<Option<_>>()?;
            Some(Self { class: name(class)?, labels })
        });
        merge
            .ok_or_else(|| SettingError::out_of_range(format!("{text:?}"), "CLASS=LABEL,LABEL,..."))
    }
}

impl fmt::Display for Merge {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}={}", self.class, self.labels.join(","))
    }
}

serde_as_text!(Merge);

/// How a table's label becomes a target.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(in crate::data) struct Labels {
    /// The column's name.
    pub(in crate::data) label: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) merge: Vec<Merge>,
    /// If there are any, a target is an index into them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(in crate::data) class_names: Vec<String>,
}

impl Labels {
    pub(super) fn new(label: String, merge: &[Merge]) -> Result<Self, SettingError> {
        let mut classes = BTreeMap::new();
        for Merge { class, labels } in merge {
            for label in labels {
                if let Some(other) = classes.insert(label, class).filter(|&other| other != class) {
                    let context = format!("in both of the merged classes {other:?} and {class:?}");
                    return Err(SettingError::conflict(format!("the label {label:?}"), context));
                }
            }
        }
        Ok(Self { label, merge: merge.to_vec(), class_names: Vec::new() })
    }

    pub(super) fn merges_into_words(&self) -> bool {
        self.merge.iter().any(|merge| finite(&merge.class).is_none())
    }

    /// The class of each cell that is merged. A cell that holds the class's own name is one too.
    pub(super) fn merged(&self, table: &Table, column: usize) -> BTreeMap<Cell, &str> {
        let classes = self.merge.iter().map(|merge| (&merge.class, &merge.class));
        let labels = self
            .merge
            .iter()
            .flat_map(|merge| merge.labels.iter().map(|label| (label, &merge.class)));
        let cells = classes
            .chain(labels)
            .map(|(label, class)| Some((table.cell(column, label)?, &class[..])));
        cells.flatten().collect()
    }

    /// The merged labels that no row of these tables has.
    pub(in crate::data) fn idle_merges<'a>(
        &self,
        tables: impl Iterator<Item = &'a Table> + Clone,
    ) -> Option<Notice> {
        let holds = |table: &Table, label: &str| {
            let column = table.position(&self.label)?;
            let cell = table.cell(column, label)?;
            table.column(column).find(|&held| held == cell)
        };
        let labels = self.merge.iter().flat_map(|merge| &merge.labels);
        let is_idle = |label: &&String| tables.clone().all(|table| holds(table, label).is_none());
        let labels: Vec<_> = labels.filter(is_idle).cloned().collect();
        (!labels.is_empty()).then_some(Notice::IdleMerge { labels })
    }

    /// The names of a table's classes, each with its rows.
    pub(super) fn names_in(
        &self,
        table: &Table,
        column: usize,
    ) -> Result<Vec<(String, usize)>, DataError> {
        let (merged, mut cells) = (self.merged(table, column), BTreeMap::new());
        for (row, cell) in
            table.column(column).enumerate().filter(|&(_, cell)| cell != Cell::MISSING)
        {
            *cells.entry(cell).or_default() += 1;
            if cells.len() > MAX_CLASSES + merged.len() {
                let reason = format!(
                    "is past the limit of {MAX_CLASSES} classes; pass ‹label› if another column is the label"
                );
                return Err(table.refuse(row, column, reason));
            }
        }
        let name = |cell| {
            merged.get(&cell).map_or_else(|| table.text(column, cell), |&class| class.to_owned())
        };
        Ok(cells.into_iter().map(|(cell, rows)| (name(cell), rows)).collect())
    }

    pub(super) fn set_names(&mut self, names: BTreeSet<String>) -> Result<(), DataError> {
        self.class_names = names.into_iter().collect();
        self.class_names.sort_by(|a, b| in_natural_order(a, b));
        if self.class_names.len() > MAX_CLASSES { Err(DataError::TooManyClasses) } else { Ok(()) }
    }

    /// Each row's target, or NaN where the label is missing.
    pub(in crate::data) fn targets(
        &self,
        table: &Table,
        column: usize,
    ) -> Result<Vec<f64>, DataError> {
        let names = self.class_names.iter().map(String::as_str).zip((0_u32..).map(f64::from));
        let indices: BTreeMap<&str, f64> = names.collect();
        let named =
            indices.iter().filter_map(|(name, &index)| Some((table.cell(column, name)?, index)));
        let merged = self.merged(table, column).into_iter().map(|(cell, class)| {
            let target =
                if indices.is_empty() { finite(class) } else { indices.get(class).copied() };
            (cell, target.unwrap_or(UNKNOWN_CLASS))
        });
        let known: BTreeMap<Cell, f64> = named.chain(merged).collect();
        let target = |(row, cell): (usize, Cell)| match known.get(&cell) {
            Some(&target) => Ok(target),
            None if cell == Cell::MISSING => Ok(f64::NAN),
            None if !indices.is_empty() => Ok(UNKNOWN_CLASS),
            None => cell.number().ok_or_else(|| checks::stray_label(table, row, column)),
        };
        table.column(column).enumerate().map(target).collect()
    }

    /// Whether each target is the number in its row's cell.
    pub(in crate::data) fn are_cells(&self) -> bool {
        self.class_names.is_empty() && self.merge.is_empty()
    }

    /// A class as a message has it.
    pub(in crate::data) fn describe(&self, class: f64) -> String {
        self.name(class).map_or(class.to_string(), str::to_owned)
    }

    pub(in crate::data) fn name(&self, target: f64) -> Option<&str> {
        self.class_names.get(usize::try_from(target as i64).ok()?).map(String::as_str)
    }
}
