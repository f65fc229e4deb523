//! What a run leaves behind: its summary, and the files of its folder.

mod folder;
mod model;
mod summary;
pub(crate) mod table;
pub(crate) mod text;
mod trial;

use bilevel::Outcome;

pub(crate) use folder::Folder;
pub(crate) use summary::summary_json;
pub(crate) use trial::Trial;

use crate::error::Result;
use crate::experiment::Setup;
use crate::report::{Report, Section, Variant};

pub(crate) const CONFIG: &str = "config.toml";
const HISTORY: &str = "history.csv";
const MODEL: &str = "model.safetensors";
pub(crate) const REPORT: &str = "report.html";
pub(crate) const SUMMARY: &str = "summary.json";

pub(crate) const RUN_FILES: [&str; 5] = [SUMMARY, MODEL, HISTORY, REPORT, CONFIG];

/// Writes the files in order of what it would cost to lose them.
pub(crate) fn save(folder: &Folder, setup: &Setup, outcome: &Outcome) -> Result<()> {
    folder.write(MODEL, |file| model::write(file, setup, outcome))?;
    let settings = setup.config.to_toml()?;
    folder.write_text(CONFIG, &settings)?;
    folder.write(HISTORY, |file| table::write_history(file, &outcome.history))?;
    folder.write_text(SUMMARY, &(summary_json(setup, outcome) + "\n"))?;

    let trial = Trial::new(setup, outcome);
    let variants =
        vec![Variant { solver: setup.solver.name(), settings: &[], trials: vec![&trial] }];
    let sections = vec![Section { scenario: &[], setup, variants }];
    Report { command: "run", settings, missing_runs: 0, sections }.save(folder)
}
