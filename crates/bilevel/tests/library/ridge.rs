//! The methods on exact sums, on problems whose x holds penalties.

use std::ops::ControlFlow;

use bilevel::data::DataSettings;
use bilevel::problem::{Loss, Penalty, Precision, Regularization, RegularizationSettings};
use bilevel::{Batch, Network, Outcome, Run, RunSettings, Solver, Status};
use faer::prelude::*;

use crate::decentralized::{apart, without_times};
use crate::hard::{Kind, LOSSES, draw, is_right, problem, settings, solve};
use crate::pooled::{Pooled, Rows};
use crate::support::{graph, ring};

fn on_ring(
    rows: &[Rows; 2],
    settings: &RegularizationSettings,
    solver: &str,
) -> (Outcome, Vec<f64>) {
    let mut network = ring(5);
    let mut problem = problem(rows, settings, &mut network);
    let outcome = solve(&mut problem, network, solver);
    let penalties = problem.penalties(&outcome.x);
    (outcome, penalties)
}

/// Features that are orthogonal, with mean 0 and mean square 1, and targets with these weights.
fn orthogonal(weights: [f64; 2]) -> Rows {
    let features =
        Mat::from_fn(20, 2, |row, column| if row >> column & 1 == 0 { 1.0 } else { -1.0 });
    let target = |row: usize| {
        let [a, b] = [0, 1].map(|column| features[(row, column)]);
        7.0 + weights[0] * a + weights[1] * b + a * b
    };
    Rows { targets: (0..20).map(target).collect(), features }
}

#[test]
fn each_penalty_shrinks_its_weight_to_the_one_that_validates() {
    // A weight is w / (1 + penalty).
    let rows = [orthogonal([3.0, -2.0]), orthogonal([1.0, -1.6])];
    for solver in ["newton", "lbfgs", "diffusion"] {
        let (outcome, penalties) =
            on_ring(&rows, &settings(Loss::Squared, Penalty::PerFeature, Precision::F64), solver);
        assert_eq!(outcome.status, Status::Converged, "{solver}");
        for (got, right) in penalties.iter().chain(&outcome.y).zip([2.0, 0.25, 1.0, -1.6, 7.0]) {
            assert!((got - right).abs() < 1e-4, "{solver}: {got} for {right}");
        }
        // One sum for the answer, and one to confirm it.
        assert_eq!(outcome.last.rounds == 8, solver == "newton");
    }
}

#[test]
fn the_certificate_holds_by_an_independent_solver() {
    for (loss, solver) in itertools::iproduct!(LOSSES, ["newton", "lbfgs"]) {
        let rows = draw(Kind::Offset, loss, 1);
        let (outcome, penalties) =
            on_ring(&rows, &settings(loss, Penalty::PerFeature, Precision::F64), solver);
        let (certificate, mut pooled) = (outcome.certificate.unwrap(), Pooled::new(loss, &rows));
        let phi = pooled.phi(|feature| penalties[feature]);
        assert_eq!((outcome.status, outcome.method), (Status::Converged, Some(solver)));
        assert!((outcome.last.validation_loss / phi - 1.0).abs() <= certificate.tolerance);
        for moved in 0..penalties.len() {
            let [up, down] = [1.01, 1.0 / 1.01].map(|factor| {
                pooled
                    .phi(|feature| penalties[feature] * if feature == moved { factor } else { 1.0 })
            });
            let slope = (up - down).abs() / 0.02 / phi;
            assert!(slope <= 2.0 * certificate.tolerance, "{solver}, {loss}: {slope}");
        }
    }
}

#[test]
fn a_signal_between_two_nearly_equal_columns_is_found_from_any_start() {
    let rows = draw(Kind::Tall, Loss::Squared, 3).map(|Rows { features, .. }| {
        let twin = |row: usize, column: usize| {
            features[(row, 0)] + [1e-3, -1e-3][column] * features[(row, 1)]
        };
        let target = |row: usize| features[(row, 1)] + 0.3 * ((row * row) as f64).sin();
        Rows {
            features: Mat::from_fn(features.nrows(), 2, twin),
            targets: (0..features.nrows()).map(target).collect(),
        }
    });
    let least = Pooled::new(Loss::Squared, &rows).least_phi();
    assert!(least < 0.03);
    for (x0, solver) in itertools::iproduct!([-9.0, 0.0, 9.0, 300.0], ["auto", "lbfgs"]) {
        let mut settings = settings(Loss::Squared, Penalty::Shared, Precision::F64);
        settings.x0 = f64::try_into(x0).unwrap();
        assert!(is_right(&on_ring(&rows, &settings, solver).0, least), "{solver} from {x0}");
    }
}

#[test]
fn where_diffusion_runs_away_exact_sums_take_over() {
    for loss in LOSSES {
        let rows = draw(Kind::Wide, loss, 0);
        let outcome =
            on_ring(&rows, &settings(loss, Penalty::Shared, Precision::F32), "diffusion").0;
        assert!(
            is_right(&outcome, Pooled::new(loss, &rows).least_phi()),
            "{loss}: {:?}",
            outcome.last
        );
        assert_ne!(outcome.method, Some("diffusion"));
    }
}

