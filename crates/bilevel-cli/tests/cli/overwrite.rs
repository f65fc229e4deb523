//! `--overwrite` replaces what an earlier run wrote, and nothing else.

use std::fs;

use crate::support::{Sandbox, site_table};

const RUN: &str = "run --rounds 2 --out out --overwrite";

#[test]
fn a_runs_inputs_are_never_replaced() {
    for (name, is_in_the_way) in [
        ("results.csv", false),
        ("suspects.csv", false),
        ("history.csv", true),
        ("site_scores.csv", true),
        ("config.toml", true),
    ] {
        let (sandbox, path) = (Sandbox::new(), format!("out/{name}"));
        let line = format!("{RUN} --train out/../{path}");
        sandbox.write(&path, site_table(0));
        if is_in_the_way {
            sandbox.refuses(&line, &[name, "is read by this run"]);
        } else {
            sandbox.succeeds(&line);
            sandbox.succeeds("run --resume out --rounds 3");
        }
        assert_eq!(sandbox.read(&path), site_table(0));
    }
    let sandbox = Sandbox::new();
    sandbox.write("out/results.csv", site_table(0));
    let compare = "compare --solver sldbo --rounds 2 --train out/results.csv --out out --overwrite";
    sandbox.refuses(compare, &["results.csv", "is read by this run"]);
}

#[test]
fn an_earlier_result_that_is_now_an_input_stays() {
    let sandbox = Sandbox::new();
    sandbox.succeeds(&format!("{RUN} --problem cleaning"));
    let suspects = sandbox.read("out/suspects.csv");
    sandbox.succeeds(&format!("{RUN} --train out/suspects.csv --label loss --ignore source"));
    assert_eq!(sandbox.read("out/suspects.csv"), suspects);
    sandbox.succeeds(RUN);
    assert!(!sandbox.path("out/suspects.csv").exists());
}

#[test]
fn a_users_own_files_stay_or_are_set_aside() {
    let sandbox = Sandbox::new();
    sandbox.succeeds(RUN);
    let checkpoint =
        fs::read(sandbox.path("out/checkpoints/round-00000002-agents-0-4.ckpt")).unwrap();
    let staying = [
        "checkpoints/best.ckpt",
        "checkpoints/round-00000002-agents-0-4 copy.ckpt",
        "figures/mine.svg",
        "finished/run-1.toml",
        "results.csv",
    ];
    staying.iter().for_each(|name| _ = sandbox.write(&format!("out/{name}"), &checkpoint));
    let copies = ["paper.svg", "graph-edited.svg", "test-accuracy-by-rounds-final.svg"];
    let figure = sandbox.read("out/figures/graph.svg");
    copies.iter().for_each(|name| _ = sandbox.write(&format!("out/figures/{name}"), &figure));
    let notes = "# Why two agents: see the protocol.\nagents = 2\n";
    sandbox.write("out/config.toml", notes).write("out/report.html", "mine");
    sandbox.write("out/report.kept-1.html", "mine too");

    let (_, message) = sandbox.exits(0, &format!("{RUN} --config out/config.toml"));
    sandbox.succeeds("run --resume out --rounds 5 --checkpoint-every 1");
    let files = sandbox.files("out");
    assert!(staying.iter().all(|name| files.get(*name) == Some(&checkpoint)), "{:?}", files.keys());
    assert!(copies.iter().all(|name| files.contains_key(&format!("figures/{name}"))));
    assert_eq!(sandbox.read("out/config.kept-1.toml"), notes);
    assert_eq!(sandbox.read("out/report.kept-1.html"), "mine too");
    assert_eq!(sandbox.read("out/report.kept-2.html"), "mine");
    assert!(message.contains("config.kept-1.toml") && message.contains("report.kept-2.html"));
    assert_eq!(sandbox.json("out/summary.json")["agents"], 2);
}

