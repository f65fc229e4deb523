//! From settings to a built-in problem.

use bilevel::data::{Notice, Shard};
use bilevel::limits::check_memory;
use bilevel::problem::{
    Adapter, Agents, Cleaning, CleaningSettings, Device, Linear, LinearSettings, Loss, Penalty,
    Precision, Quadratic, Regularization, RegularizationSettings, RowCounts, Schema,
    UnusedFeatures, UsedFeatures,
};
use bilevel::setting::Finite;
use bilevel::{Network, Outcome, Problem};
use bilevel_meta::{Facts, Meta};

use super::{data, graph, meta};
use crate::config::{Config, ProblemName, given_or};
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::output::Details;

/// The settings that only linear models have, that only meta-learning has, and that both have.
const LINEAR_KEYS: &[&str] = &[
    "loss",
    "penalty",
    "scale",
    "no_intercept",
    "x0",
    "corrupt",
    "train",
    "validation",
    "test_fraction",
    "train_rows",
    "validation_rows",
    "zero_based",
    "unused_features",
    "heterogeneity",
    "label",
    "merge",
    "site",
    "ignore",
    "categorical",
    "missing",
    "format",
    "header",
    "delimiter",
    "decimal",
    "skip_lines",
];
const META_KEYS: &[&str] =
    &["ways", "shots", "tasks", "test_tasks", "architecture", "width", "image_size", "shift"];
const DATA_KEYS: &[&str] = &["ridge", "test", "partition", "features"];

pub(crate) enum Instance {
    Regularization(Box<Regularization>),
    Cleaning(Box<Cleaning>),
    Meta(Box<Meta>),
    /// A quadratic, or one that a program supplies.
    Other(Box<dyn Problem>),
}

/// What the agents agreed on for a linear model.
#[derive(Clone, Debug)]
pub(crate) struct ModelFacts {
    /// With any features that were skipped.
    pub(crate) schema: Schema,
    pub(crate) used: Option<UsedFeatures>,
    pub(crate) rows: RowCounts,
    pub(crate) penalty: Option<Penalty>,
    pub(crate) unevenness: f64,
    pub(crate) adapter: Option<Adapter>,
}

impl Instance {
    pub(crate) fn as_problem(&mut self) -> &mut dyn Problem {
        match self {
            Self::Regularization(problem) => &mut **problem,
            Self::Cleaning(problem) => &mut **problem,
            Self::Meta(problem) => &mut **problem,
            Self::Other(problem) => &mut **problem,
        }
    }

    fn linear(&self) -> Option<&Linear> {
        match self {
            Self::Regularization(problem) => Some(problem.linear()),
            Self::Cleaning(problem) => Some(problem.linear()),
            Self::Meta(_) | Self::Other(_) => None,
        }
    }

    /// Gives x and y the entries of any features that were skipped, which stay where they started.
    pub(crate) fn widen(&self, outcome: &mut Outcome, config: &Config) {
        let Some((linear, used)) = self.linear().and_then(|own| Some((own, own.used_features()?)))
        else {
            return;
        };
        outcome.y = used.whole_y(linear.schema(), &outcome.y);
        if config.penalty == Some(Penalty::PerFeature) {
            outcome.x = used.spread(&outcome.x, config.x0.map_or(0.0, Finite::get));
        }
    }

    pub(crate) fn details(
        &self,
        Outcome { x, y, .. }: &Outcome,
        config: &Config,
    ) -> bilevel::Result<Details> {
        let sites = self.linear().map(|own| own.site_scores(y)).transpose()?.unwrap_or_default();
        let (penalties, suspects) = match self {
            Self::Regularization(problem) => (problem.penalties(x), Vec::new()),
            Self::Cleaning(problem) => (problem.penalties().to_vec(), problem.suspects(x, y)?),
            Self::Meta(_) | Self::Other(_) => Default::default(),
        };
        let unused_penalty = match self {
            Self::Regularization(problem) if problem.penalty() == Penalty::PerFeature => {
                problem.penalties(&[config.x0.map_or(0.0, Finite::get)])[0]
            }
            _ => penalties.first().copied().unwrap_or_default(),
        };
        Ok(Details { sites, penalties, unused_penalty, suspects })
    }

