//! TOML files that start with the version of their format.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::de::DeserializeOwned;
use toml::{Table, Value};

use crate::error::{Error, Result, one_line};

pub(crate) const VERSION_KEY: &str = "format_version";
const FORMAT_VERSION: i64 = 1;
pub(crate) const MAX_CONFIG_BYTES: u64 = 16 << 20;

/// The table of `content`, with the format's version first.
pub(crate) fn versioned(content: &impl serde::Serialize) -> Result<Table> {
    let version = (VERSION_KEY.to_owned(), FORMAT_VERSION.into());
    Ok(std::iter::once(version).chain(Table::try_from(content)?).collect())
}

pub(crate) fn read_text(path: &Path, max_bytes: u64) -> Result<String> {
    let mut text = String::new();
    let file = File::open(path).map_err(|cause| bad_config(path, cause))?;
    let mut decoded = DecodeReaderBytesBuilder::new().strip_bom(true).build(file).take(max_bytes);
    if decoded.read_to_string(&mut text).map_err(|cause| bad_config(path, cause))? as u64
        == max_bytes
    {
        return Err(bad_config(path, format!("it is past the limit of {max_bytes} bytes")));
    }
    Ok(text)
}

/// A key may be spelled with dashes, like its flag.
pub(crate) fn with_plain_keys(given: Table, path: &Path) -> Result<Table> {
    let mut table = Table::new();
    for (key, value) in given {
        if table.insert(key.replace('-', "_"), value).is_some() {
            return Err(bad_config(path, format!("{key} is given twice")));
        }
    }
    Ok(table)
}

/// The file's table without its version.
pub(crate) fn read_table(path: &Path, max_bytes: u64) -> Result<Table> {
    read_versioned(path, max_bytes, FORMAT_VERSION).map(|(_, table)| table)
}

/// The version, which is 1 if the file has none, and the rest of its table.
pub(crate) fn read_versioned(path: &Path, max_bytes: u64, known: i64) -> Result<(i64, Table)> {
    let text = read_text(path, max_bytes)?;
    let parsed: Table = text.parse().map_err(|cause: toml::de::Error| {
        let before = text.bytes().take(cause.span().map_or(0, |span| span.start));
        let line = before.filter(|&byte| byte == b'\n').count();
        let shown: String = text.lines().nth(line).unwrap_or_default().chars().take(60).collect();
        bad_config(path, format!("line {}, {shown:?}: {}", line + 1, one_line(cause.message())))
    })?;
    let mut table = with_plain_keys(parsed, path)?;
    match table.remove(VERSION_KEY) {
        None => Ok((1, table)),
        Some(Value::Integer(found @ 1..)) if found <= known => Ok((found, table)),
        Some(Value::Integer(found @ 1..)) => {
            Err(Error::NewerFormat { path: path.to_owned(), found, known })
        }
        Some(other) => Err(bad_config(path, format!("{VERSION_KEY} = {other} is not a version"))),
    }
}

/// What is in `table`, which was read from the file at `path`.
pub(crate) fn convert<T: DeserializeOwned>(table: Table, path: &Path) -> Result<T> {
    table.try_into().map_err(|cause| bad_config(path, one_line(&cause.to_string())))
}

pub(crate) fn bad_config(path: &Path, reason: impl ToString) -> Error {
    Error::BadConfig { path: path.to_owned(), reason: reason.to_string() }
}
