//! A comparison's folder. Each run is saved as it finishes, so that even a killed one can go on.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{Cell, Plan, Results};
use crate::config::{bad_config, read_table, versioned};
use crate::error::{Error, Result};
use crate::output::names::{CONFIG, REPORT, RESULTS, SUMMARY, run_file};
use crate::output::{Folder, Trial};

#[derive(Serialize, Deserialize)]
pub(super) struct Finished<T> {
    /// Its settings, and the sizes of their files.
    fingerprint: String,
    /// A hash of its agents' rows and of its graph. The first release saved none.
    pub(super) data: Option<String>,
    pub(super) trial: T,
}

pub(crate) struct Store {
    folder: Folder,
    settings: String,
}

impl Store {
    pub(super) fn begin(path: &Path, plan: &Plan, inputs: &[PathBuf]) -> Result<Self> {
        let Self { mut folder, settings } = Self::open(path, plan, inputs)?;
        folder.choose_new(plan.base.overwrite)?;
        folder.begin(&settings, true)?;
        Ok(Self { folder, settings })
    }

    /// Runs are known by their numbers, so the folder must hold these very settings.
    pub(super) fn resume(path: &Path, plan: &Plan, inputs: &[PathBuf]) -> Result<Self> {
        let mut store = Self::open(path, plan, inputs)?;
        store.folder.choose_latest()?;
        if Plan::read(&store.folder.home().join(CONFIG))?.to_toml()? != store.settings {
            return Err(bad_config(
                path,
                "a comparison goes on with its own settings, and these flags change them",
            ));
        }
        Ok(store)
    }

    fn open(path: &Path, plan: &Plan, inputs: &[PathBuf]) -> Result<Self> {
        let mut folder = Folder::open(path)?;
        folder.protect(inputs, &[RESULTS, SUMMARY, REPORT])?;
        Ok(Self { folder, settings: plan.to_toml()? })
    }

    pub(crate) fn path(&self) -> &Path {
        self.folder.path()
    }

    pub(super) fn notes(&self) -> &[String] {
        &self.folder.notes
    }

    /// The run of this number, if it has finished with the cell's settings.
    pub(super) fn finished(&self, index: usize, cell: &Cell) -> Result<Option<Finished<Trial>>> {
        let path = self.folder.home().join(run_file(index));
        if !path.exists() {
            return Ok(None);
        }
        let read: Finished<Trial> = read_table(&path, u64::MAX)?
            .try_into()
            .map_err(|cause: toml::de::Error| bad_config(&path, cause.message()))?;
        if !cell.config.fits(&read.fingerprint, read.data.is_none())? {
            return Err(self.changed(index));
        }
        Ok(Some(read))
    }

    pub(super) fn changed(&self, index: usize) -> Error {
        let path = self.folder.home().join(run_file(index));
        bad_config(&path, "the settings or the data have changed since this run")
    }

    pub(super) fn keep(
        &self,
        index: usize,
        cell: &Cell,
        data: String,
        trial: &Trial,
    ) -> Result<()> {
        let finished =
            Finished { fingerprint: cell.config.fingerprint()?, data: Some(data), trial };
        self.folder.write(&run_file(index), &toml::to_string(&versioned(&finished)?)?)
    }

    /// Returns what to tell the user. Earlier results give way only to complete ones.
    pub(super) fn save(&self, results: &Results<'_>) -> Result<Vec<String>> {
        if results.is_empty() || (self.folder.is_replacing && !results.is_complete()) {
            return Ok(Vec::new());
        }
        self.folder.publish(&self.settings, |draft| {
            draft.write(RESULTS, |file| results.write_csv(file))?;
            draft.write_text(SUMMARY, &format!("{:#}\n", results.summary()))?;
            results.report.save(draft)
        })
    }
}
