//! One file as the checks see it.

use crate::data::table::{Agreement, Purpose};
use crate::data::{Dataset, Table};

pub(super) struct File<'a> {
    pub(super) table: &'a Table,
    /// The table's rows that the run uses, in their order.
    pub(super) rows: Vec<usize>,
    /// Where it has each of the agreement's inputs.
    pub(super) inputs: Vec<Option<usize>>,
    pub(super) label: usize,
    /// The columns that are read as amounts: inputs, then any time or exposure, then the label.
    pub(super) numbers: Vec<usize>,
}

impl<'a> File<'a> {
    pub(super) fn new(rows: &'a Dataset, agreement: &Agreement) -> Option<Self> {
        let table = rows.table()?;
        let positions = table.positions();
        let position = |name: &str| positions.get(name).copied();
        let inputs = Vec::from_iter(agreement.inputs.iter().map(|input| position(&input.name)));
        let label = position(&agreement.labels.label)?;
        let amounts = agreement.inputs.iter().zip(&inputs).filter(|own| !own.0.has_categories);
        let numbers = amounts
            .filter_map(|(_, &column)| column)
            .chain(table.column_for(Purpose::Span))
            .chain(agreement.labels.are_cells().then_some(label))
            .collect();
        Some(Self { table, rows: rows.stored_rows().collect(), inputs, label, numbers })
    }

    pub(super) fn name_of(&self, column: usize) -> &'a str {
        &self.table.fields[column].name
    }

    /// The columns that the model learns from, with the label.
    pub(super) fn used(&self) -> impl Iterator<Item = usize> {
        self.inputs.iter().flatten().copied().chain([self.label])
    }

    /// Each row that has a number in the column, with it.
    pub(super) fn values(&self, column: usize) -> impl Iterator<Item = (usize, f64)> {
        self.rows.iter().filter_map(move |&row| Some((row, self.table.row(row)[column].number()?)))
    }

    /// Keeps the rows that have been reported, in ascending order, from the checks that follow.
    pub(super) fn leave_out(&mut self, rows: &[usize]) {
        if !rows.is_empty() {
            self.rows.retain(|row| rows.binary_search(row).is_err());
        }
    }
}

/// The training files whose rows the `index`-th of so many validation or test files goes with.
pub(super) fn partners<T>(train: &[T], index: usize, files: usize) -> &[T] {
    if files == train.len() { &train[index..=index] } else { train }
}

/// All of a few items, or `most` of many. A prime stride keeps clear of any period in the rows.
pub(super) fn sample<T: Copy>(items: &[T], most: usize) -> Vec<T> {
    const PRIME: u64 = 2_654_435_761;
    match items.len() as u64 {
        count if count <= most as u64 => items.to_vec(),
        count => (0..most as u64).map(|turn| items[(turn * PRIME % count) as usize]).collect(),
    }
}
