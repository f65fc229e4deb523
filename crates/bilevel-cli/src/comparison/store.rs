//! A comparison's folder. Each run is saved as it finishes, so that even a killed one can go on.

use std::path::Path;
use std::sync::OnceLock;

use super::{Plan, Results};
use crate::config::{bad_config, read_table, versioned};
use crate::error::{Error, Result};
use crate::output::{CONFIG, Folder, REPORT, SUMMARY, Trial};

const RESULTS: &str = "results.csv";
const FINISHED: &str = "finished";

pub(crate) struct Store {
    folder: Folder,
    is_resumed: bool,
}

impl Store {
    pub(crate) fn new(path: &Path, overwrite: bool) -> Result<Self> {
        if !overwrite && path.join(FINISHED).exists() {
            return Err(Error::Resumable { folder: path.to_owned() });
        }
        let folder = Folder::new(path, &[SUMMARY, RESULTS, REPORT, CONFIG], overwrite)?;
        Ok(Self { folder, is_resumed: false })
    }

    /// Runs are known by their numbers, so the folder must hold these very settings.
    pub(crate) fn resume(path: &Path, settings: &str) -> Result<Self> {
        let (file, refuse) = (path.join(CONFIG), |reason| Err(bad_config(path, reason)));
        if !path.join(FINISHED).is_dir() {
            return refuse("this is not the folder of a comparison");
        }
        if Plan::read(&file)?.to_toml()? != settings {
            return refuse("a comparison goes on with its own settings; give --resume alone");
        }
        Ok(Self { folder: Folder::new(path, &[], true)?, is_resumed: true })
    }

    pub(crate) fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Fills in the runs that have finished, or else claims the folder for new ones.
    pub(crate) fn begin(&self, settings: &str, trials: &mut [OnceLock<Trial>]) -> Result<()> {
        if !self.is_resumed {
            self.folder.claim(settings)?;
            self.folder.clear(FINISHED, is_run_file)?;
            return self.folder.write_text(CONFIG, settings);
        }
        for (index, trial) in trials.iter_mut().enumerate() {
            let path = self.path().join(run_file(index));
            if path.exists() {
                let read: Trial = read_table(&path, u64::MAX)?
                    .try_into()
                    .map_err(|cause: toml::de::Error| bad_config(&path, cause.message()))?;
                *trial = read.into();
            }
        }
        Ok(())
    }

    pub(crate) fn keep(&self, index: usize, trial: &Trial) -> Result<()> {
        self.folder.write_text(&run_file(index), &toml::to_string(&versioned(trial)?)?)
    }

    pub(crate) fn save(&self, results: &Results<'_>) -> Result<()> {
        self.folder.write(RESULTS, |file| results.write_csv(file))?;
        self.folder.write_text(SUMMARY, &(results.summary_json() + "\n"))?;
        results.report.save(&self.folder)
    }
}

fn run_file(index: usize) -> String {
    format!("{FINISHED}/run-{index}.toml")
}

fn is_run_file(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let number = name.strip_prefix("run-").and_then(|rest| rest.strip_suffix(".toml"));
    number.is_some_and(|number| number.parse::<usize>().is_ok())
}
