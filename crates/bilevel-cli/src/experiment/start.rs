//! A run's folder before round 1: claiming it, or going on from its checkpoints.

use std::num::NonZeroU64;
use std::path::Path;

use bilevel::checkpoint::CheckpointSettings;
use bilevel::{Network, Progress, Run};

use super::Setup;
use crate::config::Config;
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::output::names::{CHECKPOINTS, CONFIG};
use crate::output::{self, Folder};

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

pub(crate) enum Start {
    Anew,
    /// From the checkpoints in the run's folder.
    Resume,
    /// Anew if every site is to overwrite its folder or has nothing there. So one that is restarted
    /// by its first command rejoins the others, and destroys nothing.
    AsAllAgree(Folder),
}

/// A run's folder, and whether the run goes on from what is there.
pub(super) struct Claim {
    folder: Folder,
    is_resumed: bool,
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

    /// Takes the folder, and settles with the other processes how the run starts there.
    pub(super) fn claim(
        self,
        setup: &mut Setup,
        network: &mut Network,
        engine: &dyn Engine,
    ) -> Result<Option<Claim>> {
        let Some(path) = setup.config.out.clone() else { return Ok(None) };
        let open = || match engine.reports() {
            true => Folder::open(&path),
            false => Ok(Folder::of_another_rank(&path)),
        };
        let (mut folder, is_resumed) = match self {
            Self::Anew => (open()?, false),
            Self::Resume => (open()?, true),
            Self::AsAllAgree(folder) => {
                let is_anew = agree_on_beginning(setup, &folder, network)?;
                (folder, !is_anew)
            }
        };
        if engine.reports() {
            folder.protect(&setup.config.inputs(), &output::result_names(setup))?;
            match is_resumed {
                true => folder.choose_latest()?,
                false => folder.choose_new(setup.config.overwrite)?,
            }
        }
        // Ranks follow the one that reports, but each site has a folder of its own.
        if !engine.is_site() {
            let each = vec![folder.is_replacing; network.hosted().len()];
            let any = network.agree(each, |any, more| *any |= more);
            folder.is_replacing = any.map_err(bilevel::Error::from)?;
        }
        if !engine.reports() && is_resumed && !folder.is_replacing {
            folder.adopt_checkpoints(network.hosted())?;
        }
        Ok(Some(Claim { folder, is_resumed }))
    }
}

fn agree_on_beginning(
    setup: &mut Setup,
    folder: &Folder,
    network: &mut Network,
) -> bilevel::Result<bool> {
    let is_willing = setup.config.overwrite || !folder.holds_work();
    let is_anew = network.agree(vec![is_willing], |all, more| *all &= more)?;
    if setup.config.overwrite && !is_anew {
        setup
            .notices
            .push("another site goes on with the run, so --overwrite does not apply".to_owned());
    }
    setup.config.overwrite = is_anew;
    Ok(is_anew)
}

impl Claim {
    /// Makes the run save its checkpoints in the folder, after any that it goes on from.
    pub(super) fn attach(
        self,
        run: &mut Run<'_>,
        setup: &mut Setup,
        engine: &dyn Engine,
    ) -> Result<Folder> {
        let Self { mut folder, is_resumed } = self;
        let (settings, config) =
            (checkpoint_settings(&setup.config, &folder)?, setup.config.to_toml()?);
        if is_resumed {
            resume(run, setup, &folder, settings, engine).map_err(|cause| {
                match folder.is_replacing && !engine.is_site() {
                    true => cause.of_pending(folder.path()),
                    false => cause,
                }
            })?;
            if engine.reports() {
                folder.write_own(CONFIG, &config)?;
            }
        } else {
            if engine.reports() {
                folder.begin(&config, settings.every.is_some())?;
            }
            if setup.config.checkpoint_every != Some(0) {
                run.save_checkpoints(settings)?;
            }
        }
        setup.notices.append(&mut folder.notes);
        Ok(folder)
    }
}

fn checkpoint_settings(config: &Config, folder: &Folder) -> Result<CheckpointSettings> {
    let mut settings = CheckpointSettings::new(folder.home().join(CHECKPOINTS));
    settings.every = config.checkpoint_every.and_then(NonZeroU64::new);
    settings.problem_settings = config.shown_without(UNCOMPARED_KEYS)?;
    settings.problem_defaults = config.defaults.shown();
    Ok(settings)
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
    Ok(())
}

/// A run cannot go back. It may be past its own old budget, since it stops only between iterations.
fn check_budget(setup: &Setup, run: &Run<'_>, folder: &Folder) -> Result<()> {
    let (now, before) =
        (&setup.config, Config::read(&folder.home().join(CONFIG)).unwrap_or_default());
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::Local;
    use crate::experiment::prepare;

    /// The round that a stored run goes on from, if a later release has a new setting at `value`.
    fn resume_with_new_setting(name: &str, value: u64) -> Result<Option<u64>> {
        let releases = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../releases");
        let (stored, copy) =
            (releases.join("0.1.0/folders").join(name), tempfile::tempdir().unwrap());
        let inputs = releases.join("inputs").display().to_string();
        let text = std::fs::read_to_string(stored.join(CONFIG)).unwrap().replace("/study", &inputs);
        std::fs::write(copy.path().join(CONFIG), text).unwrap();
        std::fs::create_dir(copy.path().join(CHECKPOINTS)).unwrap();
        for file in std::fs::read_dir(stored.join(CHECKPOINTS)).unwrap().map(Result::unwrap) {
            std::fs::copy(file.path(), copy.path().join(CHECKPOINTS).join(file.file_name()))
                .unwrap();
        }

        let (mut setup, mut instance, network) =
            prepare(Config::default().over_run(copy.path())?, &Local)?;
        setup.config.defaults.note("patience", 3);
        let mut settings = checkpoint_settings(&setup.config, &Folder::open(copy.path())?)?;
        settings.problem_settings.insert("patience".to_owned(), value.to_string());
        let mut run = Run::new(instance.as_problem(), network, &setup.solver, &setup.run)?;
        Ok(run.resume(settings)?.round)
    }

    #[test]
    fn released_runs_go_on_after_a_setting_with_a_default_is_added() {
        for name in ["logistic", "softmax", "squared", "categories", "cleaning", "meta"] {
            assert!(resume_with_new_setting(name, 3).unwrap() > Some(0), "{name}");
            let refusal = resume_with_new_setting(name, 4).unwrap_err().to_string();
            assert!(refusal.ends_with("patience 3, but now it is 4"), "{refusal}");
        }
    }
}
