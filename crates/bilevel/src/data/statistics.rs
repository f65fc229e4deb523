//! The means and categories of all agents' training rows, which complete an encoding.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use itertools::Itertools;

use super::files::{encoded, store_of};
use super::review::spellings::{self, Counts};
use super::table::{Agreement, Cell, Gaps, Input, Layout, in_natural_order};
use super::{Column, DataError, DataSettings, Dataset, Encoding, Notice, Shard};
use crate::limits::{self, MAX_CATEGORIES, MAX_FEATURES};
use crate::moments::{Moments, ROUNDING};
use crate::network::Topic;
use crate::parallel::try_map;
use crate::{Network, Result};

/// One column of some training rows.
#[derive(Clone, Default)]
struct Summary {
    numbers: Moments,
    categories: Counts,
}

/// Those of all agents. Each names its categories, and all else is summed.
fn pool(each: &[Vec<Summary>], inputs: &[Input], network: &mut Network) -> Result<Vec<Summary>> {
    let names_of = |own: &Vec<Summary>| {
        let columns = inputs.iter().zip(own).filter(|(input, _)| input.has_categories);
        columns
            .map(|(input, own)| (input.name.clone(), own.categories.keys().cloned().collect()))
            .collect()
    };
    let mut names: BTreeMap<String, BTreeSet<String>> = network.announce(
        Topic::Categories,
        "by column",
        each.iter().map(names_of).collect(),
        |all: &mut BTreeMap<_, BTreeSet<_>>, more| {
            more.into_iter()
                .for_each(|(column, names)| all.entry(column).or_default().extend(names));
        },
    )?;
    let names =
        inputs.iter().map(|input| names.remove(&input.name).unwrap_or_default()).collect_vec();

    let counts_of = |own: &Vec<Summary>| {
        let named = own
            .iter()
            .zip(&names)
            .flat_map(|(own, names)| names.iter().map(|name| own.categories.get(name)));
        named.map(|count| count.copied().unwrap_or(0.0)).collect()
    };
    let counts = network.total("counts of categories", each.iter().map(counts_of).collect())?;
    let numbers = each.iter().map(|own| own.iter().map(|column| column.numbers).collect());
    let numbers = Moments::agree("moments of columns", numbers.collect(), network)?;
    let mut counts = counts.into_iter();
    let summary = |(numbers, names): (_, BTreeSet<_>)| Summary {
        numbers,
        categories: names.into_iter().zip(&mut counts).collect(),
    };
    Ok(numbers.into_iter().zip(names).map(summary).collect())
}

/// Turns the shards' cells into features.
pub(super) fn encode_shards(
    shards: &mut [Shard],
    agreement: Agreement,
    settings: &DataSettings,
    network: &mut Network,
    notices: &mut Vec<Notice>,
) -> Result<()> {
    let (encoding, constants) = agree(shards, agreement, settings, network, notices)?;
    let encoding = Arc::new(encoding);
    let mut gaps = Gaps::default();
    Shard::replace_stores(shards, |part| {
        let Some(table) = part.table() else { return Ok(None) };
        limits::check_memory(table.len().saturating_mul(encoding.bytes_per_row()), || {
            format!("{table:?}, with {} features", encoding.features().count())
        })?;
        let levelled = table.levelled(&constants)?;
        let features = encoded(&encoding, levelled.as_ref().unwrap_or(table), &mut gaps)?;
        let mut store = store_of(table, features, part.store().targets.clone());
        store.encoding = Some(Arc::clone(&encoding));
        Dataset::new(store).map(Some)
    })?;
    notices.extend(encoding.notices(&gaps));
    Ok(())
}

