//! One run, from its settings to its saved results.

use std::ops::ControlFlow;

use bilevel::{Outcome, Progress, Run};

use super::{Setup, prepare};
use crate::config::Config;
use crate::error::Result;
use crate::output::{self, Details, Findings, Folder};

pub(crate) struct Finished {
    pub(crate) setup: Setup,
    pub(crate) outcome: Outcome,
    details: Details,
    pub(crate) folder: Option<Folder>,
}

/// Calls `begin` once nothing stands in the run's way. That gives the run's observer.
pub(crate) fn solve<O>(
    config: Config,
    begin: impl FnOnce(&Setup) -> Result<O> + Send,
) -> Result<Finished>
where
    O: FnMut(&Progress<'_>) -> ControlFlow<()>,
{
    // Inside the pool, the solver's own thread computes too, and hands out work without allocating.
    crate::threads::pool(config.threads)?.install(|| {
        let folder =
            config.out.as_deref().map(|path| Folder::new(path, config.overwrite)).transpose()?;
        let (setup, mut instance, network) = prepare(config)?;
        let mut run = Run::new(instance.as_problem(), network, &setup.solver, &setup.run)?;
        if let Some(folder) = &folder {
            folder.claim(&setup.config.to_toml()?)?;
        }
        let outcome = run.observe_to(setup.budget, begin(&setup)?)?;
        drop(run);
        Ok(Finished { details: instance.details(&outcome)?, setup, outcome, folder })
    })
}

impl Finished {
    pub(crate) fn findings(&self) -> Option<Findings<'_>> {
        let schema = &self.setup.model.as_ref()?.schema;
        Some(Findings { schema, y: &self.outcome.y, details: &self.details })
    }

    pub(crate) fn save(&self) -> Result<()> {
        self.folder.as_ref().map_or(Ok(()), |folder| output::save(folder, self))
    }
}
