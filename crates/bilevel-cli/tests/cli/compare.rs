//! `bilevel compare`

use std::collections::HashMap;
use std::path::Path;
use std::process::Stdio;

use serde_json::Value;

use crate::support::{Sandbox, number, site_table};

fn rows(sandbox: &Sandbox, name: &str) -> Vec<HashMap<String, String>> {
    let mut reader = csv::Reader::from_path(sandbox.path(name)).unwrap();
    reader.deserialize().map(Result::unwrap).collect()
}

fn without_times(sandbox: &Sandbox, name: &str) -> Vec<HashMap<String, String>> {
    let mut rows = rows(sandbox, name);
    rows.iter_mut().for_each(|row| drop(row.remove("solve_seconds").unwrap()));
    rows
}

fn runs(summary: &Value) -> &[Value] {
    summary["runs"].as_array().unwrap()
}

#[test]
fn every_combination_equals_its_own_run() {
    let sandbox = Sandbox::new();
    let shared = "--rounds 12 --batch 30 --train-rows 300";
    let summary = sandbox.summary(&format!(
        "compare {shared} --solver adasdbo,sldbo --seed 3 --seed 4 --topology ring,star --set gamma=0.5,2 --out out"
    ));
    assert_eq!(runs(&summary).len(), 3 * 2 * 2);
    for run in runs(&summary) {
        let flag = |key: &str| format!("--{key} {}", run[key].to_string().trim_matches('"'));
        let set = run.get("gamma").map_or(String::new(), |gamma| format!("--set gamma={gamma}"));
        let alone = sandbox.summary(&format!(
            "run {shared} {} {set}",
            ["solver", "seed", "topology"].map(flag).join(" ")
        ));
        for key in ["validation_loss", "bytes_sent", "rows_read", "rounds"] {
            assert_eq!(run[key], alone[key], "{key} of {run}");
        }
    }
    assert_eq!(rows(&sandbox, "out/results.csv").len(), 12 * 13);
    sandbox.succeeds("compare --config out/config.toml --out again --threads 1");
    assert_eq!(
        without_times(&sandbox, "out/results.csv"),
        without_times(&sandbox, "again/results.csv")
    );
}

#[test]
fn a_step_sets_all_step_sizes_unless_one_is_named() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "plan.toml",
        "rounds = 9\nsolver = ['sldbo', 'd-soba']\nstep = [0.1]\n[set.d-soba]\nstep_y = 0.3",
    );
    let summary = sandbox.summary("compare --config plan.toml");
    for (run, (solver, step_y)) in runs(&summary).iter().zip([("sldbo", 0.1), ("d-soba", 0.3)]) {
        let line = format!(
            "run --rounds 9 --solver {solver} --set step_x=0.1 --set step_v=0.1 --set step_y={step_y}"
        );
        assert_eq!(run["x_moved"], sandbox.summary(&line)["x_moved"]);
    }
}

#[test]
fn a_diverged_run_is_a_result() {
    let sandbox = Sandbox::with_case("steps/quadratic");
    let line = "compare --problem quadratic --data problem.json --solver sldbo --step 1e9,0.01 --rounds 200 --out out";
    let summary = sandbox.summary(line);
    assert_eq!(
        runs(&summary).iter().map(|run| &run["status"]).collect::<Vec<_>>(),
        ["diverged", "budget"]
    );
    assert_eq!(sandbox.summary("compare --resume out"), summary);
    let report = sandbox.read("out/report.html");
    assert!(report.contains("<td>diverged</td>") && !report.contains("NaN"));
}

#[test]
fn a_killed_comparison_goes_on_from_what_has_finished() {
    let sandbox = Sandbox::new();
    let line = "compare --solver adasdbo --rounds 400 --seed 0,1,2,3,4,5,6,7,8,9,10,11";
    let mut command = sandbox.command(&format!("{line} --threads 1 --out out"));
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    while !sandbox.path("out/finished/run-1.toml").exists() && child.try_wait().unwrap().is_none() {
        std::thread::yield_now();
    }
    child.kill().unwrap();
    child.wait().unwrap();
    let kept = sandbox.read("out/finished/run-1.toml");

    sandbox.refuses(&format!("{line} --out out"), &["--resume out"]);
    sandbox.refuses("compare --resume out --rounds 500", &["its own settings"]);
    sandbox.succeeds("compare --resume out");
    sandbox.succeeds(&format!("{line} --out unbroken"));
    assert_eq!(sandbox.read("out/finished/run-1.toml"), kept);
    assert_eq!(
        without_times(&sandbox, "out/results.csv"),
        without_times(&sandbox, "unbroken/results.csv")
    );

    sandbox.write("out/config.toml", sandbox.read("out/config.toml").replace("400", "10"));
    sandbox.refuses("compare --resume out", &["have changed"]);
    sandbox.succeeds("compare --solver sldbo --rounds 3 --out out --overwrite");
    assert!(!sandbox.path("out/finished/run-1.toml").exists());
    sandbox.succeeds("run --rounds 3 --out out --overwrite");
    sandbox.refuses("compare --resume out", &["not the folder of a comparison"]);
}

