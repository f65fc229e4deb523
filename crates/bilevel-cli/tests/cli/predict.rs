//! `bilevel predict` with linear models, and the scores that its output must bear out.

use std::path::Path;
use std::process::Command;

use itertools::Itertools;

use crate::files::write_images;
use crate::support::{Sandbox, number};
use crate::tables::{columns, rows, text};

fn cells(csv: &str) -> Vec<Vec<&str>> {
    csv.lines().skip(1).map(|line| line.split(',').collect()).collect()
}

#[test]
fn predictions_bear_out_the_reported_scores() {
    let (sandbox, mut test) = (Sandbox::new(), rows());
    test[1..9].iter_mut().for_each(|row| row[3] = "no".to_owned());
    test[12][1] = "mauve".to_owned();
    sandbox
        .write("t.csv", text(&rows(), ","))
        .write("test.csv", text(&columns(&test, &[3, 2, 1, 0]), ";"));
    let summary = sandbox.summary("run --train t.csv --test test.csv --out o");
    let (output, notes) = sandbox.exits(0, "predict o test.csv --keep class --probabilities");
    assert!(output.starts_with("class,prediction,probability_no,probability_yes\n"), "{output}");
    assert!(
        notes.contains("1 in column colour") && notes.contains("on 40 labelled rows"),
        "{notes}"
    );

    let (yes, no): (Vec<_>, Vec<_>) = cells(&output).into_iter().partition(|row| row[0] == "yes");
    let [right_yes, right_no] =
        [&yes, &no].map(|rows| rows.iter().filter(|row| row[0] == row[1]).count() as f64);
    assert_eq!(number(&summary, "test_accuracy"), (right_yes + right_no) / 40.0);
    let balanced = (right_yes / yes.len() as f64 + right_no / no.len() as f64) / 2.0;
    assert!(
        (number(&summary, "test_balanced_accuracy") - balanced).abs() < 1e-12 && balanced < 1.0
    );
    let chance = |row: &Vec<&str>| row[3].parse::<f64>().unwrap();
    let wins = yes.iter().cartesian_product(&no).filter(|(a, b)| chance(a) > chance(b)).count();
    assert!(
        (number(&summary, "test_auc") - wins as f64 / (yes.len() * no.len()) as f64).abs() < 1e-12
    );

    let summary =
        sandbox.summary("run --train t.csv --test test.csv --label count --loss squared --out r");
    let output = sandbox.succeeds("predict r test.csv --keep count");
    let pairs = cells(&output)
        .iter()
        .map(|row| [0, 1].map(|at| row[at].parse::<f64>().unwrap()))
        .collect_vec();
    let mean = |of_pair: &dyn Fn(&[f64; 2]) -> f64| pairs.iter().map(of_pair).sum::<f64>() / 40.0;
    let error = mean(&|pair| (pair[0] - pair[1]).powi(2));
    let variance = mean(&|pair| pair[0] * pair[0]) - mean(&|pair| pair[0]).powi(2);
    assert!((number(&summary, "test_rmse") - error.sqrt()).abs() < 1e-9);
    assert!((number(&summary, "test_r2") - (1.0 - error / variance)).abs() < 1e-9);
    sandbox.refuses("predict r test.csv --probabilities", &["regression"]);
}

#[test]
fn new_rows_need_no_label_but_every_feature() {
    let sandbox = Sandbox::new();
    for first_row in [0, 1] {
        let write = |name, order: &[usize]| {
            sandbox.write(name, text(&columns(&rows()[first_row..], order), ","))
        };
        write("t.csv", &[0, 3, 1, 2]).model_of("run --train t.csv --label 2");
        let expected = sandbox.succeeds("predict model t.csv --probabilities");
        assert_eq!(
            write("new.csv", &[0, 1, 2]).succeeds("predict model new.csv --probabilities"),
            expected
        );
        let cause = ["no column \"count\"", "2 columns"][first_row];
        write("new.csv", &[0, 1]).refuses("predict model new.csv", &["new.csv", cause]);
    }
    sandbox
        .write("new.csv", "1,red,many\n1,red,2\n")
        .refuses("predict model new.csv --header no", &["line 1", "\"many\""]);
    sandbox.write("new.csv", "1 1:2\n").refuses("predict model new.csv", &["sparse rows"]);
}

#[test]
fn a_missing_value_is_the_training_mean_and_a_long_file_is_read_in_parts() {
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", "x,y\n1,2.5\n2,4.5\n,5\n").write("b.csv", "x,y\n9,18.5\n");
    sandbox
        .write("v.csv", "x,y\n50,100.5\n60,120.5\n")
        .model_of("run --train a.csv b.csv --validation v.csv");
    let output = sandbox
        .write("new.csv", format!("x,y\n{}", "NA,\n4,\n".repeat(70_000)))
        .succeeds("predict model new.csv");
    assert_eq!(output.lines().skip(1).counts().into_values().collect_vec(), [140_000]);
}

#[test]
fn many_categories_and_a_far_feature_lose_no_digits() {
    let sandbox = Sandbox::new();
    let predictions = [0, 1_000_000_000].map(|offset| {
        let row = |at: usize| {
            format!("{},c{},{}\n", offset + at % 17, at % 40, (at % 17 + at % 40) as f64 / 2.0)
        };
        sandbox.write("t.csv", format!("time,code,y\n{}", (0..400).map(row).join("")));
        let summary =
            sandbox.summary("run --train t.csv --test t.csv --x0 -8 --solver sldbo --rounds 100");
        number(&summary, "test_rmse")
    });
    assert!((predictions[0] / predictions[1] - 1.0).abs() < 1e-4, "{predictions:?}");
}

