//! Ordinary flaws of files, which must not give a wrong model without a word.

use std::ops::Range;

use itertools::Itertools;
use serde_json::Value;

use crate::sites::{NAMES, federation, site};
use crate::support::{Sandbox, cases, number, tensor};

type Rows = Vec<Vec<String>>;

const HEADER: &str = "age,weight,chol,sex,pressure";
const WEIGHT: usize = 1;
const SEX: usize = 3;

/// A number from 0 to 1 that looks random.
fn uniform(row: usize, draw: usize) -> f64 {
    let mix = |bits: u64| (bits ^ (bits >> 31)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    (mix(mix(mix((row * 64 + draw + 1) as u64))) >> 11) as f64 / (1_u64 << 53) as f64
}

fn normal(row: usize, draw: usize) -> f64 {
    2.0 * (0..3).map(|part| uniform(row, 3 * draw + part) - 0.5).sum::<f64>()
}

fn people(numbers: Range<usize>) -> Rows {
    let person = |row: usize| {
        let (age, weight) =
            ((25.0 + 55.0 * uniform(row, 60)).round(), 75.0 + 12.0 * normal(row, 0));
        let (chol, is_male) = (220.0 + 35.0 * normal(row, 1), uniform(row, 61) < 0.5);
        let pressure = 70.0 + age / 2.0 + weight / 4.0 + chol / 10.0 + 3.0 * normal(row, 2);
        let sex = if is_male { "male" } else { "female" };
        let pressure = pressure + 8.0 * f64::from(is_male);
        format!("{age},{weight:.1},{chol:.0},{sex},{pressure:.1}")
            .split(',')
            .map(String::from)
            .collect()
    };
    numbers.map(person).collect()
}

fn changed(mut rows: Rows, column: usize, change: impl Fn(usize, &str) -> Option<String>) -> Rows {
    for (at, row) in rows.iter_mut().enumerate() {
        row[column] = change(at, &row[column]).unwrap_or(row[column].clone());
    }
    rows
}

fn with_first(rows: Rows, cell: impl Fn(usize) -> String) -> Rows {
    rows.into_iter().enumerate().map(|(at, row)| [vec![cell(at)], row].concat()).collect()
}

fn text(header: &str, rows: &[Vec<String>]) -> String {
    format!("{header}\n{}\n", rows.iter().map(|row| row.join(",")).join("\n"))
}

/// Writes a.csv, b.csv and so on.
fn files(header: &str, each: &[Rows]) -> Sandbox {
    let sandbox = Sandbox::new();
    for (name, rows) in ('a'..).zip(each) {
        sandbox.write(&format!("{name}.csv"), text(header, rows));
    }
    sandbox
}

/// But for those of a run without rounds.
#[track_caller]
fn warnings(sandbox: &Sandbox, flags: &str) -> Vec<String> {
    let mut summary = sandbox.summary(&format!("run {flags} --rounds 0"));
    let all: Vec<String> = serde_json::from_value(summary["warnings"].take()).unwrap();
    all.into_iter().filter(|own| !own.contains("no better than the empty one")).collect()
}

/// There must be one warning, with all these parts.
#[track_caller]
fn warns(sandbox: &Sandbox, flags: &str, parts: &[&str]) -> String {
    let [warning] = &warnings(sandbox, flags)[..] else { panic!("{:?}", warnings(sandbox, flags)) };
    assert!(parts.iter().all(|part| warning.contains(part)), "{parts:?}: {warning}");
    warning.clone()
}

#[track_caller]
fn is_quiet(sandbox: &Sandbox, flags: &str) {
    assert_eq!(warnings(sandbox, flags), [""; 0]);
}

#[test]
fn each_case_has_its_stated_outcome() {
    let expected = std::fs::read(cases().join("files/expected.json")).unwrap();
    let expected: serde_json::Map<String, Value> = serde_json::from_slice(&expected).unwrap();
    for (name, case) in expected {
        let words =
            |key: &str| case[key].as_array().into_iter().flatten().filter_map(Value::as_str);
        let sandbox = Sandbox::with_case(&format!("files/{name}"));
        let summary = sandbox.summary(&format!("run {} --out o", words("flags").join(" ")));
        let said = summary["warnings"].to_string();
        assert!(words("says").all(|word| said.contains(word)), "{name}: {said}");
        if let Some(key) = words("at_most").next() {
            assert!(number(&summary, key) <= case["at_most"][1].as_f64().unwrap(), "{name}");
        }
        case["predicts"].as_str().map(|file| sandbox.succeeds(&format!("predict o {file}")));
    }
}

#[test]
fn clean_files_get_no_warning() {
    let sandbox =
        files(HEADER, &[people(0..120), people(200..260), people(300..500), people(600..612)]);
    for flags in ["", "--problem additive", "--secure-sums"] {
        is_quiet(&sandbox, &format!("--train a.csv b.csv c.csv --test d.csv d.csv d.csv {flags}"));
    }
    let shapes: [fn(usize) -> f64; 7] = [
        |row| (2.0 * normal(row, 5)).exp(),
        |row| (3.0 * uniform(row, 62)).floor() - 1.0,
        |row| [-2.0, -1.0, 1.0, 2.0][row % 4],
        |row| [0.0, 1.0, 3.0, 9.0][row % 4],
        |row| (60.0 + 50.0 * uniform(row, 62)).floor().min(99.0),
        |row| if row % 2 == 0 { 0.0 } else { 100.0 + 10.0 * normal(row, 5) },
        |row| f64::from(row == 7),
    ];
    for shape in shapes {
        let rows = with_first(people(0..150), |row| shape(row).to_string());
        is_quiet(&files(&format!("x,{HEADER}"), &[rows]), "--train a.csv");
    }
}

#[test]
fn wild_cells_are_found_in_labels_and_in_short_test_files() {
    let wild =
        |rows, column, cell: &str| changed(rows, column, |at, _| (at == 3).then(|| cell.into()));
    let sandbox = files(HEADER, &[wild(people(0..120), 4, "1342.5")]);
    for flags in ["--train a.csv", "--train a.csv --problem additive"] {
        warns(&sandbox, flags, &["a.csv, line 5 has 1342.5", "--missing \"pressure=1342.5\""]);
    }
    warns(
        &sandbox,
        "--train a.csv --missing pressure=1342.5",
        &["without a label are left out: 1"],
    );
    let sandbox = files(HEADER, &[people(0..120), wild(people(200..205), WEIGHT, "761")]);
    warns(&sandbox, "--train a.csv --test b.csv", &["b.csv, line 5 has 761 in column weight"]);
}

#[test]
fn codes_are_found_and_the_advice_mends_them() {
    for code in [
        "-1",
        "-9",
        "-99",
        "-999",
        "999",
        "9999",
        "999.9",
        "999.9000244140625",
        "32767",
        "888",
        "0",
    ] {
        let with = |cell: &str| {
            changed(people(0..120), WEIGHT, |at, _| (at % 10 == 2).then(|| cell.into()))
        };
        let (sandbox, flag) = (files(HEADER, &[with(code), with("")]), format!("weight={code}"));
        warns(&sandbox, "--train a.csv", &["codes", "a.csv, line 4", "first of 12", &flag]);
        let y = |flags: &str| tensor(&sandbox.model_of(&format!("run --train {flags}")), "y");
        assert_eq!(y(&format!("a.csv --missing {flag}")), y("b.csv"));
    }
    let answers =
        with_first(people(0..120), |row| [1, 2, 3, 4, 5, 2, 3, 98, 4, 99][row % 10].to_string());
    warns(&files(&format!("pain,{HEADER}"), &[answers]), "--train a.csv", &["pain=98", "pain=99"]);
    warns(
        &files(HEADER, &[people(0..120)]),
        "--train a.csv --missing chl=0",
        &["no file has", "chl=0"],
    );
}

#[test]
fn a_column_that_differs_by_rounding_gives_the_model_of_a_constant() {
    let sandbox = |doses: [&str; 2]| {
        let train = with_first(people(0..240), |row| doses[row % 2].into());
        files(&format!("dose,{HEADER}"), &[train, with_first(people(300..330), |_| "0.4".into())])
    };
    for flags in ["", "--problem additive", "--secure-sums --agents 3"] {
        let line = format!("run --train a.csv --test b.csv {flags}");
        let [exact, rounded] = [["0.3", "0.3"], ["0.3", "0.30000000000000004"]]
            .map(|doses| number(&sandbox(doses).summary(&line), "test_rmse"));
        assert!((exact - rounded).abs() < 1e-6, "{flags}: {exact} {rounded}");
    }
    for doses in [["0.3", "0.30000001192092896"], ["0", "5.551115123125783e-17"]] {
        warns(&sandbox(doses), "--train a.csv", &["rounding", "dose"]);
    }
}

#[test]
fn rows_of_sums_and_means_are_found_with_or_without_a_word() {
    let summary = |rows: &[Vec<String>], word: &str, over: f64| {
        let sum =
            |column: usize| rows.iter().map(|row| row[column].parse::<f64>().unwrap()).sum::<f64>();
        let cell =
            |column| if column == SEX { word.into() } else { format!("{:.1}", sum(column) / over) };
        vec![(0..5).map(cell).collect_vec()]
    };
    let all = people(0..120);
    let (first, second) = all.split_at(50);
    let (sum, mean) = (summary(&all, "", 1.0), summary(&all, "", 120.0));
    let variants: [(&[&[Vec<String>]], &str); 6] = [
        (&[&all, &sum], "line 122."),
        (&[&all, &mean], "line 122."),
        (&[&all, &summary(&all, "Median", 119.0)], "line 122."),
        (&[&sum, &all], "line 2."),
        (&[&all, &mean, &sum], "line 122; a.csv, line 123."),
        (
            &[first, &summary(first, "", 1.0), second, &summary(second, "", 1.0), &sum],
            "line 52; a.csv, line 123; a.csv, line 124.",
        ),
    ];
    for (parts, lines) in variants {
        let said = warnings(&files(HEADER, &[parts.concat()]), "--train a.csv");
        assert!(said[0].contains(&format!("for data: a.csv, {lines}")), "{lines}: {said:?}");
        assert!(!said.concat().contains("wild"), "{said:?}");
    }
    let numbered =
        with_first(
            [all, sum].concat(),
            |row| if row < 120 { row.to_string() } else { "Summe".into() },
        );
    files(&format!("n,{HEADER}"), &[numbered])
        .refuses("run --train a.csv", &["line 122", "sums up"]);
}

#[test]
fn a_total_of_named_classes_is_refused_as_a_sum() {
    let mut rows = with_first(people(0..120), |row| row.to_string());
    rows.push(["Total", "6000", "9000", "26000", "61", "16000"].map(String::from).into());
    files(&format!("id,{HEADER}"), &[rows])
        .refuses("run --train a.csv --label sex --group id", &["line 122", "sums up"]);
}

#[test]
fn predictions_warn_of_other_units_and_codes_but_not_of_clean_rows() {
    let new = || people(200..320);
    let coded = changed(new(), WEIGHT, |row, _| (row % 20 == 0).then(|| "-99".into()));
    let sandbox = files(HEADER, &[people(0..120), new(), in_pounds(new()), coded]);
    sandbox.model_of("run --train a.csv");
    let said = |flags: &str| sandbox.exits(0, &format!("predict model {flags}")).1;
    assert!(said("c.csv").contains("in column weight); if they are in other units"));
    assert!(said("d.csv").contains("(6 in column weight)"));
    assert!(!said("b.csv").contains("warning"));
    assert!(!said("d.csv --missing weight=-99").contains("other units"));
}

#[test]
fn a_row_of_units_is_refused_as_a_second_header() {
    let sandbox = files(&format!("{HEADER}\nyears,kg,mg/dL,,mmHg"), &[people(0..120)]);
    sandbox.refuses("run --train a.csv", &["a.csv, line 2", "second header"]);
}

fn spelled(rows: Rows, [male, female]: [&str; 2]) -> Rows {
    changed(rows, SEX, |_, sex| Some(if sex == "male" { male } else { female }.into()))
}

#[test]
fn spellings_are_named_and_made_one_for_the_run_and_its_predictions() {
    let sites = || [people(0..120), people(200..320), people(400..520)];
    let [first, second, third] = sites();
    let sandbox = files(HEADER, &[first, spelled(second, ["M", "F"]), spelled(third, ["m", "f"])]);
    let (train, same) = ("--train a.csv b.csv c.csv", "--same sex:male=m,M --same 4:female=F,f");
    warns(&sandbox, train, &["--same \"sex:female=f,F\" --same \"sex:male=m,M\""]);
    is_quiet(&sandbox, &format!("{train} {same}"));

    let clean = files(HEADER, &sites());
    let model = sandbox.model_of(&format!("run {train} {same}"));
    assert_eq!(tensor(&model, "y"), tensor(&clean.model_of(&format!("run {train}")), "y"));
    let expected = clean.succeeds("predict model b.csv");
    let reversed = spelled(people(200..320), ["M", "F"])
        .into_iter()
        .map(|row| row.into_iter().rev().collect());
    sandbox.write("d.csv", text("PRESSURE,Sex,CHOL,Weight,AGE", &reversed.collect_vec()));
    assert_eq!(sandbox.succeeds("predict model d.csv"), expected);
    sandbox.write("e.csv", text(HEADER, &spelled(people(200..320), ["1", "2"])));
    assert_eq!(
        sandbox.succeeds("predict model e.csv --same sex:male=1 --same sex:female=2"),
        expected
    );

    sandbox.write("b.csv", text(HEADER, &spelled(people(200..320), ["homme", "dame"])));
    warns(
        &sandbox,
        "--train a.csv b.csv",
        &["column sex", "dame, homme", "female, male", "--same"],
    );
    sandbox.refuses("run --train a.csv --same male=M", &["COLUMN:CATEGORY=TEXT"]);
}

#[test]
fn a_header_in_another_case_is_matched_unless_that_is_in_doubt() {
    let sandbox = files(HEADER, &[people(0..120), people(200..230)]);
    let score = || number(&sandbox.summary("run --train a.csv --test b.csv"), "test_rmse");
    let expected = score();
    sandbox.write("b.csv", text(&HEADER.to_uppercase(), &people(200..230)));
    assert_eq!(score(), expected);
    sandbox
        .write("a.csv", text("age,Age,chol,sex,pressure", &people(0..120)))
        .model_of("run --train a.csv");
    sandbox.write("b.csv", text("AGE,Age,chol,sex,pressure", &people(0..5)));
    sandbox.refuses("predict model b.csv", &["\"age\""]);
}

fn in_pounds(rows: Rows) -> Rows {
    changed(rows, WEIGHT, |_, kilos| Some(format!("{:.0}", 2.2046 * kilos.parse::<f64>().unwrap())))
}

#[test]
fn other_units_are_named_where_they_differ_from_the_rest() {
    let each = [
        people(0..120),
        people(200..320),
        in_pounds(people(400..520)),
        in_pounds(people(600..720)),
    ];
    let sandbox = files(HEADER, &each);
    for flags in ["", "--secure-sums", "--problem additive"] {
        let flags = format!("--train a.csv b.csv c.csv {flags}");
        let warning =
            warns(&sandbox, &flags, &["column weight of c.csv is about 2.2 times larger"]);
        assert!(!warning.contains("a.csv") && !warning.contains("b.csv"), "{warning}");
    }
    warns(&sandbox, "--train a.csv b.csv c.csv d.csv", &["weight of a.csv", "weight of d.csv"]);
    warns(&sandbox, "--train a.csv --test c.csv", &["weight of c.csv"]);
}

#[test]
fn copies_are_counted_unless_chance_explains_them() {
    let sandbox = files(
        HEADER,
        &[[people(0..120), people(10..20)].concat(), people(0..120), people(115..145)],
    );
    warns(
        &sandbox,
        "--train a.csv",
        &["10 training rows", "line 122 is of a.csv, line 12", "--group"],
    );
    warns(
        &sandbox,
        "--train b.csv --validation c.csv",
        &["5 of the 30 validation rows", "c.csv, line 2"],
    );
    let answer = |row, draw| (3.0 * uniform(row, draw)).floor().to_string();
    let answers = |rows: Range<usize>| {
        rows.map(|row| [0, 1, 2, 3].map(|draw| answer(row, draw)).into()).collect()
    };
    is_quiet(
        &files("a,b,c,d", &[answers(0..300), answers(300..400)]),
        "--train a.csv --test b.csv",
    );
}

#[test]
fn people_who_recur_are_named_with_the_flag_that_keeps_them_together() {
    let visits = |rows, first: usize, each: usize| {
        with_first(people(rows), move |row| format!("p{}", first + row / each))
    };
    let each = [
        visits(0..120, 0, 3),
        visits(200..230, 35, 1),
        visits(300..420, 0, 1),
        visits(500..530, 0, 1),
    ];
    let sandbox = files(&format!("Patient_ID,{HEADER}"), &each);
    warns(&sandbox, "--train a.csv --ignore 1", &["line 3", ": 80;", "--group \"Patient_ID\""]);
    is_quiet(&sandbox, "--train a.csv --group 1");
    warns(
        &sandbox,
        "--train a.csv --test b.csv --group 1",
        &["b.csv, line 2", "a.csv, line 107", ": 5;"],
    );
    warns(&sandbox, "--train c.csv --test b.csv --ignore 1", &["test rows", ": 30;", "--group"]);
    // Each of these numbers its own rows.
    is_quiet(&sandbox, "--train c.csv --test d.csv --ignore 1");
}

#[test]
fn the_likelier_loss_is_named_unless_one_is_given() {
    let labelled = |label: &dyn Fn(usize) -> f64| {
        files(HEADER, &[changed(people(0..400), 4, |row, _| Some(label(row).to_string()))])
    };
    let counts = labelled(&|row| (-6.0 * uniform(row, 62).ln()).floor());
    warns(&counts, "--train a.csv", &["squared loss", "--loss poisson"]);
    is_quiet(&counts, "--train a.csv --loss squared");
    let classes = changed(people(0..400), 4, |row, _| Some((100 + row % 30).to_string()));
    let classes = changed(classes, 0, |row, _| {
        Some((40.0 * uniform(row % 30, 63) + normal(row, 6)).to_string())
    });
    warns(&files(HEADER, &[classes]), "--train a.csv", &["--loss softmax"]);
    let whole = changed(people(0..400), 4, |_, pressure| Some(pressure.split('.').next()?.into()));
    is_quiet(&files(HEADER, &[whole]), "--train a.csv");
    is_quiet(&labelled(&|row| (row % 5) as f64), "--train a.csv");
}

#[test]
fn a_class_that_only_validates_does_not_change_the_model() {
    let classes = |rows| changed(people(rows), 4, |_, own| Some(u8::from(own > "140").to_string()));
    let strangers = changed(people(900..930), 4, |_, _| Some("7".into()));
    let (train, known) =
        (|site: usize| classes(site * 100..site * 100 + 100), || classes(500..560));
    let sandbox =
        files(HEADER, &[train(0), train(1), train(2), known(), [known(), strangers].concat()]);
    for flags in ["", "--secure-sums"] {
        let run = |third: &str| {
            format!("--train a.csv b.csv c.csv --validation d.csv d.csv {third} {flags}")
        };
        warns(&sandbox, &run("e.csv"), &["label 7", "left out: 30", "e.csv, line 62"]);
        let y = |third| tensor(&sandbox.model_of(&format!("run {}", run(third))), "y");
        assert_eq!(y("e.csv"), y("d.csv"));
    }
}

#[test]
fn sites_have_their_own_flags_and_only_their_own_users_hear_of_their_files() {
    let sandbox = federation(3, "format_version = 2\n[settings]\nlabel = 'pressure'\n");
    let coded = changed(people(0..200), 2, |at, _| (at % 10 == 0).then(|| "9999".into()));
    let each = [
        coded,
        spelled(people(200..400), ["M", "F"]),
        in_pounds(people(400..600)),
        people(600..640),
    ];
    ('a'..)
        .zip(&each)
        .for_each(|(name, rows)| _ = sandbox.write(&format!("{name}.csv"), text(HEADER, rows)));
    let flags = [
        "--train a.csv --validation d.csv",
        "--train b.csv --same sex:male=M --same sex:female=F",
        "--train c.csv --missing age=0",
    ];
    let logs = [0, 1, 2].map(|at| site(&sandbox, NAMES[at], flags[at])).map(|own| own.exits(0));
    let told = |part: &str| logs.each_ref().map(|log| log.contains(part));
    assert_eq!(told("chol=9999"), [true, false, false], "{logs:#?}");
    assert_eq!(told("other units"), [false, false, true], "{logs:#?}");
    assert_eq!(told("spell"), [false; 3], "{logs:#?}");
    assert_eq!(tensor(&sandbox.model_in(NAMES[0]), "y"), tensor(&sandbox.model_in(NAMES[1]), "y"));
    let sent = sandbox.read(&format!("{}/sent.csv", NAMES[1]));
    let of_logarithms = sent.lines().filter(|line| line.contains("logarithms")).collect_vec();
    assert!(!of_logarithms.is_empty() && !of_logarithms.concat().contains(",no,"), "{sent}");
}
