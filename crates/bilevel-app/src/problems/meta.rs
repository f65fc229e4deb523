//! Meta-learning image features.

use std::num::NonZeroUsize;

use bilevel::Batch;
use bilevel_meta::{Meta, MetaSettings};
use serde_json::json;

use super::{Definition, Facts, Instance, Loaded, Loader};
use crate::error::{Error, Result};
use crate::format::counted;
use crate::settings::{Problems, Settings};

pub(super) const DEFINITION: Definition =
    Definition { name: "meta", group: Problems::Learning, load };

/// Whatever the solver, an iteration reads one batch, so all get the same number of images.
const DEFAULT_ITERATIONS: u64 = 1_000;

impl Instance for Meta {}

fn load(loader: &mut Loader<'_>) -> Result<Loaded> {
    let (given, mut settings) = (loader.given, MetaSettings::default());
    let name = loader.chosen.data.insert(given.data()).clone();
    if name.as_os_str() != "digits" {
        let folder = Some(loader.locate(&name)?).filter(|path| path.is_dir());
        settings.folder = Some(folder.ok_or(Error::NotImages { name })?);
    }
    if given.test.len() > 1 {
        return Err(Error::does_not_apply("‹test›", "‹problem = meta› more than once"));
    }
    let chosen = &mut loader.chosen;
    settings.ways = *chosen.ways.insert(given.ways());
    settings.tasks = *chosen.tasks.insert(given.tasks());
    settings.test_tasks = *chosen.test_tasks.insert(given.test_tasks());
    settings.architecture = *chosen.architecture.insert(given.architecture());
    settings.width = *chosen.width.insert(given.width());
    settings.precision = *chosen.precision.insert(given.precision());
    settings.features = given.features.map_or(settings.features, NonZeroUsize::get);
    (settings.test, settings.image_size) = (given.test.first().cloned(), given.image_size);
    (settings.shots, settings.shift) = (given.shots, given.shift);
    (settings.ridge, settings.partition) = (given.ridge, given.partition);

    let mut network = loader.network(None)?;
    let problem = Meta::new(&settings, given.seed(), &mut network)?;
    let (facts, chosen) = (problem.facts(), &mut loader.chosen);
    let (map, image) = (&facts.map, facts.map.image);
    (chosen.shots, chosen.shift) = (Some(facts.shots), Some(facts.shift));
    (chosen.partition, chosen.ridge) = (Some(facts.partition), Some(map.ridge));
    chosen.features = NonZeroUsize::new(map.features);
    chosen.image_size = (image.height == image.width).then_some(image.height);
    chosen.batch = given.batch.or(NonZeroUsize::new(facts.batch).map(Batch::Rows));
    chosen.iterations = given.iterations.or(given.rounds.is_none().then_some(DEFAULT_ITERATIONS));
    loader.facts = describe(facts, chosen);
    Ok((Box::new(problem), network))
}

fn describe(facts: &bilevel_meta::Facts, chosen: &Settings) -> Facts {
    let bilevel_meta::Facts { classes, images, map, shots, partition, unseen, .. } = facts;
    let [train, test] =
        [0, 1].map(|set| format!("{} of {} classes", counted(images[set], "image"), classes[set]));
    let (ways, tasks, test_tasks) = (chosen.ways(), chosen.tasks(), chosen.test_tasks());
    let (architecture, features, weights) =
        (map.architecture, map.features, counted(facts.weights, "weight"));
    let batch = chosen.batch.map_or(tasks, |batch| batch.of(tasks));
    let training =
        format!("{tasks}, {ways}-way {shots}-shot, {batch} in a batch, split by {partition}");
    Facts {
        model: Some(format!("{architecture} network of {weights}, {features} features")),
        data: Some(format!("{train} to train on, and {test} to test on; {}", map.image)),
        details: vec![
            ("training tasks", training),
            ("test tasks", format!("{test_tasks}, of {unseen}")),
        ],
        summary: json!({
            "architecture": architecture, "ways": ways, "shots": shots, "tasks": tasks,
            "batch": chosen.batch, "partition": partition, "test_tasks": test_tasks, "tested_on": unseen,
        }),
        y_shape: Some(vec![tasks, ways, features]),
        feature_map: Some(map.clone()),
        is_costed_by_rows: true,
        ..Facts::default()
    }
}
