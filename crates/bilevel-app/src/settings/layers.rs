//! Putting flags over the settings of a file or of an earlier run, and refusing those that do not apply.

use std::path::Path;

use toml::Table;

use super::{Setting, Settings};
use crate::error::{Error, Result};
use crate::toml_file::convert;

impl Settings {
    /// These settings, with those that `flags` gives in their place.
    pub(crate) fn overridden_by(mut self, flags: &Self) -> Result<Self> {
        if flags.solver.is_some() && self.solver.is_some() && flags.solver != self.solver {
            self.set.clear();
        }
        self.set.extend(flags.set.clone());
        let mut table = Table::try_from(&self)?;
        table.retain(|key, _| !flags.given().any(|flag| flag.replaces == Some(key)));
        table.extend(Table::try_from(flags)?);
        Ok(Self { set: self.set, ..convert(table, Path::new("the flags"))? })
    }

    /// Refuses the first such setting that has been given.
    pub fn refuse(&self, context: &str, is_refused: impl Fn(&Setting) -> bool) -> Result<()> {
        match self.given().find(|setting| is_refused(setting)) {
            Some(setting) => Err(Error::does_not_apply(format!("‹{}›", setting.key), context)),
            None => Ok(()),
        }
    }
}
