//! What a run leaves behind, however it ends.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use crate::support::{Sandbox, number, tensor};

#[test]
fn the_saved_settings_repeat_the_run() {
    let sandbox = Sandbox::with_case("steps/softmax");
    let first = sandbox.model_of(
        "run --train train-4.svm --agents 3 --partition dirichlet:0.5 --topology random:0.5 \
         --seed 7 --batch 4 --rounds 30 --solver adasdbo --set gamma=0.3 --scale standard",
    );
    sandbox.write("elsewhere/run.toml", sandbox.read("model/config.toml"));
    assert!(sandbox.model_of("run --config elsewhere/run.toml") == first);
    assert!(sandbox.model_of("run --config elsewhere/run.toml --seed 8") != first);
    assert!(sandbox.model_of("run --config elsewhere/run.toml --set gamma=1") != first);
}

#[test]
fn the_summary_the_history_and_the_model_agree() {
    let sandbox = Sandbox::new();
    let summary = sandbox.summary("run --solver adasdbo --rounds 25 --out out");
    assert_eq!(summary, sandbox.json("out/summary.json"));
    assert_eq!((&summary["status"], &summary["format_version"]), (&"budget".into(), &1.into()));
    // Each of 5 agents sends x, y, v and three accumulators to 2 neighbours.
    assert_eq!(summary["bytes_sent"], 25 * 5 * 2 * 8 * (1 + 650 + 650 + 3));
    assert_eq!(summary["rows_read"], 25 * 1_438);

    let history = sandbox.read("out/history.csv");
    let [header, last] = [history.lines().next(), history.lines().last()].map(Option::unwrap);
    for (key, cell) in header.split(',').zip(last.split(',')) {
        assert_eq!(cell.parse::<f64>().unwrap(), number(&summary, key), "{key}");
    }
    let model = std::fs::read(sandbox.path("out/model.safetensors")).unwrap();
    assert_eq!(tensor(&model, "x")[0].abs(), number(&summary, "x_moved"));
    let (_, header) = safetensors::SafeTensors::read_metadata(&model).unwrap();
    assert_eq!(header.info("y").unwrap().shape, [10, 65]);
    assert!(header.metadata().as_ref().unwrap()["bilevel"].contains("\"format_version\":1"));
}

#[test]
fn cleaning_names_the_line_with_the_wrong_label() {
    let line = |row: i32| {
        let side = if row % 2 == 0 { 1.0 } else { -1.0 };
        let label = if row == 7 { -side } else { side };
        format!("{label} 1:{} 2:{}\n", side + 0.3 * f64::from(row).sin(), f64::from(row).cos())
    };
    let sandbox = Sandbox::new();
    sandbox.write("=<b>.svm", format!("# a comment\n{}", (0..40).map(line).collect::<String>()));
    sandbox.write("trusted.svm", (40..60).map(line).collect::<String>());
    let text = sandbox.succeeds(
        "run --problem cleaning --train =<b>.svm --validation trusted.svm --agents 1 --out out",
    );
    let suspects = sandbox.read("out/suspects.csv");
    assert_eq!(suspects.lines().count(), 1 + 40);
    assert!(suspects.lines().nth(1).unwrap().starts_with("0,1,'=<b>.svm,7,9,1,-1,"), "{suspects}");
    assert!(text.contains("=<b>.svm, line 9"), "{text}");
    let report = sandbox.read("out/report.html");
    assert!(report.contains("=&lt;b&gt;.svm, line 9") && !report.contains("<b>.svm"));
}

#[test]
fn threads_change_no_bit() {
    let sandbox = Sandbox::new();
    // Batches this large are cut into several chunks.
    let run = "run --data synthetic --features 900 --agents 2 --train-rows 16000 --batch 7000";
    let [one, two] = [1, 2].map(|n| sandbox.model_of(&format!("{run} --rounds 12 --threads {n}")));
    assert!(one == two);
}

#[test]
fn earlier_results_are_kept_unless_asked() {
    let sandbox = Sandbox::new();
    sandbox.succeeds("run --rounds 3 --out out");
    let before = sandbox.read("out/summary.json");
    sandbox.refuses("run --rounds 4 --out out", &["summary.json", "--overwrite"]);
    sandbox.refuses("run --agents 0 --out out --overwrite", &["not 0"]);
    assert_eq!(sandbox.read("out/summary.json"), before);
    sandbox.succeeds("run --rounds 4 --out out --overwrite");
    assert_eq!(sandbox.json("out/summary.json")["rounds"], 4);
    sandbox.refuses("run --out out/summary.json/below", &["cannot be used"]);
}

#[test]
fn divergence_is_named_and_the_last_finite_state_is_kept() {
    let sandbox = Sandbox::with_case("steps/quadratic");
    let run = "run --problem quadratic --data problem.json --solver adasdbo --set gamma=1e300";
    let (_, message) = sandbox.exits(1, &format!("{run} --out out"));
    let summary = sandbox.json("out/summary.json");
    assert_eq!(summary["status"], "diverged");
    let [variable, agent, round] =
        ["variable", "agent", "round"].map(|key| summary["divergence"][key].to_string());
    let place =
        format!("{} of agent {agent} is not finite in round {round}", variable.trim_matches('"'));
    assert!(message.contains(&place), "{message}");
    let model = std::fs::read(sandbox.path("out/model.safetensors")).unwrap();
    assert!(["x", "y"].iter().flat_map(|name| tensor(&model, name)).all(f64::is_finite));
}

#[test]
#[cfg(unix)]
fn an_interrupted_run_saves_what_it_has() {
    let sandbox = Sandbox::new();
    let mut run = sandbox.command("run --rounds 1000000000 --tolerance 0 --out out");
    let mut child = run.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    // The set-up is printed once signals are being watched.
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    lines.next().unwrap().unwrap();
    Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())]).status().unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(1));
    assert_eq!(sandbox.json("out/summary.json")["status"], "interrupted");
}

#[test]
fn uneven_features_and_cleaning_with_no_trusted_rows_are_warned_of() {
    let line = |row: u32| format!("{} 1:{}e-3 2:{}e4\n", row % 2, row % 2 + row % 3, row % 7);
    let sandbox = Sandbox::new();
    sandbox.write("rows.svm", (0..60).map(line).collect::<String>());
    let warnings =
        |flags: &str| sandbox.exits(0, &format!("run --data rows.svm --rounds 1 {flags}")).1;
    assert!(warnings("").contains("--scale standard"));
    assert_eq!(warnings("--scale standard"), "");
    assert!(warnings("--scale standard --problem cleaning").contains("--validation"));
}
