//! `bilevel compare`

use std::path::PathBuf;

use bilevel::setting::Positive;

use super::hidden_if;
use crate::comparison::{Comparison, Lists, Plan, RUN_KEYS};
use crate::config::Config;
use crate::error::{Error, Result};
use crate::output::numbers::counted;
use crate::{signals, terminal};

const SET_HELP: &str = "A setting of every solver that has it, or of one; repeat it for more";

#[derive(clap::Args)]
#[command(mut_args = Lists::allow)]
#[command(mut_args = |flag| hidden_if(RUN_KEYS.contains(&flag.get_id().as_str()), flag))]
#[command(mut_arg("set", |flag| flag.value_name("[SOLVER.]KEY=VALUE,...").help(SET_HELP)))]
pub(crate) struct Arguments {
    /// The same settings as a TOML file; flags win
    #[arg(long = "config", value_name = "FILE")]
    file: Option<PathBuf>,
    /// Go on with the comparison in this folder
    #[arg(long, value_name = "DIR", conflicts_with = "overwrite")]
    resume: Option<PathBuf>,
    /// Set all of each solver's step sizes to each of these in turn
    #[arg(long, value_name = "S,...", value_delimiter = ',', alias = "steps")]
    step: Vec<Positive>,
    #[command(flatten)]
    lists: Lists,
    #[command(flatten)]
    flags: Config,
}

pub(super) fn execute(Arguments { file, resume, step, lists, flags }: Arguments) -> Result<()> {
    let plan = Plan::underlying(file.as_deref(), resume.as_deref())?
        .overridden_by(Plan::from_flags(&flags, lists, &step)?)?;
    let is_json = plan.base.json;
    let comparison = Comparison::new(plan, resume.as_deref(), flags.out.as_deref())?;
    let (interrupted, waiting) = (signals::watch()?, comparison.waiting().len());
    comparison.omissions.iter().for_each(|omission| terminal::note(omission));
    terminal::warn(comparison.warnings());
    if !is_json {
        terminal::note(&format!("{waiting} of {} to do", counted(comparison.planned(), "run")));
    }

    let bar = terminal::progress_bar(waiting as u64, "runs");
    bar.tick();
    let ran = comparison.run(&interrupted, || bar.inc(1));
    drop(bar);

    let results = comparison.results();
    terminal::print(&if is_json {
        terminal::json(&results.summary())
    } else {
        results.describe()
    })?;
    terminal::warn(ran?);
    match (results.is_complete(), &comparison.store) {
        (false, Some(store)) => {
            Err(Error::Paused { command: "bilevel compare", folder: store.path().to_owned() })
        }
        (false, None) => Err(Error::Interrupted),
        (true, _) if is_json => Ok(()),
        (true, Some(store)) => {
            terminal::print(&format!("\nsaved in {}; open report.html", store.path().display()))
        }
        (true, None) => {
            terminal::print("\npass --out DIR to save the results and a report with plots")
        }
    }
}
