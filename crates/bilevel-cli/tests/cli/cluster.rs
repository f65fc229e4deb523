//! `--engine mpi`, under Open MPI's `mpirun`.

use std::process::Command;

use crate::support::{Sandbox, site_table};

/// Standard output and standard error. Each rank works in the folder of its entry.
#[track_caller]
fn mpirun(sandbox: &Sandbox, folders: &[&str], status: i32, line: &str) -> (String, String) {
    let mut command = Command::new("mpirun");
    command.args(["--allow-run-as-root", "--oversubscribe", "--mca", "btl", "self,vader"]);
    for (rank, folder) in folders.iter().enumerate() {
        command
            .args((rank > 0).then_some(":"))
            .args(["-n", "1", "--wdir"])
            .arg(sandbox.path(folder));
        command
            .args([env!("CARGO_BIN_EXE_bilevel"), "run", "--engine", "mpi"])
            .args(line.split(' '));
    }
    let output = command.output().unwrap();
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert_eq!(output.status.code(), Some(status), "{line}\n{stdout}{stderr}");
    (stdout, stderr)
}

#[test]
fn seven_agents_on_three_ranks_equal_one_process_even_if_resumed() {
    for flags in ["--agents 7", "--agents 7 --problem cleaning --corrupt 0.2 --topology random:0.5"]
    {
        let sandbox = Sandbox::new();
        let alone = sandbox.model_of(&format!("run {flags} --rounds 300"));
        let line = format!("{flags} --rounds 40 --checkpoint-every 15 --out ranks");
        mpirun(&sandbox, &[""; 3], 0, &line);
        let (summary, _) = mpirun(&sandbox, &[""; 3], 0, "--resume ranks --rounds 300 --json");
        assert_eq!(
            serde_json::from_str::<serde_json::Value>(&summary).unwrap()["resumed_from"],
            40
        );
        assert!(sandbox.model_in("ranks") == alone, "{flags}");
        assert_eq!(sandbox.history_in("ranks"), sandbox.history_in("model"));
        for name in ["site_scores.csv", "suspects.csv"] {
            let [spread, other] =
                ["ranks", "model"].map(|run| std::fs::read(sandbox.path(run).join(name)).ok());
            assert!(spread == other, "{name}");
        }
    }
}

#[test]
fn an_additive_model_on_ranks_equals_one_process() {
    let (sandbox, flags) =
        (Sandbox::new(), "--problem additive --train rows.csv --site site --test-fraction 0.2");
    sandbox.write("rows.csv", crate::additive::table(0..5, 60));
    mpirun(&sandbox, &[""; 3], 0, &format!("{flags} --out ranks"));
    assert!(sandbox.model_in("ranks") == sandbox.model_of(&format!("run {flags}")));
    for name in ["site_scores.csv", "site_effects.csv", "curves.csv"] {
        assert_eq!(sandbox.read(&format!("ranks/{name}")), sandbox.read(&format!("model/{name}")));
    }
}

#[test]
fn a_rank_reads_only_its_own_files_and_its_failure_ends_all() {
    let (sandbox, flags) = (Sandbox::new(), "--train a.csv b.csv c.csv --rounds 60");
    for (site, (folder, name)) in
        [("0", "a.csv"), ("0", "b.csv"), ("1", "c.csv")].into_iter().enumerate()
    {
        sandbox.write(name, site_table(site)).write(&format!("{folder}/{name}"), site_table(site));
    }
    mpirun(&sandbox, &["0", "1"], 0, &format!("{flags} --out run"));
    assert!(sandbox.model_in("0/run") == sandbox.model_of(&format!("run {flags}")));
    assert!(!sandbox.path("1/run/summary.json").exists());

    std::fs::remove_file(sandbox.path("1/c.csv")).unwrap();
    let (_, message) = mpirun(&sandbox, &["0", "1"], 2, flags);
    assert!(message.contains("error: rank 1: ") && message.contains("c.csv"), "{message}");
    let (_, message) = mpirun(&sandbox, &[""; 3], 2, "--agents 2");
    assert_eq!(message.matches("3 ranks need at least as many agents").count(), 1, "{message}");
}

#[test]
fn ranks_replace_an_earlier_run_and_go_on_with_the_new_one_on_one_disk_or_several() {
    for folders in [["0", "0"], ["0", "1"]] {
        let sandbox = Sandbox::new();
        sandbox.write("0/.keep", "").write("1/.keep", "");
        mpirun(&sandbox, &folders, 0, "--rounds 30 --out run");
        mpirun(&sandbox, &folders, 0, "--rounds 10 --seed 1 --out run --overwrite");
        sandbox.write("1/run/config.toml", sandbox.read("0/run/config.toml"));
        mpirun(&sandbox, &folders, 0, "--resume run --rounds 20");
        assert_eq!(sandbox.json("0/run/summary.json")["resumed_from"], 10);
        assert!(sandbox.model_in("0/run") == sandbox.model_of("run --rounds 20 --seed 1"));
    }
}

#[test]
fn another_launcher_is_noticed() {
    let output = Sandbox::new().command("run --engine mpi").env("PMI_SIZE", "4").output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("MPI sees only this one"));
    assert_eq!(output.status.code(), Some(2));
}
