//! What the agents agree on before rows are dealt: the columns, what each holds, and the label.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::checks::{Inspection, counts_rows};
use super::labels::Labels;
use super::layout::{Layout, wrong_width};
use super::outline::{ColumnProfile, Outline};
use super::{Cell, Table, TableSettings};
use crate::data::{DataError, GuardError, Notice, Policy, Withheld};
use crate::file::shortened;
use crate::network::Topic;
use crate::{Network, Result};

/// A column that gives features.
#[derive(Clone)]
pub(in crate::data) struct Input {
    pub(in crate::data) name: String,
    pub(in crate::data) has_categories: bool,
    /// Whether some training file lacks it.
    pub(in crate::data) is_optional: bool,
}

#[derive(Clone)]
pub(in crate::data) struct Agreement {
    pub(in crate::data) layout: Layout,
    pub(in crate::data) width: usize,
    pub(in crate::data) inputs: Vec<Input>,
    pub(in crate::data) labels: Labels,
    /// The names of the columns of sites, times and exposures.
    pub(in crate::data) site: Option<String>,
    pub(in crate::data) time: Option<String>,
    pub(in crate::data) exposure: Option<String>,
}

/// A hosted agent's training table and validation table. A file that several agents share is given for
/// the first of them alone.
type Tables<'a> = [Option<&'a Table>; 2];

