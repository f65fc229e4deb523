//! Data on which a solver can go wrong. `converged` must mean the pooled optimum.

use bilevel::data::{Dataset, Shard};
use bilevel::problem::{Loss, Penalty, Precision, Regularization, RegularizationSettings, Scale};
use bilevel::{Network, Outcome, Run, RunSettings, Solver, Status};
use faer::prelude::*;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::{Gumbel, StandardNormal};

use crate::pooled::{Pooled, Rows};
use crate::support::graph;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    Wide,
    Tall,
    Collinear,
    Separable,
    Imbalanced,
    Offset,
    Unscaled,
    Sparse,
}

use Kind::*;
const KINDS: [Kind; 8] = [Wide, Tall, Collinear, Separable, Imbalanced, Offset, Unscaled, Sparse];
pub(crate) const LOSSES: [Loss; 3] = [Loss::Squared, Loss::Logistic, Loss::Softmax];

/// Training and validation rows.
pub(crate) fn draw(kind: Kind, loss: Loss, seed: u64) -> [Rows; 2] {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let (count, width) = match kind {
        Wide => (rng.random_range(40..70), rng.random_range(100..2_500)),
        Tall => (rng.random_range(1_000..2_000), rng.random_range(2..8)),
        Sparse => (rng.random_range(100..300), rng.random_range(20..40)),
        _ => (rng.random_range(100..300), rng.random_range(2..12)),
    };
    let (classes, strength) =
        (if loss == Loss::Softmax { 3 } else { 2 }, rng.random_range(0.3..4.0));
    let density = if kind == Sparse { 0.1 } else { 1.0 };
    let mut normal = |rows, columns, density: f64| {
        Mat::from_fn(rows, columns, |_, _| {
            f64::from(rng.random_bool(density)) * rng.sample::<f64, _>(StandardNormal)
        })
    };
    let causes = normal(count, width, density);
    let signal = &causes * normal(width, classes, 1.0);
    let unit = strength * ((count * classes) as f64).sqrt() / signal.norm_l2();
    let noise = if kind == Separable { 1e-3 } else { 1.0 };
    let target = |row: usize| {
        let lead =
            |class: usize| f64::from(kind == Imbalanced && class == 0) * (2.0 + 2.0 * strength);
        let draws = (0..classes).map(|class| {
            unit * signal[(row, class)]
                + lead(class)
                + noise * rng.sample(Gumbel::new(0.0, 1.0).unwrap())
        });
        let draws = Vec::from_iter(draws);
        match loss {
            Loss::Squared => draws[0],
            _ if row < 2 * classes => (row % classes) as f64,
            _ => (0..classes).max_by(|&a, &b| draws[a].total_cmp(&draws[b])).unwrap() as f64,
        }
    };
    let targets = Vec::from_iter((0..count).map(target));
    let powers = Vec::from_iter((0..width).map(|_| rng.random_range(0.0..1.0)));
    let features = Mat::from_fn(count, width, |i, j| match kind {
        Collinear if j > 0 => causes[(i, 0)] + 1e-3_f64.powf(powers[0]) * causes[(i, j)],
        Offset => causes[(i, j)] + 1e5_f64.powf(powers[j]),
        Unscaled => causes[(i, j)] * 1e6_f64.powf(powers[j] - 0.5),
        _ => causes[(i, j)],
    });
    let cut = 2 * count / 3;
    [0..cut, cut..count].map(|rows| Rows {
        features: features.subrows(rows.start, rows.len()).to_owned(),
        targets: targets[rows].to_vec(),
    })
}

pub(crate) fn settings(
    loss: Loss,
    penalty: Penalty,
    precision: Precision,
) -> RegularizationSettings {
    let mut settings = RegularizationSettings::default();
    (settings.model.loss, settings.model.scale) = (Some(loss), Some(Scale::None));
    (settings.model.precision, settings.penalty) = (precision, Some(penalty));
    settings
}

/// Deals the rows out in turn.
pub(crate) fn problem(
    rows: &[Rows; 2],
    settings: &RegularizationSettings,
    network: &mut Network,
) -> Regularization {
    let agents = network.graph().agents();
    let shard = |agent: usize| {
        let [train, validation] = rows.each_ref().map(|Rows { features, targets }| {
            let own = (agent..targets.len()).step_by(agents);
            let values = own.clone().flat_map(|row| features.row(row).iter().copied()).collect();
            Dataset::from_table(values, features.ncols(), own.map(|row| targets[row]).collect())
                .unwrap()
        });
        Shard::new(train, validation)
    };
    Regularization::new(network.hosted().map(shard).collect(), settings, network).unwrap()
}

pub(crate) fn solve(problem: &mut Regularization, network: Network, solver: &str) -> Outcome {
    let solver: Solver = solver.parse().unwrap();
    Run::new(problem, network, &solver, &RunSettings::default())
        .unwrap()
        .advance_to(10_000)
        .unwrap()
}

pub(crate) fn is_right(outcome: &Outcome, least: f64) -> bool {
    let allowed = if least < 0.01 { 0.001 } else { 0.01 * least };
    outcome.status == Status::Converged && (outcome.last.validation_loss - least).abs() <= allowed
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(0),
        failure_persistence: None,
        max_shrink_iters: 0,
        ..ProptestConfig::with_cases(6)
    })]

    #[test]
    fn every_loss_on_every_kind_converges_to_the_pooled_optimum(seed: u32, agents in 2..8_usize) {
        for (case, (kind, loss)) in (seed as usize..).zip(itertools::iproduct!(KINDS, LOSSES)) {
            let (topology, precision) = (["ring", "path", "star"][case / 2 % 3], [Precision::F32, Precision::F64][case % 2]);
            let (rows, mut network) = (draw(kind, loss, case as u64), Network::local(graph(topology, agents)));
            let mut problem = problem(&rows, &settings(loss, Penalty::Shared, precision), &mut network);
            let (outcome, least) = (solve(&mut problem, network, "auto"), Pooled::new(loss, &rows).least_phi());
            prop_assert!(
                is_right(&outcome, least),
                "{kind:?}, {loss}, {precision}, case {case}: {:?} is {} at {} for {least}",
                outcome.method, outcome.status, outcome.last.validation_loss,
            );
        }
    }
}
