//! What a run leaves behind: its summary, and the files of its folder.

mod folder;
pub(crate) mod model;
mod summary;
pub(crate) mod suspects;
pub(crate) mod table;
pub(crate) mod text;
mod trial;

use std::path::Path;

use bilevel::Outcome;
use bilevel::problem::Suspect;

pub(crate) use folder::Folder;
pub(crate) use summary::summary_json;
pub(crate) use trial::Trial;

use crate::error::Result;
use crate::experiment::Setup;
use crate::report::{Report, Section, Variant};

pub(crate) const CONFIG: &str = "config.toml";
const HISTORY: &str = "history.csv";
const SUSPECTS: &str = "suspects.csv";
const MODEL: &str = "model.safetensors";
pub(crate) const REPORT: &str = "report.html";
pub(crate) const SUMMARY: &str = "summary.json";

pub(crate) const RESULTS: &str = "results.csv";
pub(crate) const FINISHED: &str = "finished";

/// What a run or a comparison writes beside its settings.
const RESULT_FILES: [&str; 6] = [SUMMARY, MODEL, SUSPECTS, HISTORY, RESULTS, REPORT];

/// Writes the files in order of what it would cost to lose them.
pub(crate) fn save(
    folder: &Folder,
    setup: &Setup,
    outcome: &Outcome,
    suspects: &[Suspect],
) -> Result<()> {
    clear_results(folder)?;
    folder.write(MODEL, |file| model::write(file, setup, outcome))?;
    let settings = setup.config.to_toml()?;
    folder.write_text(CONFIG, &settings)?;
    folder.write(HISTORY, |file| table::write_history(file, &outcome.history))?;
    folder.write_text(SUMMARY, &(summary_json(setup, outcome) + "\n"))?;

    if !suspects.is_empty() {
        folder.write(SUSPECTS, |file| suspects::write(file, suspects))?;
    }

    let trial = Trial::new(setup, outcome);
    let variants =
        vec![Variant { solver: setup.solver.name(), settings: &[], trials: vec![&trial] }];
    let sections = vec![Section { scenario: &[], setup, variants }];
    Report { command: "run", settings, missing_runs: 0, suspects, sections }.save(folder)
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

pub(crate) fn run_file(index: usize) -> String {
    format!("{FINISHED}/run-{index}.toml")
}

fn is_run_file(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let number = name.strip_prefix("run-").and_then(|rest| rest.strip_suffix(".toml"));
    number.is_some_and(|number| number.parse::<usize>().is_ok())
}