#[test]
fn all_that_a_run_or_a_comparison_writes_is_known_as_its_own() {
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", site_table(0)).write("b.csv", site_table(1));
    sandbox.succeeds("run --rounds 2 --out alone");
    for earlier in [
        "run --problem cleaning --train a.csv b.csv --solver adasdbo --rounds 7",
        "run --problem cleaning --corrupt 0.2 --rounds 7",
        "run --loss squared --penalty per-feature --rounds 7",
        "run --problem meta --width 1 --tasks 2 --test-tasks 2 --iterations 1",
        "compare --solver ma-dsbo --set inner_steps=1,2 --rounds 9",
        "compare --solver sldbo,dbo --set dbo.form=cg --topology ring,star --step 0.1,1 --rounds 1",
    ] {
        sandbox.succeeds(&format!("{earlier} --out out --overwrite"));
        assert_eq!(sandbox.exits(0, RUN).1, "");
        assert!(sandbox.files("out").keys().eq(sandbox.files("alone").keys()), "{earlier}");
    }
}

#[test]
#[cfg(unix)]
fn no_link_is_followed() {
    let sandbox = Sandbox::new();
    let link = |target: &str, name: &str| {
        fs::create_dir_all(sandbox.path(name).parent().unwrap()).unwrap();
        std::os::unix::fs::symlink(sandbox.path(target), sandbox.path(name)).unwrap();
    };
    sandbox.succeeds("run --rounds 9 --out other");
    let other = sandbox.files("other");
    for name in ["checkpoints", "figures", "model.safetensors", "config.toml"] {
        link(&format!("other/{name}"), &format!("out/{name}"));
    }
    sandbox.succeeds(RUN);
    assert_eq!(sandbox.summary("run --resume out")["resumed_from"], 2);

    for name in ["checkpoints/.lock-0", "checkpoints/.draft-0", ".bilevel/lock", ".bilevel/scrap"] {
        link("other/history.csv", &format!("fresh/{name}"));
    }
    link("other", "fresh/.bilevel/draft");
    link("other", "fresh/.bilevel/pending");
    sandbox.succeeds("run --rounds 2 --out fresh");
    assert!(sandbox.files("other") == other);
}

#[test]
fn a_journal_from_elsewhere_removes_nothing_of_the_users() {
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", site_table(0)).succeeds(&format!("{RUN} --train a.csv"));
    sandbox.succeeds("run --rounds 2 --out other");
    let other = sandbox.files("other");
    let stale = r#"["../a.csv", "../other/history.csv", "checkpoints/../../other/checkpoints/round-00000002-agents-0-4.ckpt"]"#;
    sandbox.write("out/.bilevel/swap.toml", format!("is_replacing = false\nstale = {stale}"));
    sandbox.succeeds("predict out a.csv");
    assert!(sandbox.files("other") == other && !sandbox.path("out/.bilevel/swap.toml").exists());
}

#[test]
fn an_unfinished_overwrite_is_named_wherever_it_is_in_the_way() {
    let sandbox = Sandbox::new();
    sandbox.succeeds(RUN);
    let cut =
        sandbox.start(&format!("{RUN} --rounds 1000000000 --tolerance 0 --checkpoint-every 50"));
    sandbox.reaches("out/.bilevel/pending", 50);
    drop(cut);
    sandbox.refuses("run --out out", &["unfinished --overwrite", "--resume out"]);
    for line in ["run --resume out --rounds 5", "compare --resume out"] {
        sandbox.refuses(line, &["unfinished --overwrite", "delete out/.bilevel/pending"]);
    }
    assert!(sandbox.exits(0, RUN).1.contains("giving up an unfinished --overwrite"));
}

#[test]
fn a_folder_takes_one_run_at_a_time() {
    let sandbox = Sandbox::new();
    let _first = sandbox.start("compare --solver adasdbo --rounds 1000000000 --out out");
    sandbox.awaits("out/config.toml");
    let config = sandbox.read("out/config.toml");
    for line in [&format!("{RUN} --checkpoint-every 0"), "compare --resume out"] {
        let mut second = sandbox.start(line);
        let (status, message) = second.ends();
        assert!(status == Some(2) && message.contains("out is in use by another run"), "{message}");
    }
    assert_eq!(sandbox.read("out/config.toml"), config);
}
