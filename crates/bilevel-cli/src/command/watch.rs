//! A single run on the terminal: what is said before it, during it and after it.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bilevel::{Progress, Status};
use indicatif::ProgressBar;

use crate::error::{Error, Result};
use crate::experiment::{Finished, Setup};
use crate::output::{self, text};
use crate::terminal;

/// Says what is about to run. The observer shows the progress, and stops once `interrupted` is raised.
pub(super) fn observer(
    setup: &Setup,
    interrupted: Arc<AtomicBool>,
    reports: bool,
) -> Result<impl FnMut(&Progress<'_>) -> ControlFlow<()> + use<>> {
    if reports {
        terminal::warn(text::warnings(setup));
        if !setup.config.json {
            terminal::print(&text::describe_setup(setup))?;
        }
    }
    let budget = setup.budget;
    let bar = match budget.iterations {
        _ if !reports => ProgressBar::hidden(),
        Some(iterations) => terminal::progress_bar(iterations, "iterations"),
        None => terminal::progress_bar(budget.rounds.unwrap_or_default(), "rounds"),
    };
    let (mut records_shown, mut was_unsaved) = (0, false);
    Ok(move |progress: &Progress<'_>| {
        bar.set_position(budget.iterations.map_or(progress.rounds, |_| progress.iterations));
        if let Some(latest) = progress.history[records_shown..].last() {
            bar.set_message(text::describe_progress(latest));
            records_shown = progress.history.len();
        }
        if let Some(cause) = progress.unsaved.filter(|_| !was_unsaved) {
            bar.suspend(|| {
                terminal::warn([format!(
                    "{cause}; the run goes on, and earlier checkpoints are kept"
                )])
            });
        }
        was_unsaved = progress.unsaved.is_some();
        if interrupted.load(Ordering::Relaxed) {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    })
}

/// Saves and prints the results. A run that has diverged or was interrupted is then an error.
pub(super) fn conclude(run: &Finished) -> Result<()> {
    let Finished { setup, outcome, folder, .. } = run;
    // Each copy of the results is attempted, whatever becomes of the other.
    let saved = run.save();
    terminal::print(&if setup.config.json {
        terminal::json(&output::summary(setup, outcome))
    } else {
        text::describe_outcome(outcome, run.findings(), folder.as_ref().filter(|_| saved.is_ok()))
    })?;
    terminal::warn(run.later_warnings());
    terminal::warn(saved?);
    match (&outcome.divergence, outcome.status) {
        (Some(divergence), _) => Err(Error::Diverged(divergence.clone())),
        (None, Status::Interrupted) => Err(Error::Interrupted),
        _ => Ok(()),
    }
}
