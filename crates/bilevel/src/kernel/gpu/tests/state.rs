//! Runs whose state stays on the card.

use std::ops::ControlFlow;

use crate::data::{DataSettings, Dataset, Kind, Shard};
use crate::kernel::gpu::card::READ_BACKS;
use crate::problem::{Device, Loss, Penalty, Precision, Regularization, RegularizationSettings};
use crate::random::{Purpose, stream};
use crate::vector::{add_scaled, norm};
use crate::{Graph, Network, Outcome, Run, RunSettings, Solver, Status, Topology};

const ROUNDS: u64 = 12;
const SCORE_EVERY: u64 = 5;

#[derive(Clone)]
struct Job {
    shards: Vec<Shard>,
    problem: RegularizationSettings,
    solver: Solver,
    run: RunSettings,
}

fn ring() -> Network {
    Network::local(Graph::from_topology(&Topology::Ring, 4, 0).unwrap())
}

impl Job {
    fn on_digits(solver: &str, penalty: Penalty) -> Self {
        let (batch, score_every) = ("33".parse().ok(), SCORE_EVERY.try_into().ok());
        Self {
            shards: DataSettings::default().deal(0, &mut ring()).unwrap(),
            problem: RegularizationSettings { penalty: Some(penalty), ..Default::default() },
            solver: solver.parse().unwrap(),
            run: RunSettings { batch, score_every, ..Default::default() },
        }
    }

    /// With the read-backs from each round's start to the next one's.
    fn solve(&self, device: Device) -> (Outcome, Vec<usize>) {
        let (mut settings, mut network, mut counts) = (self.problem.clone(), ring(), Vec::new());
        settings.model.device = device;
        settings.model.precision =
            if device == Device::Cpu { Precision::F64 } else { Precision::F32 };
        // The counter sees only its own thread.
        let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
        let outcome = pool.install(|| {
            let mut problem =
                Regularization::new(self.shards.clone(), &settings, &mut network).unwrap();
            Run::new(&mut problem, network, &self.solver, &self.run).unwrap().observe_to(
                ROUNDS,
                |_| {
                    counts.push(READ_BACKS.replace(0));
                    ControlFlow::Continue(())
                },
            )
        });
        (outcome.unwrap(), counts.split_off(1))
    }

    fn check(&self) {
        let [(cpu, _), (gpu, counts)] = [Device::Cpu, Device::Gpu].map(|device| self.solve(device));
        let what = format!("{:?}, {:?}", self.solver, self.problem);
        let is_scored = (1..ROUNDS).map(|round| round % SCORE_EVERY == 0);
        assert!(counts.iter().map(|&count| count > 0).eq(is_scored), "{counts:?}: {what}");
        assert_eq!(
            [gpu.last.rows_read, gpu.last.bytes_sent],
            [cpu.last.rows_read, cpu.last.bytes_sent]
        );
        // x is held to how far it has moved, which is next to nothing beside where it started.
        let moves = |x: Vec<f64>| x.iter().map(|entry| entry - self.problem.x0.get()).collect();
        for (name, mut error, expected) in [("x", moves(gpu.x), moves(cpu.x)), ("y", gpu.y, cpu.y)]
        {
            add_scaled(&mut error, -1.0, &expected);
            let share = norm(&error) / norm(&expected);
            assert!(share < 1e-4, "{name} is off by {share}: {what}");
        }
    }
}

#[test]
fn a_round_without_a_scoring_reads_nothing_back_and_x_and_y_are_the_processors() {
    Job::on_digits("adasdbo", Penalty::Shared).check();
    for solver in ["adasdbo", "adasdbo-gt", "sldbo", "d-soba", "sparkle"] {
        let mut job = Job::on_digits(solver, Penalty::PerFeature);
        job.problem.x0 = (-1.5).try_into().unwrap();
        job.check();
    }
}

#[test]
fn so_it_is_with_a_radius_lost_links_one_output_and_rows_in_several_parts() {
    let mut job = Job::on_digits("adasdbo", Penalty::PerFeature);
    job.solver = job.solver.with("radius", 0.05).unwrap();
    job.run.drop = 0.3.try_into().ok();
    job.check();

    let mut rng = stream(3, Purpose::Probe, 0, 0);
    let mut rows = |count: usize| {
        let targets = (0..count).map(|row| f64::from(row % 3 == 0)).collect();
        Dataset::random(Kind::Table, 3, targets, &mut rng)
    };
    job.shards =
        [[70_001, 9], [5, 0], [64, 30], [1, 1]].map(|[a, b]| Shard::new(rows(a), rows(b))).into();
    for (loss, batch) in [(Loss::Logistic, "full"), (Loss::Squared, "40")] {
        (job.problem.model.loss, job.run.batch) = (Some(loss), batch.parse().ok());
        job.problem.model.intercept = loss == Loss::Logistic;
        job.check();
    }
}

#[test]
fn a_divergence_is_traced_to_its_round_and_leaves_the_last_finite_point() {
    let mut job = Job::on_digits("d-soba", Penalty::Shared);
    job.problem.model.loss = Some(Loss::Squared);
    // Only v runs away, which no score would show.
    job.solver = job.solver.with("step_v", 1e15).unwrap().with("step_x", 1e-30).unwrap();
    let (late, _) = job.solve(Device::Gpu);
    job.run.score_every = 1.try_into().ok();
    let (prompt, _) = job.solve(Device::Gpu);
    assert_eq!([late.status, prompt.status], [Status::Diverged; 2]);
    assert!(prompt.last.rounds < late.last.rounds && late.last.rounds == SCORE_EVERY);
    assert!(late.divergence == prompt.divergence && late.y == prompt.y);
    assert!(late.divergence.unwrap().variable == "v" && norm(&late.y).is_normal());
}
