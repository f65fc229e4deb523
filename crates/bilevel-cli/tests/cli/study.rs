//! Effects, folds and each site's answer, on the command line and at sites.

use itertools::Itertools;

use crate::sites::{NAMES, federation, site};
use crate::support::{Sandbox, number};

const FILES: &str = "--train ash.csv birch.csv cedar.csv";

/// Two visits each of 150 people. Six rows of the first site are of a rare ward.
fn table(site: usize) -> String {
    let row = |row: usize| {
        let (age, dose) = (20 + (row / 2 * 37 + site * 11) % 50, (row * 7) % 10);
        let ward = if site == 0 && row < 6 { "attic" } else { ["north", "south", "east"][row % 3] };
        let outcome = if age + (row * row * 17 + site) % 41 > 65 { "ill" } else { "well" };
        format!("MARK{site}-{},{age},{ward},{dose},{outcome}\n", row / 2)
    };
    format!("person,age,ward,dose,outcome\n{}", (0..300).map(row).join(""))
}

fn with_tables(sandbox: Sandbox) -> Sandbox {
    (0..3).for_each(|at| _ = sandbox.write(&format!("{}.csv", NAMES[at]), table(at)));
    sandbox
}

#[test]
fn a_run_that_saves_nothing_prints_the_same() {
    let sandbox = with_tables(Sandbox::new());
    for flags in [
        "--test-fraction 0.3",
        "--folds 2 --penalty none",
        "--test-fraction 0.3 --solver adasdbo --rounds 9",
    ] {
        let line = format!("run {FILES} --label outcome --ignore person {flags}");
        let [mut brief, mut whole] = ["", "--out all --overwrite"]
            .map(|out| sandbox.summary(format!("{line} {out}").trim()));
        (brief["solve_seconds"], whole["solve_seconds"]) = Default::default();
        assert!(brief == whole && brief["performance"].is_object(), "{brief:#}\n{whole:#}");
    }
}

#[test]
fn sites_get_the_study_of_one_process_and_keep_their_own_answers() {
    for (settings, flags) in [
        ("penalty = 'none'", "--penalty none"),
        ("refit = true", "--refit"),
        ("problem = 'additive'", "--problem additive"),
    ] {
        let head = format!(
            "format_version = 2\n[settings]\nlabel = 'outcome'\ngroup = 'person'\nfolds = 3\n{settings}"
        );
        let sandbox = with_tables(federation(3, &head));
        let sites =
            [0, 1, 2].map(|at| site(&sandbox, NAMES[at], &format!("--train {}.csv", NAMES[at])));
        let logs = sites.map(|process| process.exits(0));
        sandbox.succeeds(&format!(
            "run {FILES} --label outcome --group person --folds 3 {flags} --secure-sums --out all"
        ));
        assert_eq!(sandbox.read("birch/effects.csv"), sandbox.read("all/effects.csv"));
        for file in ["performance", "worth", "calibration", "roc", "confusion"] {
            let all = sandbox.read(&format!("all/{file}.csv"));
            let own =
                all.lines().filter(|line| !line.contains("ash.csv") && !line.contains("cedar.csv"));
            assert_eq!(
                sandbox.read(&format!("birch/{file}.csv")).lines().collect_vec(),
                own.collect_vec()
            );
            assert!(all.contains("folds,birch.csv,"), "{file}");
        }
        // Six rows are enough for the whole, but not for each fold.
        let sent = sandbox.read("ash/sent.csv");
        assert!(
            logs[0].contains("one fold's") && !sent.contains("attic") && !sent.contains("MARK"),
            "{}",
            logs[0]
        );
        assert!(sent.contains("sums for standard errors") && sent.contains("held-out scores"));
    }
}

#[test]
fn folds_that_would_undo_the_masks_need_an_allowance() {
    let sandbox = with_tables(federation(
        3,
        "format_version = 2\n[settings]\nignore = 'person'\nfolds = 'site'",
    ));
    sandbox.refuses(
        "node check --federation federation.toml --name ash --train ash.csv",
        &["--allow site-totals"],
    );
    let run = format!("run {FILES} --ignore person --secure-sums");
    sandbox.refuses(&format!("{run} --folds site"), &["--allow site-totals"]);
    let summary = sandbox.summary(&format!("{run} --folds site --allow site-totals"));
    assert!(number(&summary["performance"]["folds"]["auc"], "low") > 0.7, "{summary}");
    sandbox.refuses(
        &format!("{run} --folds 40"),
        &["with and without a fold", "--allow small-totals"],
    );
}

