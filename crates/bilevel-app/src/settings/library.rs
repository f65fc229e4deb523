//! The library's own forms of the settings.

use std::time::Duration;

use bilevel::data::{Header, Policy, TableSettings};
use bilevel::problem::{Loss, Penalty};
use bilevel::setting::Positive;
use bilevel::{Budget, Graph, RunSettings, SettingError, Solver, Topology};

use super::Settings;
use crate::error::{Error, Result};

const DEFAULT_AGENTS: usize = 5;
const DEFAULT_ROUNDS: u64 = 10_000;
const DEFAULT_SUMS: u64 = 100;

impl Settings {
    pub(crate) fn to_solver(&self, own: &[Solver]) -> Result<Solver> {
        let named = solver_named(&self.solver(), own)?;
        Ok(self.set.iter().try_fold(named, |solver, (key, value)| solver.with(key, value))?)
    }

    /// An additive problem counts sums, and any other rounds, unless one of the two is given.
    pub(crate) fn to_budget(&self) -> Budget {
        let mut budget = Budget::default();
        (budget.rounds, budget.iterations) = match (self.rounds, self.iterations) {
            (None, None) if self.is_additive() => (None, Some(DEFAULT_SUMS)),
            (None, None) => (Some(DEFAULT_ROUNDS), None),
            given => given,
        };
        budget
    }

    pub(crate) fn is_plain(&self) -> bool {
        self.penalty == Some(Penalty::None)
    }

    pub(crate) fn to_run(&self) -> RunSettings {
        let mut run = RunSettings::default();
        (run.seed, run.schedule, run.drop) = (self.seed(), self.schedule(), self.drop);
        (run.batch, run.tolerance, run.score_every) =
            (self.batch, self.tolerance, self.score_every);
        run.exact_scores = self.exact_scores;
        run
    }

    pub fn to_table_settings(&self) -> TableSettings {
        let (mut table, given) = (TableSettings::default(), self.clone());
        (table.label, table.merge, table.site) = (given.label, given.merge, given.site);
        (table.ignore, table.categorical) = (given.ignore, given.categorical);
        (table.columns, table.time, table.exposure) = (given.columns, given.time, given.exposure);
        (table.format, table.header, table.delimiter) = (self.format, self.header, self.delimiter);
        (table.decimal, table.zero_based) = (self.decimal, self.zero_based);
        (table.group, table.same, table.sheet) = (given.group, given.same, given.sheet);
        (table.missing, table.skip_lines) = (given.missing, self.skip_lines());
        table
    }

    /// The loss, if it is given or a column stands for it.
    pub(crate) fn known_loss(&self) -> Option<Loss> {
        self.loss
            .or(self.time.as_ref().and(Some(Loss::Cox)))
            .or(self.exposure.as_ref().and(Some(Loss::Poisson)))
    }

    pub(crate) fn is_additive(&self) -> bool {
        self.problem() == "additive"
    }

    pub(crate) fn to_policy(&self) -> Policy {
        let mut policy = Policy::default();
        policy.min_rows = self.min_rows.unwrap_or(policy.min_rows);
        policy.min_count = self.min_count.unwrap_or(policy.min_count);
        (policy.min_bin_count, policy.allowed) = (policy.min_count, self.allow.clone());
        policy.batch = self.batch.map(|batch| batch.of(usize::MAX));
        policy.has_header = self.header == Some(Header::Yes);
        policy
    }

    /// The graph for as many agents as the data's files, the settings or the graph's own file say.
    /// It fills in `topology` and `agents`.
    pub fn choose_graph(&mut self, agents_in_data: Option<usize>) -> Result<Graph> {
        if let (Some(given), Some(found)) = (self.agents, agents_in_data)
            && given != found
        {
            return Err(Error::AgentCount { given, found });
        }
        let graph = match (self.topology(), agents_in_data.or(self.agents)) {
            (Topology::File(path), None) => Graph::from_file(&path)?,
            (topology, agents) => {
                Graph::from_topology(&topology, agents.unwrap_or(DEFAULT_AGENTS), self.seed())?
            }
        };
        (self.topology, self.agents) = (Some(self.topology()), Some(graph.agents()));
        Ok(graph)
    }
}

/// A program's own solver, or a built-in one.
pub(crate) fn solver_named(name: &str, own: &[Solver]) -> Result<Solver, SettingError> {
    let found =
        own.iter().find(|solver| solver.name() == name).cloned().or_else(|| name.parse().ok());
    let choices = || {
        Solver::NAMES
            .iter()
            .copied()
            .chain(own.iter().map(Solver::name))
            .map(String::from)
            .collect()
    };
    found.ok_or_else(|| SettingError::Unknown {
        what: "solver".into(),
        name: name.into(),
        choices: choices(),
    })
}

/// A deadline. One too long for the clock is as good as its longest.
pub fn duration(seconds: Positive) -> Duration {
    Duration::from_secs_f64(seconds.get().min(u32::MAX.into()))
}
