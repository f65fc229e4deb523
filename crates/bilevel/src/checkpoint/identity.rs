//! What a run is, as against how far it has got. A checkpoint suits only a run that is the same.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

use super::CheckpointError;
use crate::setting::Fraction;
use crate::solver::Triple;
use crate::{Network, Problem, RunSettings, Solver};

/// A hash that is the same on every machine and in every release.
pub(crate) fn fingerprint(value: &impl Serialize) -> u64 {
    postcard::to_io(value, Xxh3::new()).map_or(0, |hash| hash.digest())
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Identity {
    settings: BTreeMap<String, String>,
    /// What a key means where `settings` lacks it. These are always this release's.
    #[serde(skip)]
    defaults: BTreeMap<String, String>,
    /// Each hosted agent, with the fingerprint of its data and its lengths of x and y.
    data: BTreeMap<usize, (u64, usize, usize)>,
}

impl Identity {
    pub(crate) fn new(
        problem: &dyn Problem,
        start: &Triple,
        network: &Network,
        solver: &Solver,
        run: &RunSettings,
    ) -> Self {
        let graph = network.graph();
        let graph = format!("{:016x} of {} agents", graph.fingerprint(), graph.agents());
        let mut settings = by_name(solver, run);
        settings.insert("graph".to_owned(), graph);
        let usual = RunSettings { drop: Some(Fraction(0.0)), ..RunSettings::default() };
        let data = |(index, agent)| {
            let [x, y] = [&start.x, &start.y].map(|own| own.row(index).len());
            (agent, (problem.fingerprint(index), x, y))
        };
        Self {
            settings,
            defaults: by_name(&solver.name().parse().unwrap_or_default(), &usual),
            data: network.hosted().enumerate().map(data).collect(),
        }
    }

    pub(super) fn with_settings(
        mut self,
        more: BTreeMap<String, String>,
        defaults: BTreeMap<String, String>,
    ) -> Self {
        self.settings.extend(more);
        self.defaults.extend(defaults);
        self
    }

    /// Names the first difference from the run that wrote the file at `path`.
    pub(super) fn check(&self, saved: &Self, path: &Path) -> Result<(), CheckpointError> {
        let path = path.to_owned();
        // A change of solver explains those of its settings, which come later in the alphabet.
        let keys = itertools::merge(self.settings.keys(), saved.settings.keys());
        let values =
            |key| [saved, self].map(|own| own.settings.get(key).or(self.defaults.get(key)));
        if let Some(key) = keys.into_iter().find(|&key| values(key)[0] != values(key)[1]) {
            let [saved, now] =
                values(key).map(|own| own.map_or("not set".to_owned(), String::clone));
            return Err(CheckpointError::OtherSetting { path, key: key.clone(), saved, now });
        }
        if !self.data.keys().eq(saved.data.keys()) {
            return Err(CheckpointError::OtherAgents { path, agents: saved.data.len() });
        }
        match self.data.iter().find(|(agent, own)| saved.data[agent] != **own) {
            Some((&agent, _)) => Err(CheckpointError::OtherData { path, agent }),
            None => Ok(()),
        }
    }
}

fn by_name(solver: &Solver, run: &RunSettings) -> BTreeMap<String, String> {
    let RunSettings { seed, batch, tolerance, schedule, drop, score_every } = run;
    let common = [
        ("solver", Some(solver.name().to_owned())),
        ("seed", Some(seed.to_string())),
        ("batch", batch.map(|own| own.to_string())),
        ("tolerance", tolerance.map(|own| own.to_string())),
        ("schedule", Some(schedule.to_string())),
        ("drop", drop.map(|own| own.to_string())),
        ("score_every", score_every.map(|own| own.to_string())),
    ];
    let common = common.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?)));
    let of_solver = toml::Table::try_from(solver.settings()).into_iter().flatten();
    let of_solver =
        of_solver.map(|(key, value)| (format!("the solver's {key}"), value.to_string()));
    common.chain(of_solver).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_setting_that_a_solver_got_later_counts_as_its_default() {
        let identity = |m0: f64| {
            let (solver, run) = ("adasdbo".parse::<Solver>().unwrap(), RunSettings::default());
            let defaults = by_name(&solver, &run);
            let settings = by_name(&solver.with("m0", m0).unwrap(), &run);
            Identity { settings, defaults, data: BTreeMap::new() }
        };
        let (mut saved, path) = (identity(10.0), Path::new("old"));
        saved.settings.remove("the solver's m0").unwrap();
        identity(10.0).check(&saved, path).unwrap();
        let refusal = identity(3.0).check(&saved, path).unwrap_err().to_string();
        assert!(refusal.ends_with("the solver's m0 10.0, but now it is 3.0"), "{refusal}");
    }
}
