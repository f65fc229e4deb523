//! What the default solver chooses, and what it tells of its answer.

use crate::support::{Sandbox, number};

/// Two columns, and a label that is the first times `signal`, with noise.
fn table(signal: f64, noise: f64) -> Sandbox {
    let line = |row: i32| {
        let [a, b, error] =
            [1.7, 2.9, 0.37 * f64::from(row)].map(|rate| (rate * f64::from(row)).sin());
        format!("{a},{b},{}\n", signal * a + noise * error)
    };
    let sandbox = Sandbox::new();
    sandbox.write("rows.csv", (0..200).map(line).collect::<String>());
    sandbox
}

#[test]
fn the_first_command_is_certified_within_its_rounds_and_bytes() {
    let summary = Sandbox::new().summary("run");
    assert_eq!(
        [&summary["status"], &summary["method"], &summary["penalty"]],
        ["converged", "newton", "shrunk"]
    );
    assert!(
        number(&summary, "rounds") <= 300.0 && number(&summary, "bytes_sent") < 3e8,
        "{summary}"
    );
    let certificate = &summary["certificate"];
    for figure in ["inner_residual", "adjoint_residual", "hypergradient"] {
        assert!(number(certificate, figure) <= number(certificate, "tolerance"), "{certificate}");
    }
}

#[test]
fn penalties_are_shrunk_by_default_under_auto_alone() {
    let sandbox = table(1.0, 0.5);
    for (solver, penalty) in [("auto", "shrunk"), ("newton", "shared"), ("adasdbo", "shared")] {
        let summary = sandbox.summary(&format!("run --data rows.csv --rounds 9 --solver {solver}"));
        assert_eq!(summary["penalty"], penalty);
    }
    // All solvers of a comparison have one objective.
    for (solvers, penalty) in [("auto", "shrunk"), ("auto,adasdbo", "shared")] {
        let text =
            sandbox.succeeds(&format!("compare --data rows.csv --rounds 9 --solver {solvers}"));
        assert!(text.contains(&format!("{penalty} penalty")), "{text}");
    }
}

#[test]
fn the_trace_has_a_line_for_each_step_up_to_the_last() {
    let (printed, trace) =
        table(1.0, 0.5).exits(0, "run --data rows.csv --solver lbfgs --trace --json");
    let summary: serde_json::Value = serde_json::from_str(&printed).unwrap();
    let round = |line: &str| line.split([' ', ',']).nth(1).unwrap().parse::<u64>().unwrap();
    let rounds = Vec::from_iter(trace.lines().map(round));
    assert!(rounds.len() > 3 && rounds.is_sorted_by(|a, b| a < b), "{trace}");
    assert_eq!(summary["rounds"], *rounds.last().unwrap());
    assert!(trace.contains("lbfgs: Phi") && trace.contains("given up"), "{trace}");
}

#[test]
fn a_model_that_has_learned_nothing_is_reported() {
    let warnings =
        |signal| table(signal, 1.0).summary("run --data rows.csv")["warnings"].to_string();
    assert!(warnings(0.0).contains("no better than the empty one"));
    assert_eq!(warnings(1.0), "[]");
}

#[test]
fn a_penalty_passes_its_usual_bound_or_is_reported_on_it() {
    let sandbox = table(1.0, 0.0);
    let run = |flags| {
        sandbox.summary(&format!("run --data rows.csv --penalty shared --precision f64 {flags}"))
    };
    let [in_batches, exact] = ["--batch 16", ""].map(run);
    assert!(in_batches["warnings"].to_string().contains("on a bound"), "{in_batches}");
    assert!(number(&exact, "validation_loss") < number(&in_batches, "validation_loss") / 100.0);
}
