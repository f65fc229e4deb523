//! What a run leaves behind: its summary, and the files of its folder.

mod findings;
mod folder;
pub(crate) mod model;
pub(crate) mod names;
pub(crate) mod numbers;
mod summary;
pub(crate) mod suspects;
mod swap;
pub(crate) mod table;
pub(crate) mod text;
mod trial;

pub(crate) use findings::{Details, Findings};
pub(crate) use folder::{Folder, read_latest_config, read_result};
pub(crate) use summary::summary;
pub(crate) use swap::{Draft, PENDING, WORK};
pub(crate) use trial::Trial;

use crate::config::ProblemName;
use crate::error::Result;
use crate::experiment::{Finished, Setup};
use crate::report::{Report, Section, Variant};
use names::{CONFIG, FEATURES, HISTORY, MODEL, REPORT, SITES, SUMMARY, SUSPECTS};

/// The files that [`save`] will write, but for the figures.
pub(crate) fn result_names(setup: &Setup) -> Vec<&'static str> {
    let of_rows = setup.model.iter().flat_map(|_| [SITES, FEATURES]);
    let suspects = (setup.config.problem == Some(ProblemName::Cleaning)).then_some(SUSPECTS);
    [MODEL, HISTORY, SUMMARY, REPORT].into_iter().chain(of_rows).chain(suspects).collect()
}

/// Returns what to tell the user. The model is written first, so that a full disk may still hold it.
pub(crate) fn save(folder: &Folder, run: &Finished) -> Result<Vec<String>> {
    let Finished { setup, outcome, .. } = run;
    let config = setup.config.to_toml()?;
    if folder.is_replacing && run.is_resumable() {
        // If the results cannot be saved, resuming makes them again. If this cannot, they may yet fit.
        drop(folder.write(CONFIG, &config));
    }
    folder.publish(&config, |draft| {
        draft.write(MODEL, |file| model::write(file, setup, outcome))?;
        draft.write(HISTORY, |file| {
            table::write_alike(file, outcome.history.iter().map(table::fields))
        })?;
        draft.write_text(SUMMARY, &format!("{:#}\n", summary(setup, outcome)))?;
        if let Some(findings) = run.findings() {
            if !findings.details.suspects.is_empty() {
                draft.write(SUSPECTS, |file| table::write_alike(file, suspects::rows(findings)))?;
            }
            draft.write(SITES, |file| findings.write_sites(file))?;
            draft.write(FEATURES, |file| findings.write_features(file))?;
        }
        with_report(run, |report| report.save(draft))
    })
}

pub(crate) fn with_report<T>(
    run: &Finished,
    use_it: impl FnOnce(&Report<'_>) -> Result<T>,
) -> Result<T> {
    let (setup, trial) = (&run.setup, Trial::new(&run.setup, &run.outcome));
    let variants =
        vec![Variant { solver: setup.solver.name(), settings: &[], trials: vec![&trial] }];
    let sections = vec![Section { scenario: &[], setup, variants }];
    let (settings, findings) = (setup.config.to_toml()?, run.findings());
    use_it(&Report { command: "run", settings, missing_runs: 0, findings, sections })
}
