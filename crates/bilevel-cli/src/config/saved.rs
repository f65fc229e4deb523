//! Settings as they are saved with results.

use std::collections::BTreeMap;
use std::fs::Metadata;
use std::path::{Path, PathBuf};

use toml::Table;

use super::file::{IN_MEMORY, VERSION_KEY};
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
            files.retain(|_| arrays.is_empty());
            files.extend(arrays.iter().map(|own| format!("<{}{IN_MEMORY}", own.name).into()));
        }
        versioned(&saved)
    }

    /// The files and folders that the run reads.
    pub(crate) fn inputs(&self) -> Vec<PathBuf> {
        let mut named = Self { out: None, ..self.clone() };
        named
            .paths(Path::new(""))
            .map(|path| path.clone())
            .chain(self.other_inputs.clone())
            .collect()
    }

    /// The settings and the sizes of the files that they name, to notice a change of either.
    pub(crate) fn fingerprint(&self) -> Result<String> {
        Ok(self.to_toml()? + &self.sizes())
    }

    fn sizes(&self) -> String {
        let files = self.inputs().into_iter().filter_map(|path| path.metadata().ok());
        let sizes: Vec<u64> = files.filter(Metadata::is_file).map(|file| file.len()).collect();
        format!("# bytes: {sizes:?}")
    }

    /// Whether a fingerprint has these settings, in whatever order and format it was written.
    pub(crate) fn fits(&self, fingerprint: &str, with_sizes: bool) -> Result<bool> {
        let tables = [fingerprint.parse().unwrap_or_default(), self.to_saved_table()?];
        let [saved, own] = tables.map(|table: Table| {
            table.into_iter().filter(|own| own.0 != VERSION_KEY).collect::<BTreeMap<_, _>>()
        });
        Ok(saved == own && (!with_sizes || fingerprint.ends_with(&self.sizes())))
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
