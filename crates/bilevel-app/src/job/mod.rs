//! One run, from its plan to its outcome.

mod checkpoint_watch;
mod finished;
mod start;
mod trace;

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering};

use bilevel::{Progress, Status};

pub use checkpoint_watch::CheckpointWatch;
pub use finished::Finished;

use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::plan::{Plan, Setup};
use crate::report;
use crate::store::Folder;
use crate::study::Study;
use trace::Trace;

pub type Observer<'a> = Box<dyn FnMut(&Progress<'_>) -> ControlFlow<()> + 'a>;
/// Is called once nothing stands in a run's way, and gives its observer.
pub type Begin<'a, 'o> = &'a (dyn Fn(&Setup) -> Result<Observer<'o>> + Sync);

/// What an observer answers to end the run once `stop` is raised.
pub fn until(stop: &AtomicBool) -> ControlFlow<()> {
    if stop.load(Ordering::Relaxed) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
}

/// The results are complete only in a process that reports.
pub fn solve(plan: &Plan, engine: &dyn Engine, begin: Begin<'_, '_>) -> Result<Finished> {
    let is_new = !plan.is_resumed && !plan.settings.overwrite && engine.reports();
    plan.settings.out.iter().filter(|_| is_new).try_for_each(|out| Folder::refuse_if_taken(out))?;
    solve_in(None, plan, engine, begin)
}

/// A site holds its folder from before it makes contact.
pub(crate) fn solve_in(
    held: Option<Folder>,
    plan: &Plan,
    engine: &dyn Engine,
    begin: Begin<'_, '_>,
) -> Result<Finished> {
    // Inside the pool, the solver's own thread computes too, and hands out work without allocating.
    crate::threads::pool(plan.settings.threads)?.install(|| {
        let (mut setup, mut instance, mut network) = plan.load(engine)?;
        let claim = start::claim(held, plan, &setup, &mut network, engine)?;
        let mut run = setup.start(&mut *instance, network)?;
        let is_brief = plan.supplied.is_brief(&plan.settings);
        if is_brief && plan.supplied.is_unwatched && engine.processes() == 1 {
            run.score_briefly();
        }
        let mut trace = Trace::new(plan, &run.progress(), engine)?;
        let folder = claim.map(|claim| claim.attach(&mut run, &mut setup, engine)).transpose()?;
        setup.method = run.progress().method;
        let (mut observer, mut watch) = (begin(&setup)?, CheckpointWatch::default());
        let mut missed_checkpoints = Vec::new();
        let ended = run.observe_to(setup.budget, |progress: &Progress<'_>| {
            missed_checkpoints.extend(watch.warning(progress));
            trace.note(progress);
            observer(progress)
        });
        trace.note(&run.progress());
        drop(observer);
        let (mut outcome, mut fault) = match ended {
            Err(bilevel::Error::Network(fault)) if engine.is_site() => {
                match run.last_scored().filter(|outcome| outcome.last.rounds > 0) {
                    Some(outcome) => (outcome, Some(fault)),
                    None => return Err(bilevel::Error::Network(fault).into()),
                }
            }
            ended => (ended?, None),
        };
        let unsaved = Vec::from_iter(run.progress().unsaved.map(ToString::to_string));
        let network = run.into_network();

        let has_stopped = matches!(outcome.status, Status::Converged | Status::Stalled);
        let mut doubts = if has_stopped { instance.doubts(&outcome) } else { Vec::new() };
        let mut study = None;
        let is_sound =
            fault.is_none() && !matches!(outcome.status, Status::Diverged | Status::Interrupted);
        if let Some((design, model)) =
            setup.facts.design.take().filter(|_| is_sound).zip(instance.as_model())
        {
            let (done, failure) = Study::conduct(&design, model, &outcome, network, engine);
            doubts.extend(report::study::warnings(study.insert(done)));
            match failure {
                None => {}
                Some(Error::Interrupted) => outcome.status = Status::Interrupted,
                Some(Error::Library(bilevel::Error::Network(cause))) if engine.is_site() => {
                    fault = Some(cause)
                }
                // The other ranks would wait for this one.
                Some(error) if engine.processes() > 1 || Study::is_void_after(&error) => {
                    return Err(error);
                }
                Some(error) => doubts.push(format!(
                    "the model is fitted, but not all of its study is done: {error}"
                )),
            }
        }
        let known = setup.facts.warnings.len();
        let shown = study.iter().filter(|_| !(is_brief && plan.settings.json));
        let mut findings = Vec::from_iter(shown.flat_map(report::study::findings));
        findings.extend(instance.conclude(
            &mut outcome,
            &setup.settings,
            &mut setup.facts,
            engine,
        )?);
        doubts.extend(setup.facts.warnings.drain(known..));
        let mut hosted = [None, None];
        let variables =
            [(&mut outcome.x, instance.x_is_private()), (&mut outcome.y, instance.y_is_private())];
        for ((all, is_private), own) in variables.into_iter().zip(&mut hosted) {
            if is_private && engine.processes() > 1 {
                *own = Some(std::mem::replace(all, engine.collect(all.clone())?));
            }
        }
        let unsaved = engine.collect(unsaved)?.into_iter().next();
        let notes = Vec::new();
        Ok(Finished {
            setup,
            outcome,
            hosted,
            findings,
            study,
            folder,
            missed_checkpoints,
            doubts,
            unsaved,
            notes,
            fault,
        })
    })
}
