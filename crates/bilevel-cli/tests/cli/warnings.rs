//! Whatever the terminal warns of is in the summary too.

use std::process::Output;

use serde_json::Value;

use crate::disk::faulty;
use crate::support::{Sandbox, site_table};

/// The summary's warnings, which must be those of standard error.
#[track_caller]
fn warnings(sandbox: &Sandbox, faults: &str, line: &str) -> Vec<String> {
    let mut command = faulty(sandbox, faults, &format!("{line} --json"));
    let Output { stdout, stderr, .. } = command.output().unwrap();
    let mut summary: Value = serde_json::from_slice(&stdout).unwrap();
    let listed: Vec<String> = serde_json::from_value(summary["warnings"].take()).unwrap();
    let stderr = String::from_utf8(stderr).unwrap();
    let said = stderr.lines().filter_map(|line| {
        line.strip_prefix("warning: ").or(line.starts_with("leaving out").then_some(line))
    });
    assert_eq!(listed, Vec::from_iter(said));
    listed
}

#[test]
fn a_rise_of_the_loss_is_in_the_printed_summary_and_in_the_saved_one() {
    let sandbox = Sandbox::with_case("optima");
    let line = "run --problem quadratic --data ill-conditioned.json --rounds 300 --out out";
    let listed = warnings(&sandbox, "", line);
    assert!(listed[0].contains("validation loss rose"), "{listed:?}");
    assert_eq!(sandbox.json("out/summary.json")["warnings"], Value::from(listed));
}

#[test]
fn checkpoints_that_found_no_room_are_in_the_summary() {
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", site_table(0));
    let line = "run --train a.csv --solver sldbo --rounds 9 --checkpoint-every 2 --out out";
    let listed = warnings(&sandbox, "ROOM=900", line);
    assert_eq!(listed.iter().filter(|text| text.contains("the run goes on")).count(), 1);
}

#[test]
fn a_file_that_saving_sets_aside_is_in_the_printed_summary() {
    for (command, file) in [("run", "history.csv"), ("compare", "results.csv")] {
        let sandbox = Sandbox::new();
        sandbox.write(&format!("out/{file}"), "my own notes\n");
        let line = format!("{command} --solver sldbo --rounds 1 --out out --overwrite");
        let listed = warnings(&sandbox, "", &line);
        assert!(listed[0].contains("is kept as"), "{listed:?}");
    }
}

#[test]
fn a_comparison_lists_its_warnings_and_the_solvers_that_it_left_out() {
    let sandbox = Sandbox::new();
    let listed = warnings(&sandbox, "NO_LOCKS=1", "compare --rounds 2 --drop 0.1 --out out");
    for part in ["leaving out sparkle", "without locks"] {
        assert!(listed.iter().any(|text| text.contains(part)), "{listed:?}");
    }
    assert_eq!(sandbox.json("out/summary.json")["warnings"], Value::from(listed));
}
