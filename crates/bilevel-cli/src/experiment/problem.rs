//! From settings to a built-in problem.

use bilevel::problem::{
    Agents, LinearSettings, Penalty, Quadratic, Regularization, RegularizationSettings, RowCounts,
    Scale, Schema,
};
use bilevel::{Network, Problem};

use super::{data, graph, refuse_keys};
use crate::config::{Config, ProblemName};
use crate::error::{Error, Result};

/// The settings that only a problem with rows of data has.
const ROW_KEYS: [&str; 15] = [
    "loss",
    "penalty",
    "scale",
    "no_intercept",
    "x0",
    "train",
    "validation",
    "test",
    "test_fraction",
    "train_rows",
    "validation_rows",
    "partition",
    "zero_based",
    "features",
    "heterogeneity",
];

pub(crate) enum Instance {
    Regularization(Box<Regularization>),
    Quadratic(Agents<Quadratic>),
}

/// What the agents agreed on for a linear model.
#[derive(Clone, Debug)]
pub(crate) struct ModelFacts {
    pub(crate) schema: Schema,
    pub(crate) rows: RowCounts,
    pub(crate) penalty: Option<Penalty>,
}

impl Instance {
    pub(crate) fn as_problem(&mut self) -> &mut dyn Problem {
        match self {
            Self::Regularization(problem) => &mut **problem,
            Self::Quadratic(problem) => problem,
        }
    }

    pub(super) fn facts(&self) -> Option<ModelFacts> {
        match self {
            Self::Regularization(problem) => Some(ModelFacts {
                schema: problem.schema().clone(),
                rows: problem.rows(),
                penalty: Some(problem.penalty()),
            }),
            Self::Quadratic(_) => None,
        }
    }
}

/// Builds the problem, and writes the choices that it made into `config`.
pub(super) fn build(config: &mut Config) -> Result<(Instance, Network)> {
    match *config.problem.get_or_insert_default() {
        ProblemName::Regularization => regularization(config),
        ProblemName::Quadratic => quadratic(config),
    }
}

fn quadratic(config: &mut Config) -> Result<(Instance, Network)> {
    let context = "--problem quadratic";
    refuse_keys(config, context, |key| !ROW_KEYS.contains(&key))?;
    let path = config.data.as_ref().ok_or(Error::Missing { needed: "--data FILE", context })?;
    let agents = Quadratic::read(path)?;
    let network = Network::local(graph(config, Some(agents.len()))?);
    Ok((Instance::Quadratic(Agents::new(agents)), network))
}

fn regularization(config: &mut Config) -> Result<(Instance, Network)> {
    let data = data::settings(config)?;
    let mut network = Network::local(graph(config, data.agents())?);
    let shards = data.deal(config.seed.unwrap_or(0), &mut network)?;

    let mut settings = RegularizationSettings::default();
    settings.model = linear_settings(config);
    settings.penalty = config.penalty;
    settings.x0 = *config.x0.get_or_insert(settings.x0);
    let problem = Regularization::new(shards, &settings, &mut network)?;
    record_choices(config, problem.schema());
    config.penalty = Some(problem.penalty());
    Ok((Instance::Regularization(Box::new(problem)), network))
}

fn linear_settings(config: &mut Config) -> LinearSettings {
    let mut settings = LinearSettings::default();
    (settings.loss, settings.scale, settings.intercept) =
        (config.loss, config.scale, !config.no_intercept);
    settings.precision = *config.precision.get_or_insert(settings.precision);
    settings
}

fn record_choices(config: &mut Config, schema: &Schema) {
    config.loss = Some(schema.loss);
    config.scale = Some(if schema.scaling.is_some() { Scale::Standard } else { Scale::None });
}