#[test]
fn a_run_that_is_cut_short_hands_back_the_lowest_point_that_it_has_solved() {
    let (rows, mut network) = (draw(Kind::Unscaled, Loss::Logistic, 2), ring(3));
    let mut problem =
        problem(&rows, &settings(Loss::Logistic, Penalty::Shared, Precision::F64), &mut network);
    let solver = "lbfgs".parse().unwrap();
    let mut run = Run::new(&mut problem, network, &solver, &RunSettings::default()).unwrap();
    let (mut lowest, mut given_up) = (f64::INFINITY, 0);
    for rounds in (2..600).step_by(2) {
        let loss = run.advance_to(rounds).unwrap().last.validation_loss;
        if let Some(step) = run.progress().step.filter(|step| step.round == rounds) {
            (lowest, given_up) = (lowest.min(step.phi), given_up + usize::from(!step.is_kept));
            assert!(loss <= 1.01 * lowest, "{loss} after {lowest}");
        }
    }
    assert!(given_up > 0);
}

#[test]
fn every_method_and_every_change_of_method_has_the_same_bits_apart() {
    let rows = draw(Kind::Sparse, Loss::Softmax, 4);
    for solver in ["newton", "lbfgs", "diffusion"] {
        let work = |mut network: Network| {
            let mut problem = problem(
                &rows,
                &settings(Loss::Softmax, Penalty::Shrunk, Precision::F32),
                &mut network,
            );
            without_times(solve(&mut problem, network, solver))
        };
        let together = work(Network::local(graph("path", 3)));
        assert_eq!(together.status, Status::Converged);
        assert!(apart(graph("path", 3), work).iter().all(|own| *own == together), "{solver}");
    }
}

fn digits(penalty: Penalty, run: &RunSettings, rounds: u64) -> (Outcome, Vec<&'static str>) {
    let (mut network, mut settings) = (ring(5), RegularizationSettings::default());
    settings.penalty = Some(penalty);
    let shards = DataSettings::default().deal(0, &mut network).unwrap();
    let mut problem = Regularization::new(shards, &settings, &mut network).unwrap();
    let (mut run, mut methods) =
        (Run::new(&mut problem, network, &Solver::default(), run).unwrap(), Vec::new());
    let outcome = run.observe_to(rounds, |progress| {
        methods.extend(progress.method.filter(|method| methods.last() != Some(method)));
        ControlFlow::Continue(())
    });
    (outcome.unwrap(), methods)
}

#[test]
fn digits_reach_the_same_loss_on_links_that_drop() {
    let mut lossy = RunSettings::default();
    lossy.drop = 0.1.try_into().ok();
    let [(sound, methods), (dropping, _)] =
        [&RunSettings::default(), &lossy].map(|run| digits(Penalty::Shrunk, run, 300));
    assert_eq!(
        (sound.status, dropping.status, methods),
        (Status::Converged, Status::Converged, vec!["newton"])
    );
    assert!((dropping.last.validation_loss / sound.last.validation_loss - 1.0).abs() < 1e-6);
    assert!(dropping.last.rounds > sound.last.rounds);

    lossy.batch = Some(Batch::Rows(100.try_into().unwrap()));
    let (in_batches, methods) = digits(Penalty::Shared, &lossy, 1_000);
    assert!(in_batches.last.scores.test_accuracy > Some(0.95) && methods == ["diffusion"]);
}

#[test]
fn shrunk_penalties_do_not_learn_the_validation_rows_by_heart() {
    let mut worst = [0.0_f64; 2];
    for (loss, seed) in itertools::iproduct!(LOSSES, 0..4) {
        let [train, others] = draw(Kind::Sparse, loss, seed);
        let part = |rows: std::ops::Range<usize>| Rows {
            features: others.features.subrows(rows.start, rows.len()).to_owned(),
            targets: others.targets[rows].to_vec(),
        };
        let (rows, test) = ([train.clone(), part(0..15)], part(15..others.targets.len()));
        let mut pooled = Pooled::new(loss, &[train, test]);
        let [shared, shrunk, free] =
            [Penalty::Shared, Penalty::Shrunk, Penalty::PerFeature].map(|penalty| {
                let penalties = on_ring(&rows, &settings(loss, penalty, Precision::F32), "auto").1;
                pooled.phi(|feature| penalties[feature])
            });
        worst = [worst[0].max(shrunk / shared), worst[1].max(free / shared)];
    }
    assert!(worst[0] < 1.05 && worst[1] > 1.5, "{worst:?}");
}

#[test]
fn wide_rows_in_mixed_units_get_the_pooled_optimum() {
    for (width, method) in [(200, "newton"), (2_100, "lbfgs")] {
        let rows = draw(Kind::Wide, Loss::Squared, 0).map(|Rows { features, targets }| {
            let value = |row: usize, column: usize| {
                let own =
                    features[(row, column % features.ncols())] + ((row * column) as f64).sin();
                (own + 0.3 * targets[row]) * 10_f64.powi((column % 8) as i32 - 3)
            };
            Rows { features: Mat::from_fn(targets.len(), width, value), targets }
        });
        let outcome =
            on_ring(&rows, &settings(Loss::Squared, Penalty::Shared, Precision::F32), "auto").0;
        let least = Pooled::new(Loss::Squared, &rows).least_phi();
        assert!(
            is_right(&outcome, least) && outcome.method == Some(method),
            "{:?} for {least}",
            outcome.last
        );
    }
}

#[test]
fn a_loss_far_below_the_empty_models_is_still_minimized() {
    let rows = [[3e4, -2e4], [3e4 - 1.0, -2e4 + 1.0]].map(orthogonal);
    let outcome =
        on_ring(&rows, &settings(Loss::Squared, Penalty::PerFeature, Precision::F32), "auto").0;
    // Only the product of the two features is left unexplained.
    assert!(is_right(&outcome, 0.5), "{:?}", outcome.last);
}
