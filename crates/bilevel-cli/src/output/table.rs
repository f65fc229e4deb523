//! CSV files, and the columns of a record.

use std::io::{self, Write};

use bilevel::Record;
use serde_json::{Map, Value};

/// `history.csv`: one row for each record, and one column for each number that applies.
pub(super) fn write_history(file: &mut dyn Write, history: &[Record]) -> io::Result<()> {
    let columns = history.iter().take(1).flat_map(fields).map(|field| field.0);
    write(file, &columns.collect::<Vec<_>>(), history.iter().map(fields))
}

/// A row's cell is empty in a column that it lacks.
pub(crate) fn write(
    file: &mut dyn Write,
    columns: &[String],
    rows: impl Iterator<Item = Map<String, Value>>,
) -> io::Result<()> {
    let mut writer = csv::Writer::from_writer(file);
    let io_error = |error: csv::Error| match error.into_kind() {
        csv::ErrorKind::Io(cause) => cause,
        other => io::Error::other(format!("{other:?}")),
    };
    writer.write_record(columns).map_err(io_error)?;
    for row in rows {
        writer
            .write_record(columns.iter().map(|column| row.get(column).map_or(String::new(), cell)))
            .map_err(io_error)?;
    }
    writer.flush()
}

/// A record's numbers by name. One that is not finite is null.
pub(crate) fn fields(record: &Record) -> Map<String, Value> {
    match serde_json::to_value(record) {
        Ok(Value::Object(fields)) => fields,
        _ => Map::new(),
    }
}

/// A label as its file spelled it: a whole number has no decimals.
pub(super) fn number(value: f64) -> Value {
    if value as i64 as f64 == value { (value as i64).into() } else { value.into() }
}

fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        // The apostrophe keeps a spreadsheet from running the text as a formula.
        Value::String(text) if text.trim_start().starts_with(['=', '+', '-', '@']) => {
            format!("'{text}")
        }
        Value::String(text) => text.clone(),
        number => number.to_string(),
    }
}