#[test]
fn a_study_is_repeated_by_its_config_and_made_again_on_resuming() {
    let sandbox = with_tables(Sandbox::new());
    for flags in ["--penalty none --reference ward=south", "--refit"] {
        sandbox.succeeds(&format!(
            "run {FILES} --group person --folds 2 {flags} --out whole --overwrite"
        ));
        sandbox.succeeds("run --config whole/config.toml --out again --overwrite");
        sandbox.succeeds("run --resume again");
        for file in ["effects.csv", "performance.csv", "worth.csv"] {
            // A saved config names its files by their whole paths.
            let again = sandbox.read(&format!("again/{file}"));
            let again =
                again.split(',').map(|cell| cell.rsplit(std::path::is_separator).next().unwrap());
            assert_eq!(
                sandbox.read(&format!("whole/{file}")).split(',').collect_vec(),
                again.collect_vec()
            );
        }
    }
    let plain = format!("run {FILES} --ignore person --penalty none");
    sandbox.succeeds(&format!("{plain} --out whole --overwrite"));
    let left = sandbox.files("whole");
    assert!(
        !left.keys().any(|name| name.contains("roc") || name.contains("kept")),
        "{:?}",
        left.keys()
    );
    sandbox.succeeds(&format!("{plain} --rounds 3 --out cut"));
    assert!(!sandbox.read("cut/effects.csv").contains("confidence"));
    sandbox.succeeds("run --resume cut --rounds 100");
    assert_eq!(sandbox.read("cut/effects.csv"), sandbox.read("whole/effects.csv"));
}

#[test]
fn a_rare_class_is_judged_by_more_than_accuracy_and_its_cut_can_be_moved() {
    let sandbox = Sandbox::new();
    let row = |at: usize| {
        format!("{},{}\n", at % 50, if at % 50 + at * at % 23 > 58 { "yes" } else { "no" })
    };
    sandbox.write("t.csv", format!("<b>age,ill\n{}", (0..500).map(row).join("")));
    let text = sandbox.succeeds("run --train t.csv --penalty none --folds 5 --out out");
    assert!(
        text.find("AUC") < text.find("accuracy") && text.contains("Always answering no"),
        "{text}"
    );
    let report = sandbox.read("out/report.html");
    let headings = [
        "The data",
        "Scores",
        "Effects",
        "Calibration",
        "ROC",
        "Confusion",
        "Methods",
        "The optimizer",
    ];
    assert!(headings.map(|heading| report.find(&format!("<h2>{heading}")).unwrap()).is_sorted());
    assert!(!report.contains("<b>"));

    let predicted = sandbox.succeeds("predict out t.csv --probabilities --threshold 0.1");
    for (answer, _, chance) in
        predicted.lines().skip(1).filter_map(|line| line.split(',').collect_tuple())
    {
        assert_eq!(answer == "yes", chance.parse::<f64>().unwrap() > 0.1);
    }
    assert!(
        predicted.matches("yes").count()
            > 10 + sandbox.succeeds("predict out t.csv").matches("yes").count()
    );
}

#[test]
fn what_does_not_go_together_is_refused() {
    let sandbox = with_tables(Sandbox::new());
    sandbox.write("gap.csv", table(0).replace("MARK0-7,", ","));
    for (flags, part) in [
        ("--train gap.csv --group person", "line 16"),
        ("--train ash.csv --group nobody --ignore person", "nobody"),
        ("--train ash.csv --group ward --site ward", "--group"),
        ("--train ash.csv --ignore person --folds site", "--site"),
        ("--train ash.csv --ignore person --reference ward=west", "ward=south"),
        ("--train ash.csv --ignore person --penalty none --solver adasdbo", "--penalty none"),
        ("--train ash.csv --ignore person --refit --solver adasdbo", "--refit"),
        ("--train ash.csv --problem cleaning --folds 3", "--folds"),
        ("--folds 3", "--folds"),
    ] {
        sandbox.refuses(&format!("run {flags}"), &[part]);
    }
}
