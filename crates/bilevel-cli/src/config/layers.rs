//! Putting flags over the settings of a file or of an earlier run, and refusing those that do not apply.

use std::path::Path;

use toml::Table;

use super::{Config, bad_config};
use crate::error::{Error, Result};
use crate::experiment::Supplied;
use crate::output::read_latest_config;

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
        }
        let mut saved = read_latest_config(folder, |path| match path.is_file() {
            true => Self::read(path),
            false => Err(bad_config(folder, "this is not the folder of a run")),
        })?;
        let Supplied { train, validation, test, .. } = &self.supplied;
        for (files, arrays) in [
            (&mut saved.train, train),
            (&mut saved.validation, validation),
            (&mut saved.test, test),
        ] {
            files.retain(|_| arrays.is_empty());
        }
        Ok(Self {
            out: Some(folder.to_owned()),
            joins_other_work: true,
            ..saved.overridden_by(&self)?
        })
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
}
