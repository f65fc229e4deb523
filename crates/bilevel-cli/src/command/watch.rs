//! A single run on the terminal: what is said before it, during it and after it.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use bilevel::Status;
use bilevel_app::job::{CheckpointWatch, Observer, until};
use bilevel_app::settings::as_flags;
use bilevel_app::{Error, Finished, Result, Setup, text};
use indicatif::ProgressBar;

use crate::terminal;

/// Says what is about to run. The observer shows the progress, and stops once `interrupted` is raised.
pub(super) fn observer(
    setup: &Setup,
    interrupted: Arc<AtomicBool>,
    reports: bool,
) -> Result<Observer<'static>> {
    if reports {
        terminal::warn(setup.warnings());
        if !setup.settings.json {
            terminal::print(&text::describe_setup(setup))?;
        }
    }
    let budget = setup.budget;
    let bar = match budget.iterations {
        _ if !reports || setup.settings.trace => ProgressBar::hidden(),
        Some(iterations) => terminal::progress_bar(iterations, "iterations"),
        None => terminal::progress_bar(budget.rounds.unwrap_or_default(), "rounds"),
    };
    let (mut records_shown, mut checkpoints) = (0, CheckpointWatch::default());
    Ok(Box::new(move |progress| {
        bar.set_position(budget.iterations.map_or(progress.rounds, |_| progress.iterations));
        if let Some(latest) = progress.history[records_shown..].last() {
            bar.set_message(text::describe_progress(latest));
            records_shown = progress.history.len();
        }
        if let Some(warning) = checkpoints.warning(progress) {
            bar.suspend(|| terminal::warn([warning]));
        }
        until(&interrupted)
    }))
}

/// Saves and prints the results. A run that has diverged or was interrupted is then an error.
pub(super) fn conclude(run: &mut Finished) -> Result<()> {
    // Each copy of the results is attempted, whatever becomes of the other.
    let saved = run.save();
    let Finished { setup: Setup { settings, .. }, outcome, findings, .. } = &*run;
    terminal::print(&if settings.json {
        terminal::json(&run.summary())
    } else {
        text::describe_outcome(
            settings,
            outcome,
            findings,
            settings.out.as_deref().filter(|_| saved.is_ok()),
        )
    })?;
    terminal::warn(run.last_warnings());
    if let Some(hint) = run.hint().filter(|_| !settings.json) {
        terminal::note(&format!("hint: {}", as_flags(hint)));
    }
    saved?;
    match (&outcome.divergence, outcome.status) {
        (Some(divergence), _) => Err(Error::Diverged(divergence.clone())),
        (None, Status::Interrupted) => Err(Error::Interrupted),
        _ => Ok(()),
    }
}
