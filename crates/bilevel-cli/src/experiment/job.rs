//! One run, from its settings to its saved results.

use std::ops::ControlFlow;

use bilevel::network::NetworkError;
use bilevel::{Outcome, Progress, Run};

use super::{ModelFacts, Setup, Start, prepare};
use crate::config::Config;
use crate::engine::Engine;
use crate::error::Result;
use crate::output::{self, Details, Findings, Folder, text};

pub(crate) struct Finished {
    pub(crate) setup: Setup,
    pub(crate) outcome: Outcome,
    details: Details,
    pub(crate) folder: Option<Folder>,
    /// Why the last checkpoint could not be written.
    pub(crate) unsaved: Option<String>,
    /// What cut a site's run short. The outcome is then that of its last scoring.
    pub(crate) fault: Option<NetworkError>,
}

/// Calls `begin` once nothing stands in the run's way. That gives the run's observer. The results are
/// complete only in a process that reports.
pub(crate) fn solve<O>(
    config: Config,
    start: Start,
    engine: &dyn Engine,
    begin: impl FnOnce(&Setup) -> Result<O> + Send,
) -> Result<Finished>
where
    O: FnMut(&Progress<'_>) -> ControlFlow<()>,
{
    // Inside the pool, the solver's own thread computes too, and hands out work without allocating.
    crate::threads::pool(config.threads)?.install(|| {
        if let (Start::Anew, Some(path)) = (&start, &config.out)
            && !config.overwrite
            && engine.reports()
        {
            Folder::refuse_if_taken(path)?;
        }
        let (mut setup, mut instance, mut network) = prepare(config, engine)?;
        let claim = start.claim(&mut setup, &mut network, engine)?;
        let mut run = Run::new(instance.as_problem(), network, &setup.solver, &setup.run)?;
        let folder = claim.map(|own| own.attach(&mut run, &mut setup, engine)).transpose()?;
        let (mut outcome, fault) = match run.observe_to(setup.budget, begin(&setup)?) {
            Err(bilevel::Error::Network(fault)) if engine.is_site() => {
                match run.last_scored().filter(|own| own.last.rounds > 0) {
                    Some(outcome) => (outcome, Some(fault)),
                    None => return Err(bilevel::Error::Network(fault).into()),
                }
            }
            ended => (ended?, None),
        };
        let unsaved = Vec::from_iter(run.progress().unsaved.map(ToString::to_string));
        drop(run);

        let mut details = instance.details(&outcome, &setup.config)?;
        instance.widen(&mut outcome, &setup.config);
        (details.sites, details.suspects) =
            (engine.collect(details.sites)?, engine.collect(details.suspects)?);
        if instance.as_problem().x_is_private() {
            outcome.x = engine.collect(outcome.x)?;
        }
        let unsaved = engine.collect(unsaved)?.into_iter().next();
        Ok(Finished { setup, outcome, details, folder, unsaved, fault })
    })
}

impl Finished {
    pub(crate) fn findings(&self) -> Option<Findings<'_>> {
        let ModelFacts { schema, used, .. } = self.setup.model.as_ref()?;
        Some(Findings { schema, used: used.as_ref(), y: &self.outcome.y, details: &self.details })
    }

    /// Whether it has left a checkpoint of where it stopped.
    pub(crate) fn is_resumable(&self) -> bool {
        self.unsaved.is_none() && self.setup.config.checkpoint_every != Some(0)
    }

    /// Returns what to tell the user.
    pub(crate) fn save(&self) -> Result<Vec<String>> {
        self.folder.as_ref().map_or(Ok(Vec::new()), |folder| output::save(folder, self))
    }

    /// What to warn of, beside what was known at the start.
    pub(crate) fn later_warnings(&self) -> impl Iterator<Item = String> {
        text::warning_of_rise(&self.outcome).into_iter().chain(self.unsaved.clone())
    }
}
