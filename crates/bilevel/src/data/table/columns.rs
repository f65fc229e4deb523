//! What the agents agree on before rows are dealt: the columns, what each holds, and the label.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::checks::{Inspection, Tally, counts_rows};
use super::labels::Labels;
use super::{Cell, Purpose, Table, TableSettings};
use crate::data::{DataError, Notice};
use crate::{Network, Result, SettingError};

/// How a source tells its columns apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(in crate::data) enum Layout {
    Named,
    Numbered,
    Sparse,
}

impl Layout {
    pub(super) fn of(table: &Table) -> Self {
        match (&table.sparse, table.has_header) {
            (Some(_), _) => Self::Sparse,
            (None, true) => Self::Named,
            (None, false) => Self::Numbered,
        }
    }

    /// What each of two layouts has, and what to do about it.
    pub(super) fn difference(self, other: Self) -> ([String; 2], &'static str) {
        let is_about_headers = self != Self::Sparse && other != Self::Sparse;
        let has = [self, other].map(|layout| match layout {
            Self::Sparse => "sparse rows",
            _ if !is_about_headers => "a dense table",
            Self::Named => "a header",
            Self::Numbered => "no header",
        });
        let advice = match is_about_headers {
            true => "all files need a header, or none; pass ‹header› if one was misjudged",
            false => "all files need to be of one kind",
        };
        (has.map(str::to_owned), advice)
    }
}

/// What an agent tells the others of its training file. It holds no cell.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Outline {
    files: usize,
    /// Each layout and each label column, with one file that has it.
    layouts: BTreeMap<Layout, String>,
    labels: BTreeMap<String, String>,
    /// The file with the fewest columns, and the one that fills the most.
    narrowest: Option<(usize, String)>,
    widest: Option<(usize, String)>,
    columns: BTreeMap<String, ColumnProfile>,
    /// Each column of the settings and the name that it stands for, with one file where it does.
    found: BTreeMap<(String, String), String>,
}

#[derive(Clone, Serialize, Deserialize)]
struct ColumnProfile {
    /// The first agent that has the column, and its position there.
    place: (usize, usize),
    /// That agent's file.
    file: String,
    files: usize,
    tally: Tally,
    is_left_out: bool,
    is_declared: bool,
}

