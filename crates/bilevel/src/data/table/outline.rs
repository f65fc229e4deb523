//! What the agents tell each other of their training files' columns, and whether those match.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::checks::Tally;
use super::labels::Labels;
use super::layout::{BY_POSITION, Layout};
use super::{Cell, Purpose, Table, TableSettings};
use crate::data::{DataError, Policy};
use crate::{Result, SettingError};

/// What an agent tells the others of its training file. It holds no cell.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Outline {
    pub(super) files: usize,
    /// Each layout and each label column, with one file that has it.
    pub(super) layouts: BTreeMap<Layout, String>,
    pub(super) labels: BTreeMap<String, String>,
    /// The file with the fewest columns, and the one that fills the most.
    narrowest: Option<(usize, String)>,
    pub(super) widest: Option<(usize, String)>,
    pub(super) columns: BTreeMap<String, ColumnProfile>,
    /// Each column of the settings and the name that it stands for, with one file where it does.
    pub(super) found: BTreeMap<String, BTreeMap<String, String>>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct ColumnProfile {
    /// The first agent that has the column, and its position there.
    pub(super) place: (usize, usize),
    /// That agent's file.
    file: String,
    pub(super) files: usize,
    pub(super) tally: Tally,
    pub(super) is_left_out: bool,
    pub(super) is_declared: bool,
    /// Whether it is to be used even if no other file has values in it, and whether it is if no other
    /// column would be left.
    pub(super) may_be_alone: bool,
    pub(super) may_be_the_last: bool,
}

impl Outline {
    /// `file` is what the others are to call the table.
    pub(super) fn new(
        agent: usize,
        table: &Table,
        file: String,
        settings: &TableSettings,
    ) -> Result<Self> {
        let width = table.filled_width();
        let label = label_column(table, settings)?;
        let labels = Labels::new(String::new(), &settings.merge)?;
        let merged = labels.merged(table, label);
        let mut tallies = vec![Tally::default(); table.fields.len()];
        for row in 0..table.len() {
            for (column, (tally, &cell)) in tallies.iter_mut().zip(table.row(row)).enumerate() {
                let is_merged = column == label && merged.contains_key(&cell);
                tally.count(if is_merged { Cell::MISSING } else { cell });
            }
        }
        let columns = table.fields[..width].iter().zip(tallies).enumerate().map(
            |(column, (field, tally))| {
                let profile = ColumnProfile {
                    place: (agent, column),
                    file: file.clone(),
                    files: 1,
                    tally: Tally { distinct: tally.words.min(field.words.len() as u64), ..tally },
                    is_left_out: matches!(
                        field.purpose,
                        Purpose::Ignored | Purpose::Site | Purpose::Span | Purpose::Group
                    ),
                    is_declared: field.purpose == Purpose::Categories,
                    may_be_alone: true,
                    may_be_the_last: true,
                };
                (field.name.clone(), profile)
            },
        );
        let references = settings.references().flat_map(|whole| table.each_of(whole));
        let found = |reference: &str| {
            let column = if table.sparse.is_some() { 0 } else { table.find(reference)? };
            Some((reference.to_owned(), [(table.fields[column].name.clone(), file.clone())].into()))
        };
        Ok(Self {
            files: 1,
            layouts: [(Layout::of(table), file.clone())].into(),
            labels: [(table.fields[label].name.clone(), file.clone())].into(),
            narrowest: Some((table.fields.len(), file.clone())),
            widest: Some((width, file.clone())),
            columns: columns.collect(),
            found: references.filter_map(found).collect(),
        })
    }

    /// Leaves only the names of the columns that are offered, and the kind of each. Its counts are then
    /// of files, and not of cells.
    pub(super) fn guard(&mut self, policy: &Policy) {
        self.columns.retain(|_, profile| !profile.is_left_out);
        let is_own = |reference: &str| {
            policy
                .own_ignore
                .iter()
                .any(|own| own == reference || own.split(',').contains(&reference))
        };
        self.found.retain(|reference, _| !is_own(reference));
        for profile in self.columns.values_mut() {
            let [numbers, words] =
                [profile.tally.numbers, profile.tally.words].map(|cells| cells.min(1));
            profile.tally = Tally { numbers: numbers.min(1 - words), words, distinct: 0 };
            profile.may_be_the_last = policy.only_warns();
            // The total of a column that one agent has is that agent's own.
            profile.may_be_alone =
                policy.is_inherited || (policy.min_count <= 1 && !profile.is_text());
        }
    }

