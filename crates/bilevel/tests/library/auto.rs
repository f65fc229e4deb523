//! The default solver, with no setting given.

use bilevel::data::{DataSettings, Shard};
use bilevel::problem::{
    Agents, Loss, Objective, Penalty, Point, ProblemError, Quadratic, Regularization, Scale,
};
use bilevel::{Batch, Error, Graph, Network, Outcome, Problem, Run, RunSettings, Solver, Status};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::decentralized::{apart, without_times};
use crate::quadratics::{Recipe, relative_error};
use crate::support::{dataset, exact_settings, ring, table};

fn solve(problem: &mut dyn Problem, network: Network, settings: &RunSettings) -> Outcome {
    Run::new(problem, network, &Solver::default(), settings).unwrap().advance_to(50_000).unwrap()
}

prop_compose! {
    fn recipes()(
        seed: u64,
        agents in 1..=12_usize,
        x_length in 1..=10_usize,
        y_length in 2..=20_usize,
        condition in 2.0..300.0,
        aligned: bool,
        powers in [-6.0..6.0, -6.0..6.0],
    ) -> Recipe {
        let [inner_scale, outer_scale] = powers.map(|power| 10_f64.powf(power));
        Recipe { seed, agents, x_length, y_length, condition, aligned, inner_scale, outer_scale }
    }
}

const TOPOLOGIES: &[&str] =
    &["ring", "path", "star", "complete", "random:0.2", "torus", "exponential"];

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(0),
        failure_persistence: None,
        max_shrink_iters: 0,
        ..ProptestConfig::with_cases(200)
    })]

    #[test]
    fn random_quadratics_are_solved_at_any_scale(
        recipe in recipes(),
        topology in prop::sample::select(TOPOLOGIES),
        solver in prop::sample::select(&["auto", "lbfgs", "diffusion"][..]),
    ) {
        let graph = Graph::from_topology(&topology.parse().unwrap(), recipe.agents, recipe.seed);
        let case = recipe.draw();
        let network = Network::local(graph.unwrap());
        let (mut problem, solver) = (case.problem(), solver.parse().unwrap());
        let run = Run::new(&mut problem, network, &solver, &RunSettings::default());
        let Outcome { status, x, .. } = run.unwrap().advance_to(50_000).unwrap();
        let error = relative_error(&x, &case.answer());
        prop_assert!(error <= 1e-6, "{status} and off by {error:e}");
        prop_assert!(status == Status::Converged || solver != Solver::default(), "{status}");
    }
}

/// A quadratic with a start and bounds of its own.
struct Placed {
    quadratic: Quadratic,
    x: Vec<f64>,
    bounds: [f64; 2],
}

impl Objective for Placed {
    fn start(&self) -> Point {
        Point { x: self.x.clone(), ..self.quadratic.start() }
    }
    fn inner(&self, x: &[f64], y: &[f64], by_y: &mut [f64]) -> f64 {
        self.quadratic.inner(x, y, by_y)
    }
    fn outer(&self, x: &[f64], y: &[f64], by_x: &mut [f64], by_y: &mut [f64]) -> f64 {
        self.quadratic.outer(x, y, by_x, by_y)
    }
    fn products(&self, x: &[f64], y: &[f64], v: &[f64], by_x: &mut [f64], by_y: &mut [f64]) {
        self.quadratic.products(x, y, v, by_x, by_y);
    }
    fn bounds(&self, _: usize) -> [f64; 2] {
        self.bounds
    }
}

fn placed(recipe: &Recipe, x: &[f64], bounds: [f64; 2]) -> Agents<Placed> {
    let place = |quadratic| Placed { quadratic, x: x.to_vec(), bounds };
    Agents::new(recipe.draw().objectives().into_iter().map(place))
}

#[test]
fn started_at_the_optimum_it_ends_there_and_strays_little() {
    for seed in 0..10 {
        let recipe = Recipe { seed, condition: 30.0, ..Recipe::easy(5) };
        let answer = recipe.draw().answer();
        let mut problem = placed(&recipe, &answer, [f64::NEG_INFINITY, f64::INFINITY]);
        let outcome = solve(&mut problem, ring(5), &RunSettings::default());
        assert_eq!(outcome.status, Status::Converged, "seed {seed}");
        assert!(relative_error(&outcome.x, &answer) < 1e-6, "seed {seed}");
        let size = answer.iter().fold(0.0, |most, entry| entry.abs().max(most));
        assert!(outcome.history.iter().all(|record| record.x_moved < 0.1 * size), "seed {seed}");
    }
}

#[test]
fn an_optimum_beyond_the_bounds_is_met_at_the_nearest() {
    let recipe = Recipe { x_length: 1, ..Recipe::easy(5) };
    let low = recipe.draw().answer()[0] + 1.0;
    let mut problem = placed(&recipe, &[0.0], [low, low + 4.0]);
    let outcome = solve(&mut problem, ring(5), &RunSettings::default());
    assert!(outcome.status == Status::Converged && (outcome.x[0] - low).abs() < 1e-12);

    let mut problem = placed(&recipe, &[0.0], [2.0, 1.0]);
    let error = Run::new(&mut problem, ring(5), &Solver::default(), &RunSettings::default()).err();
    assert!(matches!(error, Some(Error::Problem(ProblemError::Bounds { entry: 0, .. }))));
}

