//! Running a comparison's cells, several at a time.

use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use bilevel::{Network, Run, SettingError, Status};
use xxhash_rust::xxh3::xxh3_64;

use super::Cell;
use super::inputs::Inputs;
use crate::engine::Local;
use crate::error::{Error, Result};
use crate::plan::{Plan, Setup};
use crate::problems::Instance;
use crate::report::Trial;
use crate::settings::Settings;
use crate::{job, threads};

/// Keeps the last problem, so that the next run on the same data and graph need not load it.
pub(super) struct Bench<'a> {
    inputs: &'a Inputs,
    loaded: Option<(Settings, Setup, Box<dyn Instance>)>,
}

impl<'a> Bench<'a> {
    pub(super) fn new(inputs: &'a Inputs) -> Self {
        Self { inputs, loaded: None }
    }

    fn load(&mut self, settings: &Settings) -> Result<(&mut Setup, &mut dyn Instance)> {
        let key = Settings { solver: None, set: toml::Table::new(), ..settings.clone() };
        let (_, setup, instance) = match self.loaded.take().filter(|loaded| loaded.0 == key) {
            Some(loaded) => self.loaded.insert(loaded),
            None => {
                let plan = Plan::new(settings.clone(), self.inputs.supplied.clone())?;
                let (setup, instance, _) = plan.load(&Local)?;
                self.inputs.check_unchanged()?;
                self.loaded.insert((key, setup, instance))
            }
        };
        Ok((setup, &mut **instance))
    }

    /// A hash of the agents' rows and of the graph, however their files are named and written.
    pub(super) fn data_hash(&mut self, settings: &Settings) -> Result<String> {
        let (setup, instance) = self.load(settings)?;
        let rows = (0..setup.graph.agents()).map(|agent| instance.fingerprint(agent));
        let bytes: Vec<u8> =
            rows.chain([setup.graph.fingerprint()]).flat_map(u64::to_le_bytes).collect();
        Ok(format!("{:016x}", xxh3_64(&bytes)))
    }

    fn with_run<T>(
        &mut self,
        settings: &Settings,
        work: impl FnOnce(&Setup, Run<'_>) -> Result<T>,
    ) -> Result<T> {
        let solver = settings.to_solver(&self.inputs.supplied.solvers)?;
        let (setup, instance) = self.load(settings)?;
        setup.set_solver(solver)?;
        let mut network = Network::local(setup.graph.clone());
        if settings.secure_sums {
            network.simulate_masks();
        }
        match setup.start(instance, network) {
            Err(Error::Library(bilevel::Error::Setting(cause @ SettingError::Conflict { .. }))) => {
                Err(Error::CannotRun { solver: setup.solver.name(), cause })
            }
            run => work(setup, run?),
        }
    }
}

/// Sets up every run of the first seed, so that what cannot start is refused before anything runs.
/// Returns the set-up of each scenario.
pub(super) fn rehearse(cells: &[Cell], inputs: &Inputs) -> Result<Vec<Setup>> {
    let (mut bench, mut setups) = (Bench::new(inputs), Vec::new());
    for scenario in cells.chunk_by(|a, b| a.scenario == b.scenario) {
        for cell in scenario.iter().filter(|cell| cell.settings.seed == scenario[0].settings.seed) {
            bench.with_run(&cell.settings, |_, _| Ok(()))?;
        }
        setups.push(bench.with_run(&scenario[0].settings, |setup, _| Ok(setup.clone()))?);
    }
    Ok(setups)
}

/// Runs the `waiting` cells, and hands each one's data hash and result to `finished`. After an
/// error, or once `stop` is raised, the runs under way are given up.
///
/// Every run gets equally many threads, so that their times can be compared.
pub(super) fn run_all(
    cells: &[Cell],
    inputs: &Inputs,
    waiting: &[usize],
    threads: usize,
    stop: &AtomicBool,
    finished: impl Fn(usize, String, Trial) -> Result<()> + Sync,
) -> Result<()> {
    // A program's own problem or solver may serve only one call at a time.
    let is_serial = inputs.supplied.problem.is_some() || !inputs.supplied.solvers.is_empty();
    let workers = if is_serial { 1 } else { threads.min(cells.len()) };
    let next = AtomicUsize::new(0);
    let is_stopped = || stop.load(Ordering::Relaxed);
    let work = || {
        let mut bench = Bench::new(inputs);
        while let Some(&index) =
            waiting.get(next.fetch_add(1, Ordering::Relaxed)).filter(|_| !is_stopped())
        {
            let trial = bench.with_run(&cells[index].settings, |setup, mut run| {
                Ok(Trial::new(setup, &run.observe_to(setup.budget, |_| job::until(stop))?))
            })?;
            if trial.status != Status::Interrupted {
                finished(index, bench.data_hash(&cells[index].settings)?, trial)?;
            }
        }
        Ok(())
    };
    let worker = |_: rayon::BroadcastContext<'_>| {
        let result =
            threads::pool(NonZeroUsize::new(threads / workers)).and_then(|pool| pool.install(work));
        result.inspect_err(|_| stop.store(true, Ordering::Relaxed))
    };
    threads::pool(NonZeroUsize::new(workers))?.broadcast(worker).into_iter().collect()
}
