//! `run` and `compare` for the Python package. They take the keys of a config file, print nothing but
//! a download's progress, and leave signals alone.
//!
//! This is no public interface: it changes with that package.

mod solved;

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use bilevel::problem::LinearModel;
use serde_json::{Value, json};
use toml::Table;

pub use crate::experiment::{MakeProblem, Supplied};
pub use solved::Solved;

use crate::comparison::{Comparison, Plan};
use crate::config::{Config, bad_config};
use crate::engine::{EngineName, Local};
use crate::error::{BAD_INPUT, Error};
use crate::experiment::{self, Start};
use crate::output::model::{self, Model};

/// Stands for a file's path in messages. Its folder is the current one.
const SETTINGS: &str = "the settings";

/// Why a call failed.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct EmbedError(Error);

impl EmbedError {
    /// Whether the caller's settings or data are at fault, and not something that happened later.
    pub fn is_bad_input(&self) -> bool {
        self.0.exit_status() == BAD_INPUT
    }
}

/// Makes one run, until it ends or `stop` is raised. The key `config` names a file of more settings,
/// and `resume` the folder of a run to go on with.
pub fn solve(
    mut settings: Table,
    supplied: Supplied,
    stop: &AtomicBool,
) -> Result<Solved, EmbedError> {
    let solve = || {
        let (file, resume) =
            (take_path(&mut settings, "config")?, take_path(&mut settings, "resume")?);
        let flags = Config { supplied, ..Config::from_table(settings, Path::new(SETTINGS))? };
        let observer = |_: &bilevel::Progress<'_>| {
            if stop.load(Ordering::Relaxed) {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        };
        let (config, start) = Start::settle(flags, file.as_deref(), resume.as_deref())?;
        let is_local = config.engine != Some(EngineName::Mpi);
        config.refuse_keys("a run inside another program", |key| {
            key != "timeout" && (key != "engine" || is_local)
        })?;
        experiment::solve(config, start, &Local, |_| Ok(observer))
    };
    solve().map(Solved::new).map_err(EmbedError)
}

/// Makes a comparison, and gives its results and its report. The results have the keys `summary`,
/// `history`, `text` and `warnings`.
pub fn compare(
    mut settings: Table,
    supplied: Supplied,
    stop: &AtomicBool,
) -> Result<(Value, String), EmbedError> {
    let compare = || {
        let (file, resume) =
            (take_path(&mut settings, "config")?, take_path(&mut settings, "resume")?);
        let mut flags = Plan::from_table(settings, Path::new(SETTINGS))?;
        flags.base.supplied = supplied;
        let out = flags.base.out.clone();
        let plan = Plan::underlying(file.as_deref(), resume.as_deref())?.overridden_by(flags)?;
        let comparison = Comparison::new(plan, resume.as_deref(), out.as_deref())?;
        let mut warnings = [comparison.omissions.clone(), comparison.warnings()].concat();
        match comparison.run(stop, || ()) {
            Err(error) if error.is_unsaved() => warnings.push(error.to_string()),
            ran => warnings.extend(ran?),
        }
        let results = comparison.results();
        let history: Vec<_> = results.rows().collect();
        let facts = json!({
            "summary": results.summary(),
            "history": history,
            "text": results.describe(),
            "warnings": warnings,
        });
        Ok((facts, results.report.page()))
    };
    compare().map_err(EmbedError)
}

/// The linear model in the bytes of a `model.safetensors`.
pub fn linear_model(file: &[u8]) -> Result<LinearModel, EmbedError> {
    let path = Path::new("the model");
    match model::parse(file, path).map_err(EmbedError)? {
        Model::Linear(model) => Ok(*model),
        Model::Features(..) => Err(EmbedError(Error::BadModel {
            path: path.to_owned(),
            reason: "it is not linear".to_owned(),
        })),
    }
}

fn take_path(settings: &mut Table, key: &str) -> Result<Option<PathBuf>, Error> {
    let path = settings.remove(key).map(toml::Value::try_into);
    path.transpose().map_err(|_| bad_config(Path::new(SETTINGS), format!("{key} must be a path")))
}
