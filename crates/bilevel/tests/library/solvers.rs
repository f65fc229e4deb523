//! Every solver on every problem of known answer.

use bilevel::problem::{Loss, Penalty, Point, ProblemError, Query, Regularization, Terms};
use bilevel::{Network, Outcome, Problem, Run, RunSettings, Solver};

use crate::quadratics::{Recipe, relative_error};
use crate::support::{exact_settings, graph, ring, shard};

/// Each solver with steps that suit a quadratic of unit scale, and whether it is exact when the
/// agents differ.
const TABLE: [(&str, &str, bool); 13] = [
    ("auto", "", true),
    ("newton", "", true),
    ("lbfgs", "", true),
    ("diffusion", "", true),
    ("adasdbo", "m0 = 3", false),
    ("adasdbo-gt", "m0 = 3", true),
    ("sldbo", "step_x = 0.02\nstep_y = 0.1\nstep_v = 0.1", true),
    ("ma-dsbo", "step_x = 0.02\nstep_y = 0.1\nstep_v = 0.1", false),
    ("mdbo", "lipschitz = 3\nterms = 150", false),
    ("dbo", "step_x = 0.03\nstep_y = 0.1\nstep_v = 0.1\ninner_steps = 4\nsolve_steps = 4", false),
    ("dbo", "step_x = 0.03\nstep_y = 0.1\nform = 'cg'", false),
    ("d-soba", "step_x = 0.005\nstep_y = 0.1\nstep_v = 0.1", false),
    ("sparkle", "step_x = 0.005\nstep_y = 0.1\nstep_v = 0.1", true),
];

pub(crate) fn solver(name: &str, settings: &str) -> Solver {
    let settings: toml::Table = settings.parse().unwrap();
    settings.iter().fold(name.parse().unwrap(), |solver: Solver, (key, value)| {
        solver.with(key, value).unwrap()
    })
}

fn solve(
    problem: &mut dyn Problem,
    network: Network,
    solver: &Solver,
    settings: &RunSettings,
) -> Outcome {
    let mut run = Run::new(problem, network, solver, settings).unwrap();
    let rounds_per_iteration = run.advance_to(1).unwrap().last.rounds;
    run.advance_to(20_000.max(4_000 * rounds_per_iteration)).unwrap()
}

#[test]
fn exact_solvers_find_every_optimum_and_biased_ones_that_of_alike_agents() {
    // `nonconvex` takes no step toward an exact answer, and is tested on networks.
    let mut convex = Solver::NAMES.iter().filter(|name| **name != "nonconvex");
    assert!(convex.all(|name| TABLE.iter().any(|row| row.0 == *name)));
    let unlike = Recipe::easy(5).draw();
    let mut unending = RunSettings::default();
    unending.tolerance = 0.0.try_into().ok();
    let mut failures = Vec::new();
    for (name, settings, is_exact) in TABLE {
        for (case, is_alike) in [(unlike.alike(), true), (unlike.clone(), false)] {
            let outcome = solve(&mut case.problem(), ring(5), &solver(name, settings), &unending);
            let error = relative_error(&outcome.x, &case.answer());
            let expected = if is_exact || is_alike { 0.0..1e-8 } else { 1e-5..10.0 };
            if !expected.contains(&error) {
                failures.push(format!("{name} is off by {error:e}; alike: {is_alike}"));
            }
        }
    }
    assert!(failures.is_empty(), "{failures:#?}");
}

#[test]
fn tracking_and_sums_are_exact_on_graphs_that_change() {
    let case = Recipe::easy(6).draw();
    for (schedule, drop) in [("fixed", 0.3), ("matching", 0.0), ("random:0.7", 0.1)] {
        let mut changing = RunSettings::default();
        (changing.schedule, changing.drop) = (schedule.parse().unwrap(), drop.try_into().ok());
        let sldbo = solver("sldbo", "step_y = 0.02\nstep_v = 0.02");
        for solver in [sldbo, solver("auto", ""), solver("lbfgs", ""), solver("diffusion", "")] {
            let outcome = solve(&mut case.problem(), ring(6), &solver, &changing);
            assert!(relative_error(&outcome.x, &case.answer()) < 1e-8, "{solver:?}, {schedule}");
        }
    }
}

#[test]
fn sparkle_mixes_lazily_where_it_would_be_unstable() {
    // This ring's smallest eigenvalue is -0.8.
    let (case, network) = (Recipe::easy(4).draw(), || Network::local(graph("ring:0.1", 4)));
    let error = |settings| {
        let sparkle = solver("sparkle", settings);
        let outcome = solve(&mut case.problem(), network(), &sparkle, &RunSettings::default());
        relative_error(&outcome.x, &case.answer())
    };
    assert!(error("") < 1e-8);
    assert!(error("lazy = false") > 1.0);
}

#[test]
fn dbo_gets_the_same_jacobian_with_and_without_the_shortcut() {
    struct Plain(Regularization);
    impl Problem for Plain {
        fn start(&self) -> Vec<Point> {
            self.0.start()
        }
        fn evaluate(&mut self, query: &Query<'_>, terms: &mut [Terms]) -> Result<(), ProblemError> {
            self.0.evaluate(query, terms)
        }
    }
    for penalty in [Penalty::PerFeature, Penalty::Shared] {
        let mut settings = exact_settings(Loss::Softmax);
        settings.penalty = Some(penalty);
        let shards = (0..3).map(|agent| shard(agent, 3)).collect();
        let mut problem = Regularization::new(shards, &settings, &mut ring(3)).unwrap();
        let x_of = |problem: &mut dyn Problem| {
            let run = Run::new(problem, ring(3), &solver("dbo", ""), &RunSettings::default());
            run.unwrap().advance_to(100).unwrap().x
        };
        assert!(relative_error(&x_of(&mut problem), &x_of(&mut Plain(problem))) < 1e-10);
    }
}
