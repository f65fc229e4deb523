//! Kills, full disks and network file systems, by way of `faults.c`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::LazyLock;

use crate::support::{Sandbox, site_table};

static FAULTS: LazyLock<PathBuf> = LazyLock::new(|| {
    let library =
        Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("faults-{}.so", std::process::id()));
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cli/faults.c");
    let mut compiler = Command::new("cc");
    compiler.args(["-shared", "-fPIC", "-o"]).arg(&library).arg(source).arg("-ldl");
    assert!(compiler.status().unwrap().success());
    library
});

/// The command with faults such as `ROOM=100`.
pub(crate) fn faulty(sandbox: &Sandbox, faults: &str, line: &str) -> Command {
    let mut command = sandbox.command(line);
    command.env("LD_PRELOAD", &*FAULTS);
    command.envs(faults.split_whitespace().map(|fault| fault.split_once('=').unwrap()));
    command
}

fn run(sandbox: &Sandbox, faults: &str, line: &str) -> (Option<i32>, String) {
    let Output { status, stderr, .. } = faulty(sandbox, faults, line).output().unwrap();
    (status.code(), String::from_utf8(stderr).unwrap())
}

const OLD: &str = "run --train a.csv --problem cleaning --solver sldbo --rounds 3";
const NEW: &str = "run --train a.csv --solver adasdbo --rounds 4";

/// A sandbox with the results of [`OLD`] in `old`.
fn with_old_run() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", site_table(0)).succeeds(&format!("{OLD} --out old"));
    sandbox
}

/// The files without what depends on the clock, which is all of some.
fn timeless(files: BTreeMap<String, Vec<u8>>) -> BTreeMap<String, Vec<u8>> {
    let kept = |(name, bytes): (String, Vec<u8>)| {
        let is_steady =
            name.ends_with("safetensors") || name == "config.toml" || name.contains("_");
        (name, if is_steady { bytes } else { Vec::new() })
    };
    files.into_iter().map(kept).collect()
}

#[test]
fn a_kill_at_any_step_of_an_overwrite_leaves_the_old_result_or_the_new() {
    for flags in ["", "--checkpoint-every 2"] {
        let (sandbox, line) = (with_old_run(), format!("{NEW} {flags}"));
        sandbox.succeeds(&format!("{line} --out new"));
        let (old, new) = (sandbox.files("old"), sandbox.files("new"));
        let mut seen = [0, 0];
        for step in 1.. {
            sandbox.copy("old", "out");
            let killed =
                run(&sandbox, &format!("KILL_AT={step}"), &format!("{line} --out out --overwrite"));
            sandbox.succeeds("predict out a.csv");
            let found = sandbox.files("out");
            let is_new = found != old;
            seen[usize::from(is_new)] += 1;
            if is_new {
                let is_left_over = |(name, bytes): (&String, &Vec<u8>)| {
                    old.get(name) == Some(bytes) && new.get(name) != Some(bytes)
                };
                assert!(!found.iter().any(is_left_over), "step {step}");
                assert!(timeless(found) == timeless(new.clone()), "step {step}");
            }
            // Whichever run it goes on with, it ends as that one did.
            sandbox.succeeds("run --resume out");
            let model = sandbox.model_in("out");
            assert!(
                model == sandbox.model_in("new") || (!is_new && model == sandbox.model_in("old"))
            );
            if killed.0 == Some(0) {
                break;
            }
        }
        assert!(seen[0] > 5 && seen[1] > 5, "{seen:?}");
    }
}

