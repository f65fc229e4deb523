//! `bilevel run`

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::atomic::Ordering;

use bilevel::{Progress, Status};

use crate::config::Config;
use crate::error::{Error, Result};
use crate::experiment::{self, Finished, Setup};
use crate::output::{self, text};
use crate::terminal;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The same settings as a TOML file; flags win
    #[arg(long = "config", value_name = "FILE")]
    file: Option<PathBuf>,
    #[command(flatten)]
    flags: Config,
}

pub(super) fn execute(Arguments { file, flags }: Arguments) -> Result<()> {
    let run = experiment::solve(flags.over_file(file.as_deref())?, begin)?;
    let Finished { setup, outcome, folder, .. } = &run;

    // Each copy of the results is attempted, whatever becomes of the other.
    let saved = run.save();
    terminal::print(&if setup.config.json {
        format!("{:#}", output::summary(setup, outcome))
    } else {
        text::describe_outcome(outcome, run.findings(), folder.as_ref().filter(|_| saved.is_ok()))
    })?;
    saved?;
    terminal::warn(text::warning_of_rise(outcome));
    match (&outcome.divergence, outcome.status) {
        (Some(divergence), _) => Err(Error::Diverged(divergence.clone())),
        (None, Status::Interrupted) => Err(Error::Interrupted),
        _ => Ok(()),
    }
}

/// Says what is about to run. The observer shows the progress, and stops at a signal.
fn begin(setup: &Setup) -> Result<impl FnMut(&Progress<'_>) -> ControlFlow<()> + use<>> {
    let (interrupted, budget) = (terminal::watch_signals()?, setup.budget);
    terminal::warn(text::warnings(setup));
    if !setup.config.json {
        terminal::print(&text::describe_setup(setup))?;
    }
    let bar = match budget.iterations {
        Some(iterations) => terminal::progress_bar(iterations, "iterations"),
        None => terminal::progress_bar(budget.rounds.unwrap_or_default(), "rounds"),
    };
    let mut records_shown = 0;
    Ok(move |progress: &Progress<'_>| {
        bar.set_position(budget.iterations.map_or(progress.rounds, |_| progress.iterations));
        if let Some(latest) = progress.history[records_shown..].last() {
            bar.set_message(text::describe_progress(latest));
            records_shown = progress.history.len();
        }
        if interrupted.load(Ordering::Relaxed) {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    })
}