    pub(super) fn facts(&self) -> Option<ModelFacts> {
        let linear = self.linear()?;
        Some(ModelFacts {
            schema: linear
                .used_features()
                .map_or_else(|| linear.schema().clone(), |used| used.whole_schema(linear.schema())),
            used: linear.used_features().cloned(),
            rows: linear.rows(),
            penalty: if let Self::Regularization(own) = self { Some(own.penalty()) } else { None },
            unevenness: linear.unevenness(),
            adapter: linear.adapter().cloned(),
        })
    }

    pub(super) fn meta_facts(&self) -> Option<Facts> {
        if let Self::Meta(problem) = self { Some(problem.facts().clone()) } else { None }
    }
}

/// Builds the problem, and writes the choices that it made into `config`.
pub(super) fn build(
    config: &mut Config,
    engine: &dyn Engine,
    notices: &mut Vec<Notice>,
) -> Result<(Instance, Network)> {
    if config.supplied.problem.is_some() {
        config.problem = Some(ProblemName::Own);
    }
    let problem = *config.problem.get_or_insert_default();
    let is_linear = matches!(problem, ProblemName::Regularization | ProblemName::Cleaning);
    if let Some(rows) = config.supplied.tables().next().filter(|_| !is_linear) {
        return Err(Error::DoesNotApply {
            flag: rows.name.clone(),
            context: "this problem".to_owned(),
        });
    }
    config.refuse_keys("a run without --problem meta", |key| {
        problem == ProblemName::Meta || !META_KEYS.contains(&key)
    })?;
    if config.device == Some(Device::Gpu) && !is_linear {
        let context = "this problem; it serves regularization and cleaning".to_owned();
        return Err(Error::DoesNotApply { flag: "--device gpu".to_owned(), context });
    }
    match problem {
        ProblemName::Regularization => regularization(config, engine, notices),
        ProblemName::Cleaning => cleaning(config, engine, notices),
        ProblemName::Meta => {
            config.refuse_keys("--problem meta", |key| !LINEAR_KEYS.contains(&key))?;
            meta::build(config, engine)
                .map(|(problem, network)| (Instance::Meta(Box::new(problem)), network))
        }
        ProblemName::Own => own(config, engine),
        ProblemName::Quadratic => quadratic(config, engine),
    }
}

fn own(config: &mut Config, engine: &dyn Engine) -> Result<(Instance, Network)> {
    let context = "a problem of your own";
    let missing = Error::Missing { needed: "the program that defines it", context };
    let problem = config.supplied.problem.as_ref().ok_or(missing)?();
    config.refuse_keys(context, |key| {
        ![LINEAR_KEYS, DATA_KEYS, &["data", "precision"]].concat().contains(&key)
    })?;
    let network = engine.network(graph(config, Some(problem.start().len()))?)?;
    Ok((Instance::Other(problem), network))
}

fn quadratic(config: &mut Config, engine: &dyn Engine) -> Result<(Instance, Network)> {
    let context = "--problem quadratic";
    config.refuse_keys(context, |key| !LINEAR_KEYS.contains(&key) && !DATA_KEYS.contains(&key))?;
    let path = config.data.as_ref().ok_or(Error::Missing { needed: "--data FILE", context })?;
    let mut agents = Quadratic::read(path)?;
    let network = engine.network(graph(config, Some(agents.len()))?)?;
    Ok((Instance::Other(Box::new(Agents::new(agents.drain(network.hosted())))), network))
}

fn deal(
    config: &mut Config,
    engine: &dyn Engine,
    notices: &mut Vec<Notice>,
) -> Result<(Vec<Shard>, Network)> {
    let mut data = data::settings(config, engine)?;
    let mut network = engine.network(graph(config, data.count_agents()?)?)?;
    let (shards, own) = data.deal_with_notices(config.seed.unwrap_or(0), &mut network)?;
    let is_moot = |notice: &Notice| match notice {
        Notice::FewAmounts { .. } => config.loss.is_some(),
        Notice::LackingClasses { .. } => config.loss == Some(Loss::Squared),
        Notice::FarTargets { .. } => config.precision == Some(Precision::F64),
        _ => false,
    };
    notices.extend(own.into_iter().filter(|notice| !is_moot(notice)));
    Ok((shards, network))
}

