//! Sites under masks and their own policies.

use std::collections::BTreeMap;

use crate::sites::{NAMES, federation, site};
use crate::support::{Process, Sandbox};

const VERSION_2: &str = "format_version = 2\n[settings]\nlabel = 'outcome'\ntest_fraction = 0.2\n";

/// 200 rows. Those of the first site have a rare ward, a rare label, and the patients' names.
fn table(site: usize) -> String {
    let row = |row: usize| {
        let (age, dose) = (20 + (row * 37 + site * 11) % 50, (row * 7) % 10);
        let ward =
            if site == 0 && row < 3 { "MARKward" } else { ["north", "south", "east"][row % 3] };
        let usual = if age + (row * 17) % 23 > 55 { "ill" } else { "well" };
        let outcome = if site == 0 && row > 197 { "MARKlabel" } else { usual };
        let name = if site == 0 { format!("MARKname{row},") } else { String::new() };
        format!("{name}{age},{ward},{dose},{outcome}\n")
    };
    format!(
        "{}age,ward,dose,outcome\n{}",
        if site == 0 { "MARKcolumn," } else { "" },
        (0..200).map(row).collect::<String>()
    )
}

fn study(head: &str) -> Sandbox {
    let sandbox = federation(3, head);
    (0..3).for_each(|at| _ = sandbox.write(&format!("{}.csv", NAMES[at]), table(at)));
    sandbox
}

fn start(sandbox: &Sandbox, at: usize, flags: &str) -> Process {
    let own = if at == 0 { "--ignore MARKcolumn" } else { "" };
    site(sandbox, NAMES[at], &format!("--train {}.csv {own} {flags}", NAMES[at]))
}

fn sent(sandbox: &Sandbox, name: &str) -> Vec<BTreeMap<String, String>> {
    let text = sandbox.read(&format!("{name}/sent.csv"));
    csv::Reader::from_reader(text.as_bytes()).deserialize().map(Result::unwrap).collect()
}

