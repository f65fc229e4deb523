//! `--checkpoint-every` and `--resume`.

use crate::support::{Sandbox, site_table};

#[test]
fn every_problem_goes_on_from_a_finished_run_as_if_it_had_not_stopped() {
    let sandbox = Sandbox::new();
    let agent = r#"{"A": [[2]], "B": [[1]], "b": [1], "c": [3], "d": [0], "s": 1, "rho": 1}"#;
    sandbox.write("q.json", format!(r#"{{"agents": [{agent}, {agent}]}}"#));
    let meta = "--problem meta --architecture mlp --width 2 --features 8 --shots 4 --tasks 6 --batch 2 --test-tasks 2";
    for (flags, budget, [first, last]) in [
        ("--batch 50", "--rounds", [33, 80]),
        ("--problem cleaning --corrupt 0.2", "--rounds", [33, 80]),
        ("--problem quadratic --data q.json --solver mdbo", "--rounds", [33, 80]),
        (meta, "--iterations", [2, 7]),
        (&format!("{meta} --solver adasdbo"), "--iterations", [2, 7]),
    ] {
        let unbroken = sandbox.model_of(&format!("run {flags} {budget} {last}"));
        let stopped =
            sandbox.summary(&format!("run {flags} {budget} {first} --out part --overwrite"));
        let resumed = sandbox.summary(&format!("run --resume part {budget} {last}"));
        assert_eq!(resumed["resumed_from"], stopped["rounds"], "{flags}");
        assert!(sandbox.model_in("part") == unbroken, "{flags}");
        assert_eq!(sandbox.history_in("part"), sandbox.history_in("model"), "{flags}");
        assert_eq!(sandbox.read("part/config.toml"), sandbox.read("model/config.toml"));
    }
}

#[test]
#[cfg(unix)]
fn a_signal_or_a_kill_loses_nothing() {
    let (sandbox, flags) =
        (Sandbox::new(), "run --solver adasdbo --batch 30 --checkpoint-every 50");
    let mut run = sandbox.start(&format!("{flags} --rounds 1000000000 --out cut"));
    sandbox.reaches("cut", 50);
    sandbox.refuses("run --resume cut", &["in use by another run"]);
    drop(run);
    sandbox.refuses(&format!("{flags} --out cut"), &["go on with --resume cut"]);

    let mut rounds = 0;
    for signal in ["INT", "TERM"] {
        let reached = sandbox.newest_round("cut").unwrap();
        run = sandbox.start("run --resume cut");
        sandbox.reaches("cut", reached + 1);
        run.signal(signal);
        assert!(run.exits(1).contains("go on with: bilevel run --resume cut"));
        let summary = sandbox.json("cut/summary.json");
        assert_eq!(
            (&summary["status"], &summary["resumed_from"]),
            (&"interrupted".into(), &reached.into())
        );
        rounds = summary["rounds"].as_u64().unwrap() + 20;
    }
    sandbox.succeeds(&format!("run --resume cut --rounds {rounds}"));
    assert!(sandbox.model_in("cut") == sandbox.model_of(&format!("{flags} --rounds {rounds}")));
}

#[test]
fn a_checkpoint_that_does_not_fit_is_refused_with_the_cause() {
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", site_table(0)).write("b.csv", site_table(1));
    sandbox.succeeds(
        "run --train a.csv b.csv --solver sldbo --rounds 25 --checkpoint-every 10 --out run",
    );
    let model = sandbox.model_in("run");
    for (flags, cause) in [
        ("--seed 4", "seed 0, but now it is 4"),
        ("--solver auto", "solver sldbo, but now it is auto"),
        ("--set step_x=0.5", "step_x"),
        ("--x0 1", "x0 0, but now it is 1"),
        ("--topology ring:0.9", "graph"),
        ("--train b.csv a.csv", "that of agent 0 has changed"),
        ("--rounds 10", "--rounds 10 is less than the 25"),
        ("--out other", "--out does not apply"),
    ] {
        sandbox.refuses(&format!("run --resume run {flags}"), &[cause]);
    }
    sandbox.refuses("run --resume nowhere", &["not the folder of a run"]);
    sandbox.refuses("run --checkpoint-every 5", &["--out DIR is needed"]);
    sandbox.refuses("compare --checkpoint-every 5", &["does not apply to a comparison"]);

    // A setting that was absent may be given as its default.
    sandbox.succeeds("run --resume run --skip-lines 0 --corrupt 0 --drop 0");

    // The same rows in another file, saved another way, are no change.
    sandbox.write("moved.csv", site_table(1).replace('\n', "\r\n"));
    sandbox.write("run/checkpoints/round-00000025-agents-0-1.ckpt", "");
    let summary = sandbox.summary("run --resume run --train a.csv moved.csv");
    assert!(
        summary["resumed_from"] == 20 && summary["warnings"].to_string().contains("is damaged")
    );
    assert!(sandbox.model_in("run") == model);

    sandbox.succeeds("run --rounds 5 --checkpoint-every 0 --out run --overwrite");
    sandbox.refuses("run --resume run", &["no checkpoint"]);
}

#[test]
#[cfg(not(feature = "mpi"))]
fn a_build_without_mpi_says_so() {
    Sandbox::new().refuses("run --engine mpi", &["the cargo feature mpi"]);
}
