//! `lbfgs` on sparse rows, whose sums hold only the terms of the data.

use std::fmt::Write;

use bilevel::checkpoint::CheckpointSettings;
use bilevel::data::{DataSettings, Source};
use bilevel::problem::{Loss, Penalty, Regularization, RegularizationSettings, Scale};
use bilevel::{Network, Outcome, Run, RunSettings, Status};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tempfile::NamedTempFile;

use crate::decentralized::{apart, without_times};
use crate::support::{exact_settings, graph, ring};

/// A row has four words, some of which tell its class. Their units differ, and the last repeats the first.
fn texts(rows: usize, features: usize, classes: usize) -> NamedTempFile {
    texts_with(rows, features, classes, 0)
}

/// A row's first few words are `sure` to tell its class.
fn texts_with(rows: usize, features: usize, classes: usize, sure: usize) -> NamedTempFile {
    let (mut rng, mut text) = (ChaCha8Rng::seed_from_u64(0), String::new());
    let part = (features - 1) / 4;
    for class in (0..rows).map(|row| row % classes) {
        write!(text, "{class}").unwrap();
        for at in 0..4 {
            let tells = at < sure || rng.random_bool(0.5);
            let word = at * part + if tells { class } else { rng.random_range(0..part) };
            let value = rng.random_range(0.5..1.5) * [1.0, 5.0, 0.2][word % 3];
            write!(text, " {}:{value}", word + 1).unwrap();
            (word == 0).then(|| write!(text, " {features}:{value}").unwrap());
        }
        text.push('\n');
    }
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    file
}

fn problem(
    file: &NamedTempFile,
    settings: &RegularizationSettings,
    network: &mut Network,
) -> Regularization {
    let mut data = DataSettings::default();
    data.source = Source::Files(vec![file.path().into()]);
    Regularization::new(data.deal(0, network).unwrap(), settings, network).unwrap()
}

fn solve(
    file: &NamedTempFile,
    settings: &RegularizationSettings,
    solver: &str,
    rounds: u64,
    mut network: Network,
) -> Outcome {
    let mut problem = problem(file, settings, &mut network);
    let run = Run::new(&mut problem, network, &solver.parse().unwrap(), &RunSettings::default());
    without_times(run.unwrap().advance_to(rounds).unwrap())
}

#[test]
fn it_ends_where_newton_does() {
    for (loss, classes, rows) in [
        (Loss::Squared, 5, 300),
        (Loss::Logistic, 2, 300),
        (Loss::Softmax, 4, 300),
        (Loss::Logistic, 2, 50),
    ] {
        let file = texts(rows, 61, classes);
        for (penalty, scale) in [(Penalty::Shared, Scale::Standard), (Penalty::Shrunk, Scale::None)]
        {
            let mut settings = exact_settings(loss);
            (settings.penalty, settings.model.scale) = (Some(penalty), Some(scale));
            let [lbfgs, newton] =
                ["lbfgs", "newton"].map(|solver| solve(&file, &settings, solver, 20_000, ring(3)));
            assert_eq!([lbfgs.status, newton.status], [Status::Converged; 2], "{loss}, {penalty}");
            let ratio = lbfgs.last.validation_loss / newton.last.validation_loss;
            assert!((ratio - 1.0).abs() < 1e-4, "{loss}, {penalty}, {rows} rows: {ratio}");
        }
    }
}

#[test]
fn on_separable_classes_it_converges_to_a_tiny_loss_in_few_sums() {
    let (file, mut settings) = (texts_with(160, 201, 4, 3), RegularizationSettings::default());
    settings.penalty = Some(Penalty::Shared);
    let Outcome { status, last, .. } = solve(&file, &settings, "lbfgs", 450, ring(3));
    assert!(status == Status::Converged && last.validation_loss < 1e-4, "{status}, {last:?}");
}

/// Its y is so long that one process keeps it once for all agents.
fn wide() -> NamedTempFile {
    texts(120, 27_001, 10)
}

#[test]
fn one_process_that_merges_the_shares_has_the_bits_of_agents_apart() {
    let settings = RegularizationSettings::default();
    for (file, topology, rounds) in [(texts(300, 61, 4), "path", 600), (wide(), "star", 24)] {
        let solve = |network| solve(&file, &settings, "lbfgs", rounds, network);
        let together = solve(Network::local(graph(topology, 4)));
        assert!(together.last.validation_loss < together.history[0].validation_loss);
        assert!(
            apart(graph(topology, 4), solve).iter().all(|outcome| *outcome == together),
            "{topology}"
        );
    }
}

#[test]
fn a_long_y_goes_on_from_the_middle_of_a_sum() {
    let (file, settings, folder) =
        (wide(), RegularizationSettings::default(), tempfile::tempdir().unwrap());
    let [_, resumed] = [7, 12].map(|rounds| {
        let mut network = ring(3);
        let mut problem = problem(&file, &settings, &mut network);
        let mut run =
            Run::new(&mut problem, network, &"lbfgs".parse().unwrap(), &RunSettings::default())
                .unwrap();
        let from = run.resume(CheckpointSettings::new(folder.path())).unwrap().round;
        assert_eq!(from, (rounds > 7).then_some(7));
        without_times(run.advance_to(rounds).unwrap())
    });
    assert!(resumed == solve(&file, &settings, "lbfgs", 12, ring(3)));
}