#[test]
fn a_comparison_that_replaces_a_run_leaves_it_whole_until_its_own_end() {
    let (sandbox, line) =
        (with_old_run(), "compare --train a.csv --solver sldbo --seed 0,1 --rounds 2");
    let old = sandbox.files("old");
    for step in (1..).step_by(3) {
        sandbox.copy("old", "out");
        let killed =
            run(&sandbox, &format!("KILL_AT={step}"), &format!("{line} --out out --overwrite"));
        match run(&sandbox, "", "compare --resume out") {
            (Some(0), _) => {
                assert_eq!(sandbox.json("out/summary.json")["runs"].as_array().unwrap().len(), 2);
                let is_kept = |name: &String| name.contains("model") || name.contains("ckpt");
                assert!(!sandbox.files("out").keys().any(is_kept));
            }
            (_, message) => assert!(sandbox.files("out") == old, "step {step}: {message}"),
        }
        if killed.0 == Some(0) {
            break;
        }
    }
}

#[test]
fn a_full_disk_keeps_the_old_result_and_what_it_can_of_the_new() {
    let sandbox = with_old_run();
    let (old, new) = (sandbox.files("old"), sandbox.model_of(NEW));
    let needed: usize = sandbox.files("model").values().map(Vec::len).sum();
    let mut models_kept = 0;
    for room in [0, 300, 3_000, needed / 2, needed - 2_000] {
        sandbox.copy("old", "out");
        let (status, message) =
            run(&sandbox, &format!("ROOM={room}"), &format!("{NEW} --out out --overwrite"));
        assert!(status == Some(1) && message.contains("No space left"), "{message}");
        assert!(sandbox.files("out") == old, "{room}");
        assert!(message.contains("the earlier results are as they were"), "{message}");
        if let Some((_, path)) = message.trim().split_once("the new model is ") {
            assert!(std::fs::read(sandbox.path(path)).unwrap() == new);
            models_kept += 1;
        }
    }
    assert!(models_kept >= 2);
    // The checkpoint had room, so nothing has to be done again.
    assert_eq!(sandbox.summary("run --resume out")["resumed_from"], 4);
    assert!(sandbox.model_in("out") == new);
}

#[test]
fn a_full_disk_under_a_resumed_run_keeps_its_results_and_its_checkpoint() {
    let sandbox = with_old_run();
    let model = sandbox.model_in("old");
    let (status, message) = run(&sandbox, "ROOM=900", "run --resume old --rounds 9");
    assert!(status == Some(1) && sandbox.model_in("old") == model, "{message}");
    assert!(message.contains("agents-0-4.ckpt: No space left"), "{message}");
    assert_eq!(sandbox.summary("run --resume old")["resumed_from"], 3);
}

#[test]
fn a_folder_that_cannot_be_synced_or_locked_works_all_the_same() {
    for faults in ["NO_SYNC=folders", "NO_SYNC=files NO_LOCKS=1"] {
        let sandbox = with_old_run();
        for line in [
            format!("{NEW} --out out"),
            "run --resume out --rounds 6".to_owned(),
            format!("{NEW} --out old --overwrite"),
            "compare --train a.csv --solver sldbo --rounds 2 --out runs".to_owned(),
        ] {
            let (status, message) = run(&sandbox, faults, &line);
            assert!(status == Some(0) && !message.contains("cannot"), "{line}: {message}");
            assert_eq!(message.contains("without locks"), faults.contains("LOCKS"));
        }
        assert_eq!(sandbox.json("out/summary.json")["resumed_from"], 4);
    }
}

#[test]
fn without_locks_two_runs_still_do_not_mix_their_results() {
    let sandbox = with_old_run();
    let endless = "--tolerance 0 --rounds 1000000000 --checkpoint-every 50 --out out";
    let start = |flags| {
        let line = format!("run --train a.csv {endless} {flags}");
        sandbox.spawn(faulty(&sandbox, "NO_LOCKS=1", &line))
    };
    let first = start("");
    sandbox.reaches("out", 50);
    let second = start("--overwrite --seed 1");
    sandbox.reaches("out/.bilevel/pending", 50);
    first.signal("TERM");
    assert!(first.exits(2).contains("in use by another run"));
    second.signal("TERM");
    second.exits(1);
    assert_eq!(sandbox.json("out/summary.json")["seed"], 1);
}
