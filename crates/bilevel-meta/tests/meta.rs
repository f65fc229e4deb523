//! The meta-learning problem, on the embedded digits and a tiny network.
#![expect(clippy::unwrap_used, reason = "a failed unwrap is a failed test")]

use std::time::Duration;

use bilevel::problem::{Hints, Point, Precision, ProblemError, Query, Terms};
use bilevel::{Budget, Graph, Network, Outcome, Problem, Run, RunSettings, Solver};
use bilevel_meta::{Architecture, Meta, MetaSettings};

fn graph(topology: &str, agents: usize) -> Graph {
    Graph::from_topology(&topology.parse().unwrap(), agents, 0).unwrap()
}

fn tiny(architecture: Architecture) -> MetaSettings {
    let mut settings = MetaSettings::default();
    (settings.ways, settings.shots, settings.tasks, settings.test_tasks) = (3, Some(4), 2, 2);
    (settings.architecture, settings.width, settings.features) = (architecture, 2, 4);
    (settings.ridge, settings.shift) = (0.5.try_into().ok(), Some(1));
    settings.precision = Precision::F64;
    settings
}

fn solve(problem: &mut dyn Problem, network: Network, solver: &Solver, iterations: u64) -> Outcome {
    let mut run = Run::new(problem, network, solver, &RunSettings::default()).unwrap();
    let mut outcome = run.advance_to(Budget::iterations(iterations)).unwrap();
    let records = outcome.history.iter_mut().chain([&mut outcome.last]);
    records.for_each(|record| record.solve_seconds = 0.0);
    outcome
}

/// The problem from another start. It keeps the latest mean of gx.
struct Moved {
    meta: Meta,
    offset: Vec<f64>,
    gx: Vec<f64>,
}

impl Problem for Moved {
    fn start(&self) -> Vec<Point> {
        let mut points = self.meta.start();
        for Point { x, .. } in &mut points {
            x.iter_mut().zip(&self.offset).for_each(|(x, offset)| *x += offset);
        }
        points
    }

    fn evaluate(&mut self, query: &Query<'_>, terms: &mut [Terms]) -> Result<(), ProblemError> {
        self.meta.evaluate(query, terms)?;
        if query.wanted.mixed_product {
            let share = |of_agent: &Terms, at: usize| {
                of_agent.outer_gradient_x[at] - of_agent.mixed_product[at]
            };
            let mean = |at| {
                terms.iter().map(|of_agent| share(of_agent, at)).sum::<f64>() / terms.len() as f64
            };
            self.gx = (0..self.offset.len()).map(mean).collect();
        }
        Ok(())
    }

    fn hints(&self) -> Hints {
        self.meta.hints()
    }
}

/// Phi and its gradient at the start plus `offset(entry)`, with y and v solved to rounding.
fn phi(settings: &MetaSettings, agents: usize, offset: impl Fn(f64) -> f64) -> (f64, Vec<f64>) {
    let mut network = Network::local(graph("complete", agents));
    let meta = Meta::new(settings, 0, &mut network).unwrap();
    let offset = (0..meta.facts().weights).map(|entry| offset(entry as f64)).collect();
    let mut problem = Moved { meta, offset, gx: Vec::new() };
    let steps = [("step_x", 1e-300), ("step_y", 0.4), ("step_v", 0.4)];
    let solver = steps
        .iter()
        .try_fold("sldbo".parse().unwrap(), |solver: Solver, (key, step)| solver.with(key, step));
    (solve(&mut problem, network, &solver.unwrap(), 400).last.validation_loss, problem.gx)
}

/// Biases of zero would put a unit with no input on its ReLU's kink.
fn off_the_kinks(entry: f64) -> f64 {
    0.1 * (3.0 * entry).cos()
}

#[test]
fn gx_agrees_with_finite_differences_of_phi() {
    const STEP: f64 = 1e-6;
    let direction = |entry: f64| (entry * entry).sin();
    for architecture in [Architecture::Conv, Architecture::Mlp] {
        let along = |length: f64| {
            phi(&tiny(architecture), 3, |entry| off_the_kinks(entry) + length * direction(entry))
        };
        let given: f64 =
            along(0.0).1.iter().enumerate().map(|(at, g)| g * direction(at as f64)).sum();
        let measured = (along(STEP).0 - along(-STEP).0) / (2.0 * STEP);
        assert!((given / measured - 1.0).abs() < 1e-5, "{architecture}: {given} and {measured}");
    }
}

#[test]
fn however_the_images_are_split_phi_and_gx_are_those_of_the_pooled_ones() {
    // A lone agent's 72 images go through the network in two chunks. With several tasks, class-share
    // can give one image to two agents, and it then counts twice in the channels' means.
    let cases =
        [("class-share:0.8", 9, 1), ("iid", 3, 3), ("sorted", 3, 3), ("dirichlet:0.5", 3, 3)];
    for (partition, ways, tasks) in cases {
        let mut settings = tiny(Architecture::Conv);
        (settings.ways, settings.shots, settings.tasks) = (ways, Some(8), tasks);
        let (pooled_phi, pooled_gx) = phi(&settings, 1, off_the_kinks);
        settings.partition = partition.parse().ok();
        let (phi, gx) = phi(&settings, 3, off_the_kinks);
        assert!((phi - pooled_phi).abs() < 1e-9, "{partition}");
        assert!(gx.iter().zip(&pooled_gx).all(|(a, b)| (a - b).abs() < 1e-8), "{partition}");
    }
}

#[test]
fn one_agent_per_thread_changes_no_bit_and_every_solver_reads_the_same_images() {
    let mut settings = tiny(Architecture::Conv);
    (settings.tasks, settings.precision) = (40, Precision::F32);
    // Three take no tasks, and `diffusion` is the same as `auto` on them.
    for name in Solver::NAMES
        .iter()
        .filter(|name| !["newton", "lbfgs", "nonconvex", "diffusion"].contains(name))
    {
        for (topology, agents) in [("ring", 5), ("star", 4), ("path", 4)] {
            let work = |mut network: Network| {
                let mut problem = Meta::new(&settings, 1, &mut network).unwrap();
                solve(&mut problem, network, &name.parse().unwrap(), 3)
            };
            let together = work(Network::local(graph(topology, agents)));
            assert!(together.last.x_moved > 1e-9, "{name} on a {topology}");
            // Three batches of 16 tasks of 24 images: the features were kept between calls.
            assert_eq!(together.last.rows_read, 3 * 16 * 24, "{name}");
            std::thread::scope(|scope| {
                for network in
                    Network::per_thread(graph(topology, agents), Duration::from_secs(120))
                {
                    scope.spawn(|| assert!(work(network) == together, "{name} on a {topology}"));
                }
            });
        }
    }
}
