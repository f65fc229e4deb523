//! One comparison, from its plan to its saved results.

use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;

use super::pool::{rehearse, run_all};
use super::{Cell, Plan, Results, Store};
use crate::config::bad_config;
use crate::error::{Error, Result};
use crate::experiment::Setup;
use crate::output::{CONFIG, FINISHED, Trial, text};
use crate::threads;

/// The settings that only a single run has.
pub(crate) const RUN_KEYS: &[&str] = &["engine", "timeout", "checkpoint_every"];

pub(crate) struct Comparison {
    cells: Vec<Cell>,
    setups: Vec<Setup>,
    trials: Vec<OnceLock<Trial>>,
    settings: String,
    threads: NonZeroUsize,
    pub(crate) store: Option<Store>,
    /// The solvers that were left out, and why.
    pub(crate) omissions: Vec<String>,
}

impl Plan {
    /// The plan that flags go over: that of a file, or of the comparison to resume.
    pub(crate) fn underlying(file: Option<&Path>, resume: Option<&Path>) -> Result<Self> {
        match (file, resume) {
            (_, Some(folder)) if !folder.join(FINISHED).is_dir() => {
                Err(bad_config(folder, "this is not the folder of a comparison"))
            }
            (Some(file), _) => Self::read(file),
            (None, Some(folder)) => Self::read(&folder.join(CONFIG)),
            (None, None) => Ok(Self::default()),
        }
    }
}

impl Comparison {
    /// Refuses what cannot start. Solvers that cannot run are left out, unless they were named.
    pub(crate) fn new(mut plan: Plan, resume: Option<&Path>, out: Option<&Path>) -> Result<Self> {
        plan.base.refuse_keys("a comparison", |key| !RUN_KEYS.contains(&key))?;
        let store = match resume {
            Some(folder) if out.is_some_and(|out| out != folder) => {
                return Err(Error::DoesNotApply {
                    flag: "--out".to_owned(),
                    context: "--resume".to_owned(),
                });
            }
            Some(folder) => Some(Store::resume(folder, &plan.to_toml()?)?),
            None => plan
                .base
                .out
                .as_deref()
                .map(|folder| Store::new(folder, plan.base.overwrite))
                .transpose()?,
        };
        let (pool, is_choice_free, mut omissions) =
            (threads::pool(plan.base.threads)?, plan.names_no_solver(), Vec::new());
        let (cells, setups) = loop {
            let cells = plan.cells()?;
            match pool.install(|| rehearse(&cells)) {
                Err(Error::CannotRun { solver, cause }) if is_choice_free => {
                    omissions.push(format!("leaving out {solver}: {cause}"));
                    plan.leave_out(solver)?;
                }
                setups => break (cells, setups?),
            }
        };
        let (settings, mut trials) = (plan.to_toml()?, vec![OnceLock::new(); cells.len()]);
        if let Some(store) = &store {
            store.begin(&settings, &cells, &mut trials)?;
        }
        let threads = NonZeroUsize::new(pool.current_num_threads()).unwrap_or(NonZeroUsize::MIN);
        Ok(Self { cells, setups, trials, settings, threads, store, omissions })
    }

    pub(crate) fn warnings(&self) -> Vec<String> {
        text::warnings(&self.setups[0])
    }

    pub(crate) fn planned(&self) -> usize {
        self.cells.len()
    }

    pub(crate) fn waiting(&self) -> Vec<usize> {
        (0..self.cells.len()).filter(|&index| self.trials[index].get().is_none()).collect()
    }

    /// Makes the waiting runs. Whatever has finished is saved, however the comparison ends.
    pub(crate) fn run(&self, stop: &AtomicBool, after_each: impl Fn() + Sync) -> Result<()> {
        let ran = run_all(&self.cells, &self.waiting(), self.threads, stop, |index, trial| {
            after_each();
            let trial = self.trials[index].get_or_init(|| trial);
            self.store.as_ref().map_or(Ok(()), |store| store.keep(index, &self.cells[index], trial))
        });
        ran.and(self.store.as_ref().map_or(Ok(()), |store| store.save(&self.results())))
    }

    pub(crate) fn results(&self) -> Results<'_> {
        Results::new(&self.cells, &self.trials, &self.setups, self.settings.clone())
    }
}
