//! A comparison's folder. Each run is saved as it finishes, so that even a killed one can go on.

use std::path::Path;
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use super::{Cell, Plan, Results};
use crate::config::{bad_config, read_table, versioned};
use crate::error::{Error, Result};
use crate::output::{CONFIG, FINISHED, Folder, RESULTS, SUMMARY, Trial, clear_results, run_file};

#[derive(Serialize, Deserialize)]
struct Finished<T> {
    fingerprint: String,
    trial: T,
}

pub(crate) struct Store {
    folder: Folder,
    is_resumed: bool,
}

impl Store {
    pub(crate) fn new(path: &Path, overwrite: bool) -> Result<Self> {
        if !overwrite && path.join(FINISHED).exists() {
            return Err(Error::Resumable { what: "comparison", folder: path.to_owned() });
        }
        let folder = Folder::new(path, overwrite)?;
        Ok(Self { folder, is_resumed: false })
    }

    /// Runs are known by their numbers, so the folder must hold these very settings.
    pub(crate) fn resume(path: &Path, settings: &str) -> Result<Self> {
        if Plan::read(&path.join(CONFIG))?.to_toml()? != settings {
            return Err(bad_config(
                path,
                "a comparison goes on with its own settings, and these flags change them",
            ));
        }
        Ok(Self { folder: Folder::new(path, true)?, is_resumed: true })
    }

    pub(crate) fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Fills in the runs that have finished, or else claims the folder for new ones.
    pub(crate) fn begin(
        &self,
        settings: &str,
        cells: &[Cell],
        trials: &mut [OnceLock<Trial>],
    ) -> Result<()> {
        if !self.is_resumed {
            self.folder.claim(settings)?;
            clear_results(&self.folder)?;
            self.folder.clear(FINISHED, |_| false)?;
            return self.folder.write_text(CONFIG, settings);
        }
        for (index, trial) in trials.iter_mut().enumerate() {
            let path = self.path().join(run_file(index));
            if path.exists() {
                let read: Finished<Trial> = read_table(&path, u64::MAX)?
                    .try_into()
                    .map_err(|cause: toml::de::Error| bad_config(&path, cause.message()))?;
                if read.fingerprint != cells[index].config.fingerprint()? {
                    return Err(bad_config(
                        &path,
                        "the settings or the data have changed since this run",
                    ));
                }
                *trial = read.trial.into();
            }
        }
        Ok(())
    }

    pub(crate) fn keep(&self, index: usize, cell: &Cell, trial: &Trial) -> Result<()> {
        let finished = Finished { fingerprint: cell.config.fingerprint()?, trial };
        self.folder.write_text(&run_file(index), &toml::to_string(&versioned(&finished)?)?)
    }

    pub(crate) fn save(&self, results: &Results<'_>) -> Result<()> {
        self.folder.write(RESULTS, |file| results.write_csv(file))?;
        self.folder.write_text(SUMMARY, &format!("{:#}\n", results.summary()))?;
        results.report.save(&self.folder)
    }
}
