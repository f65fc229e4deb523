//! `bilevel run`

use std::io::IsTerminal;
use std::path::PathBuf;

use bilevel_app::engine::{Engine, Local};
use bilevel_app::settings::EngineName;
use bilevel_app::{Error, Finished, Result, job};

use super::watch::{conclude, observer};
use crate::flags::{self, Flags};
use crate::signals;

#[derive(clap::Args)]
#[command(args = flags::all(|_| true))]
pub(crate) struct Arguments {
    /// The same settings as a TOML file; flags win
    #[arg(long = "config", value_name = "FILE")]
    file: Option<PathBuf>,
    /// Go on with the run in this folder, to its own budget or a new --rounds
    #[arg(long, value_name = "DIR")]
    resume: Option<PathBuf>,
    #[command(flatten)]
    flags: Flags,
}

pub(super) fn execute(Arguments { file, resume, flags }: Arguments) -> Result<()> {
    let mut request = flags.request(file, resume);
    request.supplied.is_only_printed = true;
    request.supplied.is_unwatched = !std::io::stderr().is_terminal();
    let plan = request.plan()?;
    let settings = plan.settings();
    let solve = |engine: &dyn Engine| -> Result<Option<Finished>> {
        let begin =
            |setup: &_| observer(setup, signals::watch_with(plan.stop())?, engine.reports());
        Ok(Some(job::solve(&plan, engine, &begin)?).filter(|_| engine.reports()))
    };
    let (run, command) = match settings.engine() {
        EngineName::Local => {
            settings.refuse("a run in one process", |setting| setting.key == "timeout")?;
            (solve(&Local)?, "bilevel run")
        }
        #[cfg(feature = "mpi")]
        EngineName::Mpi => {
            let timeout = settings.timeout.map(bilevel_app::settings::duration);
            (crate::cluster::together(timeout, solve)?, "bilevel run --engine mpi")
        }
        #[cfg(not(feature = "mpi"))]
        EngineName::Mpi => return Err(Error::MpiNotBuilt),
    };
    let Some(mut run) = run else { return Ok(()) };
    match (conclude(&mut run), settings.out.clone()) {
        (Err(Error::Interrupted), Some(folder)) if run.is_resumable() => {
            Err(Error::Paused { command, folder })
        }
        (ended, _) => ended,
    }
}
