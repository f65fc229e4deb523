//! Problems that are means over tasks, each with a block of y.

use bilevel::checkpoint::CheckpointSettings;
use bilevel::problem::{Hints, Point, ProblemError, Query, Terms, check_derivatives};
use bilevel::{Batch, Budget, Error, Network, Outcome, Problem, Run, RunSettings, Solver, Status};

use crate::decentralized::{apart, without_times};
use crate::solvers::solver;
use crate::support::{graph, ring};

const TASKS: usize = 12;
const AGENTS: usize = 5;

/// For agent i and task s, l = a_is (y_s - x - b_is)^2 / 2 and f = (y_s - c_is)^2 / 2.
struct Springs {
    hosted: std::ops::Range<usize>,
    /// That of x, and that of both losses.
    scales: [f64; 2],
    is_private: bool,
    batches: Vec<Vec<usize>>,
}

impl Springs {
    fn new(network: &Network, scales: [f64; 2]) -> Self {
        Self { hosted: network.hosted(), scales, is_private: false, batches: Vec::new() }
    }

    fn coefficients(&self, agent: usize, task: usize) -> [f64; 3] {
        let wave = |phase: usize| ((7 * agent + 3 * task + phase) as f64).sin();
        [2.0 + wave(0), self.scales[0] * (agent as f64 + wave(1)), self.scales[0] * (5.0 + wave(2))]
    }

    fn answer(&self) -> f64 {
        let of_task = |task: usize| {
            let all = || (0..AGENTS).map(move |agent| self.coefficients(agent, task));
            let offset =
                all().map(|[a, b, _]| a * b).sum::<f64>() / all().map(|[a, ..]| a).sum::<f64>();
            all().map(|[.., c]| c).sum::<f64>() / AGENTS as f64 - offset
        };
        (0..TASKS).map(of_task).sum::<f64>() / TASKS as f64
    }
}

impl Problem for Springs {
    fn start(&self) -> Vec<Point> {
        vec![Point::zeros(1, TASKS); self.hosted.len()]
    }

    fn evaluate(&mut self, query: &Query<'_>, terms: &mut [Terms]) -> Result<(), ProblemError> {
        self.batches.push(query.tasks.to_vec());
        let weight = self.scales[1] / query.tasks.len() as f64;
        for (index, (agent, terms)) in self.hosted.clone().zip(terms).enumerate() {
            let [x, y, v] = [query.x, query.y, query.v].map(|stack| stack.row(index));
            (terms.inner_loss, terms.outer_loss, terms.mixed_product[0]) = (0.0, 0.0, 0.0);
            for (slot, &task) in query.tasks.iter().enumerate() {
                let [a, b, c] = self.coefficients(agent, task);
                let (stretch, miss) = (y[slot] - x[0] - b, y[slot] - c);
                terms.inner_loss += weight * a * stretch * stretch / 2.0;
                terms.outer_loss += weight * miss * miss / 2.0;
                terms.inner_gradient[slot] = weight * a * stretch;
                terms.outer_gradient_y[slot] = weight * miss;
                terms.hessian_product[slot] = weight * a * v[slot];
                terms.mixed_product[0] -= weight * a * v[slot];
            }
        }
        Ok(())
    }

    fn x_is_private(&self) -> bool {
        self.is_private
    }

    fn hints(&self) -> Hints {
        let mut hints = Hints::default();
        (hints.tasks, hints.task_batch) = (TASKS, 3);
        hints
    }
}

fn solve(problem: &mut Springs, network: Network, solver: &Solver, iterations: u64) -> Outcome {
    let mut run = Run::new(problem, network, solver, &RunSettings::default()).unwrap();
    without_times(run.advance_to(Budget::iterations(iterations)).unwrap())
}

#[test]
fn methods_that_read_all_rows_refuse_tasks() {
    for name in ["newton", "lbfgs"] {
        let mut problem = Springs::new(&ring(AGENTS), [1.0; 2]);
        let run = Run::new(&mut problem, ring(AGENTS), &solver(name, ""), &RunSettings::default());
        assert!(run.err().unwrap().to_string().contains("made of tasks"));
    }
}