#[test]
fn it_goes_on_only_with_the_same_rows_and_graph_however_they_are_written() {
    let (sandbox, rows) = (Sandbox::new(), site_table(0));
    sandbox.write("a.csv", &rows).write("graph.txt", "0 1\n1 2\n");
    sandbox.succeeds(
        "compare --train a.csv --topology graph.txt --solver sldbo --seed 0,1 --rounds 3 --out out",
    );
    std::fs::remove_file(sandbox.path("out/finished/run-1.toml")).unwrap();
    sandbox
        .write("a.csv", rows.replacen("20,", "29,", 1))
        .refuses("compare --resume out", &["have changed"]);
    sandbox.write("a.csv", rows.replace('\n', "\r\n")).write("graph.txt", "0 2\n1 2\n");
    sandbox.refuses("compare --resume out", &["have changed"]);
    sandbox.write("graph.txt", "1 2\n0 1\n").succeeds("compare --resume out");
}

#[test]
#[cfg(unix)]
fn data_that_changes_under_it_ends_it() {
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", site_table(0));
    let seeds = (0..2_000).map(|seed| seed.to_string()).collect::<Vec<_>>().join(",");
    let running = sandbox.start(&format!(
        "compare --train a.csv --solver sldbo --seed {seeds} --rounds 50 --out out"
    ));
    sandbox.awaits("out/finished/run-0.toml");
    sandbox.write("b.csv", site_table(1));
    std::fs::rename(sandbox.path("b.csv"), sandbox.path("a.csv")).unwrap();
    assert!(running.exits(2).contains("a.csv has changed while the comparison ran"));
}

#[test]
fn by_default_solvers_that_cannot_run_are_left_out_aloud() {
    let (table, notes) =
        Sandbox::new().exits(0, "compare --rounds 2 --drop 0.1 --set gamma=1 --set gamma=2");
    assert!(notes.contains("leaving out sparkle") && !table.contains("sparkle"));
    assert!(table.contains("adasdbo gamma=1") && table.contains("adasdbo gamma=2"));
}

#[test]
fn what_cannot_run_is_refused_before_anything_does() {
    let sandbox = Sandbox::new();
    let refusals: [(&str, &[&str]); 8] = [
        ("--solver adasdbo,adam", &["\"adam\"", "sparkle"]),
        ("--solver sldbo,dbo --set gamma=1", &["\"gamma\"", "step_x", "form"]),
        ("--solver sldbo --set mdbo.eta=1", &["\"mdbo\"", "sldbo"]),
        ("--set step_y=0.1,-1", &["step_y = -1"]),
        ("--step 0.1,0", &["positive"]),
        ("--solver sldbo,sparkle --drop 0,0.1", &["sparkle", "fixed graph"]),
        (
            "--solver dbo --data synthetic --features 2000 --train-rows 50 --penalty per-feature",
            &["1.601 GB", "form=cg"],
        ),
        ("--topology ring,nowhere.txt", &["nowhere.txt"]),
    ];
    for (flags, parts) in refusals {
        sandbox.refuses(&format!("compare {flags} --out out"), parts);
        assert!(!sandbox.path("out").exists(), "{flags}");
    }
}

#[test]
#[cfg(unix)]
fn users_names_stay_text() {
    let sandbox = Sandbox::new();
    let name = "=1+1<script>.txt";
    sandbox.write(name, "0 1\n1 2");
    sandbox
        .succeeds(&format!("compare --solver sldbo --rounds 3 --topology ring,{name} --out out"));
    assert_eq!(rows(&sandbox, "out/results.csv").last().unwrap()["topology"], format!("'{name}"));
    let report = sandbox.read("out/report.html");
    assert!(report.contains("=1+1&lt;script&gt;.txt") && !report.contains("<script"));
}

#[test]
fn every_experiment_runs() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../experiments");
    let files = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let files: Vec<_> =
        files.filter(|file| file.extension().is_some_and(|ending| ending == "toml")).collect();
    assert!(files.len() >= 4);
    for file in files {
        let sandbox = Sandbox::new();
        let text = std::fs::read_to_string(&file).unwrap();
        // The digits stand in for the images that have to be downloaded.
        let rows =
            if text.contains("data = \"synthetic\"") { "--train-rows 50" } else { "--data digits" };
        let summary = sandbox
            .write("plan.toml", text)
            .summary(&format!("compare --config plan.toml {rows} --rounds 1 --seed 0"));
        assert!(number(&summary, "planned_runs") >= 5.0, "{file:?}");
    }
}
