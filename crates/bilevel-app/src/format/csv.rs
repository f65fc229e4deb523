//! CSV files, and the columns of a record.

use std::io::{self, Write};

use serde_json::{Map, Value};

/// Cells by the names of their columns.
pub type Row = Map<String, Value>;

/// The first row gives the columns.
pub(crate) fn write_alike(file: &mut dyn Write, rows: impl Iterator<Item = Row>) -> io::Result<()> {
    let mut rows = rows.peekable();
    let columns: Vec<_> = rows.peek().into_iter().flat_map(Map::keys).cloned().collect();
    write(file, &columns, rows)
}

/// A row's cell is empty in a column that it lacks.
pub(crate) fn write(
    file: &mut dyn Write,
    columns: &[String],
    rows: impl Iterator<Item = Row>,
) -> io::Result<()> {
    let mut writer = Writer::new(file);
    writer.row(columns.iter().cloned())?;
    for row in rows {
        writer.row(columns.iter().map(|column| match row.get(column) {
            None | Some(Value::Null) => String::new(),
            Some(Value::String(text)) => text.clone(),
            Some(number) => number.to_string(),
        }))?;
    }
    writer.flush()
}

/// A record's numbers by name. One that is not finite is null.
pub(crate) fn fields(record: &impl serde::Serialize) -> Row {
    serde_json::to_value(record).map(into_fields).unwrap_or_default()
}

pub(crate) fn into_fields(record: Value) -> Row {
    if let Value::Object(fields) = record { fields } else { Map::new() }
}

/// Writes CSV in which no text is a formula.
pub struct Writer<W: Write>(csv::Writer<W>);

impl<W: Write> Writer<W> {
    pub fn new(file: W) -> Self {
        Self(csv::Writer::from_writer(file))
    }

    pub fn row(&mut self, cells: impl Iterator<Item = String>) -> io::Result<()> {
        self.0.write_record(cells.map(inert)).map_err(|error| match error.into_kind() {
            csv::ErrorKind::Io(cause) => cause,
            other => io::Error::other(format!("{other:?}")),
        })
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// The apostrophe keeps a spreadsheet from running the text. A number or a lone sign needs none.
fn inert(text: String) -> String {
    let is_plain = || matches!(&text[..], "+" | "-") || text.parse().is_ok_and(f64::is_finite);
    if text.trim_start().starts_with(['=', '+', '-', '@']) && !is_plain() {
        format!("'{text}")
    } else {
        text
    }
}
