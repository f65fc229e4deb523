//! Masks change no result, but that mixing becomes exact.

use bilevel::problem::{Cleaning, Loss, Scale};
use bilevel::{Network, Run, RunSettings, Solver, Status};

use super::tap::{Guards, Study, files, overheard};
use crate::decentralized::without_times;
use crate::solvers::solver;
use crate::support::{exact_settings, graph, shard};

fn simulation(topology: &str) -> Network {
    let mut network = Network::local(graph(topology, 4));
    network.simulate_masks();
    network
}

fn learn(
    solver: &Solver,
    is_cleaning: bool,
    rounds: u64,
    mut network: Network,
) -> bilevel::Outcome {
    let shards = network.hosted().map(|agent| shard(agent, 3)).collect();
    let settings = exact_settings(Loss::Softmax);
    let mut problem: Box<dyn bilevel::Problem> = if is_cleaning {
        let mut cleaning = bilevel::problem::CleaningSettings::default();
        cleaning.model = settings.model;
        Box::new(Cleaning::new(shards, &cleaning, &mut network).unwrap())
    } else {
        Box::new(bilevel::problem::Regularization::new(shards, &settings, &mut network).unwrap())
    };
    let mut run = Run::new(&mut *problem, network, solver, &RunSettings::default()).unwrap();
    let mut outcome = without_times(run.advance_to(rounds).unwrap());
    // A process has only its own part of a private x.
    outcome.x.retain(|_| !is_cleaning);
    outcome
}

#[test]
fn every_solver_under_masks_equals_its_simulation() {
    for (name, is_cleaning) in itertools::iproduct!(Solver::NAMES, [false, true]) {
        let solver = solver(name, "");
        let together = learn(&solver, is_cleaning, 80, simulation("path"));
        for (outcome, _) in overheard(&graph("path", 4), Some(0), |network| {
            learn(&solver, is_cleaning, 80, network)
        }) {
            assert!(outcome == together && outcome.status != Status::Diverged, "{name}");
        }
    }
}

#[test]
fn a_solver_that_mixes_takes_the_steps_of_a_complete_graph() {
    for name in ["adasdbo", "adasdbo-gt", "sldbo", "ma-dsbo", "mdbo", "dbo", "d-soba", "sparkle"] {
        let [masked, open] = [simulation("path"), Network::local(graph("complete", 4))]
            .map(|network| learn(&solver(name, ""), false, 200, network));
        assert_eq!(masked.last.rounds, open.last.rounds);
        let pairs = masked.y.iter().chain(&masked.x).zip(open.y.iter().chain(&open.x));
        assert!(pairs.fold(0.0, |most, (a, b)| (a - b).abs().max(most)) < 1e-10, "{name}");
    }
}

#[test]
fn the_methods_that_need_maxima_reach_the_same_loss() {
    for (name, is_cleaning) in itertools::iproduct!(["lbfgs", "diffusion"], [false, true]) {
        let [masked, open] =
            [simulation("ring"), Network::local(graph("ring", 4))].map(|network| {
                learn(&solver(name, ""), is_cleaning, 6_000, network).last.validation_loss
            });
        assert!((masked / open - 1.0).abs() < 0.01, "{name}: {masked} and {open}");
    }
}

#[test]
fn newton_finds_its_model_in_columns_of_any_size() {
    let sizes = [1e-9, 1e12, 1e-3, 1e5];
    for (loss, scale, unit) in itertools::iproduct!(
        [Loss::Logistic, Loss::Squared],
        [Scale::Standard, Scale::None],
        [1e-9, 1e12]
    ) {
        let mut study = Study::of(files(
            |_| "a,b,c,d,y\n",
            |(_, row, [a, b], is_ill)| {
                let values = [a, b, a * b, 3.0 + (row % 7) as f64 / 7.0];
                let label = if loss == Loss::Squared {
                    unit * (a - b + f64::from(is_ill))
                } else {
                    is_ill.into()
                };
                values
                    .iter()
                    .zip(sizes)
                    .map(|(value, size)| format!("{:e},", value * size))
                    .collect::<String>()
                    + &format!("{label:e}")
            },
        ));
        (study.settings, study.data.has_classes) = (exact_settings(loss), Some(loss.has_classes()));
        study.settings.model.scale = Some(scale);
        study.settings.penalty = Some(bilevel::problem::Penalty::PerFeature);
        let [masked, open] = [Guards::MasksAlone, Guards::Off]
            .map(|guards| study.run(guards).swap_remove(0).result.unwrap().outcome);
        assert_eq!([masked.status, open.status], [Status::Converged; 2]);
        // Each weight is measured by what it adds to an output.
        let effect = |y: &[f64], at: usize| {
            y[at] * sizes.get(at).filter(|_| scale == Scale::None).unwrap_or(&1.0)
        };
        let largest = (0..5).map(|at| effect(&open.y, at).abs()).fold(0.0, f64::max);
        let error = (0..5)
            .map(|at| (effect(&masked.y, at) - effect(&open.y, at)).abs())
            .fold(0.0, f64::max);
        assert!(error < 1e-6 * largest, "{loss}, {scale}, {unit:e}: {:e}", error / largest);
    }
}

#[test]
fn data_past_the_range_of_masked_sums_is_refused() {
    for (size, expected) in
        [(1e25, "past the limit"), (1e-20, "under the 1e-13"), (1e60, "past the limit")]
    {
        let mut study = Study::of(files(
            |_| "a,b,y\n",
            |(_, _, [a, b], _)| format!("{a},{b},{:e}", size * (a + b * b)),
        ));
        study.settings = exact_settings(Loss::Squared);
        for site in study.run(Guards::All) {
            let error = site.result.err().unwrap();
            assert!(error.contains(expected), "{error}");
        }
    }
}
