//! What a comparison runs: the settings of `run`, with lists where they vary.

use std::path::{Path, PathBuf};

use bilevel::{SettingError, Solver};
use itertools::Itertools;
use toml::{Table, Value};

use super::sweep::{self, Labels, Sweep};
use crate::error::{Error, Result};
use crate::settings::{InComparison, SETTINGS, Settings, shown, solver_named};
use crate::store::read_latest_config;
use crate::toml_file::{MAX_CONFIG_BYTES, bad_config, read_table, versioned};

const MAX_RUNS: usize = 100_000;
/// `auto` stands for these, unless they are named.
const PARTS_OF_AUTO: [&str; 4] = ["newton", "lbfgs", "diffusion", "nonconvex"];

/// The settings that may be lists, in the order in which results are grouped.
fn list_keys() -> impl Iterator<Item = &'static str> + Clone {
    let lists =
        SETTINGS.iter().filter(|setting| matches!(setting.in_comparison, InComparison::List(_)));
    lists.sorted_by_key(|setting| setting.in_comparison).map(|setting| setting.key)
}

#[derive(Clone, Default)]
pub(super) struct Grid {
    /// What all runs share.
    pub(super) base: Settings,
    /// The values of each list that was given.
    lists: Table,
    sweeps: Vec<Sweep>,
    pub(super) own_solvers: Vec<Solver>,
}

/// One run of a comparison.
pub(super) struct Cell {
    pub(super) settings: Settings,
    /// What sets its data and graph apart from other runs'.
    pub(super) scenario: Labels,
    /// What sets it apart from other runs of its solver.
    pub(super) variant: Labels,
}

impl Grid {
    pub(super) fn read(path: &Path) -> Result<Self> {
        Self::from_table(read_table(path, MAX_CONFIG_BYTES)?, path)
    }

    pub(super) fn from_table(mut table: Table, path: &Path) -> Result<Self> {
        let lists = list_keys().filter_map(|key| table.remove_entry(key)).collect();
        let sweeps = sweep::from_table(&mut table, path)?;
        Ok(Self {
            base: Settings::from_table(table, path)?,
            lists: checked(lists, path)?,
            sweeps,
            own_solvers: Vec::new(),
        })
    }

    /// What flags go over: the grid of a file, or of the comparison to resume.
    pub(super) fn underlying(file: Option<&Path>, resume: Option<&Path>) -> Result<Self> {
        let saved = |folder| {
            read_latest_config(folder, |path| {
                let table =
                    path.is_file().then(|| read_table(path, MAX_CONFIG_BYTES)).transpose()?;
                match table.filter(|table| table.get("solver").is_some_and(Value::is_array)) {
                    Some(table) => Self::from_table(table, path),
                    None => Err(bad_config(folder, "this is not the folder of a comparison")),
                }
            })
        };
        let saved = resume.map(saved).transpose()?;
        file.map_or(Ok(saved.unwrap_or_default()), Self::read)
    }

    pub(super) fn overridden_by(mut self, flags: Self) -> Result<Self> {
        let keeps_solvers = flags.names_no_solver();
        self.lists.extend(flags.lists);
        // Leaving a solver out of a file's comparison also leaves out its settings.
        let solvers = self.solvers()?;
        self.sweeps
            .retain(|sweep| keeps_solvers || solvers.iter().any(|solver| sweep.applies_to(solver)));
        self.sweeps.retain(|earlier| !flags.sweeps.iter().any(|sweep| sweep.replaces(earlier)));
        self.sweeps.extend(flags.sweeps);
        self.base = self.base.overridden_by(&flags.base)?;
        Ok(self)
    }

    /// The text of a file that repeats the comparison from any folder, and in any later release.
    pub(super) fn to_toml(&self) -> Result<String> {
        let mut table = versioned(&self.base.saved(|_| true)?)?;
        table.extend(
            list_keys().filter_map(|key| Some((key.to_owned(), self.lists.get(key)?.clone()))),
        );
        table
            .insert("solver".into(), self.solvers()?.iter().map(Solver::name).collect_vec().into());
        sweep::store(&self.sweeps, &mut table);
        Ok(toml::to_string(&table)?)
    }

    pub(super) fn names_no_solver(&self) -> bool {
        self.values("solver").is_empty()
    }

    pub(super) fn has_only_auto(&self) -> Result<bool> {
        Ok(self.solvers()? == [Solver::default()])
    }

    pub(super) fn leave_out(&mut self, solver: &str) -> Result<()> {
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
            [] => Solver::NAMES
                .iter()
                .filter(|name| !PARTS_OF_AUTO.contains(name))
                .map(|name| name.parse())
                .chain(self.own_solvers.iter().cloned().map(Ok))
                .collect(),
            names => {
                names.iter().map(|name| solver_named(&shown(name), &self.own_solvers)).collect()
            }
        }
    }

    /// Every run, with those that share their data and graph next to each other.
    pub(super) fn cells(&self) -> Result<Vec<Cell>> {
        let solvers = self.solvers()?;
        sweep::check(&self.sweeps, &solvers)?;
        let keys = list_keys().filter(|&key| key != "solver" && !self.values(key).is_empty());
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
            let chosen = Settings::from_table(chosen.collect(), Path::new(""))?;
            let shared = self.base.clone().overridden_by(&chosen)?;
            let varied =
                choice.iter().filter(|(key, _)| *key != "seed" && self.values(key).len() > 1);
            let scenario: Labels =
                varied.map(|&(key, value)| (key.to_owned(), self.label(key, value))).collect();
            for solver in &solvers {
                for (set, variant) in sweep::variants(&self.sweeps, solver)? {
                    let settings =
                        Settings { solver: Some(solver.name().into()), set, ..shared.clone() };
                    cells.push(Cell { settings, scenario: scenario.clone(), variant });
                }
            }
        }
        Ok(cells)
    }

    /// A value as text. Paths lose the folder that all in their list share.
    fn label(&self, key: &str, value: &Value) -> String {
        let path = |value| PathBuf::from(shown(value));
        let (labelled, all) = (path(value), self.values(key).iter().map(path));
        let files = all.filter(|other| other.is_absolute()).collect_vec();
        let mut folders = labelled.ancestors().skip(1);
        let shared = folders.find(|folder| files.iter().all(|file| file.starts_with(folder)));
        let shortened = shared.and_then(|folder| labelled.strip_prefix(folder).ok());
        shortened.unwrap_or(&labelled).display().to_string()
    }
}

/// Each value as `run` would save it, and each list without repeats.
fn checked(lists: Table, path: &Path) -> Result<Table> {
    let check = |(key, values): (String, Value)| {
        let saved = |value: Value| {
            let settings = Settings::from_table(Table::from_iter([(key.clone(), value)]), path)?;
            Ok::<_, Error>(settings.saved(|_| true)?.remove(&key))
        };
        let values = sweep::as_list(&key, values, path)?.into_iter();
        let values: Vec<Value> = values.map(saved).flatten_ok().try_collect()?;
        Ok((key, Value::Array(values.into_iter().unique_by(Value::to_string).collect())))
    };
    lists.into_iter().map(check).collect()
}
