//! A look at the rows for what their owner would not have meant.

mod classes;
mod codes;
mod copies;
mod file;
mod headers;
mod loss;
mod people;
pub(super) mod spellings;
mod totals;
mod units;
mod values;
mod wild;

use itertools::Itertools;

pub(super) use classes::leave_out_untrained;
use file::File;

use super::files::Files;
use super::table::{Agreement, Layout, folded};
use super::{DataSettings, Dataset, Notice, Origin, Shard, TableSettings};
use crate::limits::check_memory;
use crate::{Network, Result};

/// What the checks hold for each row, and for each value of a column that they are looking at.
const BYTES_PER_ROW: usize = 40;
const BYTES_PER_VALUE: usize = 16;

/// Looks at the hosted agents' whole training, validation and test files. Nothing is sent.
pub(super) fn of_files(
    rows: &[Files<Dataset>; 3],
    agreement: &Agreement,
    settings: &TableSettings,
) -> Vec<Notice> {
    // A table that only just fits is learned from without these checks.
    let all: usize = rows.iter().flat_map(Files::all).map(Dataset::len).sum();
    let at_once = rayon::current_num_threads().min(agreement.inputs.len() + 1);
    if check_memory(all * (BYTES_PER_ROW + at_once * BYTES_PER_VALUE), String::new).is_err() {
        return Vec::new();
    }
    let mut files = rows
        .each_ref()
        .map(|each| each.all().iter().filter_map(|rows| File::new(rows, agreement)).collect_vec());
    let (mut notices, has_cells) = (Vec::new(), agreement.layout != Layout::Sparse);
    if has_cells {
        set_aside_non_data(&mut files, agreement, settings, &mut notices);
    }
    let of_rows = || has_cells.then(|| of_repeats(&files, settings));
    let of_values = || has_cells.then(|| values::review(&files));
    let of_labels = || agreement.labels.are_cells().then(|| loss::review(&files[0])).flatten();
    // The values come last, since threads can share them.
    let (of_rows, (of_labels, of_values)) =
        rayon::join(of_rows, || rayon::join(of_labels, of_values));
    notices.extend(of_values.into_iter().flatten().chain(of_rows.into_iter().flatten()));
    notices.extend(of_labels);
    notices
}

/// Looks at the headers, and takes out the rows that are no data.
fn set_aside_non_data(
    files: &mut [Vec<File<'_>>; 3],
    agreement: &Agreement,
    settings: &TableSettings,
    notices: &mut Vec<Notice>,
) {
    notices.extend(idle_recodings(files, agreement, settings));
    notices.extend(headers::unnamed_columns(&files[0], settings));
    let rows = set_aside(files, headers::second_headers);
    notices.extend((!rows.is_empty()).then_some(Notice::SecondHeaders { rows }));
    let rows = set_aside(files, totals::find);
    notices.extend((!rows.is_empty()).then_some(Notice::SummaryRows { rows }));
}

fn of_repeats(
    [train, validation, test]: &[Vec<File<'_>>; 3],
    settings: &TableSettings,
) -> Vec<Notice> {
    let (training, mut notices) = (copies::Training::new(train), Vec::new());
    if settings.group.is_none() {
        notices.extend(people::repeated(train).or_else(|| training.repeated()));
    }
    for (files, role) in [(validation, "validation"), (test, "test")] {
        let shared = training.shared_with(files, role);
        notices.extend(shared.or_else(|| people::shared(train, files, role)));
    }
    notices
}

/// The rows that `find` takes for no data, which would set off other checks too.
fn set_aside(files: &mut [Vec<File<'_>>; 3], find: fn(&File<'_>) -> Vec<usize>) -> Vec<Origin> {
    let mut origins = Vec::new();
    for file in files.iter_mut().flatten() {
        let rows = find(file);
        origins.extend(rows.iter().map(|&row| file.table.origin(row)));
        file.leave_out(&rows);
    }
    origins
}

fn idle_recodings(
    files: &[Vec<File<'_>>; 3],
    agreement: &Agreement,
    settings: &TableSettings,
) -> Option<Notice> {
    let settings = settings.idle_recodings(|column| {
        files.iter().flatten().any(|file| file.table.find(column).is_some())
            || agreement.names().any(|name| folded(name) == folded(column))
    });
    (!settings.is_empty()).then_some(Notice::IdleRecodings { settings })
}

/// The rows are dealt but still cells, and any policy has withheld what it does. `files` are the whole
/// training files, if each agent has its own.
pub(super) fn of_shards(
    shards: &[Shard],
    files: Vec<Dataset>,
    agreement: &Agreement,
    settings: &DataSettings,
    network: &mut Network,
    notices: &mut Vec<Notice>,
) -> Result<()> {
    notices.extend(classes::review(shards, files, agreement, settings, network)?);
    if settings.splits.held_out.is_none() {
        notices.extend(units::review(shards, agreement, network)?);
    }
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
