//! The bilevel problem. x is the network, and y has a linear head y_s for each training task s:
//!
//! ```text
//! l = mean_s [ cross-entropy on the training part of s + (ridge/2) |y_s|^2 ]
//! f = mean_s   cross-entropy on the validation part of s
//! ```

use bilevel::data::Partition;
use bilevel::limits::{MAX_PARAMETERS, check_memory};
use bilevel::problem::{Hints, Point, Precision, ProblemError, Query, Scores, Terms};
use bilevel::setting::{Fraction, Positive};
use bilevel::{Network, Problem, Stack};
use rayon::prelude::*;
use xxhash_rust::xxh3::Xxh3;

use crate::agent::{Agent, Common};
use crate::features::Extractor;
use crate::images::Images;
use crate::random::Purpose;
use crate::scoring::{TestTasks, distinct_images};
use crate::settings::{MAX_TASK_IMAGES, check_limit, check_range};
use crate::tasks::{Owners, Task, TaskSize};
use crate::{FeatureMap, MetaSettings, Result, Unseen};

/// That of the AdaSDBO paper.
const CLASS_SHARE: f64 = 0.3;
/// A batch has about as many images as one of the paper's tasks, or a few less.
const BATCH_IMAGES: usize = 400;
/// The heads' curvature grows with the number of features, so this fixes their condition number.
const RIDGE_PER_FEATURE: f64 = 0.01;
const SIDE_PER_SHIFT: usize = 16;

/// What was found in the data, and what was chosen from that.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Facts {
    /// The training and the test classes.
    pub classes: [usize; 2],
    /// The training and the test images.
    pub images: [usize; 2],
    /// What the test tasks are made of.
    pub unseen: Unseen,
    /// The images for each class in each part of a task.
    pub shots: usize,
    /// The most pixels by which a training task shifts an image.
    pub shift: usize,
    /// Who holds which image.
    pub partition: Partition,
    /// The tasks in a batch, unless the run sets that.
    pub batch: usize,
    /// The length of x.
    pub weights: usize,
    /// What turns x into features.
    pub map: FeatureMap,
}

/// Image features x, and a head for each training task in y.
///
/// ```
/// use bilevel::{Budget, Graph, Network, Run, RunSettings, Solver, Topology};
/// use bilevel_meta::{Meta, MetaSettings};
///
/// let mut network = Network::local(Graph::from_topology(&Topology::Ring, 5, 0)?);
/// let mut digits = MetaSettings::default();
/// digits.test_tasks = 20;
/// let mut problem = Meta::new(&digits, 0, &mut network)?;
/// let mut run = Run::new(&mut problem, network, &Solver::default(), &RunSettings::default())?;
/// let outcome = run.advance_to(Budget::iterations(20))?;
/// assert!(outcome.last.scores.test_accuracy > outcome.history[0].scores.test_accuracy);
/// # Ok::<(), bilevel_meta::Error>(())
/// ```
pub struct Meta {
    common: Common,
    agents: Vec<Agent>,
    test: TestTasks,
    facts: Facts,
    tasks: usize,
    seed: u64,
    fingerprint: u64,
}

