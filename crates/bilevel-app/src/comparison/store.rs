//! A comparison's folder. Each run is saved as it finishes, so that even a killed one can go on.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use itertools::izip;
use serde::{Deserialize, Serialize};

use super::{Cell, Grid, Inputs, Results, pool::Bench};
use crate::error::Result;
use crate::report::Trial;
use crate::store::Folder;
use crate::store::names::{CONFIG, REPORT, RESULTS, SUMMARY, run_file};
use crate::toml_file::{bad_config, convert, read_table, versioned};

#[derive(Serialize, Deserialize)]
struct Finished<T> {
    /// Its settings, and the sizes of their files.
    fingerprint: String,
    /// A hash of its agents' rows and of its graph. The first release saved none.
    data: Option<String>,
    trial: T,
}

pub(super) struct Store {
    pub(super) folder: Folder,
}

impl Store {
    pub(super) fn begin(path: &Path, grid: &Grid, inputs: &[PathBuf]) -> Result<Self> {
        let mut folder = open(path, inputs)?;
        folder.choose_new(grid.base.overwrite)?;
        folder.begin(&grid.to_toml()?, true)?;
        Ok(Self { folder })
    }

    /// Runs are known by their numbers, so the folder must hold these very settings.
    pub(super) fn resume(path: &Path, grid: &Grid, inputs: &[PathBuf]) -> Result<Self> {
        let mut folder = open(path, inputs)?;
        folder.choose_latest()?;
        let mut saved = Grid::read(&folder.home().join(CONFIG))?;
        saved.own_solvers.clone_from(&grid.own_solvers);
        if saved.to_toml()? != grid.to_toml()? {
            let reason = "a comparison goes on with its own settings, and these flags change them";
            return Err(bad_config(path, reason));
        }
        Ok(Self { folder })
    }

    /// Fills in the runs that have finished, if their settings and their data are still the same.
    /// Returns how many have data that could be checked by its size alone.
    pub(super) fn take_finished(
        &self,
        cells: &[Cell],
        inputs: &Inputs,
        trials: &mut [OnceLock<Trial>],
    ) -> Result<usize> {
        let (mut bench, mut unchecked) = (Bench::new(inputs), 0);
        let paths = (0..).map(|index| self.folder.home().join(run_file(index)));
        for (Cell { settings, .. }, slot, path) in
            izip!(cells, trials, paths).filter(|run| run.2.exists())
        {
            let Finished::<Trial> { fingerprint, data, trial } =
                convert(read_table(&path, u64::MAX)?, &path)?;
            let fits = settings.fits(&fingerprint, data.is_none())?;
            if !fits || (data.is_some() && data != Some(bench.data_hash(settings)?)) {
                return Err(bad_config(
                    &path,
                    "the settings or the data have changed since this run",
                ));
            }
            unchecked += usize::from(data.is_none());
            *slot = trial.into();
        }
        Ok(unchecked)
    }

    pub(super) fn keep(
        &self,
        index: usize,
        cell: &Cell,
        data: String,
        trial: &Trial,
    ) -> Result<()> {
        let finished =
            Finished { fingerprint: cell.settings.fingerprint()?, data: Some(data), trial };
        self.folder.write(&run_file(index), &toml::to_string(&versioned(&finished)?)?)
    }

    /// Returns what to tell the user. Earlier results give way only to complete ones.
    pub(super) fn save(&self, results: &Results<'_>) -> Result<Vec<String>> {
        if results.is_empty() || (self.folder.is_replacing && !results.is_complete()) {
            return Ok(Vec::new());
        }
        self.folder.publish(&results.report.settings, |draft| {
            draft.write(RESULTS, |file| results.write_csv(file))?;
            draft.write_text(SUMMARY, &format!("{:#}\n", results.summary()))?;
            results.report.save(draft)
        })
    }
}

fn open(path: &Path, inputs: &[PathBuf]) -> Result<Folder> {
    let mut folder = Folder::open(path)?;
    folder.protect(inputs, &[RESULTS, SUMMARY, REPORT])?;
    Ok(folder)
}
