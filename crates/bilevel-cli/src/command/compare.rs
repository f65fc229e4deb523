//! `bilevel compare`

use std::path::PathBuf;

use bilevel::Solver;
use bilevel::setting::Positive;
use bilevel_app::comparison::Comparison;
use bilevel_app::format::counted;
use bilevel_app::settings::{InComparison, declaration_of, typed};
use bilevel_app::{Error, Result};
use clap::{Arg, ArgAction};
use itertools::Itertools;
use toml::{Table, Value};

use crate::flags::{self, Flags};
use crate::{signals, terminal};

const SET_HELP: &str = "A setting of every solver that has it, or of one; repeat it for more";

#[derive(clap::Args)]
#[command(args = flags::all(|setting| setting.in_comparison != InComparison::Refused).map(with_lists))]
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
    flags: Flags,
}

/// Lets a flag of `run` be repeated, or given values with commas between them.
fn with_lists(flag: Arg) -> Arg {
    let Some(setting) = declaration_of(flag.get_id().as_str()) else { return flag };
    let list = flag.clone().action(ArgAction::Append).value_delimiter(',');
    let list = list.value_name(format!("{},...", setting.value));
    let solvers = Solver::NAMES.join(", ");
    match (setting.key, setting.in_comparison) {
        ("set", _) => flag.value_name("[SOLVER.]KEY=VALUE,...").help(SET_HELP),
        ("solver", _) => list.alias("solvers").help(
            solvers
                + " [default: every one that can run, but for the three that auto chooses among]",
        ),
        ("seed", _) => list.alias("seeds"),
        (_, InComparison::List(_)) => list,
        _ => flag,
    }
}

/// Each `--set [SOLVER.]KEY=VALUE,...` as a file's `[set]` has it. A repeated key adds to its list.
fn sweeps(assignments: impl Iterator<Item = (String, Value)>) -> Vec<(String, Value)> {
    let lists = assignments.flat_map(|(key, value)| match value {
        Value::String(list) => list.split(',').map(|text| (key.clone(), typed(text))).collect(),
        single => vec![(key, single)],
    });
    let mut set = Table::new();
    for (key, values) in lists.into_group_map().into_iter().sorted_by(|a, b| a.0.cmp(&b.0)) {
        let Some((solver, key)) = key.split_once('.') else {
            set.insert(key, values.into());
            continue;
        };
        if let Value::Table(of_solver) = set.entry(solver).or_insert(Table::new().into()) {
            of_solver.insert(key.into(), values.into());
        }
    }
    set.into_iter().collect()
}

pub(super) fn execute(Arguments { file, resume, step, mut flags }: Arguments) -> Result<()> {
    let steps = step.iter().map(|step| ("step".to_owned(), step.get().into()));
    flags.set = sweeps(flags.set.into_iter().chain(steps));
    let mut comparison = Comparison::new(&flags.request(file, resume))?;
    let is_json = comparison.base.json;
    let (interrupted, waiting) = (signals::watch()?, comparison.waiting().len());
    comparison.omissions.iter().for_each(|omission| terminal::note(omission));
    terminal::warn(comparison.warnings());
    if !is_json {
        terminal::note(&format!("{waiting} of {} to do", counted(comparison.planned(), "run")));
    }

    let bar = terminal::progress_bar(waiting as u64, "runs");
    bar.tick();
    let ran = comparison.run(&interrupted, &|| bar.inc(1));
    drop(bar);

    let results = comparison.results();
    terminal::print(&if is_json {
        terminal::json(&results.summary())
    } else {
        results.describe()
    })?;
    ran?;
    terminal::warn(comparison.notes.clone());
    match (results.is_complete(), comparison.folder()) {
        (false, Some(folder)) => {
            Err(Error::Paused { command: "bilevel compare", folder: folder.to_owned() })
        }
        (false, None) => Err(Error::Interrupted),
        (true, _) if is_json => Ok(()),
        (true, Some(folder)) => {
            terminal::print(&format!("\nsaved in {}; open report.html", folder.display()))
        }
        (true, None) => {
            terminal::print("\npass --out DIR to save the results and a report with plots")
        }
    }
}
