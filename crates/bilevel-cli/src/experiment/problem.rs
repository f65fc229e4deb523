//! From settings to a built-in problem.

use bilevel::data::Shard;
use bilevel::problem::{
    Agents, Cleaning, CleaningSettings, LinearSettings, Loss, Penalty, Quadratic, Regularization,
    RegularizationSettings, RowCounts, Scale, Schema, Suspect,
};
use bilevel::{Network, Outcome, Problem};

use super::{data, graph, refuse_keys};
use crate::config::{Config, ProblemName};
use crate::error::{Error, Result};

/// The settings that only a problem with rows of data has.
const ROW_KEYS: [&str; 17] = [
    "loss",
    "penalty",
    "scale",
    "no_intercept",
    "x0",
    "ridge",
    "corrupt",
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
    Cleaning(Box<Cleaning>),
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
            Self::Cleaning(problem) => &mut **problem,
            Self::Quadratic(problem) => problem,
        }
    }

    /// Each agent's training rows, most suspect first. Only cleaning has any.
    pub(crate) fn suspects(&self, outcome: &Outcome) -> Result<Vec<Suspect>> {
        let Self::Cleaning(problem) = self else { return Ok(Vec::new()) };
        Ok(problem.suspects(&outcome.x, &outcome.y).map_err(bilevel::Error::from)?)
    }

    pub(super) fn facts(&self) -> Option<ModelFacts> {
        match self {
            Self::Regularization(problem) => Some(ModelFacts {
                schema: problem.schema().clone(),
                rows: problem.rows(),
                penalty: Some(problem.penalty()),
            }),
            Self::Cleaning(problem) => Some(ModelFacts {
                schema: problem.schema().clone(),
                rows: problem.rows(),
                penalty: None,
            }),
            Self::Quadratic(_) => None,
        }
    }
}

/// Builds the problem, and writes the choices that it made into `config`.
pub(super) fn build(config: &mut Config) -> Result<(Instance, Network)> {
    match *config.problem.get_or_insert_default() {
        ProblemName::Regularization => regularization(config),
        ProblemName::Cleaning => cleaning(config),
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

fn deal(config: &mut Config) -> Result<(Vec<Shard>, Network)> {
    let data = data::settings(config)?;
    let mut network = Network::local(graph(config, data.agents())?);
    Ok((data.deal(config.seed.unwrap_or(0), &mut network)?, network))
}

fn cleaning(config: &mut Config) -> Result<(Instance, Network)> {
    refuse_keys(config, "--problem cleaning, whose penalty is --ridge", |key| key != "penalty")?;
    let (shards, mut network) = deal(config)?;
    let mut settings = CleaningSettings::default();
    settings.model = linear_settings(config);
    settings.ridge = *config.ridge.get_or_insert(settings.ridge);
    settings.x0 = *config.x0.get_or_insert(settings.x0);
    let problem = Cleaning::new(shards, &settings, &mut network)?;
    record_choices(config, problem.schema())?;
    Ok((Instance::Cleaning(Box::new(problem)), network))
}

fn regularization(config: &mut Config) -> Result<(Instance, Network)> {
    refuse_keys(config, "--problem regularization, which learns its penalties", |key| {
        key != "ridge"
    })?;
    let (shards, mut network) = deal(config)?;
    let mut settings = RegularizationSettings::default();
    settings.model = linear_settings(config);
    settings.penalty = config.penalty;
    settings.x0 = *config.x0.get_or_insert(settings.x0);
    let problem = Regularization::new(shards, &settings, &mut network)?;
    record_choices(config, problem.schema())?;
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

fn record_choices(config: &mut Config, schema: &Schema) -> Result<()> {
    config.loss = Some(schema.loss);
    config.scale = Some(if schema.scaling.is_some() { Scale::Standard } else { Scale::None });
    refuse_keys(config, "the squared loss, which has no classes", |key| {
        key != "corrupt" || schema.loss != Loss::Squared
    })
}
