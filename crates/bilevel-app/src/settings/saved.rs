//! Settings as they are saved with results.

use std::collections::BTreeMap;
use std::fs::Metadata;
use std::path::{Path, PathBuf};

use bilevel::checkpoint::CheckpointSettings;
use toml::Table;

use super::declaration::OnResume;
use super::{SETTINGS, Setting, Settings, declaration_of, shown};
use crate::error::Result;
use crate::toml_file::{VERSION_KEY, versioned};

impl Settings {
    /// The text of a file that repeats the run from any folder.
    pub(crate) fn to_toml(&self) -> Result<String> {
        Ok(toml::to_string(&versioned(&self.saved(|_| true)?)?)?)
    }

    /// Those of the saved settings that are wanted.
    pub(crate) fn saved(&self, is_wanted: fn(&Setting) -> bool) -> Result<Table> {
        let mut saved = self.clone();
        for path in saved.paths(Path::new("")) {
            *path = std::path::absolute(&path).unwrap_or_else(|_| path.clone());
        }
        let is_kept =
            |setting: &Setting| setting.on_resume != OnResume::Unsaved && is_wanted(setting);
        let mut table = Table::try_from(saved)?;
        table.retain(|key, _| declaration_of(key).is_some_and(is_kept));
        Ok(table)
    }

    /// The same, as text.
    pub(crate) fn shown(
        &self,
        is_wanted: fn(&Setting) -> bool,
    ) -> Result<BTreeMap<String, String>> {
        Ok(self.saved(is_wanted)?.into_iter().map(|(key, value)| (key, shown(&value))).collect())
    }

    pub(crate) fn to_checkpoints(&self, folder: PathBuf) -> Result<CheckpointSettings> {
        let is_fixed = |setting: &Setting| setting.on_resume == OnResume::Fixed;
        let default =
            |setting: &Setting| Some((setting.key.to_owned(), setting.absent?.to_owned()));
        let mut checkpoints = CheckpointSettings::new(folder);
        checkpoints.every = self.checkpoint_every.and_then(std::num::NonZeroU64::new);
        checkpoints.problem_settings = self.shown(is_fixed)?;
        checkpoints.problem_defaults =
            SETTINGS.iter().filter(|setting| is_fixed(setting)).filter_map(default).collect();
        Ok(checkpoints)
    }

    /// The files and folders that they name for the run to read.
    pub(crate) fn inputs(&self) -> Vec<PathBuf> {
        Self { out: None, ..self.clone() }.paths(Path::new("")).map(|path| path.clone()).collect()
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
        let mut saved: BTreeMap<_, _> =
            fingerprint.parse::<Table>().into_iter().flatten().collect();
        saved.remove(VERSION_KEY);
        let are_equal = saved == self.saved(|_| true)?.into_iter().collect();
        Ok(are_equal && (!with_sizes || fingerprint.ends_with(&self.sizes())))
    }
}
