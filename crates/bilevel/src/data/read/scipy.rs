//! The sparse matrices that `scipy.sparse.save_npz` writes. One of their columns is the label.

use std::collections::BTreeMap;
use std::iter::Peekable;
use std::path::Path;

use itertools::Itertools;

use super::npy::Array;
use super::{Opened, Rows};
use crate::Result;
use crate::data::table::Content;
use crate::data::{DataError, Table, TableSettings};
use crate::file::FileError;
use crate::limits::{self, MAX_FEATURES, MAX_ROWS};

/// A row, a column and a value.
type Entry = (usize, usize, f64);

/// An entry, beside the value and the place that it is made of.
const BYTES_PER_ENTRY: usize = 2 * size_of::<Entry>();

struct Matrix {
    /// In order of rows and then columns.
    entries: Peekable<std::vec::IntoIter<Entry>>,
    rows: std::ops::Range<usize>,
    label: Option<usize>,
}

pub(super) fn open(
    path: &Path,
    arrays: BTreeMap<String, Array>,
    settings: &TableSettings,
    unlabelled_width: Option<usize>,
) -> Result<Opened> {
    let mut archive = Archive { path, arrays };
    let [rows, columns] = archive.indices("shape")?[..] else {
        return Err(archive.damaged("its shape is not of 2 dimensions").into());
    };
    limits::check("rows", rows, MAX_ROWS)?;
    limits::check("features", columns.saturating_sub(1), MAX_FEATURES)?;
    let mut entries = archive.entries([rows, columns])?;
    if let Some((row, column, value)) =
        entries.iter().find(|entry| entry.0 >= rows || entry.1 >= columns || !entry.2.is_finite())
    {
        let found = format!("it holds {value} at row {row}, column {column} of {rows} x {columns}");
        return Err(archive.damaged(found).into());
    }
    entries.sort_by_key(|&(row, column, _)| (row, column));

    let source = path.display().to_string();
    let position = settings.label.as_ref().map_or(Some(columns), |label| label.parse().ok());
    let label =
        position.filter(|at| (1..=columns).contains(at)).map(|at| at - 1).ok_or_else(|| {
            let (file, column) = (source.clone(), settings.label.clone().unwrap_or_default());
            let found = format!("it has the columns 1 to {columns}");
            DataError::NoColumn { file, column, found }
        });
    let label = if unlabelled_width == Some(columns) { None } else { Some(label?) };
    let table = Table::blank_sparse(source, columns - usize::from(label.is_some()))?;
    Ok((table, Box::new(Matrix { entries: entries.into_iter().peekable(), rows: 0..rows, label })))
}

struct Archive<'a> {
    path: &'a Path,
    arrays: BTreeMap<String, Array>,
}

impl Archive<'_> {
    fn damaged(&self, found: impl ToString) -> FileError {
        FileError::wrong_format(self.path, "a sparse matrix of finite numbers", found)
    }

    fn array(&mut self, name: &str) -> Result<Array, FileError> {
        self.arrays.remove(name).ok_or_else(|| self.damaged(format!("it has no array {name}")))
    }

    fn indices(&mut self, name: &str) -> Result<Vec<usize>> {
        let index = |value: f64| {
            (value >= 0.0 && value.fract() == 0.0).then_some(value as usize).ok_or(value)
        };
        let indices: Result<_, f64> = self.array(name)?.numbers()?.into_iter().map(index).collect();
        Ok(indices.map_err(|value| self.damaged(format!("its {name} holds {value}")))?)
    }

    /// The major and the minor index of each stored value of a compressed format.
    fn compressed(&mut self) -> Result<Vec<(usize, usize)>> {
        let (bounds, minors) = (self.indices("indptr")?, self.indices("indices")?);
        if !bounds.is_sorted() || bounds.first() != Some(&0) || bounds.last() != Some(&minors.len())
        {
            return Err(self.damaged("its indptr does not fit its indices").into());
        }
        let runs = bounds.array_windows().enumerate();
        Ok(runs
            .flat_map(|(major, &[from, to])| {
                minors[from..to].iter().map(move |&minor| (major, minor))
            })
            .collect())
    }

    fn entries(&mut self, [rows, columns]: [usize; 2]) -> Result<Vec<Entry>> {
        let (format, data) = (self.array("format")?.text()?, self.array("data")?);
        data.check_memory(BYTES_PER_ENTRY)?;
        let (shape, described, values) = (data.shape.clone(), data.describe(), data.numbers()?);
        let places = match (&format[..], &shape[..]) {
            ("csr", [_]) => self.compressed()?,
            ("csc", [_]) => {
                self.compressed()?.into_iter().map(|(column, row)| (row, column)).collect()
            }
            ("coo", [_]) => self.indices("row")?.into_iter().zip(self.indices("col")?).collect(),
            ("bsr", &[_, height, width]) => {
                let cells = |(row, column): (usize, usize)| {
                    let top = row.saturating_mul(height).min(rows);
                    let left = column.saturating_mul(width).min(columns);
                    (top..top + height).cartesian_product(left..left + width)
                };
                self.compressed()?.into_iter().flat_map(cells).take(values.len() + 1).collect()
            }
            // Each diagonal is stored by column, and what falls outside the matrix is padding.
            ("dia", &[_, length]) if length > 0 => {
                let diagonals =
                    self.array("offsets")?.numbers()?.into_iter().zip(values.chunks(length));
                let entries = diagonals.flat_map(|(offset, values)| {
                    values.iter().take(columns).enumerate().filter_map(move |(column, &value)| {
                        let row = column as f64 - offset;
                        (0.0..rows as f64).contains(&row).then_some((row as usize, column, value))
                    })
                });
                return Ok(entries.collect());
            }
            _ => {
                let found = format!("its format is {format:?}, and its data {described}");
                return Err(self.damaged(found).into());
            }
        };
        if places.len() != values.len() {
            let found = format!("its indices do not fit its data, {described}");
            return Err(self.damaged(found).into());
        }
        let entries = places.into_iter().zip(values);
        Ok(entries.map(|((row, column), value)| (row, column, value)).collect())
    }
}

impl Rows for Matrix {
    fn left(&self) -> Option<usize> {
        Some(self.rows.len())
    }

    fn push_next(&mut self, table: &mut Table) -> Result<bool> {
        let Some(row) = self.rows.next() else { return Ok(false) };
        let mut target = if self.label.is_some() { 0.0 } else { f64::NAN };
        // SciPy adds up the entries of one place.
        let entries = self.entries.peeking_take_while(|&(at, ..)| at == row);
        let entries = entries.map(|(_, column, value)| (column, value));
        let sums =
            entries.coalesce(|a, b| if a.0 == b.0 { Ok((a.0, a.1 + b.1)) } else { Err((a, b)) });
        table.push_sparse(sums.filter_map(|(column, value)| match self.label {
            Some(label) if column == label => {
                target = value;
                None
            }
            label => Some((column - usize::from(label.is_some_and(|label| label < column)), value)),
        }));
        table.push(0, Content::Number(target))?;
        Ok(true)
    }
}
