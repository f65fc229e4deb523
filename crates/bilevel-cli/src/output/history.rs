//! `history.csv`: one row for each record, and one column for each number that applies.

use std::io::{self, Write};

use bilevel::Record;
use serde_json::{Map, Value};

pub(super) fn write(file: &mut dyn Write, history: &[Record]) -> io::Result<()> {
    let mut writer = csv::Writer::from_writer(file);
    for (index, record) in history.iter().enumerate() {
        let fields = fields(record);
        if index == 0 {
            writer.write_record(fields.keys())?;
        }
        writer.write_record(fields.values().map(cell))?;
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

pub(crate) fn cell(number: &Value) -> String {
    if number.is_null() { String::new() } else { number.to_string() }
}
