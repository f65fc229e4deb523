//! A column that some site or file records in other units. That shifts its logarithms and leaves their
//! spread, so each agent holds its own against the total of all.

use itertools::Itertools;
use rayon::prelude::*;

use super::file::sample;
use crate::data::table::Agreement;
use crate::data::{Dataset, Notice, Shard, Table};
use crate::{Network, Result};

const SAMPLE: usize = 5000;
/// With fewer distinct values a column is no measurement, and its sums could give those values away.
const FEWEST_VALUES: usize = 10;
/// Pounds are 2.2 times kilograms, and populations seldom differ by as much.
const LEAST_FACTOR: f64 = 1.9;
/// The shift must be so many deviations of the logarithms.
const LEAST_DEVIATIONS: f64 = 1.5;
/// A site does not stand out if over this share of the other rows is like its own. Of three sites, two
/// that agree each see a half, and of two pairs each sees a third.
const LIKE_SHARE: f64 = 0.4;

/// The number of a column's positive values, and the sums of their logarithms and of the squares of those.
type Logs = [f64; 3];

/// Zeros for a column that is no measurement.
fn logs(table: &Table, rows: &[usize], columns: &[&str], least: usize) -> Vec<Logs> {
    let (some, positions) = (sample(rows, SAMPLE), table.positions());
    let of_column = |name: &&str| {
        let column = *positions.get(name)?;
        let values = Vec::from_iter(some.iter().filter_map(|&row| table.row(row)[column].number()));
        let values = values.iter().copied();
        let (positive, mut seen) = (values.clone().filter(|&value| value > 0.0), Vec::new());
        positive.clone().find(|value| {
            seen.extend((!seen.contains(value)).then_some(*value));
            seen.len() == FEWEST_VALUES
        })?;
        let is_signed = values.clone().filter(|&value| value < 0.0).count() > values.count() / 4;
        if is_signed || positive.clone().count() < least {
            return None;
        }
        let add =
            |[count, sum, squares]: Logs, log: f64| [count + 1.0, sum + log, squares + log * log];
        let sums = positive.map(libm::log).fold([0.0; 3], add);
        Some(sums.map(|sum| sum * rows.len() as f64 / some.len() as f64))
    };
    columns.par_iter().map(|name| of_column(name).unwrap_or_default()).collect()
}

/// How many times the others' values its own are, if they stand out.
fn factor(own: Logs, others: Logs) -> Option<f64> {
    if own[0].min(others[0]) < FEWEST_VALUES as f64 - 0.5 {
        return None;
    }
    let [(mean, variance), (their_mean, their_variance)] =
        [own, others].map(|[count, sum, squares]| {
            (sum / count, (squares / count - (sum / count).powi(2)).max(0.0))
        });
    // Some of the others may have these units and the rest another. The gap and the excess of their
    // variance then give the share of each, and the whole shift.
    let (gap, excess) = (mean - their_mean, (their_variance - variance).max(0.0));
    let like_share = excess / (gap * gap + excess);
    let shift = gap / (1.0 - like_share);
    let error = (variance / own[0].min(others[0])).sqrt();
    let least = LEAST_FACTOR.ln().max(LEAST_DEVIATIONS * variance.sqrt() + 3.0 * error);
    (like_share < LIKE_SHARE && shift.abs() >= least).then(|| shift.exp())
}

pub(super) fn review(
    shards: &[Shard],
    agreement: &Agreement,
    network: &mut Network,
) -> Result<Option<Notice>> {
    let inputs = agreement.inputs.iter().filter(|input| !input.has_categories);
    let label = agreement.labels.class_names.is_empty().then_some(&agreement.labels.label);
    let columns = inputs.map(|input| &input.name).chain(label).map(String::as_str).collect_vec();
    if columns.is_empty() {
        return Ok(None);
    }
    let of_rows = |part: &Dataset, rows: Vec<usize>, least: usize| match part.table() {
        Some(table) => logs(table, &rows, &columns, least),
        None => vec![Logs::default(); columns.len()],
    };
    let of_shard = |Shard { train, guard, .. }: &Shard| {
        of_rows(train, train.stored_rows().collect(), guard.map_or(0, |guard| guard.fewest_apart))
    };
    let each: Vec<_> = shards.par_iter().map(of_shard).collect();
    let sums = each.iter().map(|own| own.as_flattened().to_vec()).collect();
    let totals = network.total("moments of the logarithms of columns", sums)?;
    let totals: &[Logs] = totals.as_chunks().0;

    let mut found = Vec::new();
    let mut compare = |rows: &str, own: &[Logs], is_in_total: bool| {
        for (column, own, all) in itertools::izip!(&columns, own, totals) {
            let others =
                std::array::from_fn(|at| all[at] - if is_in_total { own[at] } else { 0.0 });
            found.extend(factor(*own, others).map(|by| (rows.to_owned(), column.to_string(), by)));
        }
    };
    // Parts of one file differ only as they were dealt.
    for (site, own) in
        shards.iter().zip(&each).filter_map(|(shard, own)| Some((shard.site.as_ref()?, own)))
    {
        compare(site, own, true);
    }
    let apart = shards.iter().flat_map(|shard| {
        [&shard.validation, &shard.test]
            .into_iter()
            .filter(|part| !part.shares_store_with(&shard.train))
    });
    for part in apart.unique_by(|part| std::ptr::from_ref(part.store())) {
        let all = (0..part.store().targets.len()).collect();
        compare(&part.store().name, &of_rows(part, all, 0), false);
    }
    Ok((!found.is_empty()).then_some(Notice::OtherUnits { columns: found }))
}
