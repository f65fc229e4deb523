//! One comparison, from its plan to its saved results.

use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;

use super::inputs::Inputs;
use super::pool::{Bench, rehearse, run_all};
use super::{Cell, Plan, Results, Store};
use crate::config::{MAX_CONFIG_BYTES, bad_config, read_table};
use crate::error::{Error, Result};
use crate::experiment::Setup;
use crate::output::numbers::counted;
use crate::output::{Folder, Trial, read_latest_config, text};
use crate::threads;

/// The settings that only a single run has.
pub(crate) const RUN_KEYS: &[&str] = &["engine", "timeout", "checkpoint_every"];

pub(crate) struct Comparison {
    cells: Vec<Cell>,
    inputs: Inputs,
    setups: Vec<Setup>,
    trials: Vec<OnceLock<Trial>>,
    settings: String,
    threads: NonZeroUsize,
    pub(crate) store: Option<Store>,
    /// The solvers that were left out, and why.
    pub(crate) omissions: Vec<String>,
    /// The finished runs whose data could be checked by its size alone.
    unchecked: usize,
}

impl Plan {
    /// The plan that flags go over: that of a file, or of the comparison to resume.
    pub(crate) fn underlying(file: Option<&Path>, resume: Option<&Path>) -> Result<Self> {
        let saved = |folder| {
            read_latest_config(folder, |path| {
                let table =
                    path.is_file().then(|| read_table(path, MAX_CONFIG_BYTES)).transpose()?;
                match table.filter(|own| own.get("solver").is_some_and(toml::Value::is_array)) {
                    Some(table) => Self::from_table(table, path),
                    None => Err(bad_config(folder, "this is not the folder of a comparison")),
                }
            })
        };
        match (file, resume.map(saved).transpose()?) {
            (Some(file), _) => Self::read(file),
            (None, saved) => Ok(saved.unwrap_or_default()),
        }
    }
}

impl Comparison {
    /// Refuses what cannot start. Solvers that cannot run are left out, unless they were named.
    pub(crate) fn new(mut plan: Plan, resume: Option<&Path>, out: Option<&Path>) -> Result<Self> {
        plan.base.refuse_keys("a comparison", |key| !RUN_KEYS.contains(&key))?;
        match (resume, &plan.base.out) {
            (Some(folder), _) if out.is_some_and(|out| out != folder) => {
                return Err(Error::DoesNotApply {
                    flag: "--out".to_owned(),
                    context: "--resume".to_owned(),
                });
            }
            (None, Some(folder)) if !plan.base.overwrite => Folder::refuse_if_taken(folder)?,
            _ => {}
        }
        let (pool, is_choice_free, mut omissions) =
            (threads::pool(plan.base.threads)?, plan.names_no_solver(), Vec::new());
        let inputs = Inputs::of(&plan.cells()?);
        let resumed =
            resume.map(|folder| Store::resume(folder, &plan, &inputs.paths)).transpose()?;
        let (cells, setups) = loop {
            let cells = plan.cells()?;
            match pool.install(|| rehearse(&cells, &inputs)) {
                Err(Error::CannotRun { solver, cause }) if is_choice_free => {
                    omissions.push(format!("leaving out {solver}: {cause}"));
                    plan.leave_out(solver)?;
                }
                setups => break (cells, setups?),
            }
        };
        let (settings, trials) = (plan.to_toml()?, vec![OnceLock::new(); cells.len()]);
        let threads = NonZeroUsize::new(pool.current_num_threads()).unwrap_or(NonZeroUsize::MIN);
        let (store, unchecked) = (None, 0);
        let mut own =
            Self { cells, inputs, setups, trials, settings, threads, store, omissions, unchecked };
        own.store = match (resumed, &plan.base.out) {
            (Some(store), _) => pool.install(|| own.take_finished(&store)).map(|()| Some(store))?,
            (None, Some(folder)) => Some(Store::begin(folder, &plan, &own.inputs.paths)?),
            (None, None) => None,
        };
        Ok(own)
    }

    /// Fills in the runs that have finished, if their settings and their data are still the same.
    fn take_finished(&mut self, store: &Store) -> Result<()> {
        let mut bench = Bench::new(&self.inputs);
        for (index, (cell, trial)) in self.cells.iter().zip(&mut self.trials).enumerate() {
            let Some(finished) = store.finished(index, cell)? else { continue };
            match finished.data {
                Some(data) if data != bench.data_hash(&cell.config)? => {
                    return Err(store.changed(index));
                }
                Some(_) => {}
                None => self.unchecked += 1,
            }
            *trial = finished.trial.into();
        }
        self.cells.iter_mut().for_each(|cell| cell.config.joins_other_work = self.unchecked > 0);
        Ok(())
    }

    pub(crate) fn warnings(&self) -> Vec<String> {
        let mut warnings = text::warnings(&self.setups[0]);
        warnings.extend(self.store.iter().flat_map(Store::notes).cloned());
        let has_own_data =
            !self.inputs.paths.is_empty() || !self.cells[0].config.supplied.is_empty();
        if self.unchecked > 0 && has_own_data {
            warnings.push(format!(
                "for {}, an earlier bilevel saved only the size of the data; if that has changed, begin anew",
                counted(self.unchecked, "finished run")
            ));
        }
        warnings
    }

    pub(crate) fn planned(&self) -> usize {
        self.cells.len()
    }

    pub(crate) fn waiting(&self) -> Vec<usize> {
        (0..self.cells.len()).filter(|&index| self.trials[index].get().is_none()).collect()
    }

    /// Makes the waiting runs, and returns what to tell the user. Whatever has finished is saved,
    /// however the comparison ends.
    pub(crate) fn run(
        &self,
        stop: &AtomicBool,
        after_each: impl Fn() + Sync,
    ) -> Result<Vec<String>> {
        let Self { cells, inputs, trials, store, .. } = self;
        let ran =
            run_all(cells, inputs, &self.waiting(), self.threads, stop, |index, data, trial| {
                after_each();
                let trial = trials[index].get_or_init(|| trial);
                store.as_ref().map_or(Ok(()), |store| store.keep(index, &cells[index], data, trial))
            });
        ran.and(store.as_ref().map_or(Ok(Vec::new()), |store| store.save(&self.results())))
    }

    pub(crate) fn results(&self) -> Results<'_> {
        Results::new(&self.cells, &self.trials, &self.setups, self.settings.clone())
    }
}