    pub(super) fn merge(&mut self, other: Self) {
        self.files += other.files;
        self.layouts.extend(other.layouts);
        self.labels.extend(other.labels);
        self.narrowest = self.narrowest.take().into_iter().chain(other.narrowest).min();
        self.widest = self.widest.take().max(other.widest);
        for (reference, names) in other.found {
            self.found.entry(reference).or_default().extend(names);
        }
        for (name, mut more) in other.columns {
            if let Some(earlier) = self.columns.remove(&name) {
                (more.place, more.file) =
                    (more.place, more.file).min((earlier.place, earlier.file));
                more.files += earlier.files;
                more.tally.merge(earlier.tally);
                more.is_left_out |= earlier.is_left_out;
                // The one file that has values decides.
                if earlier.tally.numbers + earlier.tally.words > 0 {
                    (more.may_be_alone, more.may_be_the_last) =
                        (earlier.may_be_alone, earlier.may_be_the_last);
                }
                more.is_declared |= earlier.is_declared;
            }
            self.columns.insert(name, more);
        }
    }

    /// Refuses files whose columns cannot be matched without a guess.
    pub(super) fn check(&self) -> Result<(), DataError> {
        let unlike = |files: [&String; 2], has: [String; 2], advice| {
            Err(DataError::UnlikeFiles { files: Box::new(files.map(String::clone)), has, advice })
        };
        if let Some([(one, first), (other, second)]) = self.layouts.iter().next_array() {
            let (has, advice) = one.difference(*other);
            return unlike([first, second], has, advice);
        }
        if let (Some((least, first)), Some((most, second))) = (&self.narrowest, &self.widest)
            && self.layouts.contains_key(&Layout::Numbered)
            && least < most
        {
            let has = [least, most].map(|count| format!("{count} columns"));
            return unlike([first, second], has, BY_POSITION);
        }
        if let Some([(one, first), (other, second)]) = self.labels.iter().next_array() {
            let has = [one, other].map(|label| format!("{label:?} in the label's place"));
            return unlike([first, second], has, "name the label by ‹label›");
        }
        for (reference, names) in &self.found {
            if let Some([(one, first), (other, second)]) = names.iter().next_array() {
                let has = [one, other].map(|name| format!("{name:?} as column {reference}"));
                return unlike([first, second], has, "give the column by its name");
            }
        }
        let mut spellings = BTreeMap::new();
        for (name, profile) in
            self.columns.iter().filter(|(_, seen)| seen.files < self.files && !seen.is_left_out)
        {
            let plain = super::folded(name).replace(['-', '.'], "");
            if let Some((other, file)) = spellings
                .insert(plain, (name, &profile.file))
                .filter(|(_, file)| **file != profile.file)
            {
                let has = [other, name].map(|spelling| format!("the column {spelling:?}"));
                return unlike([file, &profile.file], has, "spell it alike in both");
            }
        }
        Ok(())
    }
}

impl ColumnProfile {
    pub(super) fn is_text(&self) -> bool {
        self.is_declared || self.tally.words > 0
    }
}

/// The label is the last column that has no other purpose, unless the settings name it.
pub(in crate::data) fn label_column(table: &Table, settings: &TableSettings) -> Result<usize> {
    let is_free = |column: &usize| {
        matches!(table.fields[*column].purpose, Purpose::Open | Purpose::Categories)
    };
    match &settings.label {
        _ if table.sparse.is_some() => Ok(0),
        None => Ok((0..table.filled_width()).rfind(is_free).ok_or(DataError::NoFeatures)?),
        Some(label) => Some(table.require(label)?).filter(is_free).ok_or_else(|| {
            let context = match settings.columns.is_empty() {
                true => "with ‹ignore›, ‹site›, ‹group›, ‹time› or ‹exposure› of the same column",
                false => "unless it is among ‹columns›, and not in ‹ignore›",
            };
            SettingError::conflict(format!("‹label = {label:?}›"), context).into()
        }),
    }
}
