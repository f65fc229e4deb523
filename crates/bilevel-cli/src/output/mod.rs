//! What a run leaves behind: its summary, and the files of its folder.

mod folder;
mod history;
mod model;
mod summary;
pub(crate) mod text;

use bilevel::Outcome;

pub(crate) use folder::Folder;
pub(crate) use summary::summary_json;

use crate::error::Result;
use crate::experiment::Setup;

const CONFIG: &str = "config.toml";
const HISTORY: &str = "history.csv";
const MODEL: &str = "model.safetensors";
const SUMMARY: &str = "summary.json";

pub(crate) const RUN_FILES: [&str; 4] = [SUMMARY, MODEL, HISTORY, CONFIG];

/// Writes the model first, as the costliest to lose, and the summary last, as the sign of the rest.
pub(crate) fn save(folder: &Folder, setup: &Setup, outcome: &Outcome) -> Result<()> {
    folder.write(MODEL, |file| model::write(file, setup, outcome))?;
    folder.write_text(CONFIG, &setup.config.to_toml()?)?;
    folder.write(HISTORY, |file| history::write(file, &outcome.history))?;
    folder.write_text(SUMMARY, &(summary_json(setup, outcome) + "\n"))
}
