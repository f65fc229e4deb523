//! What a front end asks for: flags or keywords, over the settings of a file or of an earlier run.

use std::path::{Path, PathBuf};

use toml::{Table, Value};

use super::Plan;
use crate::error::{Error, Result};
use crate::problems::Supplied;
use crate::settings::{IN_MEMORY, Settings};
use crate::store::read_latest_config;
use crate::toml_file::bad_config;

/// Stands for a file's path in messages. Its folder is the current one.
const SOURCE: &str = "the settings";

#[derive(Clone, Default)]
pub struct Request {
    /// By the keys of a config file.
    pub given: Table,
    pub file: Option<PathBuf>,
    pub resume: Option<PathBuf>,
    pub supplied: Supplied,
}

impl Request {
    /// Reads what was given itself. Rows in memory have names in place of files, so that no other
    /// data is taken for them once the settings are saved.
    pub(crate) fn read<T>(&self, from_table: fn(Table, &Path) -> Result<T>) -> Result<T> {
        let mut table = self.given.clone();
        for (key, arrays) in ["train", "validation", "test"].iter().zip(&self.supplied.arrays) {
            let names = arrays.iter().map(|rows| format!("<{}{IN_MEMORY}", rows.name).into());
            table.extend(
                (!arrays.is_empty()).then(|| (key.to_string(), Value::Array(names.collect()))),
            );
        }
        from_table(table, Path::new(SOURCE))
    }

    pub fn settings(&self) -> Result<Settings> {
        self.read(Settings::from_table)
    }

    /// The plan of a single run.
    pub fn plan(&self) -> Result<Plan> {
        let flags = self.settings()?;
        let underlying = self.file.as_deref().map(Settings::read).transpose()?;
        let settings = underlying.unwrap_or_default().overridden_by(&flags)?;
        // Only the flag is checked: a saved config has the key, and must repeat its run without `out`.
        match (&self.resume, flags.checkpoint_every) {
            (Some(_), Some(0)) => Err(Error::does_not_apply("‹checkpoint_every = 0›", "‹resume›")),
            (Some(folder), _) => self.resuming(folder, settings),
            (None, Some(1..)) if settings.out.is_none() => {
                Err(Error::Missing { needed: "‹out› DIR", context: "‹checkpoint_every›" })
            }
            (None, _) => Plan::new(settings, self.supplied.clone()),
        }
    }

    fn resuming(&self, folder: &Path, flags: Settings) -> Result<Plan> {
        if flags.overwrite || flags.out.as_deref().is_some_and(|out| out != folder) {
            let what = if flags.overwrite { "‹overwrite›" } else { "‹out›" };
            return Err(Error::does_not_apply(what, "‹resume›"));
        }
        let saved = read_latest_config(folder, |path| match path.is_file() {
            true => Settings::read(path),
            false => Err(bad_config(folder, "this is not the folder of a run")),
        })?;
        let settings = saved.overridden_by(&Settings { out: Some(folder.to_owned()), ..flags })?;
        let supplied = Supplied { joins_other_work: true, ..self.supplied.clone() };
        Ok(Plan { is_resumed: true, ..Plan::new(settings, supplied)? })
    }
}
