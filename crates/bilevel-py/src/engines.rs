//! A run in this process alone, on MPI ranks, or at a site.

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use bilevel::Record;
use bilevel_app::engine::{Engine, Local};
use bilevel_app::job::{self, Observer};
use bilevel_app::settings::EngineName;
use bilevel_app::site::Participant;
use bilevel_app::{Error, Request, Result};

use crate::messages::note;
use crate::results::Solved;

/// Is shown each scoring, and says whether to stop.
pub(crate) type Watch<'a> = &'a (dyn Fn(&Record) -> bool + Sync);

/// A site's federation file, name, key, and where it listens.
pub(crate) type Place = (PathBuf, String, Option<PathBuf>, Option<String>);

pub(crate) struct Control<'a> {
    pub(crate) stop: &'a Arc<AtomicBool>,
    pub(crate) watch: Watch<'a>,
    /// The round of the last scoring that has been shown. A site that goes back shows none twice.
    pub(crate) shown: std::sync::Mutex<Option<u64>>,
}

impl Control<'_> {
    fn show(&self, history: &[Record]) -> bool {
        let mut shown = self.shown.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        let new = &history[history.partition_point(|record| Some(record.rounds) <= *shown)..];
        *shown = new.last().map(|record| record.rounds).or(*shown);
        new.iter().filter(|record| (self.watch)(record)).count() > 0
    }

    fn observer(&self) -> Result<Observer<'_>> {
        Ok(Box::new(|progress| {
            if self.show(progress.history) { ControlFlow::Break(()) } else { job::until(self.stop) }
        }))
    }

    pub(crate) fn solve(&self, request: &Request) -> Result<Solved> {
        let plan = request.plan()?;
        let on = |engine: &dyn Engine| {
            let run = job::solve(&plan, engine, &|_| self.observer())?;
            self.show(&run.outcome.history);
            Ok(Solved::new(run, engine.reports()))
        };
        match plan.settings().engine() {
            EngineName::Local => {
                plan.settings()
                    .refuse("a run in one process", |setting| setting.key == "timeout")?;
                on(&Local)
            }
            #[cfg(feature = "mpi")]
            EngineName::Mpi => crate::ranks::together(on),
            #[cfg(not(feature = "mpi"))]
            EngineName::Mpi => Err(Error::MpiNotBuilt),
        }
    }

    pub(crate) fn take_part(
        &self,
        request: &Request,
        (file, name, key, listen): Place,
    ) -> Result<Solved> {
        let (site, mut solved) = (Participant::new(request, file, name, key, listen)?, None);
        site.take_part(Arc::clone(self.stop), note, &|_| self.observer(), &mut |run, _| {
            self.show(&run.outcome.history);
            solved = Some(Solved::new(run, true));
            Ok(())
        })?;
        solved.ok_or(Error::Interrupted)
    }
}
