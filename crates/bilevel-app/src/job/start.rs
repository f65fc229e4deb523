//! A run's folder before round 1: claiming it, or going on from its checkpoints.

use bilevel::checkpoint::CheckpointSettings;
use bilevel::network::Topic;
use bilevel::{Network, Progress, Run};

use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::plan::{Plan, Setup};
use crate::seat::{OWN_ROWS, Seat};
use crate::settings::Settings;
use crate::store::names::{CHECKPOINTS, CONFIG, HISTORY, MODEL, REPORT, SUMMARY};
use crate::store::{Folder, of_pending};

/// A run's folder, and whether the run goes on from what is there.
pub(super) struct Claim {
    folder: Folder,
    is_resumed: bool,
}

/// Takes the folder, and settles with the other processes how the run starts there.
pub(super) fn claim(
    held: Option<Folder>,
    plan: &Plan,
    setup: &Setup,
    network: &mut Network,
    engine: &dyn Engine,
) -> Result<Option<Claim>> {
    let Some(path) = &plan.settings.out else { return Ok(None) };
    let (mut is_resumed, mut overwrite) = (plan.is_resumed, plan.settings.overwrite);
    let mut folder = match held {
        Some(mut folder) => {
            is_resumed = !engine.seat().is_some_and(Seat::is_anew);
            if overwrite && is_resumed {
                folder.notes.push(
                    "another site goes on with the run, so ‹overwrite› does not apply".into(),
                );
            }
            overwrite = !is_resumed;
            folder
        }
        None if engine.reports() => Folder::open(path)?,
        None => Folder::of_another_rank(path),
    };
    if engine.reports() {
        let inputs = [setup.settings.inputs(), plan.supplied.other_inputs.clone()].concat();
        let written = [&[MODEL, HISTORY, SUMMARY, REPORT], &*setup.facts.files].concat();
        folder.protect(&inputs, &written)?;
        match is_resumed {
            true => folder.choose_latest()?,
            false => folder.choose_new(overwrite)?,
        }
    }
    // Ranks follow the one that reports, but each site has a folder of its own.
    if !engine.is_site() {
        let each = vec![folder.is_replacing; network.hosted().len()];
        folder.is_replacing =
            network.announce(Topic::Progress, "replaces earlier results", each, |any, more| {
                *any |= more
            })?;
    }
    if !engine.reports() && is_resumed && !folder.is_replacing {
        folder.adopt_checkpoints(network.hosted())?;
    }
    Ok(Some(Claim { folder, is_resumed }))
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
        let mut settings = setup.settings.to_checkpoints(folder.home().join(CHECKPOINTS))?;
        settings
            .problem_settings
            .extend(setup.own_rows.clone().map(|rows| (OWN_ROWS.to_owned(), rows)));
        let config = setup.settings.to_toml()?;
        if is_resumed {
            resume(run, setup, &folder, settings, engine).map_err(|cause| {
                match folder.is_replacing && !engine.is_site() {
                    true => of_pending(cause, folder.path()),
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
            if setup.settings.checkpoint_every != Some(0) {
                run.save_checkpoints(settings)?;
            }
        }
        setup.notices.append(&mut folder.notes);
        Ok(folder)
    }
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
        (&setup.settings, Settings::read(&folder.home().join(CONFIG)).unwrap_or_default());
    let Progress { rounds, iterations, .. } = run.progress();
    for (key, budget, earlier, made) in [
        ("rounds", now.rounds, before.rounds, rounds),
        ("iterations", now.iterations, before.iterations, iterations),
    ] {
        if let Some(budget) = budget.filter(|&budget| budget < made && Some(budget) != earlier) {
            return Err(Error::BudgetPassed { key, budget, made });
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;
    use crate::Request;
    use crate::engine::Local;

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

        let request = Request { resume: Some(copy.path().into()), ..Request::default() };
        let (setup, mut instance, network) = request.plan()?.load(&Local)?;
        let mut settings = setup.settings.to_checkpoints(copy.path().join(CHECKPOINTS))?;
        settings.problem_defaults.insert("patience".to_owned(), 3.to_string());
        settings.problem_settings.insert("patience".to_owned(), value.to_string());
        Ok(setup.start(&mut *instance, network)?.resume(settings)?.round)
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
