//! Parquet: groups of rows, in which each column's values are stored together.

mod column;
mod delta;
mod footer;
mod pages;
mod schema;
mod source;
mod thrift;
mod value;

use std::io::BufRead;
use std::path::Path;

use parquet::file::metadata::ParquetMetaData;

use self::column::ColumnValues;
use self::schema::Column;
use self::source::Source;
use self::value::Value;
use super::{Opened, Rows, not_a_table, untrusted};
use crate::Result;
use crate::data::table::{Content, Field, Purpose, Spelling};
use crate::data::{Table, TableSettings};
use crate::limits::{self, MAX_CELLS, MAX_ROWS};

/// A header of text may start with the same letters.
pub(super) fn is_shown_by(start: &[u8]) -> bool {
    let is_binary = |byte: &u8| byte.is_ascii_control() && !byte.is_ascii_whitespace();
    (start.starts_with(footer::MAGIC) || start.starts_with(footer::ENCRYPTED_MAGIC))
        && start.iter().any(is_binary)
}

struct Parquet {
    source: Source,
    metadata: ParquetMetaData,
    columns: Vec<Column>,
    /// Those of the current group. A column that is of no use is not unpacked.
    values: Vec<Option<ColumnValues>>,
    next_group: usize,
    left_in_group: usize,
    left: usize,
    spelling: Spelling,
}

pub(super) fn open(
    path: &Path,
    bytes: Box<dyn BufRead>,
    settings: &TableSettings,
) -> Result<Opened> {
    let source = Source::new(path, bytes)?;
    let metadata = untrusted::parse(path, source::EXPECTED, || footer::read(&source))?;
    let columns = schema::columns(metadata.file_metadata());
    if columns.is_empty() {
        return Err(not_a_table(path, "it has no columns").into());
    }
    let mut left = 0_usize;
    for rows in metadata.row_groups().iter().map(|group| group.num_rows()) {
        let negative = |_| source.damaged(format!("it declares {rows} rows"));
        left = left.saturating_add(usize::try_from(rows).map_err(negative)?);
    }
    limits::check("rows", left, MAX_ROWS)?;
    limits::check("cells", left.saturating_mul(columns.len()), MAX_CELLS)?;
    let names = columns.iter().map(|column| column.name.clone()).collect();
    let table = Table::blank(path.display().to_string(), Some(names), columns.len())?;
    let spelling = Spelling::new(&settings.missing, settings.decimal);
    let (values, next_group, left_in_group) = Default::default();
    let rows =
        Parquet { source, metadata, columns, values, next_group, left_in_group, left, spelling };
    Ok((table, Box::new(rows)))
}

impl Parquet {
    fn start_group(&mut self, fields: &[Field]) -> Result<()> {
        let group = self.metadata.row_group(self.next_group);
        (self.next_group, self.left_in_group) = (self.next_group + 1, group.num_rows() as usize);
        self.values.clear();
        for (at, (column, field)) in self.columns.iter().zip(fields).enumerate() {
            let values = match column.storage {
                _ if field.purpose == Purpose::Ignored && field.spellings.is_none() => None,
                Ok(_) if self.left_in_group == 0 => None,
                Ok((leaf, kind)) => Some(ColumnValues::new(&self.source, group, leaf, kind)?),
                Err(held) => {
                    let name =
                        if field.is_named { field.name.clone() } else { (at + 1).to_string() };
                    let found =
                        format!("its column {name:?} holds {held}; pass ‹ignore = {name:?}›");
                    return Err(not_a_table(self.source.path(), found).into());
                }
            };
            self.values.push(values);
        }
        Ok(())
    }
}

impl Rows for Parquet {
    fn left(&self) -> Option<usize> {
        Some(self.left)
    }

    fn push_next(&mut self, table: &mut Table) -> Result<bool> {
        if self.left == 0 {
            return Ok(false);
        }
        while self.left_in_group == 0 {
            self.start_group(&table.fields)?;
        }
        (self.left, self.left_in_group) = (self.left - 1, self.left_in_group - 1);
        for (column, values) in self.values.iter_mut().enumerate() {
            let value = match values {
                Some(values) => values.next(&self.source)?,
                None => Value::Null,
            };
            let field = &mut table.fields[column];
            if let Some(spellings) = &mut field.spellings {
                spellings.push(value.to_string());
            }
            let is_categorical = field.purpose.holds_names();
            let content = match &value {
                Value::Null => Content::Missing,
                &Value::Float(number) => self.spelling.number(number),
                &Value::Integer(number) => self.spelling.number(number as f64),
                &Value::Decimal(number, _) => self.spelling.number(number),
                Value::Text(text) => self.spelling.read(text.trim(), is_categorical),
                Value::Unreadable { shown, reason } => {
                    return Err(table.refuse_value(table.len(), column, shown, *reason).into());
                }
            };
            table.push(column, content)?;
        }
        Ok(true)
    }
}
