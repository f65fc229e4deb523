//! Settings as they are saved with results.

use std::collections::BTreeMap;
use std::fs::Metadata;
use std::path::Path;

use toml::Table;

use super::file::VERSION_KEY;
use super::{Config, shown, versioned};
use crate::error::Result;
use crate::experiment::Supplied;

impl Config {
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

    /// The saved settings as text, without these keys.
    pub(crate) fn shown_without(&self, keys: &[&str]) -> Result<BTreeMap<String, String>> {
        let kept = self
            .to_saved_table()?
            .into_iter()
            .filter(|(key, _)| key != VERSION_KEY && !keys.contains(&&**key));
        Ok(kept.map(|(key, value)| (key, shown(&value))).collect())
    }
}
