//! Every way of asking a run to stop saves it.

use std::process::Command;

use crate::support::{Process, Sandbox};

const ENDLESS: &str =
    "run --solver adasdbo --batch 30 --rounds 1000000000 --checkpoint-every 20 --out out";

fn assert_saved(sandbox: &Sandbox, run: Process) {
    assert!(run.exits(1).contains("go on with: bilevel run --resume out"));
    assert_eq!(sandbox.json("out/summary.json")["status"], "interrupted");
}

fn start_under(sandbox: &Sandbox, launcher: &[&str]) -> Process {
    let mut command = Command::new(launcher[0]);
    command.args(&launcher[1..]).arg(Sandbox::program()).args(ENDLESS.split(' '));
    command.current_dir(sandbox.path(""));
    sandbox.spawn(command)
}

#[test]
#[cfg(target_os = "linux")]
fn a_hang_up_or_a_limit_on_time_saves_the_run() {
    for signal in ["HUP", "XCPU"] {
        let sandbox = Sandbox::new();
        // The tests themselves may be under nohup.
        let run = start_under(&sandbox, &["env", "--default-signal"]);
        sandbox.reaches("out", 20);
        run.signal(signal);
        assert_saved(&sandbox, run);
    }
}

#[test]
fn a_signal_that_comes_twice_is_one_request() {
    for signal in ["TERM", "INT"] {
        let sandbox = Sandbox::new();
        // Its iterations are long, so that it is still there for the second.
        let run =
            sandbox.start(&format!("{ENDLESS} --solver dbo --set form=cg --set inner_steps=3000"));
        sandbox.reaches("out", 0);
        run.signal(signal);
        run.signal(signal);
        assert_saved(&sandbox, run);
    }
}

#[test]
fn a_later_signal_ends_it_at_once() {
    let sandbox = Sandbox::new();
    let slow = "--data synthetic --features 500 --batch full --solver dbo --set form=cg --set inner_steps=10000";
    let mut run = sandbox.start(&format!("{ENDLESS} {slow}"));
    sandbox.reaches("out", 0);
    while run.is_running() {
        run.signal("INT");
        std::thread::sleep(std::time::Duration::from_millis(100));
    }
    assert!(run.exits(1).is_empty() && !sandbox.path("out/summary.json").exists());
}

#[test]
fn under_nohup_a_hang_up_changes_nothing() {
    let sandbox = Sandbox::new();
    let run = start_under(&sandbox, &["nohup"]);
    sandbox.reaches("out", 20);
    run.signal("HUP");
    sandbox.reaches("out", sandbox.newest_round("out").unwrap() + 60);
    run.signal("TERM");
    assert_saved(&sandbox, run);
}

#[test]
fn a_limit_on_the_size_of_files_is_an_error_and_no_crash() {
    let sandbox = Sandbox::new();
    let message = sandbox.spawn(sandbox.limited("-f 40", "run --rounds 3 --out out")).exits(1);
    assert!(
        message.contains("File too large") && message.contains("the new model is"),
        "{message}"
    );
}
