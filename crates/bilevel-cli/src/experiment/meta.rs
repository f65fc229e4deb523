//! From settings to the meta-learning problem.

use std::num::NonZeroUsize;

use bilevel::Network;
use bilevel_meta::{Meta, MetaSettings};

use super::{data, graph};
use crate::config::{Config, given_or};
use crate::engine::Engine;
use crate::error::{Error, Result};

/// Whatever the solver, an iteration reads one batch, so all get the same number of images.
const DEFAULT_ITERATIONS: u64 = 1_000;

/// Builds the problem, and writes the choices that it made into `config`.
pub(super) fn build(config: &mut Config, engine: &dyn Engine) -> Result<(Meta, Network)> {
    let mut settings = MetaSettings::default();
    let name = config.data.get_or_insert_with(|| "digits".into()).clone();
    if name.as_os_str() != "digits" {
        let folder = Some(data::locate(&name, config)?).filter(|path| path.is_dir());
        settings.folder = Some(folder.ok_or(Error::NotImages { name })?);
    }
    config.refuse_keys("--problem meta more than once", |key| {
        key != "test" || config.test.len() == 1
    })?;
    settings.test = config.test.first().cloned();
    settings.ways = given_or!(config.ways, settings.ways);
    settings.tasks = given_or!(config.tasks, settings.tasks);
    settings.test_tasks = given_or!(config.test_tasks, settings.test_tasks);
    settings.architecture = given_or!(config.architecture, settings.architecture);
    settings.width = given_or!(config.width, settings.width);
    settings.features = config.features.map_or(settings.features, NonZeroUsize::get);
    settings.precision = given_or!(config.precision, settings.precision);
    (settings.shots, settings.shift, settings.image_size) =
        (config.shots, config.shift, config.image_size);
    (settings.ridge, settings.partition) = (config.ridge, config.partition);

    let mut network = engine.network(graph(config, None)?)?;
    let problem = Meta::new(&settings, config.seed.unwrap_or(0), &mut network)?;
    let facts = problem.facts();
    let (map, image) = (&facts.map, facts.map.image);
    (config.shots, config.shift, config.partition) =
        (Some(facts.shots), Some(facts.shift), Some(facts.partition));
    (config.features, config.ridge) = (NonZeroUsize::new(map.features), Some(map.ridge));
    config.image_size = (image.height == image.width).then_some(image.height);
    config.batch = config.batch.or(NonZeroUsize::new(facts.batch).map(bilevel::Batch::Rows));
    if config.rounds.is_none() {
        config.iterations.get_or_insert(DEFAULT_ITERATIONS);
    }
    Ok((problem, network))
}