impl Agreement {
    /// An agent that `is_alone` cannot tell which columns the others have.
    pub(in crate::data) fn reach(
        tables: &[Tables<'_>],
        settings: &TableSettings,
        policy: Option<&Policy>,
        is_alone: bool,
        network: &mut Network,
        notices: &mut Vec<Notice>,
    ) -> Result<Self> {
        let mut outlines = vec![Outline::default(); tables.len()];
        for ((agent, [train, _]), outline) in network.hosted().zip(tables).zip(&mut outlines) {
            let Some(table) = train else { continue };
            // A path is nobody else's business, and all sites may well use the same one.
            let file = if network.is_local() {
                table.source.clone()
            } else {
                format!("the file of agent {agent}")
            };
            *outline = Outline::new(agent, table, file, settings)?;
            if let Some(policy) = policy {
                outline
                    .columns
                    .values_mut()
                    .filter(|_| policy.is_inherited)
                    .for_each(|own| own.tally.distinct = 0);
                inspect(table, outline, settings, notices)?;
                outline.guard(policy);
            }
        }
        let mut all =
            network.announce(Topic::Columns, "names, kinds and order", outlines, Outline::merge)?;
        all.check()?;
        let (Some(&layout), Some(label)) =
            (all.layouts.keys().next(), all.labels.keys().next().cloned())
        else {
            return Err(DataError::NoRows { role: "training" }.into());
        };
        let train = tables.iter().filter_map(|[train, _]| *train).collect_vec();
        for table in &train {
            check_references(table, &all, settings, policy, is_alone, notices)?;
            if settings.zero_based && table.sparse.iter().any(|block| !block.rows.has_column(0)) {
                notices.push(Notice::NoIndexZero { file: table.source.clone() });
            }
            if policy.is_none() {
                inspect(table, &all, settings, notices)?;
            }
        }
        if policy.is_some() {
            compare_kinds(&train, &all)?;
            withhold_strays(&train, &mut all, &label, notices);
        }

        let mut labels = Labels::new(label.clone(), &settings.merge)?;
        if all.columns.get(&label).is_some_and(ColumnProfile::is_text) || labels.merges_into_words()
        {
            let names = tables.iter().map(|tables| class_names(tables, &labels, policy));
            let names = names.collect::<Result<_, _>>()?;
            labels.set_names(network.announce(
                Topic::Classes,
                "labels that are text",
                names,
                BTreeSet::extend,
            )?)?;
        }
        let columns =
            all.columns.iter().filter(|(name, profile)| **name != label && !profile.is_left_out);
        let inputs =
            columns.sorted_by_key(|(_, profile)| profile.place).map(|(name, profile)| Input {
                name: name.clone(),
                has_categories: profile.is_text(),
                is_optional: profile.files < all.files || is_alone,
            });
        let width = all.widest.as_ref().map_or(0, |&(width, _)| width);
        let [site, time, exposure] =
            [&settings.site, &settings.time, &settings.exposure].map(|reference| {
                let found =
                    all.found.get(reference.as_ref()?).and_then(|names| names.keys().next());
                found.or(reference.as_ref()).cloned()
            });
        Ok(Self { layout, width, inputs: inputs.collect(), labels, site, time, exposure })
    }

    /// Those of all columns that are read by their name.
    pub(in crate::data) fn names(&self) -> impl Iterator<Item = &str> {
        let others = [&self.site, &self.time, &self.exposure].into_iter().flatten();
        let inputs = self.inputs.iter().map(|input| &input.name);
        inputs.chain(others).chain([&self.labels.label]).map(String::as_str)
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

/// Refuses a setting for a column that no file has.
fn check_references(
    table: &Table,
    all: &Outline,
    settings: &TableSettings,
    policy: Option<&Policy>,
    is_alone: bool,
    notices: &mut Vec<Notice>,
) -> Result<(), DataError> {
    let is_own = |whole: &&String| policy.is_some_and(|policy| policy.own_ignore.contains(whole));
    let is_unknown =
        |reference: &str| !all.found.contains_key(reference) && table.find(reference).is_none();
    let unknown = settings.references().filter(|whole| !is_own(whole) && is_unknown(whole));
    let mut unknown =
        unknown.flat_map(|whole| whole.split(',')).filter(|part| is_unknown(part)).peekable();
    if let Some(reference) = unknown.peek().filter(|_| !is_alone) {
        return Err(table.lacks(reference));
    }
    let usable = settings.columns.iter().flat_map(|whole| table.each_of(whole));
    let columns = unknown
        .chain(usable.filter(|part| table.find(part).is_none()))
        .map(str::to_owned)
        .collect_vec();
    notices.extend(
        (!columns.is_empty())
            .then(|| Notice::UnknownColumns { file: table.source.clone(), columns }),
    );
    Ok(())
}

/// Under a policy, stops at a column of numbers in some files and text in others. Only a file that
/// is not in the majority is shown its cell.
fn compare_kinds(tables: &[&Table], all: &Outline) -> Result<(), DataError> {
    let is_mixed =
        |own: &ColumnProfile| !own.is_declared && own.tally.numbers > 0 && own.tally.words > 0;
    let Some((name, profile)) = all.columns.iter().find(|(_, profile)| is_mixed(profile)) else {
        return Ok(());
    };
    let (numbers, text) = (profile.tally.numbers, profile.tally.words);
    let is_odd =
        |cell: Cell| if text <= numbers { cell.word().is_some() } else { cell.number().is_some() };
    let own = tables.iter().find_map(|table| {
        let column = table.position(name)?;
        let (row, cell) = table.column(column).find_position(|&cell| is_odd(cell))?;
        Some(format!("{} has {:?}", table.origin(row), shortened(&table.text(column, cell))))
    });
    Err(DataError::Guard(GuardError::UnlikeColumns { column: name.clone(), numbers, text, own }))
}

fn withhold_strays(tables: &[&Table], all: &mut Outline, label: &str, notices: &mut Vec<Notice>) {
    let has_others = all.files > 1;
    let is_stray = |own: &ColumnProfile| {
        has_others && own.tally.numbers + own.tally.words == 1 && !own.may_be_alone
    };
    let is_bare = all.columns.iter().all(|(name, own)| name == label || is_stray(own));
    let strays = all.columns.extract_if(.., |name, own| {
        name != label && is_stray(own) && !(is_bare && own.may_be_the_last)
    });
    let strays = strays.map(|(name, _)| name).collect_vec();
    for table in tables {
        let is_read = |name: &&String| {
            table
                .position(name)
                .is_some_and(|at| table.column(at).any(|cell| cell != Cell::MISSING))
        };
        let columns = strays.iter().filter(is_read).cloned().collect_vec();
        if !columns.is_empty() {
            notices.push(Notice::Withheld(Withheld::StrayColumns {
                file: table.source.clone(),
                columns,
            }));
        }
    }
}

/// Those that an agent names.
fn class_names(
    tables: &Tables<'_>,
    labels: &Labels,
    policy: Option<&Policy>,
) -> Result<BTreeSet<String>, DataError> {
    let mut counts = BTreeMap::<String, usize>::new();
    for table in tables.iter().flatten() {
        let Some(column) = table.position(&labels.label) else { continue };
        for (name, rows) in labels.names_in(table, column)? {
            *counts.entry(name).or_default() += rows;
        }
    }
    let least = policy.map_or(0, |policy| policy.least_of_class(counts.values().copied()));
    match tables[0].filter(|_| counts.values().max().is_some_and(|&most| most < least)) {
        Some(table) => {
            Err(DataError::Guard(GuardError::NoCommonLabel { file: table.source.clone(), least }))
        }
        None => Ok(counts.into_iter().filter(|own| own.1 >= least).map(|own| own.0).collect()),
    }
}

/// `all` is the outline to judge the table by.
fn inspect(
    table: &Table,
    all: &Outline,
    settings: &TableSettings,
    notices: &mut Vec<Notice>,
) -> Result<()> {
    let labels =
        Labels::new(all.labels.keys().next().cloned().unwrap_or_default(), &settings.merge)?;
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
