//! Runs whose results were computed independently.

use crate::support::{Sandbox, number, relative_error, tensor};

fn check_steps(solver: &str) {
    let mut checked = 0;
    for case in ["logistic", "softmax", "squared", "quadratic"] {
        let sandbox = Sandbox::with_case(&format!("steps/{case}"));
        for run in sandbox.json("expected.json").as_array().unwrap() {
            let arguments: Vec<String> = serde_json::from_value(run["args"].clone()).unwrap();
            if arguments.iter().any(|argument| argument == solver) {
                let model = sandbox.model_of(&format!("run {}", arguments.join(" ")));
                for name in ["x", "y"] {
                    let error = relative_error(&tensor(&model, name), &run[name]);
                    assert!(error <= 1e-9, "{name} is off by {error:e} in {arguments:?}");
                }
                checked += 1;
            }
        }
    }
    assert_eq!(checked, 8);
}

#[test]
fn adasdbo_takes_the_known_steps() {
    check_steps("adasdbo");
}

#[test]
fn sldbo_takes_the_known_steps() {
    check_steps("sldbo");
}

#[test]
fn every_solver_learns_the_digits_at_its_defaults() {
    let summary = Sandbox::new().summary("compare --rounds 5000 --score-every 5000");
    let runs = summary["runs"].as_array().unwrap();
    assert_eq!(runs.len(), bilevel::Solver::NAMES.len());
    for run in runs {
        assert!(number(run, "test_accuracy") >= 0.93, "{run}");
    }
}

#[test]
fn a_run_with_no_flags_learns_the_digits() {
    let text = Sandbox::new().succeeds("run");
    let line = text.lines().find(|line| line.starts_with("test accuracy")).unwrap();
    let percent = line.split_whitespace().last().unwrap().trim_end_matches('%');
    assert!(percent.parse::<f64>().unwrap() >= 95.0, "{text}");
}

#[test]
fn synthetic_data_is_learned_under_each_scaling() {
    for scale in ["none", "standard"] {
        let line = format!("run --data synthetic --features 8 --rounds 200 --scale {scale}");
        assert!(number(&Sandbox::new().summary(&line), "test_accuracy") > 0.9);
    }
}
