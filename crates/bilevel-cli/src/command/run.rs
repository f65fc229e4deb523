//! `bilevel run`

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use bilevel::{Budget, Outcome, Run, Status};

use crate::config::Config;
use crate::error::{Error, Result};
use crate::experiment;
use crate::output::{self, Findings, Folder, text};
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
    let config = match file {
        Some(path) => Config::read(&path)?.overridden_by(&flags)?,
        None => flags,
    };
    // Inside the pool, the solver's own thread computes too, and hands out work without allocating.
    crate::threads::pool(config.threads)?.install(|| run(config))
}

fn run(config: Config) -> Result<()> {
    let folder =
        config.out.as_deref().map(|path| Folder::new(path, config.overwrite)).transpose()?;
    let (setup, mut instance, network) = experiment::prepare(config)?;
    let mut run = Run::new(instance.as_problem(), network, &setup.solver, &setup.run)?;
    let interrupted = terminal::watch_signals()?;
    if let Some(folder) = &folder {
        folder.claim(&setup.config.to_toml()?)?;
    }
    text::warnings(&setup)
        .iter()
        .for_each(|warning| terminal::note(&format!("warning: {warning}")));
    if !setup.config.json {
        terminal::print(&text::describe_setup(&setup))?;
    }

    let outcome = solve(&mut run, setup.budget, &interrupted)?;

    drop(run);
    let details = instance.details(&outcome)?;
    let findings = setup.model.as_ref().map(|model| Findings {
        schema: &model.schema,
        y: &outcome.y,
        details: &details,
    });

    // Each copy of the results is attempted, whatever becomes of the other.
    let saved =
        folder.as_ref().map_or(Ok(()), |folder| output::save(folder, &setup, &outcome, findings));
    terminal::print(&if setup.config.json {
        output::summary_json(&setup, &outcome)
    } else {
        text::describe_outcome(&outcome, findings, folder.as_ref().filter(|_| saved.is_ok()))
    })?;
    saved?;
    if let Some(warning) = text::warning_of_rise(&outcome).filter(|_| outcome.divergence.is_none())
    {
        terminal::note(&format!("warning: {warning}"));
    }
    match (outcome.divergence, outcome.status) {
        (Some(divergence), _) => Err(Error::Diverged(divergence)),
        (None, Status::Interrupted) => Err(Error::Interrupted),
        _ => Ok(()),
    }
}

fn solve(run: &mut Run<'_>, budget: Budget, interrupted: &AtomicBool) -> Result<Outcome> {
    let bar = match budget.iterations {
        Some(iterations) => terminal::progress_bar(iterations, "iterations"),
        None => terminal::progress_bar(budget.rounds.unwrap_or_default(), "rounds"),
    };
    let mut records_shown = 0;
    Ok(run.observe_to(budget, |progress| {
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
    })?)
}
