//! A run's folder before round 1: claiming it, or going on from its checkpoints.

use std::num::NonZeroU64;

use bilevel::checkpoint::CheckpointSettings;
use bilevel::{Progress, Run};

use super::{Setup, Start};
use crate::config::Config;
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::output::{self, CHECKPOINTS, CONFIG, Folder};

/// The settings that may change when a run goes on, and those that a run compares by itself. Data and
/// graph are compared by their content, so their files may move.
const UNCOMPARED_KEYS: &[&str] = &[
    "rounds",
    "iterations",
    "checkpoint_every",
    "device",
    "data",
    "train",
    "validation",
    "test",
    "topology",
    "solver",
    "set",
    "seed",
    "batch",
    "tolerance",
    "schedule",
    "drop",
    "score_every",
];

pub(super) fn attach(
    run: &mut Run<'_>,
    setup: &mut Setup,
    folder: &Folder,
    start: Start,
    engine: &dyn Engine,
) -> Result<()> {
    let (config, text) = (&setup.config, setup.config.to_toml()?);
    let mut settings = CheckpointSettings::new(folder.path().join(CHECKPOINTS));
    settings.every = config.checkpoint_every.and_then(NonZeroU64::new);
    settings.problem_settings = config.shown_without(UNCOMPARED_KEYS)?;
    let is_periodic = settings.every.is_some();

    if start == Start::Resume {
        let resumed = run.resume(settings)?;
        if resumed.round.is_none() && folder.has_results() {
            return Err(Error::NoCheckpoint { folder: folder.path().to_owned() });
        }
        check_budget(setup, run, folder)?;
        setup.resumed_from = resumed.round;
        let refused = resumed
            .refused
            .iter()
            .map(|cause| format!("{cause}; going on from an earlier checkpoint"));
        setup.notices.extend(engine.collect(refused.collect())?);
        return if engine.reports() { folder.write_text(CONFIG, &text) } else { Ok(()) };
    }

    if engine.reports() {
        folder.claim(&text)?;
    }
    if config.checkpoint_every != Some(0) {
        run.save_checkpoints(settings)?;
    }
    if engine.reports() && config.overwrite {
        output::clear_checkpoints(folder)?;
        // Earlier results last until there are new ones, unless the run may be resumed before that.
        if is_periodic {
            output::clear_results(folder)?;
            folder.write_text(CONFIG, &text)?;
        }
    }
    Ok(())
}

/// A run cannot go back. It may be past its own old budget, since it stops only between iterations.
fn check_budget(setup: &Setup, run: &Run<'_>, folder: &Folder) -> Result<()> {
    let (now, before) =
        (&setup.config, Config::read(&folder.path().join(CONFIG)).unwrap_or_default());
    let Progress { rounds, iterations, .. } = run.progress();
    for (flag, budget, earlier, made) in [
        ("--rounds", now.rounds, before.rounds, rounds),
        ("--iterations", now.iterations, before.iterations, iterations),
    ] {
        if let Some(budget) = budget.filter(|&own| own < made && Some(own) != earlier) {
            return Err(Error::BudgetPassed { flag, budget, made });
        }
    }
    Ok(())
}