fn cleaning(
    config: &mut Config,
    engine: &dyn Engine,
    notices: &mut Vec<Notice>,
) -> Result<(Instance, Network)> {
    config.refuse_keys("--problem cleaning, whose penalty is --ridge", |key| key != "penalty")?;
    let (shards, mut network) = deal(config, engine, notices)?;
    let mut settings = CleaningSettings::default();
    settings.model = linear_settings(config);
    settings.ridge = given_or!(config.ridge, settings.ridge);
    settings.x0 = given_or!(config.x0, settings.x0);
    let problem = Cleaning::new(shards, &settings, &mut network)?;
    record_choices(config, problem.linear())?;
    Ok((Instance::Cleaning(Box::new(problem)), network))
}

fn regularization(
    config: &mut Config,
    engine: &dyn Engine,
    notices: &mut Vec<Notice>,
) -> Result<(Instance, Network)> {
    config.refuse_keys("--problem regularization, which learns its penalties", |key| {
        key != "ridge"
    })?;
    let (shards, mut network) = deal(config, engine, notices)?;
    let mut settings = RegularizationSettings::default();
    settings.model = linear_settings(config);
    settings.penalty = config.penalty;
    settings.x0 = given_or!(config.x0, settings.x0);
    let mut problem = Regularization::new(shards, &settings, &mut network)?;
    if let Some(x) = &config.supplied.fixed_x {
        let mean = x.values().sum::<f64>() / x.len() as f64;
        let held = |name: String| x.get(&name).copied().unwrap_or(mean);
        let each = match problem.linear().used_features() {
            Some(used) => used.indices().iter().map(|at| held((at + 1).to_string())).collect(),
            None => problem.linear().schema().feature_names().map(held).collect(),
        };
        let x = if problem.penalty() == Penalty::Shared { vec![mean] } else { each };
        problem.hold_x(x).map_err(bilevel::Error::from)?;
    }
    record_choices(config, problem.linear())?;
    config.penalty = Some(problem.penalty());
    Ok((Instance::Regularization(Box::new(problem)), network))
}

fn linear_settings(config: &mut Config) -> LinearSettings {
    let mut settings = LinearSettings::default();
    (settings.loss, settings.scale, settings.intercept) =
        (config.loss, config.scale, !config.no_intercept);
    settings.precision = given_or!(config.precision, settings.precision);
    let usual = if config.joins_other_work { UnusedFeatures::Keep } else { UnusedFeatures::Skip };
    settings.unused_features = config.unused_features.unwrap_or(usual);
    settings.device = config.device.unwrap_or(settings.device);
    settings
}

fn record_choices(config: &mut Config, linear: &Linear) -> Result<()> {
    let loss = linear.schema().loss;
    (config.loss, config.scale) = (Some(loss), Some(linear.scale()));
    if let Some(used) = linear.used_features() {
        config.unused_features = Some(UnusedFeatures::Skip);
        // The model has a weight for every feature, and its file is put together in memory.
        let outputs = linear.schema().outputs();
        // A mean and a deviation are numbers once, and text in the header several times.
        let of_scaling = if linear.schema().scaling.is_some() { 64 } else { 0 };
        check_memory((2 * size_of::<f64>() * outputs + of_scaling) * used.all(), || {
            format!("a model of {outputs} x {} weights", used.all())
        })?;
    } else if config.joins_other_work
        && linear.schema().table.iter().any(|own| own.label().is_none())
    {
        // The rows are sparse, and without this the saved settings would not repeat the run.
        config.unused_features.get_or_insert(UnusedFeatures::Keep);
    }
    config.refuse_keys("the squared loss, which has no classes", |key| {
        key != "corrupt" || loss != Loss::Squared
    })
}
