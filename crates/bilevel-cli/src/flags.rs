//! The flags that the declared settings give, and the request that is made of them.

use std::path::PathBuf;
use std::sync::OnceLock;

use bilevel::Solver;
use bilevel::problem::Loss;
use bilevel_app::settings::{Form, SETTINGS, Setting, declaration_of};
use bilevel_app::{Request, problems};
use clap::{Arg, ArgAction, ArgMatches, Command};
use itertools::Itertools;
use toml::{Table, Value};

use crate::terminal;

/// Those of a program that adds its own to the command. The flags' help is static, and needs them too.
pub(crate) static OWN_SOLVERS: OnceLock<Vec<Solver>> = OnceLock::new();

/// The flags of all settings. Those that the command refuses are left out of its help.
pub(crate) fn all(is_taken: fn(&Setting) -> bool) -> impl Iterator<Item = Arg> {
    SETTINGS.iter().map(move |setting| flag(setting).hide(!is_taken(setting)))
}

pub(crate) fn named<const N: usize>(
    keys: [&str; N],
    heading: Option<&'static str>,
) -> impl Iterator<Item = Arg> {
    keys.into_iter()
        .filter_map(declaration_of)
        .map(move |setting| flag(setting).help_heading(heading))
}

fn flag(setting: &Setting) -> Arg {
    let flag = Arg::new(setting.key).long(setting.key.replace('_', "-"));
    let flag = flag.help(help(setting)).help_heading(setting.heading).value_parser(setting.parse);
    let list = flag.clone().value_name(setting.value).action(ArgAction::Append);
    match setting.form {
        Form::Switch => flag.action(ArgAction::SetTrue),
        Form::One => flag.value_name(setting.value),
        Form::Repeated => list.allow_hyphen_values(true),
        Form::Commas => list.value_delimiter(','),
        Form::Words => list.num_args(1..),
        Form::Assignments => list,
    }
}

fn help(Setting { help, absent, .. }: &Setting) -> String {
    let default = absent.filter(|_| !help.contains("[default"));
    let default = default.map_or(String::new(), |value| format!(" [default: {value}]"));
    let help = help.trim();
    (if help.contains('{') { with_choices(help) } else { help.to_owned() }) + &default
}

fn with_choices(help: &str) -> String {
    let either = |names: &[&str]| match names {
        [others @ .., last] => format!("{} or {last}", others.join(", ")),
        [] => String::new(),
    };
    let own = OWN_SOLVERS.get().into_iter().flatten().map(Solver::name);
    help.replace("{solvers}", &Solver::NAMES.iter().copied().chain(own).join(", "))
        .replace("{problems}", &either(&problems::names()))
        .replace("{losses}", &either(Loss::NAMES))
}

/// The values of those flags that a command has.
#[derive(Default)]
pub(crate) struct Flags {
    pub(crate) given: Table,
    /// Each `--set KEY=VALUE`, in order.
    pub(crate) set: Vec<(String, Value)>,
}

impl Flags {
    pub(crate) fn request(self, file: Option<PathBuf>, resume: Option<PathBuf>) -> Request {
        let mut request = Request { given: self.given, file, resume, ..Request::default() };
        request.given.insert("set".into(), Table::from_iter(self.set).into());
        request.supplied.watcher = terminal::DOWNLOADS;
        request.supplied.solvers = OWN_SOLVERS.get().cloned().unwrap_or_default();
        request
    }
}

impl clap::FromArgMatches for Flags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut flags = Self::default();
        for &Setting { key, form, .. } in SETTINGS {
            let found = matches.try_get_many::<Value>(key).ok().flatten();
            let values: Vec<_> = found.into_iter().flatten().cloned().collect();
            match (form, &values[..]) {
                (_, []) => {}
                (Form::Assignments, _) => {
                    flags.set =
                        values.iter().filter_map(Value::as_table).flat_map(Table::clone).collect()
                }
                (Form::Switch | Form::One, [one]) => {
                    drop(flags.given.insert(key.into(), one.clone()))
                }
                _ => drop(flags.given.insert(key.into(), values.into())),
            }
        }
        Ok(flags)
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}

impl clap::Args for Flags {
    fn augment_args(command: Command) -> Command {
        command.allow_negative_numbers(true).args_override_self(true)
    }

    fn augment_args_for_update(command: Command) -> Command {
        command
    }
}
