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
fn the_default_solver_finds_each_optimum_within_its_budget() {
    let sandbox = Sandbox::with_case("optima");
    let cases = sandbox.json("expected.json");
    assert_eq!(cases.as_object().unwrap().len(), 8);
    for (name, case) in cases.as_object().unwrap() {
        let run = format!("run --problem quadratic --data {name}.json --rounds {}", case["rounds"]);
        let error = relative_error(&tensor(&sandbox.model_of(&run), "x"), &case["x"]);
        assert!(error <= 1e-6, "{name} is off by {error:e}");
        assert_eq!(sandbox.json("model/summary.json")["status"], "converged", "{name}");
    }
}

#[test]
fn the_scale_of_the_features_changes_no_loss() {
    let loss_at = |scale: f64| {
        let line = |row: i32| {
            let [a, b] = [1.7, 2.9].map(|rate| (rate * f64::from(row)).sin());
            let label = a + 0.5 * b + (f64::from(row * row)).sin() > 0.0;
            format!("{} 1:{} 2:{}\n", u8::from(label), a * scale, b * scale)
        };
        let sandbox = Sandbox::new();
        sandbox.write("rows.svm", (0..300).map(line).collect::<String>());
        number(&sandbox.summary("run --data rows.svm"), "validation_loss")
    };
    let [small, usual, large] = [1e-5, 1.0, 1e5].map(loss_at);
    assert!((small - usual).abs().max((large - usual).abs()) < 1e-3, "{small} {usual} {large}");
}

#[test]
fn every_solver_learns_the_digits_at_its_defaults() {
    let all = bilevel::Solver::NAMES.join(",");
    let line = format!("compare --solver {all} --rounds 5000 --score-every 5000");
    let summary = Sandbox::new().summary(&line);
    let runs = summary["runs"].as_array().unwrap();
    assert_eq!(runs.len(), bilevel::Solver::NAMES.len());
    for run in runs {
        assert!(number(run, "test_accuracy") >= 0.93, "{run}");
    }
}

#[test]
fn a_run_with_no_flags_learns_the_digits_and_stops_by_itself() {
    let text = Sandbox::new().succeeds("run");
    assert!(text.contains("converged") && text.contains("auto: newton"), "{text}");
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

#[test]
fn a_rise_of_the_loss_is_warned_of_unless_the_run_has_converged() {
    let sandbox = Sandbox::with_case("optima");
    let warnings = |flags| {
        sandbox.exits(0, &format!("run --problem quadratic --data ill-conditioned.json {flags}")).1
    };
    assert!(warnings("--rounds 300").contains("validation loss rose"));
    assert_eq!(warnings(""), "");
}
