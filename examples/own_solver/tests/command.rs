//! The example's solver in the command that it builds.
#![expect(clippy::unwrap_used, reason = "a failed unwrap is a failed test")]

use std::path::Path;
use std::process::Command;

use serde_json::Value;

fn summary(folder: &Path, line: &str) -> Value {
    let mut command = Command::new(env!("CARGO_BIN_EXE_own-solver"));
    let output = command.args(line.split(' ')).arg("--json").current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{line}: {output:?}");
    serde_json::from_slice(&output.stdout).unwrap()
}

fn point(run: &Path) -> Vec<f64> {
    let file = std::fs::read(run.join("model.safetensors")).unwrap();
    let tensors = safetensors::SafeTensors::deserialize(&file).unwrap();
    let bytes = ["x", "y"].map(|name| tensors.tensor(name).unwrap().data()).concat();
    bytes.as_chunks().0.iter().copied().map(f64::from_le_bytes).collect()
}

#[test]
fn it_matches_the_built_in_one_also_when_resumed_and_at_sites() {
    let folder = tempfile::tempdir().unwrap();
    let run = |line: &str| summary(folder.path(), line);
    for (command, problem, result) in [
        ("run", "regularization", "mine"),
        ("run", "cleaning", "mine"),
        ("node demo", "regularization", "mine/site-1"),
    ] {
        let flags = format!(
            "--problem {problem} --precision f64 --batch 50 --agents 3 --set gamma=2 --overwrite"
        );
        let theirs = run(&format!("{command} {flags} --solver adasdbo --rounds 60 --out theirs"));
        let mine = match command {
            "run" => {
                run(&format!("run {flags} --solver mine --rounds 25 --out mine"));
                run("run --resume mine --rounds 60")
            }
            _ => run(&format!("{command} {flags} --solver mine --rounds 60 --out mine")),
        };
        assert!(["rounds", "bytes_sent", "rows_read"].iter().all(|key| mine[key] == theirs[key]));
        let [mine, theirs] =
            [result, &result.replace("mine", "theirs")].map(|run| point(&folder.path().join(run)));
        assert!(mine.len() > 650 && mine.iter().zip(theirs).all(|(a, b)| (a - b).abs() < 1e-12));
    }
}

#[test]
fn it_runs_in_a_comparison_beside_auto() {
    let folder = tempfile::tempdir().unwrap();
    let compared =
        summary(folder.path(), "compare --solver mine,auto --step 0.1,1 --rounds 20 --out out");
    let solvers: Vec<_> =
        compared["runs"].as_array().unwrap().iter().map(|run| &run["solver"]).collect();
    assert_eq!(solvers, ["mine", "mine", "auto"]);
    assert!(
        std::fs::read_to_string(folder.path().join("out/report.html"))
            .unwrap()
            .contains("mine step=0.1")
    );
    assert_eq!(summary(folder.path(), "compare --resume out")["runs"], compared["runs"]);
}
