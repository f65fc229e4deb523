//! What a run leaves behind: its summary, and the files of its folder.

mod findings;
mod folder;
pub(crate) mod model;
pub(crate) mod numbers;
mod summary;
pub(crate) mod suspects;
pub(crate) mod table;
pub(crate) mod text;
mod trial;

use std::path::Path;

pub(crate) use findings::{Details, Findings};
pub(crate) use folder::Folder;
pub(crate) use summary::summary;
pub(crate) use trial::Trial;

use crate::error::Result;
use crate::experiment::Finished;
use crate::report::{Report, Section, Variant};

pub(crate) const CONFIG: &str = "config.toml";
const HISTORY: &str = "history.csv";
const SUSPECTS: &str = "suspects.csv";
const SITES: &str = "site_scores.csv";
const FEATURES: &str = "feature_weights.csv";
const MODEL: &str = "model.safetensors";
pub(crate) const REPORT: &str = "report.html";
pub(crate) const SUMMARY: &str = "summary.json";

pub(crate) const CHECKPOINTS: &str = "checkpoints";

pub(crate) const RESULTS: &str = "results.csv";
pub(crate) const FINISHED: &str = "finished";

/// What a run or a comparison writes beside its settings.
const RESULT_FILES: [&str; 8] =
    [SUMMARY, MODEL, SUSPECTS, SITES, FEATURES, HISTORY, RESULTS, REPORT];

/// Writes the files in order of what it would cost to lose them.
pub(crate) fn save(folder: &Folder, run: &Finished) -> Result<()> {
    let Finished { setup, outcome, .. } = run;
    clear_results(folder)?;
    folder.write(MODEL, |file| model::write(file, setup, outcome))?;
    folder.write_text(CONFIG, &setup.config.to_toml()?)?;
    folder.write(HISTORY, |file| {
        table::write_alike(file, outcome.history.iter().map(table::fields))
    })?;
    folder.write_text(SUMMARY, &format!("{:#}\n", summary(setup, outcome)))?;
    if let Some(findings) = run.findings() {
        if !findings.details.suspects.is_empty() {
            folder.write(SUSPECTS, |file| table::write_alike(file, suspects::rows(findings)))?;
        }
        folder.write(SITES, |file| findings.write_sites(file))?;
        folder.write(FEATURES, |file| table::write_alike(file, findings.feature_rows()))?;
    }
    with_report(run, |report| report.save(folder))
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

/// Removes an earlier run's or comparison's results, so that none is taken for the next one's.
pub(crate) fn clear_results(folder: &Folder) -> Result<()> {
    if folder.path().join(FINISHED).is_dir() {
        folder.clear(FINISHED, is_run_file)?;
        // It stays if the user has put files of their own there.
        let _ = std::fs::remove_dir(folder.path().join(FINISHED));
    }
    folder.clear("", |file| RESULT_FILES.iter().any(|name| file.ends_with(name)))
}

pub(crate) fn clear_checkpoints(folder: &Folder) -> Result<()> {
    if !folder.path().join(CHECKPOINTS).is_dir() {
        return Ok(());
    }
    folder.clear(CHECKPOINTS, is_checkpoint)
}

fn is_checkpoint(path: &Path) -> bool {
    path.extension().is_some_and(|own| own == "ckpt")
}

pub(crate) fn run_file(index: usize) -> String {
    format!("{FINISHED}/run-{index}.toml")
}

fn is_run_file(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let number = name.strip_prefix("run-").and_then(|rest| rest.strip_suffix(".toml"));
    number.is_some_and(|number| number.parse::<usize>().is_ok())
}