/// With the encoding come the columns that are constant but for rounding, each with its constant.
fn agree(
    shards: &[Shard],
    Agreement { layout, width, inputs, labels, site, time, exposure }: Agreement,
    DataSettings { table: settings, for_additive, .. }: &DataSettings,
    network: &mut Network,
    notices: &mut Vec<Notice>,
) -> Result<(Encoding, Vec<(String, f64)>)> {
    let each = try_map(shards, |shard| summarize(&shard.train, &inputs))?;
    let pooled = pool(&each, &inputs, network)?;

    let optional =
        inputs.iter().filter(|input| input.is_optional).map(|input| input.name.clone()).collect();
    let (mut columns, mut empty, mut constants) = (Vec::new(), Vec::new(), Vec::new());
    for (at, (Input { name, .. }, summary)) in inputs.into_iter().zip(pooled).enumerate() {
        let Summary { numbers, categories: counts } = summary;
        if counts.len() > MAX_CATEGORIES {
            return Err(DataError::TooManyCategories { column: name }.into());
        }
        let commonest =
            counts.iter().rev().max_by(|a, b| a.1.total_cmp(b.1)).map(|(name, _)| name.clone());
        let categories =
            counts.keys().cloned().sorted_by(|a, b| in_natural_order(a, b)).collect_vec();
        let sites = shards.iter().zip(&each);
        let sites =
            sites.filter_map(|(shard, own)| Some((shard.site.as_deref()?, &own[at].categories)));
        notices.extend(spellings::review(&name, &categories, &counts, sites));
        match commonest {
            Some(commonest) => columns.push(Column::Categories { name, categories, commonest }),
            None if numbers.count > 0.0 => {
                let Moments { count, mean, squares } = numbers;
                // An additive model gives such a column no term by itself.
                if squares > 0.0
                    && (squares / count).sqrt() <= ROUNDING * mean.abs()
                    && !for_additive
                {
                    constants.push((name.clone(), mean));
                }
                columns.push(Column::Number { name, mean })
            }
            None => empty.push(name),
        }
    }
    notices.extend(spellings::review(
        &labels.label,
        &labels.class_names,
        &Counts::new(),
        std::iter::empty(),
    ));
    notices.extend((!empty.is_empty()).then_some(Notice::EmptyColumns { columns: empty }));
    let table = shards.first().and_then(|shard| shard.train.table());
    let by_name =
        |given: &[String], mark| table.map_or(given.to_vec(), |table| table.by_name(given, mark));
    let encoding = Encoding {
        layout,
        width: (layout == Layout::Numbered).then_some(width),
        labels,
        columns,
        optional,
        missing: by_name(&settings.missing, '='),
        same: by_name(&settings.same, ':'),
        zero_based: settings.zero_based,
        matrix_label: settings.label.clone().filter(|_| layout == Layout::Sparse),
        time,
        exposure,
        site: site.filter(|_| *for_additive),
        keeps_gaps: *for_additive,
    };
    limits::check("features", encoding.features().count(), MAX_FEATURES)?;
    Ok((encoding, constants))
}

fn summarize(rows: &Dataset, inputs: &[Input]) -> Result<Vec<Summary>, DataError> {
    let mut summaries = vec![Summary::default(); inputs.len()];
    let Some(table) = rows.table() else { return Ok(summaries) };
    let positions = table.positions();
    let columns = inputs.iter().map(|input| positions.get(&input.name[..]).copied()).collect_vec();
    let mut counts = vec![BTreeMap::<Cell, f64>::new(); inputs.len()];
    for (row, weight) in rows.stored_rows().zip(rows.weights()) {
        for (at, &column) in columns.iter().enumerate() {
            match column.map_or(Cell::MISSING, |column| table.row(row)[column]) {
                Cell::MISSING | Cell::UNSEEN => {}
                cell if inputs[at].has_categories => {
                    *counts[at].entry(cell).or_default() += weight;
                    if counts[at].len() > MAX_CATEGORIES {
                        let column = inputs[at].name.clone();
                        return Err(DataError::TooManyCategories { column });
                    }
                }
                cell => cell.number().into_iter().for_each(|value| {
                    summaries[at].numbers.merge(Moments::of_constant(value, weight))
                }),
            }
        }
    }
    for ((summary, counts), column) in summaries.iter_mut().zip(counts).zip(columns) {
        let named =
            counts.into_iter().filter_map(|(cell, count)| Some((table.text(column?, cell), count)));
        summary.categories = named.collect();
    }
    Ok(summaries)
}
