//! `bilevel run`

use std::path::PathBuf;

use super::watch::{conclude, observer};
use crate::config::Config;
use crate::engine::{Engine, EngineName, Local};
use crate::error::{Error, Result};
use crate::experiment::{self, Finished, Start};
use crate::signals;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The same settings as a TOML file; flags win
    #[arg(long = "config", value_name = "FILE")]
    file: Option<PathBuf>,
    /// Go on with the run in this folder, to its own budget or a new --rounds
    #[arg(long, value_name = "DIR")]
    resume: Option<PathBuf>,
    #[command(flatten)]
    flags: Config,
}

pub(super) fn execute(Arguments { file, resume, flags }: Arguments) -> Result<()> {
    let (config, start) = Start::settle(flags, file.as_deref(), resume.as_deref())?;
    let solve = |engine: &dyn Engine| -> Result<Option<Finished>> {
        let begin = |setup: &_| observer(setup, signals::watch()?, engine.reports());
        let run = experiment::solve(config.clone(), start, engine, begin)?;
        Ok(engine.reports().then_some(run))
    };
    let (run, command) = match config.engine.unwrap_or_default() {
        EngineName::Local => {
            config.refuse_keys("a run in one process", |key| key != "timeout")?;
            (solve(&Local)?, "bilevel run")
        }
        #[cfg(feature = "mpi")]
        EngineName::Mpi => {
            let timeout = config.timeout.map(crate::config::duration);
            (crate::engine::cluster::together(timeout, solve)?, "bilevel run --engine mpi")
        }
        #[cfg(not(feature = "mpi"))]
        EngineName::Mpi => return Err(Error::MpiNotBuilt),
    };
    let Some(run) = run else { return Ok(()) };
    match (conclude(&run), config.out) {
        (Err(Error::Interrupted), Some(folder)) if run.is_resumable() => {
            Err(Error::Paused { command, folder })
        }
        (ended, _) => ended,
    }
}