#[test]
fn text_never_becomes_a_formula_and_a_number_stays_one() {
    let sandbox = Sandbox::new();
    let body = (0..20).map(|at| format!("{},{}\n", at % 2, ["=1+1", "@<b>"][at % 2])).join("");
    sandbox.write("t.csv", format!("+a,y\n{body}")).model_of("run --train t.csv");
    assert!(
        sandbox
            .succeeds("predict model t.csv --keep +a")
            .starts_with("'+a,prediction\n0,'=1+1\n1,'@<b>\n")
    );
    assert!(sandbox.read("model/feature_weights.csv").contains("\n'+a,"));
    assert!(sandbox.read("model/report.html").contains("@&lt;b&gt;"));

    sandbox.write("t.svm", "-1 0:1\n1 1:1\n".repeat(10)).model_of("run --train t.svm --zero-based");
    assert_eq!(
        sandbox.write("new.svm", "0 1:1\n0 0:1 7:1\n").succeeds("predict model new.svm"),
        "prediction\n1\n-1\n"
    );
}

#[test]
fn built_in_data_and_images_can_be_predicted() {
    let sandbox = Sandbox::new();
    write_images(&sandbox, "d", '-', true);
    sandbox.model_of("run --data d --rounds 50");
    let output = sandbox.succeeds("predict model d/t10k-images-idx3-ubyte.gz");
    assert_eq!(output, format!("prediction\n{}", "0\n1\n2\n".repeat(10)));

    sandbox.model_of("run --rounds 100");
    let digits = Path::new(env!("CARGO_MANIFEST_DIR")).join("../bilevel/src/data/digits.csv.gz");
    let output = sandbox
        .write("digits", std::fs::read(digits).unwrap())
        .succeeds("predict model digits --keep 65");
    let right = cells(&output).iter().skip(4).step_by(5).filter(|row| row[0] == row[1]).count();
    assert_eq!(right as f64 / 359.0, number(&sandbox.json("model/summary.json"), "test_accuracy"));
}

#[test]
fn a_damaged_or_newer_model_is_refused() {
    let sandbox = Sandbox::new();
    let model = sandbox.write("t.csv", text(&rows(), ",")).model_of("run --train t.csv --rounds 5");
    let edits = [("format_version\\\":1", b'9', "version 9"), ("features\\\":5", b'4', "length")];
    for (place, digit, cause) in edits {
        let (mut edited, at) = (
            model.clone(),
            model.windows(place.len()).position(|window| window == place.as_bytes()).unwrap(),
        );
        edited[at + place.len() - 1] = digit;
        sandbox.write("m", edited).refuses("predict m t.csv", &[cause]);
    }
    sandbox
        .write("m", &model[..model.len() - 1])
        .refuses("predict m t.csv", &["cannot be used as a model"]);
}

#[test]
fn a_named_data_set_comes_from_the_cache_or_says_why_not() {
    let sandbox = Sandbox::new();
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let run = || {
        let mut command = sandbox
            .command(&format!("run --data mnist --rounds 5 --out o --mirror http://{closed}"));
        command.env("BILEVEL_CACHE", "cache").output().unwrap()
    };
    let failure = run();
    assert_eq!(failure.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&failure.stderr).contains("cannot download http://127.0.0.1"));
    write_images(&sandbox, "cache/mnist", '-', true);
    assert!(run().status.success());
    assert!(sandbox.read("o/config.toml").contains("data = \"mnist\""));
}

#[test]
fn the_tutorial_runs_and_prints_what_it_shows() {
    let (sandbox, root) = (Sandbox::new(), Path::new(env!("CARGO_MANIFEST_DIR")).join("../.."));
    for file in std::fs::read_dir(root.join("examples/pumps")).unwrap().map(Result::unwrap) {
        sandbox.write(file.file_name().to_str().unwrap(), std::fs::read(file.path()).unwrap());
    }
    let page = std::fs::read_to_string(root.join("docs/tutorial.md")).unwrap();
    let blocks = |kind| page.split("```").filter_map(move |block| block.strip_prefix(kind));
    let script = format!("bilevel() {{ \"$0\" \"$@\" 2>&1; }}\n{}", blocks("sh\n").join(""));
    let shell = Command::new("sh")
        .args(["-ec", &script, env!("CARGO_BIN_EXE_bilevel")])
        .current_dir(sandbox.path(""))
        .output()
        .unwrap();
    let printed = String::from_utf8(shell.stdout).unwrap();
    assert!(shell.status.success(), "{printed}");
    assert!(blocks("text\n").count() >= 3);
    for line in blocks("text\n").flat_map(str::lines) {
        assert!(
            line.split("...").all(|part| printed.contains(part)),
            "{line:?} is not in {printed}"
        );
    }
}

#[test]
fn far_targets_and_a_model_without_an_intercept_are_fitted_well() {
    let sandbox = Sandbox::new();
    let error = |offset: f64, flags: &str| {
        let row = |at: usize| {
            let (a, b) = ((20 + at % 7) as f64, (at % 11) as f64);
            format!("{a},{b},{}\n", offset + a + 2.0 * b + 0.1 * (at as f64).sin())
        };
        sandbox.write("t.csv", (0..100).map(row).join(""));
        number(&sandbox.summary(&format!("run --train t.csv --test t.csv {flags}")), "test_rmse")
    };
    for (offset, flags) in [(0.0, "--no-intercept"), (1e4, ""), (1e9, "--precision f64")] {
        assert!(error(offset, flags) < 0.1, "{offset} {flags}");
    }
    assert!(sandbox.exits(0, "run --train t.csv --rounds 5").1.contains("--precision f64"));
}