#[test]
fn agents_agree_on_a_start_and_on_bounds_that_they_give_differently() {
    let recipe = Recipe { x_length: 1, ..Recipe::easy(3) };
    let low = recipe.draw().answer()[0] + 1.0;
    let work = |network: Network| {
        let place = |agent: usize| {
            let (quadratic, own) = (recipe.draw().objectives().remove(agent), agent as f64);
            Placed { quadratic, x: vec![low + 3.0 + own], bounds: [low + own, low + 9.0] }
        };
        let mut problem = Agents::new(network.hosted().map(place));
        without_times(solve(&mut problem, network, &RunSettings::default()))
    };
    let together = work(ring(3));
    assert!(together.status == Status::Converged && (together.x[0] - (low + 2.0)).abs() < 1e-12);
    assert!(apart(ring(3).graph().clone(), work).iter().all(|own| *own == together));
}

/// l = y^4 / 4 - y^2 / 2 - x y, which is concave about the start, and f = (y - 2)^2 / 2. So x = 6.
struct DoubleWell;

impl Objective for DoubleWell {
    fn start(&self) -> Point {
        Point { x: vec![0.5], y: vec![0.1] }
    }
    fn inner(&self, x: &[f64], y: &[f64], by_y: &mut [f64]) -> f64 {
        by_y[0] = y[0].powi(3) - y[0] - x[0];
        y[0].powi(4) / 4.0 - y[0] * y[0] / 2.0 - x[0] * y[0]
    }
    fn outer(&self, _: &[f64], y: &[f64], _: &mut [f64], by_y: &mut [f64]) -> f64 {
        by_y[0] = y[0] - 2.0;
        by_y[0] * by_y[0] / 2.0
    }
    fn products(&self, _: &[f64], y: &[f64], v: &[f64], by_x: &mut [f64], by_y: &mut [f64]) {
        (by_x[0], by_y[0]) = (-v[0], (3.0 * y[0] * y[0] - 1.0) * v[0]);
    }
}

#[test]
fn an_inner_loss_that_is_concave_at_the_start_is_left_to_nonconvex_and_then_certified() {
    let outcome =
        solve(&mut Agents::new([DoubleWell, DoubleWell]), ring(2), &RunSettings::default());
    assert!(
        outcome.status == Status::Converged && (outcome.x[0] - 6.0).abs() < 1e-6,
        "{outcome:?}"
    );
}

#[test]
fn a_tolerance_that_rounding_forbids_is_stalled_and_zero_never_stops() {
    let case = Recipe::easy(5).draw();
    for (tolerance, status) in [(1e-30, Status::Stalled), (0.0, Status::Budget)] {
        let mut settings = RunSettings::default();
        settings.tolerance = tolerance.try_into().ok();
        let outcome = solve(&mut case.problem(), ring(5), &settings);
        assert_eq!(outcome.status, status);
        assert!(relative_error(&outcome.x, &case.answer()) < 1e-10);
    }
}

#[test]
fn tiny_batches_stay_stable_and_are_never_called_converged() {
    for (rows, seed) in [(1, 0), (3, 1), (10, 2)] {
        let mut network = ring(5);
        let shards = DataSettings::default().deal(seed, &mut network).unwrap();
        let mut problem = Regularization::new(shards, &Default::default(), &mut network).unwrap();
        let mut settings = RunSettings::default();
        (settings.seed, settings.batch) = (seed, Some(Batch::Rows(rows.try_into().unwrap())));
        let mut run = Run::new(&mut problem, network, &Solver::default(), &settings).unwrap();
        let Outcome { status, last, .. } = run.advance_to(3_000).unwrap();
        assert!(matches!(status, Status::Stalled | Status::Budget), "{status} with {rows}");
        assert!(last.scores.test_accuracy > Some(0.85), "{last:?} with {rows}");
    }
}

#[test]
fn diffusion_is_as_quick_on_features_that_are_far_from_zero() {
    let loss = |offset: f64, solver: &str| {
        let rows = |seed| {
            let (values, targets) = table(200, 3, seed);
            dataset((values.iter().map(|value| value + offset).collect(), targets))
        };
        let (mut settings, mut network) = (exact_settings(Loss::Softmax), ring(3));
        (settings.model.scale, settings.penalty) = (Some(Scale::None), Some(Penalty::Shared));
        let shards = (0..3).map(|agent| Shard::new(rows(agent), rows(agent + 3))).collect();
        let mut problem = Regularization::new(shards, &settings, &mut network).unwrap();
        let run = Run::new(&mut problem, network, &solver.parse().unwrap(), &Default::default());
        run.unwrap().advance_to(150).unwrap().last.validation_loss
    };
    let least = loss(0.0, "newton");
    for offset in [0.0, 30.0, 1e4] {
        let ratio = loss(offset, "diffusion") / least;
        assert!(ratio < 1.02, "{ratio} at {offset}");
    }
}
