//! From settings to the problem, the network and the solver of a run.

mod data;
mod job;
mod meta;
mod problem;
mod start;
mod supplied;

use bilevel::{Budget, Graph, Network, RunSettings, Solver, Topology};
use itertools::Itertools;
use toml::Table;

pub(crate) use job::{Finished, solve};
pub(crate) use problem::{Instance, ModelFacts};
pub(crate) use start::Start;
pub use supplied::{MakeProblem, Supplied};

use crate::config::{Assignment, Config};
use crate::engine::Engine;
use crate::error::{Error, Result};

const DEFAULT_AGENTS: usize = 5;
const DEFAULT_ROUNDS: u64 = 10_000;

/// All that describes a run, but none of its data.
#[derive(Clone)]
pub(crate) struct Setup {
    /// The settings with every choice filled in, so that they outlast a change of defaults.
    pub(crate) config: Config,
    pub(crate) solver: Solver,
    pub(crate) run: RunSettings,
    pub(crate) budget: Budget,
    pub(crate) graph: Graph,
    pub(crate) model: Option<ModelFacts>,
    pub(crate) meta: Option<bilevel_meta::Facts>,
    /// What the owner of the data should hear of it.
    pub(crate) notices: Vec<String>,
    pub(crate) is_site: bool,
    pub(crate) resumed_from: Option<u64>,
}

impl Setup {
    pub(crate) fn set_solver(&mut self, solver: Solver) -> Result<()> {
        let settings = Table::try_from(solver.settings())?.into_iter();
        self.config.set = settings.map(|(key, value)| Assignment { key, value }).collect();
        self.config.solver = Some(solver.name().to_owned());
        self.solver = solver;
        Ok(())
    }

    /// The height and width, if the features are pixels. Those of the digits are read as a table.
    pub(crate) fn image_shape(&self) -> Option<[usize; 2]> {
        let is_digits = self.config.data.as_ref().is_some_and(|data| data.as_os_str() == "digits");
        self.model.as_ref()?.schema.image.or(is_digits.then_some([8, 8]))
    }
}

/// Checks the settings and loads the data.
pub(crate) fn prepare(
    mut config: Config,
    engine: &dyn Engine,
) -> Result<(Setup, Instance, Network)> {
    let solver = solver(&config)?;
    let mut notices = Vec::new();
    let (instance, network) = problem::build(&mut config, engine, &mut notices)?;
    let notices = engine.collect(notices.iter().map(ToString::to_string).collect())?;
    let notices = notices.into_iter().unique().collect();
    if config.iterations.is_none() {
        config.rounds.get_or_insert(DEFAULT_ROUNDS);
    }
    let mut budget = Budget::default();
    (budget.rounds, budget.iterations) = (config.rounds, config.iterations);
    let mut run = RunSettings::default();
    run.seed = *config.seed.get_or_insert(0);
    (run.batch, run.tolerance, run.score_every) =
        (config.batch, config.tolerance, config.score_every);
    (run.schedule, run.drop) = (config.schedule.unwrap_or_default(), config.drop);

    let (graph, model, meta) = (network.graph().clone(), instance.facts(), instance.meta_facts());
    let mut setup = Setup {
        config,
        solver: Solver::default(),
        run,
        budget,
        graph,
        model,
        meta,
        notices,
        is_site: engine.is_site(),
        resumed_from: None,
    };
    setup.set_solver(solver)?;
    Ok((setup, instance, network))
}

pub(crate) fn solver(config: &Config) -> Result<Solver> {
    let named = config.solver.as_deref().map_or_else(|| Ok(Solver::default()), str::parse)?;
    Ok(config
        .set
        .iter()
        .try_fold(named, |solver, Assignment { key, value }| solver.with(key, value))?)
}

/// The graph for as many agents as the data's files, the settings or the graph's own file say.
pub(crate) fn graph(config: &mut Config, agents_in_data: Option<usize>) -> Result<Graph> {
    if let (Some(given), Some(found)) = (config.agents, agents_in_data)
        && given != found
    {
        return Err(Error::AgentCount { given, found });
    }
    let seed = config.seed.unwrap_or(0);
    let graph = match (&*config.topology.get_or_insert_default(), agents_in_data.or(config.agents))
    {
        (Topology::File(path), None) => Graph::from_file(path)?,
        (topology, agents) => {
            Graph::from_topology(topology, agents.unwrap_or(DEFAULT_AGENTS), seed)?
        }
    };
    config.agents = Some(graph.agents());
    Ok(graph)
}
