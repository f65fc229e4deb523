//! The flags of `run` that take lists in `compare`.

use clap::{ArgAction, ArgMatches, Command};
use toml::{Table, Value};

use crate::config::typed;

/// The settings that may be lists, in the order in which results are grouped.
pub(super) const LISTS: [&str; 10] = [
    "heterogeneity",
    "corrupt",
    "agents",
    "partition",
    "topology",
    "schedule",
    "drop",
    "batch",
    "seed",
    "solver",
];

/// The values of those flags, by key. It must be read before [`Config`](crate::config::Config),
/// which takes only the first of each.
pub(crate) struct Lists(pub(super) Table);

impl Lists {
    /// Lets a flag of `run` be repeated, or given values with commas between them.
    pub(crate) fn allow(flag: clap::Arg) -> clap::Arg {
        let key = flag.get_id().to_string();
        if !LISTS.contains(&key.as_str()) {
            return flag;
        }
        let name = flag.get_value_names().and_then(<[_]>::first).map(|name| format!("{name},..."));
        let flag = flag.action(ArgAction::Append).value_delimiter(',');
        let flag = flag.value_name(name.unwrap_or_default());
        match key.as_str() {
            "solver" => {
                let help = format!(
                    "{} [default: every one that can run]",
                    bilevel::Solver::NAMES.join(", ")
                );
                flag.alias("solvers").help(help)
            }
            "seed" => flag.alias("seeds"),
            _ => flag,
        }
    }
}

impl clap::FromArgMatches for Lists {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let list = |key: &str| {
            let values = matches.get_raw(key)?.map(|text| typed(&text.to_string_lossy()));
            Some((key.to_owned(), Value::Array(values.collect())))
        };
        Ok(Self(LISTS.into_iter().filter_map(list).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|lists| self.0.extend(lists.0))
    }
}

impl clap::Args for Lists {
    fn augment_args(command: Command) -> Command {
        command
    }

    fn augment_args_for_update(command: Command) -> Command {
        command
    }
}
