//! What a comparison runs: the settings of `run`, with lists where they vary.

use std::path::{Path, PathBuf};

use bilevel::setting::Positive;
use bilevel::{SettingError, Solver};
use itertools::Itertools;
use toml::{Table, Value};

use super::Lists;
use super::flags::LISTS;
use super::sweep::{self, Sweep};
use crate::config::{Config, MAX_CONFIG_BYTES, read_table, shown};
use crate::error::{Error, Result};

const MAX_RUNS: usize = 100_000;
/// Stands for a file's path where the flags are the source. Its folder is the current one.
const FLAGS: &str = "the flags";

#[derive(Clone, Default)]
pub(crate) struct Plan {
    /// What all runs share.
    pub(crate) base: Config,
    /// The values of each key of [`LISTS`] that was given.
    lists: Table,
    sweeps: Vec<Sweep>,
}

/// A setting's key and its value, as text for people.
pub(crate) type Labels = Vec<(String, String)>;

/// One run of a comparison.
pub(crate) struct Cell {
    pub(crate) config: Config,
    /// What sets its data and graph apart from other runs'.
    pub(crate) scenario: Labels,
    /// What sets it apart from other runs of its solver.
    pub(crate) settings: Labels,
}

impl Plan {
    pub(crate) fn read(path: &Path) -> Result<Self> {
        Self::from_table(read_table(path, MAX_CONFIG_BYTES)?, path)
    }

    pub(crate) fn from_table(mut table: Table, path: &Path) -> Result<Self> {
        let lists = LISTS.iter().filter_map(|&key| table.remove_entry(key)).collect();
        let sweeps = sweep::from_file(&mut table, path)?;
        Ok(Self { base: Config::from_table(table, path)?, lists: checked(lists, path)?, sweeps })
    }

    pub(crate) fn from_flags(flags: &Config, lists: Lists, steps: &[Positive]) -> Result<Self> {
        let (mut shared, path) = (Table::try_from(flags)?, Path::new(FLAGS));
        shared.retain(|key, _| key != "set" && !LISTS.contains(&key));
        let sweeps = sweep::from_flags(&flags.set, steps);
        Ok(Self { base: Config::from_table(shared, path)?, lists: checked(lists.0, path)?, sweeps })
    }

    pub(crate) fn overridden_by(mut self, flags: Self) -> Result<Self> {
        let keeps_solvers = flags.names_no_solver();
        self.lists.extend(flags.lists);
        // Leaving a solver out of a file's comparison also leaves out its settings.
        let solvers = self.solvers()?;
        self.sweeps
            .retain(|sweep| keeps_solvers || solvers.iter().any(|own| sweep.applies_to(own)));
        self.sweeps.retain(|earlier| !flags.sweeps.iter().any(|sweep| sweep.replaces(earlier)));
        self.sweeps.extend(flags.sweeps);
        self.base = self.base.overridden_by(&flags.base)?;
        Ok(self)
    }

    /// The text of a file that repeats the comparison from any folder, and in any later release.
    pub(crate) fn to_toml(&self) -> Result<String> {
        let mut table = self.base.to_saved_table()?;
        table.extend(
            LISTS.iter().filter_map(|&key| Some((key.to_owned(), self.lists.get(key)?.clone()))),
        );
        table
            .insert("solver".into(), self.solvers()?.iter().map(Solver::name).collect_vec().into());
        sweep::store(&self.sweeps, &mut table);
        Ok(toml::to_string(&table)?)
    }

    pub(crate) fn names_no_solver(&self) -> bool {
        self.values("solver").is_empty()
    }

    pub(crate) fn leave_out(&mut self, solver: &str) -> Result<()> {
        let others =
            self.solvers()?.iter().map(Solver::name).filter(|&name| name != solver).collect_vec();
        self.lists.insert("solver".into(), others.into());
        Ok(())
    }

    fn values(&self, key: &str) -> &[Value] {
        self.lists.get(key).and_then(Value::as_array).map_or(&[], Vec::as_slice)
    }

    fn solvers(&self) -> Result<Vec<Solver>, SettingError> {
        match self.values("solver") {
            [] => Solver::NAMES.iter().map(|name| name.parse()).collect(),
            names => names.iter().map(|name| shown(name).parse()).collect(),
        }
    }

    /// Every run, with those that share their data and graph next to each other.
    pub(crate) fn cells(&self) -> Result<Vec<Cell>> {
        let solvers = self.solvers()?;
        sweep::check(&self.sweeps, &solvers)?;
        let keys = LISTS.into_iter().filter(|&key| key != "solver" && !self.values(key).is_empty());
        let per_choice = solvers.iter().map(|solver| sweep::count(&self.sweeps, solver));
        let per_choice = per_choice.fold(0, usize::saturating_add);
        let count =
            keys.clone().map(|key| self.values(key).len()).fold(per_choice, usize::saturating_mul);
        if count > MAX_RUNS {
            return Err(SettingError::PastLimit { what: "runs", count, limit: MAX_RUNS }.into());
        }

        let mut cells = Vec::new();
        let axes = keys.map(|key| self.values(key).iter().map(move |value| (key, value)));
        for choice in axes.multi_cartesian_product() {
            let chosen = choice.iter().map(|&(key, value)| (key.to_owned(), value.clone()));
            let config = self
                .base
                .clone()
                .overridden_by(&Config::from_table(chosen.collect(), Path::new(FLAGS))?)?;
            let varied =
                choice.iter().filter(|(key, _)| *key != "seed" && self.values(key).len() > 1);
            let scenario: Labels =
                varied.map(|&(key, value)| (key.to_owned(), self.label(key, value))).collect();
            for solver in &solvers {
                for (set, settings) in sweep::variants(&self.sweeps, solver)? {
                    let config =
                        Config { solver: Some(solver.name().to_owned()), set, ..config.clone() };
                    cells.push(Cell { config, scenario: scenario.clone(), settings });
                }
            }
        }
        Ok(cells)
    }

    /// A value as text. Paths lose the folder that all in their list share.
    fn label(&self, key: &str, value: &Value) -> String {
        let path = |value| PathBuf::from(shown(value));
        let (own, all) = (path(value), self.values(key).iter().map(path));
        let files = all.filter(|other| other.is_absolute()).collect_vec();
        let mut folders = own.ancestors().skip(1);
        let shared = folders.find(|folder| files.iter().all(|file| file.starts_with(folder)));
        shared
            .and_then(|folder| own.strip_prefix(folder).ok())
            .unwrap_or(&own)
            .display()
            .to_string()
    }
}

/// Each value as `run` would save it, and each list without repeats.
fn checked(lists: Table, path: &Path) -> Result<Table> {
    let check = |(key, values): (String, Value)| {
        let saved = |value: Value| {
            let config = Config::from_table(Table::from_iter([(key.clone(), value)]), path)?;
            Ok::<_, Error>(config.to_saved_table()?.remove(&key))
        };
        let values: Vec<Value> = sweep::as_list(&key, values, path)?
            .into_iter()
            .map(saved)
            .flatten_ok()
            .try_collect()?;
        Ok((key, Value::Array(values.into_iter().unique_by(Value::to_string).collect())))
    };
    lists.into_iter().map(check).collect()
}
