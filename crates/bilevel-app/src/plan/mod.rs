//! From what a front end asks for to a checked plan, and from that to a problem with its data.

mod request;
mod setup;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use bilevel::data::{Allow, Folds, Rehearsal};
use bilevel::{Network, Solver};
use itertools::Itertools;

pub use request::Request;
pub use setup::Setup;

use crate::engine::{Engine, Local};
use crate::error::{Error, Result};
use crate::problems::{Definition, Instance, Loader, Supplied, rehearse};
use crate::settings::{Setting, Settings};

/// Settings whose solver exists and whose problem takes them. No data has been read yet.
#[derive(Clone)]
pub struct Plan {
    pub(crate) settings: Settings,
    pub(crate) supplied: Supplied,
    pub(crate) is_resumed: bool,
    solver: Solver,
    problem: &'static Definition,
}

impl Plan {
    pub(crate) fn new(settings: Settings, supplied: Supplied) -> Result<Self> {
        let (solver, problem) =
            (settings.to_solver(&supplied.solvers)?, Definition::of(&settings, &supplied)?);
        if !settings.secure_sums && supplied.party.is_none() {
            let is_a_guard =
                |setting: &Setting| matches!(setting.key, "min_rows" | "min_count" | "allow");
            settings.refuse("a run without ‹secure_sums›", is_a_guard)?;
        }
        let is_masked = settings.secure_sums && settings.agents != Some(2);
        if settings.folds == Some(Folds::Sites)
            && is_masked
            && !settings.allow.contains(&Allow::SiteTotals)
        {
            let context = "‹folds = site› under masks, since the totals with and without a site show its part";
            return Err(Error::Missing {
                needed: "every site's ‹allow = site-totals›", context
            });
        }
        Ok(Self { settings, supplied, is_resumed: false, solver, problem })
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Raising it ends the fits that a run makes beside its own.
    pub fn stop(&self) -> Arc<AtomicBool> {
        Arc::clone(&self.supplied.stop)
    }

    /// A site's set-up by itself, if it has a file of its own.
    pub(crate) fn rehearse(&self) -> Result<Option<Rehearsal>> {
        rehearse(&mut Loader::new(&self.settings, &self.supplied, &Local))
    }

    /// Loads the data, and makes every choice that the settings have left open.
    pub(crate) fn load(&self, engine: &dyn Engine) -> Result<(Setup, Box<dyn Instance>, Network)> {
        let Self { settings: given, supplied, problem, .. } = self;
        let mut loader = Loader::new(given, supplied, engine);
        let (instance, network) = (problem.load)(&mut loader)?;
        let Loader { chosen: mut settings, facts, notices, own_rows, .. } = loader;
        (settings.problem, settings.seed) = (Some(problem.name.to_owned()), Some(given.seed()));
        let budget = settings.to_budget();
        (settings.rounds, settings.iterations) = (budget.rounds, budget.iterations);
        let source = match (&settings.data, &settings.train[..]) {
            _ if supplied.problem.is_some() || !supplied.arrays[0].is_empty() => "in memory".into(),
            (None, [path]) if engine.is_site() => {
                format!("{} and the other sites' files", path.display())
            }
            (Some(path), _) | (None, [path]) => path.display().to_string(),
            (None, []) => "none".into(),
            (None, files) => format!("{} files", files.len()),
        };
        let mut setup = Setup {
            settings,
            solver: Solver::default(),
            method: None,
            budget,
            graph: network.graph().clone(),
            source,
            is_repeatable: !supplied.has_data(),
            facts,
            notices: engine.collect(notices)?.into_iter().unique().collect(),
            own_rows,
            resumed_from: None,
        };
        setup.set_solver(self.solver.clone())?;
        Ok((setup, instance, network))
    }
}
