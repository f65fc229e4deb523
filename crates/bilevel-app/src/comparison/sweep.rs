//! Solvers' settings in a comparison: each may have several values, and may be for one solver only.

use std::path::Path;

use bilevel::{SettingError, Solver};
use itertools::Itertools;
use toml::{Table, Value};

use crate::error::Result;
use crate::report::STEP;
use crate::settings::shown;
use crate::toml_file::bad_config;

/// Settings' keys and values, as text for people.
pub(super) type Labels = Vec<(String, String)>;

const STEP_SIZES: [&str; 5] = [STEP, "gamma", "step_x", "step_y", "step_v"];

#[derive(Clone)]
pub(super) struct Sweep {
    /// With none, it is for every solver that has the key.
    solver: Option<String>,
    key: String,
    values: Vec<Value>,
}

impl Sweep {
    fn new(solver: Option<&str>, key: &str, values: impl IntoIterator<Item = Value>) -> Self {
        Self {
            solver: solver.map(|name| name.replace('_', "-")),
            key: key.replace('-', "_"),
            values: values.into_iter().unique_by(Value::to_string).collect(),
        }
    }

    pub(super) fn replaces(&self, other: &Self) -> bool {
        self.key == other.key && (self.solver.is_none() || self.solver == other.solver)
    }

    pub(super) fn applies_to(&self, solver: &Solver) -> bool {
        self.solver.as_ref().is_none_or(|name| name == solver.name())
            && !self.settings_of(solver).is_empty()
    }

    fn settings_of(&self, solver: &Solver) -> Vec<String> {
        let is_meant = |name: &String| match self.key.as_str() {
            STEP => STEP_SIZES.contains(&name.as_str()),
            key => name == key,
        };
        solver.setting_names().into_iter().filter(is_meant).collect()
    }
}

/// Takes `step`, `[set]` and each `[set.SOLVER]` out of a table of settings.
pub(super) fn from_table(table: &mut Table, path: &Path) -> Result<Vec<Sweep>> {
    let mut set = match table.remove("set") {
        Some(Value::Table(set)) => set,
        Some(other) => return Err(bad_config(path, format!("set = {other} is not a table"))),
        None => Table::new(),
    };
    set.extend(table.remove_entry(STEP));
    let mut sweeps = Vec::new();
    for (name, value) in set {
        let (solver, entries) = match value {
            Value::Table(entries) => (Some(name.as_str()), entries),
            value => (None, Table::from_iter([(name.clone(), value)])),
        };
        for (key, values) in entries {
            sweeps.push(Sweep::new(solver, &key, as_list(&key, values, path)?));
        }
    }
    Ok(sweeps)
}

/// The reverse of [`from_table`].
pub(super) fn store(sweeps: &[Sweep], table: &mut Table) {
    let entries = |solver: Option<&String>| -> Table {
        let of_solver = sweeps.iter().filter(|sweep| sweep.solver.as_ref() == solver);
        let sorted = of_solver.sorted_by_key(|sweep| &sweep.key);
        sorted.map(|sweep| (sweep.key.clone(), sweep.values.clone().into())).collect()
    };
    let mut set = entries(None);
    table.extend(set.remove_entry(STEP));
    for solver in sweeps.iter().filter_map(|sweep| sweep.solver.as_ref()).sorted() {
        set.insert(solver.clone(), entries(Some(solver)).into());
    }
    table.extend((!set.is_empty()).then(|| ("set".to_owned(), set.into())));
}

pub(super) fn as_list(key: &str, value: Value, path: &Path) -> Result<Vec<Value>> {
    match value {
        Value::Array(values) if values.is_empty() => {
            Err(bad_config(path, format!("{key} is an empty list")))
        }
        Value::Array(values) => Ok(values),
        single => Ok(vec![single]),
    }
}

/// Refuses a sweep that would change no run.
pub(super) fn check(sweeps: &[Sweep], solvers: &[Solver]) -> Result<(), SettingError> {
    let Some(idle) =
        sweeps.iter().find(|sweep| !solvers.iter().any(|solver| sweep.applies_to(solver)))
    else {
        return Ok(());
    };
    let is_meant = |solver: &&Solver| idle.solver.as_ref().is_none_or(|name| name == solver.name());
    let (what, name, choices) = match (&idle.solver, solvers.iter().filter(is_meant).collect_vec())
    {
        (Some(name), meant) if meant.is_empty() => (
            "solver of this comparison",
            name,
            solvers.iter().map(|solver| solver.name().to_owned()).collect(),
        ),
        (_, meant) => (
            "setting",
            &idle.key,
            meant.into_iter().flat_map(Solver::setting_names).unique().collect(),
        ),
    };
    Err(SettingError::Unknown { what: what.to_owned(), name: name.clone(), choices })
}

/// The sweeps for one solver. Its own replace those for all, and a named step size wins over `step`.
fn for_solver<'a>(sweeps: &'a [Sweep], solver: &Solver) -> Vec<&'a Sweep> {
    let applying = sweeps.iter().filter(|sweep| sweep.applies_to(solver));
    let sorted =
        applying.sorted_by_key(|sweep| (sweep.key != STEP, &sweep.key, sweep.solver.is_none()));
    let mut chosen = sorted.unique_by(|sweep| &sweep.key).collect_vec();
    let named = chosen.iter().map(|sweep| &sweep.key).filter(|key| *key != STEP).collect_vec();
    chosen.retain(|sweep| {
        sweep.key != STEP || sweep.settings_of(solver).iter().any(|key| !named.contains(&key))
    });
    chosen
}

pub(super) fn count(sweeps: &[Sweep], solver: &Solver) -> usize {
    for_solver(sweeps, solver).iter().map(|sweep| sweep.values.len()).fold(1, usize::saturating_mul)
}

/// Each combination of a solver's settings, checked, with the labels of those that vary.
pub(super) fn variants(sweeps: &[Sweep], solver: &Solver) -> Result<Vec<(Table, Labels)>> {
    let axes = for_solver(sweeps, solver)
        .into_iter()
        .map(|sweep| sweep.values.iter().map(move |value| (sweep, value)));
    let variant = |choice: Vec<(&Sweep, &Value)>| {
        let (mut set, mut labels) = (Table::new(), Labels::new());
        for (sweep, value) in choice {
            for key in sweep.settings_of(solver) {
                solver.clone().with(&key, value)?;
                set.insert(key, value.clone());
            }
            labels.extend((sweep.values.len() > 1).then(|| (sweep.key.clone(), shown(value))));
        }
        Ok((set, labels))
    };
    axes.multi_cartesian_product().map(variant).collect()
}
