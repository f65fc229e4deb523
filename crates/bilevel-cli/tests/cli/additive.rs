//! `--problem additive`.

use std::collections::BTreeMap;

use crate::sites::{NAMES, federation, site};
use crate::support::{Sandbox, number, tensor};

const RUN: &str = "run --problem additive --train rows.csv";

/// The label is a hump in the dose, 2 for the east ward, 3 if the age is missing, and the site's number.
pub(crate) fn table(sites: std::ops::Range<usize>, rows: usize) -> String {
    let line = |(site, row): (usize, usize)| {
        let at = site * rows + row;
        let (dose, noise) = (1000 + at * 37 % 201, (at as f64 * 0.618_034).fract() - 0.5);
        let (ward, of_ward) = [("north", 0.0), ("south", 0.0), ("east", 2.0)][at % 7 % 3];
        let (age, of_gap) = if at % 11 == 3 {
            (String::new(), 3.0)
        } else {
            ((20 + at * at % 53).to_string(), 0.0)
        };
        let label =
            of_ward + of_gap + site as f64 - ((dose as f64 - 1100.0) / 50.0).powi(2) + noise;
        format!("s{site},{dose},{ward},{age},{label}\n")
    };
    let lines = sites.flat_map(|site| (0..rows).map(move |row| (site, row))).map(line);
    format!("site,dose,ward,age,outcome\n{}", lines.collect::<String>())
}

fn records(text: &str) -> Vec<BTreeMap<String, String>> {
    csv::Reader::from_reader(text.as_bytes()).deserialize().map(Result::unwrap).collect()
}

fn predictions(sandbox: &Sandbox, line: &str) -> (Vec<f64>, String) {
    let (output, notes) = sandbox.exits(0, line);
    (output.lines().skip(1).map(|line| line.parse().unwrap()).collect(), notes)
}

#[test]
fn it_finds_the_curve_the_categories_the_gaps_and_the_sites() {
    let sandbox = Sandbox::new();
    sandbox.write("rows.csv", table(0..4, 150)).write("test.csv", table(0..5, 20));
    let summary = sandbox.summary(&format!("{RUN} --site site --test test.csv --out run"));
    assert_eq!([&summary["status"], &summary["site_effects"]], ["converged", "intercept"]);
    assert_eq!([&summary["train_rows"], &summary["validation_rows"]], [600, 0]);

    assert!(summary["warnings"].to_string().contains("the common model: 20"));

    let curves = records(&sandbox.read("run/curves.csv"));
    let effect = |column: &str, key: &str, value: &str| -> f64 {
        curves.iter().find(|row| row["column"] == column && row[key] == value).unwrap()["effect"]
            .parse()
            .unwrap()
    };
    for (found, right) in [
        (effect("dose", "value", "1100.0") - effect("dose", "value", "1050.0"), 1.0),
        (effect("ward", "category", "east") - effect("ward", "category", "north"), 2.0),
        (effect("age", "category", "(missing)") - effect("age", "value", "20.0"), 3.0),
    ] {
        assert!((found - right).abs() < 0.15, "{found} for {right}");
    }
    let terms = records(&sandbox.read("run/terms.csv"));
    let of_age = terms.iter().find(|row| row["term"] == "age").unwrap();
    assert!(of_age["degrees_of_freedom"].parse::<f64>().unwrap() < 0.5);
    assert!(sandbox.read("run/figures/curve-1.svg").contains(">1100<"));

    // The rows of the fifth site get the common model, in the run as in `predict`.
    let (_, notes) = predictions(&sandbox, "predict run test.csv");
    let error = format!("RMSE {:.5}", number(&summary, "test_rmse"));
    assert!(notes.contains(&error) && notes.contains("the common model: 20"), "{error}: {notes}");
    sandbox.write("new.csv", "dose,age,ward,place\n1100,30,north,s0\n1100,30,north,s3\n1e300,30,north,s3\n1200,30,north,s3\n");
    let (own, notes) = predictions(&sandbox, "predict run new.csv --site place");
    assert!((own[1] - own[0] - 3.0).abs() < 0.1 && own[2] == own[3], "{own:?}");
    assert!(notes.contains("beyond the range") && notes.contains("1 in column dose"), "{notes}");
    assert_eq!(predictions(&sandbox, "predict run new.csv --site-name s3").0[0], own[1]);
    let common = predictions(&sandbox, "predict run new.csv").0[0];
    assert!((common - own[0].midpoint(own[1])).abs() < 0.1);

    sandbox.succeeds(&format!("{RUN} --ignore site --out run --overwrite"));
    assert!(!sandbox.path("run/site_effects.csv").exists());
}

