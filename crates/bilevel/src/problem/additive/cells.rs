//! From a row's features back to one number for each of its table's columns.

use std::ops::Range;

use crate::data::{Column, Dataset};
use crate::real::{BLOCK_ROWS, Block};
use crate::schema::Schema;

/// A category that no training row has. A missing value is NaN, and any other category its index.
const UNKNOWN: f64 = f64::NEG_INFINITY;

pub(super) struct Cells {
    /// For each feature, its column and any category.
    owners: Vec<(usize, Option<f64>)>,
    /// Those of a row whose features are all zero.
    blank: Vec<f64>,
}

/// Each column's name and categories. Rows that are not from tables have a column for each feature.
pub(super) fn columns(schema: &Schema) -> Vec<(String, &[String])> {
    match schema.table.as_ref().filter(|table| !table.is_sparse()) {
        Some(table) => table
            .columns()
            .iter()
            .map(|own| (own.name().to_owned(), Column::categories(own)))
            .collect(),
        None => schema.feature_names().map(|name| (name, &[][..])).collect(),
    }
}

impl Cells {
    pub(super) fn new(schema: &Schema) -> Self {
        let (mut owners, mut blank) = (Vec::new(), Vec::new());
        for (column, (_, categories)) in columns(schema).into_iter().enumerate() {
            owners.extend((0..categories.len()).map(|category| (column, Some(category as f64))));
            owners.extend(categories.is_empty().then_some((column, None)));
            blank.push(if categories.is_empty() { 0.0 } else { UNKNOWN });
        }
        Self { owners, blank }
    }

    pub(super) fn len(&self) -> usize {
        self.blank.len()
    }

    /// The cells of a block of rows, column by column.
    pub(super) fn read(&self, rows: &Dataset, block: Range<usize>) -> Vec<Block<f64>> {
        let mut cells = Vec::from_iter(self.blank.iter().map(|&blank| [blank; BLOCK_ROWS]));
        let has_categories = self.blank.contains(&UNKNOWN);
        for (at, row) in block.enumerate() {
            match rows.dense_row(row).filter(|_| !has_categories) {
                Some(values) => {
                    cells.iter_mut().zip(values).for_each(|(cells, &value)| cells[at] = value)
                }
                None => rows.for_each_nonzero(row, |feature, value| {
                    if let Some(&(column, category)) = self.owners.get(feature) {
                        cells[column][at] = category.filter(|_| !value.is_nan()).unwrap_or(value);
                    }
                }),
            }
        }
        cells
    }
}

pub(super) fn blocks(rows: usize) -> impl Iterator<Item = Range<usize>> {
    (0..rows).step_by(BLOCK_ROWS).map(move |first| first..rows.min(first + BLOCK_ROWS))
}