#[test]
fn auto_finds_x_at_any_scale_and_stops_by_itself() {
    check_derivatives(&mut Springs::new(&ring(AGENTS), [1.0; 2])).unwrap();
    for (scales, topology) in [([1.0, 1.0], "ring"), ([1e-3, 1e6], "path"), ([1e3, 1e-6], "star")] {
        let network = Network::local(graph(topology, AGENTS));
        let mut problem = Springs::new(&network, scales);
        let outcome = solve(&mut problem, network, &Solver::default(), 10_000);
        let error = outcome.x[0] / problem.answer() - 1.0;
        assert!(
            outcome.status == Status::Stalled && error.abs() < 0.01,
            "{scales:?}: {}, {error}",
            outcome.status
        );
    }
}

#[test]
fn a_solver_that_holds_all_of_y_finds_x_too() {
    let mut problem = Springs::new(&ring(AGENTS), [1.0; 2]);
    let outcome =
        solve(&mut problem, ring(AGENTS), &solver("sldbo", "step_y = 0.2\nstep_v = 0.2"), 3_000);
    assert!((outcome.x[0] / problem.answer() - 1.0).abs() < 0.01, "{:?}", outcome.x);
}

#[test]
fn every_solver_reads_one_batch_in_an_iteration_and_each_task_once_in_an_epoch() {
    for name in Solver::NAMES.iter().filter(|name| !["newton", "lbfgs", "nonconvex"].contains(name))
    {
        let mut problem = Springs::new(&ring(AGENTS), [1.0; 2]);
        solve(&mut problem, ring(AGENTS), &solver(name, ""), 4);
        problem.batches.retain(|tasks| tasks.len() == 3);
        problem.batches.dedup();
        let mut read = problem.batches.concat();
        assert!(!read.is_sorted(), "{name}");
        read.sort_unstable();
        assert!(read.into_iter().eq(0..TASKS), "{name}");
    }
}

#[test]
fn a_private_x_takes_the_same_steps_with_one_agent_per_thread() {
    let work = |network: Network| {
        let mut problem = Springs { is_private: true, ..Springs::new(&network, [1.0; 2]) };
        solve(&mut problem, network, &Solver::default(), 250)
    };
    let together = work(ring(AGENTS));
    assert!(together.last.validation_loss < together.history[0].validation_loss / 10.0);
    assert!(
        apart(graph("ring", AGENTS), work).iter().flat_map(|outcome| &outcome.x).eq(&together.x)
    );
}

#[test]
fn a_full_batch_is_all_tasks_and_unequal_blocks_are_refused() {
    struct Uneven(Springs);
    impl Problem for Uneven {
        fn start(&self) -> Vec<Point> {
            vec![Point::zeros(1, TASKS + 1); AGENTS]
        }
        fn evaluate(&mut self, query: &Query<'_>, terms: &mut [Terms]) -> Result<(), ProblemError> {
            self.0.evaluate(query, terms)
        }
        fn hints(&self) -> Hints {
            self.0.hints()
        }
    }

    let (mut problem, mut settings) =
        (Springs::new(&ring(AGENTS), [1.0; 2]), RunSettings::default());
    settings.batch = Some(Batch::Full);
    Run::new(&mut problem, ring(AGENTS), &Solver::default(), &settings)
        .unwrap()
        .advance_to(50)
        .unwrap();
    assert!(problem.batches.len() > 20 && problem.batches.iter().all(|tasks| tasks.len() == TASKS));

    let error = Run::new(&mut Uneven(problem), ring(AGENTS), &Solver::default(), &settings).err();
    assert!(matches!(error, Some(Error::Problem(ProblemError::Blocks { length: 13, tasks: 12 }))));
}

/// The file was written by format version 1, and must never be written again.
#[test]
fn a_stored_checkpoint_with_tasks_still_resumes() {
    let folder = tempfile::tempdir().unwrap();
    let (mut problem, solver) = (Springs::new(&ring(AGENTS), [1.0; 2]), Solver::default());
    let unbroken = solve(&mut problem, ring(AGENTS), &solver, 9);
    let stored = include_bytes!("../checkpoints/version-1/auto-by-tasks.ckpt");
    std::fs::write(folder.path().join("round-00000053-agents-0-4.ckpt"), stored).unwrap();
    let mut run = Run::new(&mut problem, ring(AGENTS), &solver, &RunSettings::default()).unwrap();
    assert!(run.resume(CheckpointSettings::new(folder.path())).unwrap().round.is_some());
    let resumed = run.advance_to(Budget::iterations(9)).unwrap();
    assert!((resumed.x[0] / unbroken.x[0] - 1.0).abs() < 1e-9);
}
