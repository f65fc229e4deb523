//! Rows that a program holds in arrays. They are read by the rules of a file.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Opened, Rows};
use crate::Result;
use crate::data::table::{Content, Purpose, Spelling};
use crate::data::{DataError, Origin, Table, TableSettings};
use crate::limits::{self, MAX_FEATURES};

/// A table in memory.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Arrays {
    /// What messages call it.
    pub name: String,
    /// The number of columns.
    pub width: usize,
    /// Their names, if they have any.
    pub header: Option<Vec<String>>,
    /// The cells, row by row. NaN is missing.
    pub values: Vec<f64>,
    /// For a column of text, the words that its values are indices into.
    pub words: BTreeMap<usize, Vec<String>>,
    /// Columns that hold categories, whatever their cells look like.
    pub categorical: Vec<usize>,
    /// Columns whose words stay as they are, though they look like numbers or missing values.
    pub verbatim: Vec<usize>,
    /// What each row counts for in a [`Regularization`](crate::problem::Regularization), as if it were there
    /// so many times. They are positive. By default each is 1.
    pub weights: Option<Vec<f64>>,
    /// The features, if they are sparse. The only column is then the label.
    pub sparse: Option<CompressedRows>,
}

/// A sparse matrix, as SciPy's `csr_array` holds it. Entries of one place are added up.
#[derive(Clone, Debug, PartialEq)]
pub struct CompressedRows {
    /// The number of features.
    pub width: usize,
    /// Where each row's entries start, and then where the last row's end.
    pub bounds: Vec<usize>,
    /// The column of each entry, from 0.
    pub columns: Vec<usize>,
    /// The value of each entry.
    pub values: Vec<f64>,
}

struct Memory {
    arrays: Arc<Arrays>,
    rows: std::ops::Range<usize>,
    spelling: Spelling,
}

pub(super) fn open(arrays: &Arc<Arrays>, settings: &TableSettings) -> Result<Opened> {
    let Arrays { name, width, header, values, categorical, sparse, .. } = &**arrays;
    let rows = values.len() / width.max(&1);
    if *width == 0 {
        return Err(DataError::NoFeatures.into());
    } else if rows * width != values.len() || (sparse.is_some() && *width != 1) {
        return Err(DataError::Shape { values: values.len(), rows, features: *width }.into());
    }
    let mut table = match sparse {
        Some(matrix) => {
            limits::check("features", matrix.width, MAX_FEATURES)?;
            Table::blank_sparse(name.clone(), matrix.width)?
        }
        None => Table::blank(name.clone(), header.clone(), *width)?,
    };
    table.weights = checked_weights(arrays, rows)?;
    for &column in categorical.iter().chain(&arrays.verbatim).filter(|&column| column < width) {
        table.fields[column].purpose = Purpose::Categories;
    }
    let spelling = Spelling::new(&settings.missing, None);
    Ok((table, Box::new(Memory { arrays: Arc::clone(arrays), rows: 0..rows, spelling })))
}

fn checked_weights(
    Arrays { name, weights, .. }: &Arrays,
    rows: usize,
) -> Result<Option<Vec<f64>>, DataError> {
    let Some(weights) = weights else { return Ok(None) };
    if weights.len() != rows {
        return Err(DataError::Shape { values: weights.len(), rows, features: 1 });
    }
    match weights.iter().position(|weight| !(weight.is_finite() && *weight > 0.0)) {
        Some(row) => Err(DataError::BadWeight {
            value: weights[row],
            origin: Origin { source: name.clone(), row, line: None },
        }),
        None => Ok(Some(weights.clone())),
    }
}

impl CompressedRows {
    fn row(&self, row: usize) -> Option<BTreeMap<usize, f64>> {
        let (range, mut sums) =
            (*self.bounds.get(row)?..*self.bounds.get(row + 1)?, BTreeMap::new());
        for (&column, value) in self.columns.get(range.clone())?.iter().zip(self.values.get(range)?)
        {
            *sums.entry(Some(column).filter(|&column| column < self.width)?).or_default() += value;
        }
        Some(sums)
    }
}

impl Rows for Memory {
    fn left(&self) -> Option<usize> {
        Some(self.rows.len())
    }

    fn push_next(&mut self, table: &mut Table) -> Result<bool> {
        let (Some(row), Arrays { width, values, words, verbatim, sparse, .. }) =
            (self.rows.next(), &*self.arrays)
        else {
            return Ok(false);
        };
        for (column, &value) in values[row * width..][..*width].iter().enumerate() {
            let content = match words.get(&column) {
                _ if value.is_nan() => Content::Missing,
                None => self.spelling.number(value),
                Some(words) => {
                    let unknown = || {
                        table.refuse_value(table.len(), column, value, "is not the index of a word")
                    };
                    let word =
                        words.get(value as usize).filter(|_| value >= 0.0).ok_or_else(unknown)?;
                    match verbatim.contains(&column) {
                        true => Content::Word(word),
                        false => self
                            .spelling
                            .read(word.trim(), table.fields[column].purpose != Purpose::Open),
                    }
                }
            };
            table.push(column, content)?;
        }
        if let Some(matrix) = sparse {
            let origin = || table.origin(table.len());
            let entries =
                matrix.row(row).ok_or_else(|| DataError::SparseIndex { origin: origin() })?;
            if let Some(&value) = entries.values().find(|value| !value.is_finite()) {
                return Err(DataError::NotFinite { value, origin: origin() }.into());
            }
            table.push_sparse(entries.into_iter());
        }
        Ok(true)
    }
}
