//! What is wrong above the rows: columns without a name, and a second header.

use itertools::Itertools;

use super::file::File;
use crate::data::table::Cell;
use crate::data::{Notice, TableSettings};

/// Survey tools write up to two rows under the names.
const MOST_ROWS: usize = 2;
/// The chance that an ordinary row has only words of its own must be below this.
const CHANCE: f64 = 0.01;

pub(super) fn unnamed_columns(files: &[File<'_>], settings: &TableSettings) -> Option<Notice> {
    files.iter().filter(|file| file.table.has_header).find_map(|file| {
        let is_unnamed = |&column: &usize| {
            let field = &file.table.fields[column];
            // pandas makes up such names, and writes them back.
            (!field.is_named || field.name.starts_with("Unnamed: "))
                && !settings.possible_names().any(|name| file.table.find(name) == Some(column))
                && file.table.column(column).any(|cell| cell != Cell::MISSING)
        };
        let columns =
            file.used().filter(is_unnamed).map(|column| column + 1).sorted().collect_vec();
        let file = file.table.source.clone();
        (!columns.is_empty()).then_some(Notice::UnnamedColumns { file, columns })
    })
}

/// The first rows, if each has only words that no other row has. Above numbers, a word is refused anyway.
pub(super) fn second_headers(file: &File<'_>) -> Vec<usize> {
    let table = file.table;
    let is_header = |&row: &usize| {
        let cell = |column: usize| table.row(row)[column];
        let filled = file.used().filter(|&column| cell(column) != Cell::MISSING).collect_vec();
        let is_unique = |&column: &usize| {
            table.column(column).filter(|&other| other == cell(column)).nth(1).is_none()
        };
        let unique_share = |&column: &usize| {
            let runs = table.column(column).sorted_unstable().dedup_with_count();
            runs.filter(|&(count, _)| count == 1).count() as f64 / table.len() as f64
        };
        filled.len() >= 2
            && filled.iter().all(|&column| cell(column).number().is_none())
            && filled.iter().all(is_unique)
            && filled.iter().map(unique_share).product::<f64>() <= CHANCE
    };
    file.rows.iter().copied().take_while(|&row| row < MOST_ROWS).filter(is_header).collect()
}
