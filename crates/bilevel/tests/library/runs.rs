use bilevel::data::DataSettings;
use bilevel::problem::{Agents, Regularization};
use bilevel::{Batch, Run, RunSettings, Solver, Status};

use crate::decentralized::without_times;
use crate::support::{Spring, ring};

fn with_digits<T>(solver: &str, settings: &RunSettings, work: impl FnOnce(Run<'_>) -> T) -> T {
    let mut network = ring(5);
    let shards = DataSettings::default().deal(0, &mut network).unwrap();
    let mut problem = Regularization::new(shards, &Default::default(), &mut network).unwrap();
    work(Run::new(&mut problem, network, &solver.parse().unwrap(), settings).unwrap())
}

fn in_batches() -> RunSettings {
    let mut settings = RunSettings::default();
    settings.batch = Some(Batch::Rows(50.try_into().unwrap()));
    settings
}

#[test]
fn a_continued_run_equals_an_unbroken_one() {
    for solver in Solver::NAMES {
        let unbroken = with_digits(solver, &in_batches(), |mut run| run.advance_to(130).unwrap());
        let continued = with_digits(solver, &in_batches(), |mut run| {
            run.advance_to(57).unwrap();
            run.advance_to(130).unwrap()
        });
        assert!(without_times(unbroken) == without_times(continued), "{solver}");
    }
}

#[test]
fn rounds_allocate_nothing() {
    let mut settings = in_batches();
    settings.score_every = Some(1_000_000.try_into().unwrap());
    // The counter sees only its own thread, so all the work must be there.
    let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
    let allocations = |run: &mut Run<'_>, rounds| {
        allocation_counter::measure(|| drop(run.advance_to(rounds).unwrap())).count_total
    };
    // A step of x on exact sums does allocate, but there are tens of those to a run.
    for solver in
        Solver::NAMES.iter().filter(|name| !["newton", "lbfgs", "nonconvex"].contains(name))
    {
        pool.install(|| {
            with_digits(solver, &settings, |mut run| {
                run.advance_to(100).unwrap();
                // Finishing allocates, but equally after 20 rounds and after 200.
                let after_few = allocations(&mut run, 120);
                assert_eq!(allocations(&mut run, 320), after_few, "{solver}");
            });
        });
    }
}

fn stop_of(gamma_v: f64) -> (Status, f64) {
    let mut problem = Agents::new(vec![Spring { curvature: 1.0, target: 3.0 }; 3]);
    let solver = "adasdbo".parse::<Solver>().unwrap().with("m0", 1.0).unwrap();
    let solver = solver.with("gamma_v", gamma_v).unwrap();
    let mut settings = RunSettings::default();
    settings.tolerance = Some(1e-8.try_into().unwrap());
    let outcome = Run::new(&mut problem, ring(3), &solver, &settings).unwrap().advance_to(3_000);
    outcome.map(|outcome| (outcome.status, outcome.x[0])).unwrap()
}

#[test]
fn a_solved_problem_is_converged() {
    let (status, x) = stop_of(1.0);
    assert!(status == Status::Converged && (x - 3.0).abs() < 1e-6, "{status} at {x}");
}

#[test]
fn a_hypergradient_that_is_zero_because_v_is_unsolved_is_not_convergence() {
    assert_eq!(stop_of(1e-300).0, Status::Budget);
}