#[test]
fn nothing_marked_reaches_another_site_and_all_that_left_is_listed() {
    let sandbox = study(VERSION_2);
    let logs = [0, 1, 2].map(|at| start(&sandbox, at, "")).map(|process| process.exits(0));
    assert!(logs[0].contains("withheld") && !logs[1..].concat().contains("MARK"), "{logs:#?}");
    let results = ["birch", "cedar"].into_iter().flat_map(|name| sandbox.files(name).into_values());
    assert!(
        !results
            .chain([sandbox.read("ash/sent.csv").into()])
            .any(|bytes| String::from_utf8_lossy(&bytes).contains("MARK"))
    );

    let lines = NAMES[..3].iter().flat_map(|name| sent(&sandbox, name)).collect::<Vec<_>>();
    let open = lines.iter().filter(|line| line["masked"] == "no" && line["bytes"] != "0");
    assert!(open.clone().all(|line| !line["text"].is_empty()));
    assert!(
        open.clone().any(|line| line["kind"] == "categories"
            && line["text"].contains(r#"["east","north","south"]"#))
    );
    for kind in [
        "counts of rows",
        "moments of columns",
        "the solver's sums",
        "test scores",
        "histograms of scores",
    ] {
        assert!(lines.iter().any(|line| line["kind"] == kind && line["masked"] == "yes"), "{kind}");
    }
    let of_solver = lines.iter().filter(|line| line["kind"] == "the solver's sums");
    let bytes: u64 = of_solver.map(|line| line["bytes"].parse::<u64>().unwrap()).sum();
    assert_eq!(sandbox.json("ash/summary.json")["bytes_sent"], bytes);

    let flags = "--label outcome --test-fraction 0.2 --ignore MARKcolumn";
    let alone =
        sandbox.model_of(&format!("run --train ash.csv birch.csv cedar.csv {flags} --secure-sums"));
    assert!(sandbox.model_in("birch") == alone);
    assert_eq!(sandbox.history_in("birch"), sandbox.history_in("model"));
    assert!(sandbox.read("birch/history.csv").lines().next().unwrap().contains("test_auc"));
    let compared = sandbox.summary(&format!("compare --solver auto --penalty shrunk --train ash.csv birch.csv cedar.csv {flags} --secure-sums"));
    assert_eq!(compared["runs"][0]["bytes_sent"], bytes);
    let open = sandbox.model_of(&format!("run --train ash.csv birch.csv cedar.csv {flags}"));
    assert!(
        ["MARKward", "MARKlabel"].iter().all(|mark| String::from_utf8_lossy(&open).contains(mark))
    );
}

#[test]
fn a_site_that_is_killed_within_a_sum_rejoins_with_new_keys_and_no_bit_changes() {
    // A site spends nearly all of so small a run waiting within a sum.
    let settings = "tolerance = 0\nrounds = 2400\nsolver = 'diffusion'\ncheckpoint_every = 50";
    let sandbox = study(&format!("{VERSION_2}{settings}"));
    let mut sites = Vec::from([0, 1, 2].map(|at| start(&sandbox, at, "")));
    for (victim, round) in [(2, 150), (0, 500)] {
        sandbox.reaches(NAMES[victim], round);
        drop(sites.remove(victim));
        sites.insert(victim, start(&sandbox, victim, ""));
    }
    sites.into_iter().for_each(|process| drop(process.exits(0)));
    let flags = "--label outcome --test-fraction 0.2 --ignore MARKcolumn --tolerance 0 --rounds 2400 --solver diffusion";
    let alone =
        sandbox.model_of(&format!("run --train ash.csv birch.csv cedar.csv {flags} --secure-sums"));
    assert!(NAMES[..3].iter().all(|name| sandbox.model_in(name) == alone));
    assert_eq!(sandbox.history_in("ash"), sandbox.history_in("model"));
    assert_eq!(
        sent(&sandbox, "birch").iter().filter(|line| line["kind"] == "public keys").count(),
        3
    );
}

#[test]
fn a_site_with_a_corrected_row_sends_nothing_of_its_data() {
    let sandbox = study(VERSION_2);
    [0, 1, 2]
        .map(|at| start(&sandbox, at, "--rounds 4"))
        .into_iter()
        .for_each(|process| drop(process.exits(0)));
    let of_data = || {
        let kinds = ["greeting", "progress", "public keys", "keeping in step", "farewell"];
        Vec::from_iter(
            sent(&sandbox, "birch").into_iter().filter(|line| !kinds.contains(&&line["kind"][..])),
        )
    };
    let before = of_data();
    sandbox.write("birch.csv", table(1).replacen("\n31,", "\n32,", 1));
    for own in ["", "--overwrite"] {
        let [ash, birch, cedar] =
            [0, 1, 2].map(|at| start(&sandbox, at, if at == 1 { own } else { "" }));
        assert!(birch.exits(2).contains("new totals would show the difference"));
        assert!(
            ash.exits(1).contains("birch has failed")
                && cedar.exits(1).contains("birch has failed")
        );
        assert_eq!(of_data(), before);
    }
}

#[test]
fn a_site_under_its_minimum_declines_and_tells_only_its_user_why() {
    let sandbox = study(VERSION_2);
    let [ash, birch, cedar] =
        [0, 1, 2].map(|at| start(&sandbox, at, if at == 2 { "--min-rows 201" } else { "" }));
    assert!(
        cedar.exits(2).contains("200 rows to learn from, which is under the 201 of --min-rows")
    );
    for message in [ash.exits(1), birch.exits(1)] {
        assert!(message.contains("cedar has failed") && !message.contains("rows"), "{message}");
    }
}

#[test]
fn only_every_sites_own_flag_lifts_a_guard() {
    let sandbox = study(&format!("{VERSION_2}validation_rows = 27"));
    let with = |flags: [&str; 3]| {
        [0, 1, 2].map(|at| start(&sandbox, at, &format!("--min-count 1 {}", flags[at])))
    };
    let allow = "--allow small-totals";
    with([allow, allow, ""])
        .into_iter()
        .for_each(|process| assert!(process.exits(2).contains("at every site")));
    with([allow; 3]).into_iter().for_each(|process| drop(process.exits(0)));

    let text = sandbox.read("federation.toml");
    for (changed, cause) in [
        (
            text.replace("[settings]", "[settings]\nallow = 'small-totals'"),
            "each site gives its own",
        ),
        (text.replace("[settings]", "masks = false\n[settings]"), "--allow site-totals is needed"),
    ] {
        sandbox
            .write("other.toml", changed)
            .refuses("node --federation other.toml --name birch --out out", &[cause]);
    }
    sandbox.refuses("run --secure-sums --batch 40", &["need 195 training rows"]);
    sandbox.refuses("run --min-count 3", &["without --secure-sums"]);
}

#[test]
fn version_1_and_the_demo_withhold_and_warn_but_go_on() {
    let sandbox = study("format_version = 1");
    let tiny = "age,ward,dose,outcome\n30,west,1,ill\n41,east,2,well\n52,east,0,well\n";
    sandbox.write("cedar.csv", tiny);
    let sites =
        [0, 1, 2].map(|at| site(&sandbox, NAMES[at], &format!("--train {}.csv", NAMES[at])));
    let [ash, _, cedar] = sites.map(|process| process.exits(0));
    assert!(
        ash.contains("identifiers are withheld") && cedar.contains("under the 10"),
        "{ash}{cedar}"
    );
    assert!(!sandbox.read("ash/sent.csv").contains("MARKname"));

    let (_, log) = sandbox.exits(0, "node demo --train ash.csv birch.csv cedar.csv");
    assert!(
        log.contains("under the 10") && !sandbox.read("demo/site-1/sent.csv").contains("MARK"),
        "{log}"
    );
    assert!(sandbox.read("demo/federation.toml").starts_with("format_version = 2"));
    sandbox.succeeds("node demo --train cedar.csv cedar.csv cedar.csv --out tiny");
    // Withholding would leave no feature: codes alone, and a column of its own at each site.
    let rows: String =
        (0..96).map(|row| format!("E{},{}\n", 110 + row % 12, row % 5 % 2)).collect();
    ["a", "b", "c"].iter().for_each(|name| _ = sandbox.write(name, format!("{name},y\n{rows}")));
    for files in ["a a a", "a b c"] {
        sandbox.succeeds(&format!("node demo --train {files} --label y --out bare --overwrite"));
        sandbox.refuses(
            &format!("run --train {files} --label y --secure-sums"),
            &["no feature is left"],
        );
    }
}

#[test]
fn a_check_shows_what_would_leave_and_touches_nothing() {
    let sandbox = study(VERSION_2);
    let (before, check) =
        (sandbox.files("."), "node check --federation federation.toml --name ash --train ash.csv");
    sandbox.refuses(check, &["of ash.csv", "is like an identifier"]);
    sandbox.refuses(&format!("{check} --ignore MARKcolunm"), &["has no column"]);
    sandbox.refuses(&format!("{check} --columns age,ward"), &["unless it is among --columns"]);
    let line = format!("{check} --columns age,ward,outcome --out ash");
    let summary = sandbox.summary(&line);
    assert_eq!(summary["columns"], serde_json::json!(["age", "ward", "outcome"]));
    assert_eq!(summary["categories"], serde_json::json!({ "ward": ["east", "north", "south"] }));
    assert_eq!(summary["classes"], serde_json::json!(["ill", "well"]));
    let text = sandbox.succeeds(&line);
    let (leaves, stays) = text.split_once("Never sent").unwrap();
    assert!(
        !leaves.contains("MARK") && leaves.contains("\"north\"") && stays.contains("\"dose\""),
        "{text}"
    );
    assert!(sandbox.files(".") == before && !sandbox.path("ash").exists());
}
