//! Reading settings from TOML files.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use bilevel::Topology;
use encoding_rs_io::DecodeReaderBytesBuilder;
use toml::{Table, Value};

use super::Config;
use crate::download::DataSet;
use crate::error::{Error, Result, one_line};

pub(super) const VERSION_KEY: &str = "format_version";
const FORMAT_VERSION: i64 = 1;
pub(crate) const MAX_CONFIG_BYTES: u64 = 16 << 20;
/// The names that `data` takes in place of a path.
const BUILT_IN_DATA: [&str; 2] = ["digits", "synthetic"];

/// How the name of a program's arrays ends, which a saved config has in place of a path.
pub(super) const IN_MEMORY: &str = " in memory>";

const TEXT_KEYS: [&str; 6] = ["label", "site", "ignore", "categorical", "missing", "header"];

impl Config {
    /// Reads a file. Paths in it are relative to its folder.
    pub(crate) fn read(path: &Path) -> Result<Self> {
        let table = read_table(path, MAX_CONFIG_BYTES)?;
        if table.get("solver").is_some_and(Value::is_array) {
            return Err(bad_config(path, "it lists solvers, so it is for bilevel compare"));
        }
        Self::from_table(table, path)
    }

    /// The settings in `table`, which was read from the file at `path`.
    pub(crate) fn from_table(mut table: Table, path: &Path) -> Result<Self> {
        // A position, a missing value or a yes may be written without quotes.
        for (key, value) in table.iter_mut().filter(|own| TEXT_KEYS.contains(&own.0.as_str())) {
            let values = if let Value::Array(all) = value {
                &mut all[..]
            } else {
                std::slice::from_mut(value)
            };
            for value in values {
                match value {
                    Value::Boolean(has_one) if key == "header" => {
                        *value = if *has_one { "yes" } else { "no" }.into()
                    }
                    Value::Integer(_) | Value::Float(_) => *value = value.to_string().into(),
                    _ => {}
                }
            }
        }
        for list in ["train", "validation", "test", "merge", "ignore", "categorical", "missing"] {
            if let Some(single @ Value::String(_)) = table.get_mut(list) {
                *single = Value::Array(vec![single.clone()]);
            }
        }
        let folder = path.parent().unwrap_or(Path::new(""));
        let mut config: Self =
            table.try_into().map_err(|cause| bad_config(path, one_line(&cause.to_string())))?;
        config.paths(folder).for_each(|path| *path = folder.join(&path));
        Ok(config)
    }

    /// The name of a data set to download is a path only if `folder` has something of that name.
    pub(super) fn paths(&mut self, folder: &Path) -> impl Iterator<Item = &mut PathBuf> + use<'_> {
        let is_name = |data: &Path| {
            BUILT_IN_DATA.iter().any(|name| data.as_os_str() == *name)
                || DataSet::meant_by(data, folder).is_some()
        };
        let data = self.data.as_mut().filter(|data| !is_name(data)).into_iter();
        let graph =
            if let Some(Topology::File(path)) = &mut self.topology { Some(path) } else { None };
        data.chain(&mut self.train)
            .chain(&mut self.validation)
            .chain(&mut self.test)
            .chain(graph)
            .chain(&mut self.out)
            .filter(|path| !path.to_string_lossy().ends_with(IN_MEMORY))
    }
}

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
    let text = read_text(path, max_bytes)?;
    let parsed: Table = text.parse().map_err(|cause: toml::de::Error| {
        let line = text
            .bytes()
            .take(cause.span().map_or(0, |span| span.start))
            .filter(|&byte| byte == b'\n')
            .count();
        let shown: String = text.lines().nth(line).unwrap_or_default().chars().take(60).collect();
        bad_config(path, format!("line {}, {shown:?}: {}", line + 1, one_line(cause.message())))
    })?;
    let mut table = with_plain_keys(parsed, path)?;
    match table.remove(VERSION_KEY) {
        None | Some(Value::Integer(1..=FORMAT_VERSION)) => Ok(table),
        Some(Value::Integer(found @ 1..)) => {
            Err(Error::NewerFormat { path: path.to_owned(), found, known: FORMAT_VERSION })
        }
        Some(other) => Err(bad_config(path, format!("{VERSION_KEY} = {other} is not a version"))),
    }
}

pub(crate) fn bad_config(path: &Path, reason: impl ToString) -> Error {
    Error::BadConfig { path: path.to_owned(), reason: reason.to_string() }
}
