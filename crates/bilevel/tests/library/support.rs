//! Small problems for the tests.

use bilevel::data::{Dataset, Shard};
use bilevel::problem::{Loss, Objective, Point, Precision, RegularizationSettings};
use bilevel::{Graph, Network};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

pub(crate) fn graph(topology: &str, agents: usize) -> Graph {
    Graph::from_topology(&topology.parse().unwrap(), agents, 0).unwrap()
}

pub(crate) fn ring(agents: usize) -> Network {
    Network::local(graph("ring", agents))
}

pub(crate) fn exact_settings(loss: Loss) -> RegularizationSettings {
    let mut settings = RegularizationSettings::default();
    settings.model.loss = Some(loss);
    settings.model.precision = Precision::F64;
    settings
}

pub(crate) const FEATURES: usize = 4;

/// Values and targets whose features differ in offset and spread, between seeds too.
pub(crate) fn table(rows: usize, classes: usize, seed: u64) -> (Vec<f64>, Vec<f64>) {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let targets: Vec<f64> = (0..rows).map(|row| (row % classes) as f64).collect();
    let value = |at: usize| {
        let column = (at % FEATURES) as f64;
        column
            + targets[at / FEATURES] * (column - 1.0)
            + rng.random_range(-2.0..2.0 + seed as f64 / 8.0)
    };
    ((0..rows * FEATURES).map(value).collect(), targets)
}

pub(crate) fn dataset((values, targets): (Vec<f64>, Vec<f64>)) -> Dataset {
    Dataset::from_table(values, FEATURES, targets).unwrap()
}

/// An agent's rows. No two agents have equally many.
pub(crate) fn shard(agent: usize, classes: usize) -> Shard {
    let rows = |count, seed| dataset(table(count, classes, seed as u64));
    Shard::new(rows(12 + 7 * agent, 2 * agent), rows(20 - 2 * agent, 2 * agent + 1))
}

/// l = curvature (y - x)^2 / 2 and f = (y - target)^2 / 2, so the best x is the mean target.
#[derive(Clone)]
pub(crate) struct Spring {
    pub(crate) curvature: f64,
    pub(crate) target: f64,
}

impl Objective for Spring {
    fn start(&self) -> Point {
        Point::zeros(1, 1)
    }

    fn inner(&self, x: &[f64], y: &[f64], by_y: &mut [f64]) -> f64 {
        by_y[0] = self.curvature * (y[0] - x[0]);
        by_y[0] * (y[0] - x[0]) / 2.0
    }

    fn outer(&self, _: &[f64], y: &[f64], _: &mut [f64], by_y: &mut [f64]) -> f64 {
        by_y[0] = y[0] - self.target;
        by_y[0] * by_y[0] / 2.0
    }

    fn products(&self, _: &[f64], _: &[f64], v: &[f64], by_x: &mut [f64], by_y: &mut [f64]) {
        (by_x[0], by_y[0]) = (-self.curvature * v[0], self.curvature * v[0]);
    }
}