#[test]
fn neither_the_threads_nor_a_pause_change_a_bit_and_a_long_ring_has_the_same_budget() {
    let sandbox = Sandbox::new();
    sandbox.write("rows.csv", table(0..3, 4500));
    let whole = sandbox.model_of(&format!("{RUN} --site site --threads 3"));
    sandbox.succeeds(&format!("{RUN} --site site --threads 1 --iterations 1 --out parts"));
    (2..5).chain([100]).for_each(|sums| {
        drop(sandbox.succeeds(&format!("run --resume parts --iterations {sums}")))
    });
    assert!(sandbox.model_in("parts") == whole);

    let summary = sandbox.summary(&format!("{RUN} --ignore site,age --agents 5000"));
    assert!(summary["status"] == "converged" && number(&summary, "rounds") > 1e4, "{summary}");
}

#[test]
fn sites_equal_the_simulation_and_keep_their_own_effects() {
    let sandbox =
        federation(3, "format_version = 2\n[settings]\nproblem = 'additive'\nignore = ['site']");
    (0..3).for_each(|at| _ = sandbox.write(&format!("{}.csv", NAMES[at]), table(at..at + 1, 120)));
    let check =
        sandbox.succeeds("node check --federation federation.toml --name ash --train ash.csv");
    assert!(check.contains("between round numbers"), "{check}");
    let sites =
        [0, 1, 2].map(|at| site(&sandbox, NAMES[at], &format!("--train {}.csv", NAMES[at])));
    sites.into_iter().for_each(|process| drop(process.exits(0)));

    let line =
        "run --problem additive --train ash.csv birch.csv cedar.csv --ignore site --secure-sums";
    let alone = sandbox.model_of(line);
    for (at, name) in NAMES[..3].iter().enumerate() {
        assert!(
            ["x", "y"]
                .iter()
                .all(|part| tensor(&sandbox.model_in(name), part) == tensor(&alone, part))
        );
        let [own, all] =
            [name, "model"].map(|run| records(&sandbox.read(&format!("{run}/site_effects.csv"))));
        assert_eq!([&own[0]["effect"], &own[own.len() - 1]["effect"]], [&all[at]["effect"]; 2]);
        let at_site = sandbox.succeeds(&format!("predict {name} ash.csv"));
        assert_eq!(at_site, sandbox.succeeds(&format!("predict model ash.csv --site-name {name}")));
        assert_eq!(
            at_site,
            sandbox.succeeds(&format!("predict model ash.csv --site-name ./{name}.csv"))
        );
    }

    (0..3).for_each(|at| _ = sandbox.write(&format!("{}.csv", NAMES[at]), table(at..at + 1, 30)));
    assert!(sandbox.exits(0, line).1.contains("has no curves"));
    assert!(!sandbox.exits(0, &format!("{line} --allow small-totals")).1.contains("has no curves"));
}

#[test]
fn odd_tables_get_a_sound_model() {
    let sandbox = Sandbox::new();
    let rows = |line: &dyn Fn(i32) -> String| {
        format!("a,site,outcome\n{}", (0..80).map(line).collect::<String>())
    };
    sandbox.write("rows.csv", rows(&|at| format!("{at},{},{}\n", at.min(1), at >= 40)));
    let summary = sandbox.summary(&format!("{RUN} --site site --test rows.csv"));
    assert!(summary["status"] == "converged" && summary["test_accuracy"] == 1.0, "{summary}");
    assert!(summary["warnings"].to_string().contains("all but determine the labels"));

    let wild = |at: i32| if at == 5 { 1e15 } else { f64::from(at) };
    sandbox.write(
        "rows.csv",
        rows(&|at| format!("{},0,{}\n", wild(at), wild(at).min(80.0) + f64::from(at % 3))),
    );
    assert!(
        number(&sandbox.summary(&format!("{RUN} --test rows.csv --loss squared")), "test_rmse")
            < 1.0
    );

    sandbox.write("rows.csv", rows(&|at| format!("{at},{},0.1\n", at % 2)));
    let summary =
        sandbox.summary(&format!("{RUN} --site site --validation rows.csv --test rows.csv"));
    assert!(summary["status"] == "converged" && number(&summary, "test_rmse") < 1e-12, "{summary}");
    assert_eq!(summary["train_rows"], 160);
}

#[test]
fn what_does_not_go_with_it_is_refused_and_a_default_run_leads_to_it() {
    let sandbox = Sandbox::new();
    sandbox.write("rows.csv", table(0..2, 30));
    for (flags, cause) in [
        ("--solver adasdbo", "adasdbo"),
        ("--batch 5", "--batch"),
        ("--no-intercept", "--no-intercept"),
        ("--validation-rows 5", "all rows train"),
        ("--site-effects slopes", "without two sites"),
    ] {
        sandbox.refuses(&format!("{RUN} {flags}"), &[cause]);
    }
    sandbox.refuses("run --problem additive", &["limit of 2048", "--problem regularization"]);
    sandbox.write("wide.svm", "1 1:2 9000000:1\n0 1:-1\n".repeat(9));
    sandbox.refuses("run --problem additive --train wide.svm", &["9000000 coefficients"]);

    assert!(
        sandbox.exits(0, "run --train rows.csv --out run").1.contains("hint: --problem additive")
    );
    assert!(!sandbox.exits(0, "run --train wide.svm").1.contains("hint"));
    sandbox.refuses("predict run rows.csv --site-name s0", &["a linear model"]);
}
