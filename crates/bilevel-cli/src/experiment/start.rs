//! A run's folder before round 1: claiming it, or going on from its checkpoints.

use std::num::NonZeroU64;
use std::path::Path;

use bilevel::checkpoint::CheckpointSettings;
use bilevel::{Network, Progress, Run};

use super::Setup;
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

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Start {
    Anew,
    /// From the checkpoints in the run's folder.
    Resume,
    /// Anew if every site is to overwrite its folder or has nothing there. So one that is restarted
    /// by its first command rejoins the others, and destroys nothing.
    AsAllAgree,
}

impl Start {
    /// The settings under the flags: those of a file, or of the run to resume.
    pub(crate) fn settle(
        flags: Config,
        file: Option<&Path>,
        resume: Option<&Path>,
    ) -> Result<(Config, Self)> {
        // Only the flag is checked: a saved config has the key, and must repeat its run without --out.
        let (every, config) = (flags.checkpoint_every, flags.over_file(file)?);
        match (resume, every) {
            (Some(_), Some(0)) => Err(Error::DoesNotApply {
                flag: "--checkpoint-every 0".to_owned(),
                context: "--resume".to_owned(),
            }),
            (Some(folder), _) => Ok((config.over_run(folder)?, Self::Resume)),
            (None, Some(1..)) if config.out.is_none() => {
                Err(Error::Missing { needed: "--out DIR", context: "--checkpoint-every" })
            }
            (None, _) => Ok((config, Self::Anew)),
        }
    }

    pub(super) fn agree(
        self,
        setup: &mut Setup,
        folder: Option<&Folder>,
        network: &mut Network,
    ) -> bilevel::Result<Self> {
        let (Self::AsAllAgree, Some(folder)) = (self, folder) else { return Ok(self) };
        let is_willing =
            setup.config.overwrite || !(folder.has_results() || folder.has_checkpoints());
        let is_anew = network.agree(vec![is_willing], |all, more| *all &= more)?;
        if setup.config.overwrite && !is_anew {
            setup.notices.push("not all sites pass --overwrite, so the run goes on".to_owned());
        }
        setup.config.overwrite = is_anew;
        Ok(if is_anew { Self::Anew } else { Self::Resume })
    }

    pub(super) fn attach(
        self,
        run: &mut Run<'_>,
        setup: &mut Setup,
        folder: &Folder,
        engine: &dyn Engine,
    ) -> Result<()> {
        let mut settings = CheckpointSettings::new(folder.path().join(CHECKPOINTS));
        settings.every = setup.config.checkpoint_every.and_then(NonZeroU64::new);
        settings.problem_settings = setup.config.shown_without(UNCOMPARED_KEYS)?;
        match self {
            Self::Anew => begin(run, &setup.config, folder, settings, engine),
            Self::Resume | Self::AsAllAgree => resume(run, setup, folder, settings, engine),
        }
    }
}

fn begin(
    run: &mut Run<'_>,
    config: &Config,
    folder: &Folder,
    settings: CheckpointSettings,
    engine: &dyn Engine,
) -> Result<()> {
    let is_periodic = settings.every.is_some();
    if engine.reports() {
        folder.claim(&config.to_toml()?)?;
    }
    if config.checkpoint_every != Some(0) {
        run.save_checkpoints(settings)?;
    }
    if engine.reports() && config.overwrite {
        output::clear_checkpoints(folder)?;
        // Earlier results last until there are new ones, unless the run may be resumed before that.
        if is_periodic {
            output::clear_results(folder)?;
            folder.write_text(CONFIG, &config.to_toml()?)?;
        }
    }
    Ok(())
}

fn resume(
    run: &mut Run<'_>,
    setup: &mut Setup,
    folder: &Folder,
    settings: CheckpointSettings,
    engine: &dyn Engine,
) -> Result<()> {
    let resumed = run.resume(settings)?;
    if resumed.round.is_none() && folder.has_results() {
        return Err(Error::NoCheckpoint { folder: folder.path().to_owned() });
    }
    check_budget(setup, run, folder)?;
    setup.resumed_from = resumed.round;
    let refused =
        resumed.refused.iter().map(|cause| format!("{cause}; going on from an earlier checkpoint"));
    setup.notices.extend(engine.collect(refused.collect())?);
    if engine.reports() { folder.write_text(CONFIG, &setup.config.to_toml()?) } else { Ok(()) }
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
