//! Many runs side by side, from what was asked for to the saved results.

mod grid;
mod inputs;
mod pool;
mod results;
mod store;
mod sweep;

use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;

use bilevel::problem::Penalty;

pub use results::Results;

use crate::error::{Error, Result};
use crate::format::counted;
use crate::plan::{Request, Setup};
use crate::report::Trial;
use crate::settings::{InComparison, Settings};
use crate::store::Folder;
use crate::threads;
use grid::{Cell, Grid};
use inputs::Inputs;
use pool::{rehearse, run_all};
use store::Store;

pub struct Comparison {
    /// What all runs share.
    pub base: Settings,
    /// The solvers that were left out, and why.
    pub omissions: Vec<String>,
    cells: Vec<Cell>,
    inputs: Inputs,
    setups: Vec<Setup>,
    trials: Vec<OnceLock<Trial>>,
    /// The text of its `config.toml`.
    config: String,
    threads: usize,
    store: Option<Store>,
    /// The finished runs whose data could be checked by its size alone.
    unchecked: usize,
    /// What saving the results had to tell.
    pub notes: Vec<String>,
}

impl Comparison {
    /// Refuses what cannot start. Solvers that cannot run are left out, unless they were named.
    pub fn new(request: &Request) -> Result<Self> {
        let (flags, resume) = (request.read(Grid::from_table)?, request.resume.as_deref());
        let out = flags.base.out.clone();
        let mut grid = Grid::underlying(request.file.as_deref(), resume)?;
        grid.own_solvers.clone_from(&request.supplied.solvers);
        grid = grid.overridden_by(flags)?;
        if resume.is_none() && grid.has_only_auto()? && request.supplied.problem.is_none() {
            // As a single run would, but saved, since a comparison that lacks it has the other default.
            let has_penalties = grid.base.problem() == "regularization";
            grid.base.penalty = grid.base.penalty.or(has_penalties.then_some(Penalty::Shrunk));
        }
        let base = grid.base.clone();
        base.refuse("a comparison", |setting| setting.in_comparison == InComparison::Refused)?;
        match (resume, &base.out) {
            (Some(folder), _) if out.is_some_and(|out| out != folder) => {
                return Err(Error::does_not_apply("‹out›", "‹resume›"));
            }
            (None, Some(folder)) if !base.overwrite => Folder::refuse_if_taken(folder)?,
            _ => {}
        }
        let (pool, is_choice_free) = (threads::pool(base.threads)?, grid.names_no_solver());
        let (mut cells, mut omissions) = (grid.cells()?, Vec::new());
        let mut inputs = Inputs::of(&cells, request.supplied.clone());
        inputs.supplied.is_compared = true;
        let resumed =
            resume.map(|folder| Store::resume(folder, &grid, &inputs.paths)).transpose()?;
        let setups = loop {
            match pool.install(|| rehearse(&cells, &inputs)) {
                Err(Error::CannotRun { solver, cause }) if is_choice_free => {
                    omissions.push(format!("leaving out {solver}: {cause}"));
                    grid.leave_out(solver)?;
                    cells = grid.cells()?;
                }
                setups => break setups?,
            }
        };
        let mut trials = vec![OnceLock::new(); cells.len()];
        let (store, unchecked) = match (resumed, &base.out) {
            (Some(store), _) => {
                let unchecked =
                    pool.install(|| store.take_finished(&cells, &inputs, &mut trials))?;
                (Some(store), unchecked)
            }
            (None, Some(folder)) => (Some(Store::begin(folder, &grid, &inputs.paths)?), 0),
            (None, None) => (None, 0),
        };
        inputs.supplied.joins_other_work = unchecked > 0;
        let (config, threads) = (grid.to_toml()?, pool.current_num_threads());
        Ok(Self {
            base,
            omissions,
            cells,
            inputs,
            setups,
            trials,
            config,
            threads,
            store,
            unchecked,
            notes: Vec::new(),
        })
    }

    /// Those that are known before the runs.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = self.setups[0].warnings();
        warnings.extend(self.store.iter().flat_map(|store| &store.folder.notes).cloned());
        let has_users_data = !self.inputs.paths.is_empty() || self.inputs.supplied.has_data();
        if self.unchecked > 0 && has_users_data {
            warnings.push(format!(
                "for {}, an earlier bilevel saved only the size of the data; if that has changed, begin anew",
                counted(self.unchecked, "finished run")
            ));
        }
        warnings
    }

    pub fn folder(&self) -> Option<&Path> {
        self.store.as_ref().map(|store| store.folder.path())
    }

    pub fn planned(&self) -> usize {
        self.cells.len()
    }

    pub fn waiting(&self) -> Vec<usize> {
        (0..self.cells.len()).filter(|&index| self.trials[index].get().is_none()).collect()
    }

    /// Makes the waiting runs. Whatever has finished is saved, however the comparison ends.
    pub fn run(&mut self, stop: &AtomicBool, after_each: &(dyn Fn() + Sync)) -> Result<()> {
        let Self { cells, inputs, trials, store, .. } = &*self;
        let ran =
            run_all(cells, inputs, &self.waiting(), self.threads, stop, |index, data, trial| {
                after_each();
                let trial = trials[index].get_or_init(|| trial);
                store.as_ref().map_or(Ok(()), |store| store.keep(index, &cells[index], data, trial))
            });
        let saved = store.as_ref().map_or(Ok(Vec::new()), |store| store.save(&self.results()));
        self.notes = ran.and(saved)?;
        Ok(())
    }

    pub fn results(&self) -> Results<'_> {
        let warnings = [self.omissions.clone(), self.warnings(), self.notes.clone()].concat();
        Results::new(&self.cells, &self.trials, &self.setups, self.config.clone(), warnings)
    }
}
