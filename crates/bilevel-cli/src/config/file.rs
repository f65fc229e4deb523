//! Settings in TOML files: reading them, putting flags over them, and saving them.

use std::collections::BTreeMap;
use std::fs::{File, Metadata};
use std::io::Read;
use std::path::{Path, PathBuf};

use bilevel::Topology;
use encoding_rs_io::DecodeReaderBytesBuilder;
use toml::{Table, Value};

use super::{Config, shown};
use crate::download::DataSet;
use crate::error::{Error, Result, one_line};
use crate::experiment::Supplied;
use crate::output::CONFIG;

const VERSION_KEY: &str = "format_version";
const FORMAT_VERSION: i64 = 1;
pub(crate) const MAX_CONFIG_BYTES: u64 = 16 << 20;
/// The names that `data` takes in place of a path.
const BUILT_IN_DATA: [&str; 2] = ["digits", "synthetic"];

const TEXT_KEYS: [&str; 6] = ["label", "site", "ignore", "categorical", "missing", "header"];

/// A flag with the first key also replaces the file's value for the second.
const RIVALS: [(&str, &str); 6] = [
    ("rounds", "iterations"),
    ("iterations", "rounds"),
    ("data", "train"),
    ("train", "data"),
    ("test", "test_fraction"),
    ("test_fraction", "test"),
];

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

    /// These settings, with those that `flags` gives in their place.
    pub(crate) fn overridden_by(mut self, flags: &Self) -> Result<Self> {
        if flags.solver.is_some() && self.solver.is_some() && flags.solver != self.solver {
            self.set.clear();
        }
        let set = self.set.iter().chain(&flags.set).cloned().collect();
        let supplied =
            if flags.supplied.is_empty() { &self.supplied } else { &flags.supplied }.clone();
        let (mut table, flags) = (Table::try_from(self)?, Table::try_from(flags)?);
        table.retain(|key, _| {
            !RIVALS.iter().any(|&(flag, rival)| rival == key && flags.contains_key(flag))
        });
        table.extend(flags);
        let merged: Self =
            table.try_into().map_err(|cause| bad_config(Path::new("the flags"), cause))?;
        Ok(Self { set, supplied, ..merged })
    }

    /// These flags, over the settings of a file if there is one.
    pub(crate) fn over_file(self, file: Option<&Path>) -> Result<Self> {
        match file {
            Some(path) => Self::read(path)?.overridden_by(&self),
            None => Ok(self),
        }
    }

    /// These flags, over the settings of the run in `folder`.
    pub(crate) fn over_run(self, folder: &Path) -> Result<Self> {
        if self.overwrite || self.out.as_deref().is_some_and(|out| out != folder) {
            let flag = if self.overwrite { "--overwrite" } else { "--out" }.to_owned();
            return Err(Error::DoesNotApply { flag, context: "--resume".to_owned() });
        } else if !folder.join(CONFIG).is_file() {
            return Err(bad_config(folder, "this is not the folder of a run"));
        }
        let mut saved = Self::read(&folder.join(CONFIG))?;
        let Supplied { train, validation, test, .. } = &self.supplied;
        for (files, arrays) in [
            (&mut saved.train, train),
            (&mut saved.validation, validation),
            (&mut saved.test, test),
        ] {
            files.retain(|_| arrays.is_empty());
        }
        Ok(Self { out: Some(folder.to_owned()), ..saved.overridden_by(&self)? })
    }

    /// The saved settings as text, without these keys.
    pub(crate) fn shown_without(&self, keys: &[&str]) -> Result<BTreeMap<String, String>> {
        let kept = self
            .to_saved_table()?
            .into_iter()
            .filter(|(key, _)| key != VERSION_KEY && !keys.contains(&&**key));
        Ok(kept.map(|(key, value)| (key, shown(&value))).collect())
    }

    /// Refuses the first given key that `applies` rejects.
    pub(crate) fn refuse_keys(&self, context: &str, applies: impl Fn(&str) -> bool) -> Result<()> {
        match Table::try_from(self)?.keys().find(|key| !applies(key)) {
            Some(key) => Err(Error::DoesNotApply {
                flag: format!("--{}", key.replace('_', "-")),
                context: context.to_owned(),
            }),
            None => Ok(()),
        }
    }

    /// The text of a file that repeats the run from any folder.
    pub(crate) fn to_toml(&self) -> Result<String> {
        Ok(toml::to_string(&self.to_saved_table()?)?)
    }

    pub(crate) fn to_saved_table(&self) -> Result<Table> {
        let mut saved = Self {
            out: None,
            overwrite: false,
            json: false,
            threads: None,
            mirror: None,
            engine: None,
            timeout: None,
            ..self.clone()
        };
        saved
            .paths(Path::new(""))
            .for_each(|path| *path = std::path::absolute(&path).unwrap_or_else(|_| path.clone()));
        // Rows in memory cannot be saved, and their names keep other data from being taken for them.
        let Supplied { train, validation, test, .. } = &self.supplied;
        for (files, arrays) in [
            (&mut saved.train, train),
            (&mut saved.validation, validation),
            (&mut saved.test, test),
        ] {
            files.extend(arrays.iter().map(|own| format!("<{} in memory>", own.name).into()));
        }
        versioned(&saved)
    }

    /// The settings and the sizes of the files that they name, to notice a change of either.
    pub(crate) fn fingerprint(&self) -> Result<String> {
        let mut inputs = Self { out: None, ..self.clone() };
        let files = inputs
            .paths(Path::new(""))
            .filter_map(|path| path.metadata().ok())
            .filter(Metadata::is_file);
        let sizes: Vec<u64> = files.map(|file| file.len()).collect();
        Ok(format!("{}# bytes: {sizes:?}", self.to_toml()?))
    }

    /// The name of a data set to download is a path only if `folder` has something of that name.
    fn paths(&mut self, folder: &Path) -> impl Iterator<Item = &mut PathBuf> + use<'_> {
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
