use bilevel::data::Shard;
use bilevel::problem::{
    Agents, Loss, Objective, Penalty, Point, ProblemError, Quadratic, Regularization, Scale,
    check_derivatives,
};
use bilevel::{Run, RunSettings};

use crate::support::{FEATURES, Spring, dataset, exact_settings, graph, ring, shard, table};

#[test]
fn regularization_has_the_derivatives_of_its_losses() {
    for (loss, classes) in [(Loss::Logistic, 2), (Loss::Softmax, 3), (Loss::Squared, 5)] {
        for penalty in [Penalty::PerFeature, Penalty::Shared, Penalty::Shrunk] {
            for (intercept, scale) in [(true, Scale::Standard), (false, Scale::None)] {
                let mut settings = exact_settings(loss);
                settings.penalty = Some(penalty);
                (settings.model.intercept, settings.model.scale) = (intercept, Some(scale));
                let shards = (0..3).map(|agent| shard(agent, classes)).collect();
                let mut problem = Regularization::new(shards, &settings, &mut ring(3)).unwrap();
                check_derivatives(&mut problem).unwrap();
            }
        }
    }
}

#[test]
fn the_quadratic_has_the_derivatives_of_its_losses() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let text = r#"{"agents": [{"A": [[2, 0.5], [0.5, 1]], "B": [[1, -2, 0], [0.5, 1, 3]],
        "b": [1, -1], "c": [0.3, 2], "d": [1, 0, -2], "s": 1.5, "rho": 0.2}]}"#;
    std::fs::write(&file, text).unwrap();
    check_derivatives(&mut Agents::new(Quadratic::read(file.path()).unwrap())).unwrap();
}

#[test]
fn a_wrong_derivative_is_named() {
    struct Flipped(Spring);
    impl Objective for Flipped {
        fn start(&self) -> Point {
            self.0.start()
        }
        fn inner(&self, x: &[f64], y: &[f64], by_y: &mut [f64]) -> f64 {
            self.0.inner(x, y, by_y)
        }
        fn outer(&self, x: &[f64], y: &[f64], by_x: &mut [f64], by_y: &mut [f64]) -> f64 {
            self.0.outer(x, y, by_x, by_y)
        }
        fn products(&self, x: &[f64], y: &[f64], v: &[f64], by_x: &mut [f64], by_y: &mut [f64]) {
            self.0.products(x, y, v, by_x, by_y);
            by_x[0] = -by_x[0];
        }
    }
    let error =
        check_derivatives(&mut Agents::new([Flipped(Spring { curvature: 2.0, target: 1.0 })]));
    assert!(matches!(error, Err(ProblemError::WrongDerivative { term: "the product J v", .. })));
}

#[test]
fn unequal_agents_have_the_loss_and_the_scaling_of_the_pooled_rows() {
    let parts = [table(5, 3, 0), table(40, 3, 1), table(17, 3, 2)];
    let pooled = parts.iter().cloned().reduce(|(a, b), (c, d)| ([a, c].concat(), [b, d].concat()));
    let solve = |parts: &[(Vec<f64>, Vec<f64>)]| {
        let shard = |part: &(_, _)| Shard::new(dataset(part.clone()), dataset(part.clone()));
        let mut network = bilevel::Network::local(graph("complete", parts.len()));
        let shards = parts.iter().map(shard).collect();
        let mut problem =
            Regularization::new(shards, &exact_settings(Loss::Softmax), &mut network).unwrap();
        let scaling = problem.linear().schema().scaling.clone().unwrap();
        // With so large an m0 all agents' steps are equally long, and so average to the pooled step.
        let solver = "adasdbo".parse::<bilevel::Solver>().unwrap();
        let solver = solver.with("m0", 1e9).unwrap().with("gamma", 1e9).unwrap();
        let mut run = Run::new(&mut problem, network, &solver, &RunSettings::default()).unwrap();
        let outcome = run.advance_to(10).unwrap();
        [scaling.mean, scaling.deviation, outcome.y, vec![outcome.last.validation_loss]].concat()
    };
    let (apart, together) = (solve(&parts), solve(&[pooled.unwrap()]));
    assert_eq!(apart.len(), 2 * FEATURES + 3 * (FEATURES + 1) + 1);
    for (apart, together) in apart.iter().zip(together) {
        assert!((apart - together).abs() < 1e-10, "{apart} and {together}");
    }
}