impl Outline {
    /// `file` is what the others are to call the table.
    fn new(agent: usize, table: &Table, file: String, settings: &TableSettings) -> Result<Self> {
        let width = table.filled_width();
        let label = label_column(table, settings, width)?;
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
                    is_left_out: matches!(field.purpose, Purpose::Ignored | Purpose::Site),
                    is_declared: field.purpose == Purpose::Categories,
                };
                (field.name.clone(), profile)
            },
        );
        let references = settings.references().flat_map(|whole| table.each_of(whole));
        let found = |reference: &str| {
            let column = if table.sparse.is_some() { 0 } else { table.find(reference)? };
            Some(((reference.to_owned(), table.fields[column].name.clone()), file.clone()))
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

    fn merge(&mut self, other: Self) {
        self.files += other.files;
        self.layouts.extend(other.layouts);
        self.labels.extend(other.labels);
        self.narrowest = self.narrowest.take().into_iter().chain(other.narrowest).min();
        self.widest = self.widest.take().max(other.widest);
        self.found.extend(other.found);
        for (name, mut more) in other.columns {
            if let Some(earlier) = self.columns.remove(&name) {
                (more.place, more.file) =
                    (more.place, more.file).min((earlier.place, earlier.file));
                more.files += earlier.files;
                more.tally.merge(earlier.tally);
                more.is_left_out |= earlier.is_left_out;
                more.is_declared |= earlier.is_declared;
            }
            self.columns.insert(name, more);
        }
    }

    /// Refuses files whose columns cannot be matched without a guess.
    fn check(&self) -> Result<(), DataError> {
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
        if let Some(((one, first), (other, second))) =
            self.found.iter().tuple_windows().find(|(a, b)| a.0.0 == b.0.0)
        {
            let has =
                [one, other].map(|(reference, name)| format!("{name:?} as column {reference}"));
            return unlike([first, second], has, "give the column by its name");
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

const BY_POSITION: &str = "without a header, columns are matched by position";

/// The label is the last column that has no other purpose, unless the settings name it.
fn label_column(table: &Table, settings: &TableSettings, width: usize) -> Result<usize> {
    let is_free = |column: &usize| {
        matches!(table.fields[*column].purpose, Purpose::Open | Purpose::Categories)
    };
    match &settings.label {
        _ if table.sparse.is_some() => Ok(0),
        None => Ok((0..width).rfind(is_free).ok_or(DataError::NoFeatures)?),
        Some(label) => Some(table.require(label)?).filter(is_free).ok_or_else(|| {
            let context = "with ‹ignore› or ‹site› of the same column";
            SettingError::conflict(format!("‹label = {label:?}›"), context).into()
        }),
    }
}

/// A column that gives features.
pub(in crate::data) struct Input {
    pub(in crate::data) name: String,
    pub(in crate::data) has_categories: bool,
    /// Whether some training file lacks it.
    pub(in crate::data) is_optional: bool,
}

pub(in crate::data) struct Agreement {
    pub(in crate::data) layout: Layout,
    pub(in crate::data) width: usize,
    pub(in crate::data) inputs: Vec<Input>,
    pub(in crate::data) labels: Labels,
}

impl Agreement {
    /// Takes each hosted agent's training table and validation table. A file that several agents
    /// share is given for the first of them alone.
    pub(in crate::data) fn reach(
        tables: &[[Option<&Table>; 2]],
        settings: &TableSettings,
        network: &mut Network,
        notices: &mut Vec<Notice>,
    ) -> Result<Self> {
        let outline = |(agent, [train, _]): (usize, &[Option<&Table>; 2])| {
            train.map_or(Ok(Outline::default()), |table| {
                // A path is nobody else's business, and all sites may well use the same one.
                let file = if network.is_local() {
                    table.source.clone()
                } else {
                    format!("the file of agent {agent}")
                };
                Outline::new(agent, table, file, settings)
            })
        };
        let outlines = network.hosted().zip(tables).map(outline).collect::<Result<_>>()?;
        let all = network.agree(outlines, Outline::merge)?;
        all.check()?;
        let (Some(&layout), Some(label)) = (all.layouts.keys().next(), all.labels.keys().next())
        else {
            return Err(DataError::NoRows { role: "training" }.into());
        };
        let mut labels = Labels::new(label.clone(), &settings.merge)?;
        let is_unknown = |reference: &str| all.found.keys().all(|key| key.0 != reference);
        let unknown = settings.references().filter(|whole| is_unknown(whole));
        let unknown = unknown.flat_map(|whole| whole.split(',')).find(|part| is_unknown(part));
        for table in tables.iter().filter_map(|[train, _]| *train) {
            if let Some(unknown) = unknown {
                return Err(table.lacks(unknown).into());
            }
            if settings.zero_based && table.sparse.iter().any(|block| !block.rows.has_column(0)) {
                notices.push(Notice::NoIndexZero { file: table.source.clone() });
            }
            inspect(table, &all, &labels, notices)?;
        }

        let is_text = |profile: &ColumnProfile| profile.is_declared || profile.tally.words > 0;
        if all.columns.get(label).is_some_and(is_text) || labels.merges_into_words() {
            let names = |tables: &[Option<&Table>; 2]| {
                let tables = tables.iter().flatten();
                let each =
                    tables.filter_map(|table| Some(labels.names_in(table, table.position(label)?)));
                each.flatten_ok().collect()
            };
            let names = tables.iter().map(names).collect::<Result<_, DataError>>()?;
            labels.set_names(network.agree(names, BTreeSet::extend)?)?;
        }
        let columns =
            all.columns.iter().filter(|(name, profile)| *name != label && !profile.is_left_out);
        let inputs =
            columns.sorted_by_key(|(_, profile)| profile.place).map(|(name, profile)| Input {
                name: name.clone(),
                has_categories: is_text(profile),
                is_optional: profile.files < all.files,
            });
        let width = all.widest.as_ref().map_or(0, |&(width, _)| width);
        Ok(Self { layout, width, inputs: inputs.collect(), labels })
    }

    pub(in crate::data) fn lacking_columns(&self, table: &Table) -> Option<Notice> {
        let optional = self.inputs.iter().filter(|input| input.is_optional);
        let columns =
            optional.map(|input| &input.name).filter(|name| table.position(name).is_none());
        let columns = Some(columns.cloned().collect_vec()).filter(|columns| !columns.is_empty())?;
        Some(Notice::LackingColumns { file: table.source.clone(), columns })
    }

    /// The column of a table's labels.
    pub(in crate::data) fn label_in(&self, table: &Table) -> Result<usize, DataError> {
        self.layout.admit(table)?;
        if self.layout == Layout::Numbered && table.fields.len() < self.width {
            return Err(wrong_width(table, self.width));
        }
        table.position(&self.labels.label).ok_or_else(|| table.lacks(&self.labels.label))
    }
}

fn inspect(
    table: &Table,
    all: &Outline,
    labels: &Labels,
    notices: &mut Vec<Notice>,
) -> Result<(), DataError> {
    if table.fields.first().is_some_and(|first| first.name.is_empty()) {
        notices.push(Notice::RowLabels { file: table.source.clone() });
    }
    for (column, field) in table.fields.iter().enumerate() {
        let profile = all.columns.get(&field.name);
        let Some(profile) = profile.filter(|profile| !profile.is_left_out && !profile.is_declared)
        else {
            continue;
        };
        let is_label = field.name == labels.label;
        let merged = if is_label { labels.merged(table, column) } else { BTreeMap::new() };
        let is_exempt = &|cell| merged.contains_key(&cell);
        Inspection { table, column, all: profile.tally, is_label, is_exempt }.run()?;
        let notice = Notice::RowCounter { column: field.name.clone() };
        if !is_label && counts_rows(table, column) && !notices.contains(&notice) {
            notices.push(notice);
        }
    }
    Ok(())
}

pub(super) fn wrong_width(table: &Table, width: usize) -> DataError {
    let has = [format!("{} columns", table.fields.len()), format!("{width} with the label")];
    unlike_training(table, has, BY_POSITION)
}

pub(super) fn unlike_training(table: &Table, has: [String; 2], advice: &'static str) -> DataError {
    let files = Box::new([table.source.clone(), "the training data".to_owned()]);
    DataError::UnlikeFiles { files, has, advice }
}