impl Meta {
    /// Reads the images, and draws the tasks. All processes must make this call together, and each
    /// needs all the images.
    pub fn new(settings: &MetaSettings, seed: u64, network: &mut Network) -> Result<Self> {
        settings.check()?;
        let MetaSettings { ways, tasks, test_tasks, features, precision, .. } = *settings;
        let (agents, hosted) = (network.graph().agents(), network.hosted());
        let y_shape = [hosted.len(), tasks, ways, features];
        check_limit("numbers in y over all agents", &y_shape, MAX_PARAMETERS)?;
        let sets = Images::read(settings, seed)?;
        let size = TaskSize::new(ways, settings.shots, &sets)?;
        let most_tasks = tasks.max(test_tasks);
        check_limit("images in tasks", &[most_tasks, 2, size.images()], MAX_TASK_IMAGES)?;
        let classes = sets.each_ref().map(|set| set.classes.len());
        let image_counts = sets.each_ref().map(|set| set.labelled().count());
        let fingerprint = fingerprint(&sets);
        let [images, test_images] = sets;

        let side = images.shape.height.min(images.shape.width);
        let shift = settings.shift.unwrap_or(side / SIDE_PER_SHIFT);
        check_range("shift", shift, 0..=side / 2)?;
        let partition =
            settings.partition.unwrap_or(Partition::ClassShare(Fraction::new(CLASS_SHARE)?));
        let drawn = size.draw(&images, tasks, shift as i16, seed, Purpose::TrainingTask);
        let shares = Owners::new(partition, &images, size, agents, seed)?.deal(&drawn, hosted);

        let (mean, deviation) = channel_statistics(&images, &shares, network)?;
        let map = FeatureMap {
            image: images.shape,
            mean,
            deviation,
            architecture: settings.architecture,
            width: settings.width,
            features,
            ridge: settings.ridge.unwrap_or(Positive::new(RIDGE_PER_FEATURE * features as f64)?),
        };
        map.check(shares.len())?;
        let weights = shares.len() * map.weights();
        let scored = image_counts[1].min(test_tasks * 2 * size.images()) * features;
        let numbers = weights + scored + shares.len() * tasks * ways * features;
        check_memory(
            size_of::<f64>() * numbers + size_of::<f32>() * map.numbers_in_a_chunk(),
            || format!("a network of width {} on images of {}", map.width, map.image),
        )?;
        let facts = Facts {
            classes,
            images: image_counts,
            unseen: images.unseen_in(&test_images),
            shots: size.shots,
            shift,
            partition,
            batch: (BATCH_IMAGES / (2 * size.images())).clamp(1, tasks),
            weights: map.weights(),
            map: map.clone(),
        };
        let test_tasks = size.draw(&test_images, test_tasks, 0, seed, Purpose::TestTask);
        Ok(Self {
            common: Common { images, map, precision, size, agents },
            agents: shares.into_iter().map(Agent::new).collect(),
            test: TestTasks::new(test_images, test_tasks),
            facts,
            tasks,
            seed,
            fingerprint,
        })
    }

    /// What was found in the data, and what was chosen from that.
    pub fn facts(&self) -> &Facts {
        &self.facts
    }
}

impl Problem for Meta {
    fn start(&self) -> Vec<Point> {
        let Common { map, size, .. } = &self.common;
        let y = vec![0.0; self.tasks * size.ways * map.features];
        vec![Point { x: map.initial_weights(self.seed), y }; self.agents.len()]
    }

    fn evaluate(&mut self, query: &Query<'_>, terms: &mut [Terms]) -> Result<(), ProblemError> {
        let agents = self.agents.par_iter_mut().zip(terms).enumerate();
        agents.for_each(|(at, (agent, terms))| agent.evaluate(&self.common, query, at, terms));
        Ok(())
    }

    fn hints(&self) -> Hints {
        let mut hints = Hints::default();
        (hints.tasks, hints.task_batch) = (self.tasks, self.facts.batch);
        if self.common.precision != Precision::F64 {
            hints.epsilon = f32::EPSILON.into();
        }
        hints
    }

    fn fingerprint(&self, _: usize) -> u64 {
        self.fingerprint
    }

    fn score(&mut self, x: &Stack, _: &Stack, _: &mut Network) -> bilevel::Result<Scores> {
        let Common { map, precision, size, .. } = &self.common;
        let extractor = Extractor::new(map, x.row(0), *precision);
        Ok(self.test.score(&extractor, size.ways, map.ridge.get()))
    }
}

fn fingerprint(sets: &[Images; 2]) -> u64 {
    let mut hash = Xxh3::new();
    for set in sets {
        for (class, image) in set.labelled() {
            hash.update(&(class as u64).to_le_bytes());
            hash.update(set.pixels(image));
        }
    }
    hash.digest()
}

/// The mean and the deviation of each channel's bytes, over the images that each agent holds.
fn channel_statistics(
    images: &Images,
    shares: &[Vec<Task>],
    network: &mut Network,
) -> Result<(Vec<f64>, Vec<Positive>)> {
    let channels = images.shape.channels;
    let power_sums = |tasks: &Vec<Task>| {
        let mut sums = vec![[0_u64; 3]; channels];
        for pixel in distinct_images(tasks)
            .into_iter()
            .flat_map(|image| images.pixels(image).chunks(channels))
        {
            for ([count, sum, squares], byte) in
                sums.iter_mut().zip(pixel.iter().copied().map(u64::from))
            {
                (*count, *sum, *squares) = (*count + 1, *sum + byte, *squares + byte * byte);
            }
        }
        sums.into_flattened().into_iter().map(|sum| sum as f64).collect()
    };
    let sums = network
        .total("moments of pixels", shares.par_iter().map(power_sums).collect())
        .map_err(bilevel::Error::from)?;
    let statistics = sums.as_chunks().0.iter().map(|sums: &[f64; 3]| {
        let [_, mean, square] = sums.map(|sum| sum / sums[0]);
        // A channel that never varies is not blown up.
        Ok((mean, Positive::new((square - mean * mean).max(1.0).sqrt())?))
    });
    statistics.collect()
}
