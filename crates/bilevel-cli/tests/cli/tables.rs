//! Tables as users save them, and sites whose tables differ.

use itertools::Itertools;

use crate::support::{Sandbox, gzip, number, tensor};

const RUN: &str = "run --train t.csv --agents 2 --rounds 60";

/// A header and 40 rows, with a gap in each of two columns.
pub(crate) fn rows() -> Vec<Vec<String>> {
    let row = |at: usize| {
        let (size, colour) =
            ((at * 7 % 23) as f64 / 4.0 + 0.125, ["red", "dark green", "blue"][at % 3]);
        let class = if size + (at % 3) as f64 > 3.5 { "yes" } else { "no" };
        let size = if at == 5 { "?".to_owned() } else { size.to_string() };
        [&size[..], if at == 8 { "" } else { colour }, &(at * 5 % 11).to_string(), class]
            .map(str::to_owned)
            .to_vec()
    };
    [["size", "colour", "count", "class"].map(str::to_owned).to_vec()]
        .into_iter()
        .chain((0..40).map(row))
        .collect()
}

pub(crate) fn text(rows: &[Vec<String>], delimiter: &str) -> String {
    rows.iter().map(|row| row.join(delimiter) + "\n").collect()
}

pub(crate) fn columns(rows: &[Vec<String>], order: &[usize]) -> Vec<Vec<String>> {
    rows.iter().map(|row| order.iter().map(|&at| row[at].clone()).collect()).collect()
}

#[test]
fn an_untidy_table_gives_the_same_model() {
    let (sandbox, clean) = (Sandbox::new(), text(&rows(), ","));
    let expected = sandbox.write("t.csv", &clean).model_of(RUN);
    let quoted =
        clean.lines().map(|line| format!("\"{}\"\r\n", line.replace(',', "\",\""))).join("");
    let indexed = clean.lines().enumerate().map(|(at, line)| match at {
        0 => format!(",{line}\n"),
        _ => format!("{at},{line}\n"),
    });
    let joined = |text: &str| {
        let lines = text.split_inclusive('\n').collect_vec();
        lines[1..].chunks(7).map(|part| format!("\u{feff}{}{}", lines[0], part.concat())).join("")
    };
    let variants: [(Vec<u8>, &str); 20] = [
        (joined(&clean).into(), ""),
        (joined(&quoted).into(), ""),
        (format!("\u{feff}{clean}").into(), ""),
        (clean.replace('\n', "\r\n").into(), ""),
        (clean.replace('\n', "\r").into(), ""),
        (text(&rows(), " ,  ").into(), ""),
        (text(&rows(), "\t").into(), ""),
        (text(&rows(), ";").replace('.', ",").into(), ""),
        (format!("\n{}", clean.replace('\n', "\n\n,,,\n \n")).into(), ""),
        (clean.replace('\n', ",\n").into(), ""),
        (clean.trim_end().into(), ""),
        (clean.replace('?', "NA").into(), ""),
        (clean.replace('?', "-999.0").into(), "--missing -999"),
        (quoted.into(), ""),
        (indexed.collect::<String>().into(), ""),
        (format!("Export of March,,,\n\n{clean}").into(), ""),
        (format!("Export, March\n{clean}").into(), "--skip-lines 1"),
        (gzip(clean.as_bytes()), ""),
        (format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect(), ""),
        (text(&columns(&rows(), &[3, 0, 1, 2]), ",").into(), "--label class"),
    ];
    for (bytes, flags) in variants {
        let model = sandbox.write("t.csv", &bytes).model_of(&format!("{RUN} {flags}"));
        let is_same = if flags.contains("missing") {
            tensor(&model, "y") == tensor(&expected, "y")
        } else {
            model == expected
        };
        assert!(is_same, "{:?}", String::from_utf8_lossy(&bytes));
    }
    for (order, flags) in [([0, 1, 2, 3], ""), ([3, 0, 1, 2], "--label 1")] {
        let model = sandbox
            .write("t.csv", text(&columns(&rows()[1..], &order), ","))
            .model_of(&format!("{RUN} {flags}"));
        assert_eq!(tensor(&model, "y"), tensor(&expected, "y"));
    }
}

#[test]
fn thousands_accents_and_row_names_are_read_as_they_are_meant() {
    let sandbox = Sandbox::new();
    let model =
        |text: &str, flags| sandbox.write("t.csv", text).model_of(&format!("{RUN} {flags}"));
    let expected = model("a,b,y\n1164,é,0\n2000,é,1\n7,o,1\n5,o,0\n", "");
    for (text, flags) in [
        ("a;b;y\n1.164;é;0\n2.000;e\u{301};1\n7,0;o;1\n5;o;0\n", ""),
        ("a;b;y\n1.164;é;0\n2.000;é;1\n7;o;1\n5;o;0\n", "--decimal comma --label Y"),
        ("a,b,y\n\"1,164\",é,0\n\"2,000.0\",é,1\n7,o,1\n5,o,0\n", "--decimal point"),
        ("\"a\" \"b\" \"y\"\n\"1\" 1164 \"é\" 0\n\"2\" 2000 é 1\n\"3\" 7 o 1\n\"4\" 5 o 0\n", ""),
    ] {
        assert!(model(text, flags) == expected, "{text}");
    }
}

#[test]
fn commas_part_the_columns_of_a_file_as_of_a_flag_unless_one_has_that_name() {
    let sandbox = Sandbox::new();
    sandbox.write("t.csv", text(&rows(), ",")).write("c.toml", r#"categorical = "size,count""#);
    let from_file = || sandbox.model_of(&format!("{RUN} --config c.toml"));
    assert!(from_file() == sandbox.model_of(&format!("{RUN} --categorical size,count")));
    sandbox.write("t.csv", text(&rows(), ",").replacen("count", r#""size,count""#, 1));
    assert!(from_file() == sandbox.model_of(&format!("{RUN} --categorical 3")));
}

#[test]
fn a_doubtful_cell_is_refused_with_its_place_and_a_flag() {
    let (sandbox, clean) = (Sandbox::new(), text(&rows(), ",").replace('\n', "\r\n"));
    let refusals: [(&[u8], &[&str]); 10] = [
        (b"big,red,1,no", &["t.csv, line 43", "\"size\"", "\"big\"", "--missing"]),
        (b"\"1,234\",red,1,no", &["line 43", "\"1,234\"", "--decimal point"]),
        (b"inf,red,1,no", &["line 43", "\"inf\""]),
        (b"1,7,1,no", &["line 43", "\"colour\"", "\"7\"", "--categorical"]),
        (b"1,red,1,0", &["line 43", "\"class\"", "\"0\""]),
        (b"1,red,no", &["line 43", "3 cells", "line 1 has 4"]),
        (b"1,red,1,no,more", &["line 43", "5 cells"]),
        (b"1,red,1,\"no\n2,red,1,yes", &["line 43", "never closed"]),
        (b"1,\"red\n2,red\",1,yes", &["line 43", "several lines"]),
        (b"1,r\xe9d,1,no", &["line 43", "UTF-8"]),
    ];
    for (line, parts) in refusals {
        sandbox.write("t.csv", [clean.as_bytes(), b"\r\n", line].concat()).refuses(RUN, parts);
    }
    let cells = |cell: &dyn Fn(usize) -> String| {
        (0..300).map(|at| format!("{},{}\n", cell(at), at % 2)).join("")
    };
    let refusals: [(String, &[&str]); 4] = [
        (
            cells(&|at| if at % 5 > 0 { "unknown".to_owned() } else { at.to_string() }),
            &["line 3", "--missing \"unknown\""],
        ),
        (cells(&|at| format!("id{at}")), &["identifier", "--ignore \"a\""]),
        (cells(&|at| format!("${}", at % 9)), &["\"$0\"", "plain number"]),
        (cells(&|at| format!("{} kg", at % 150)), &["\"0 kg\"", "150 values"]),
    ];
    for (body, parts) in refusals {
        sandbox
            .write("t.csv", format!("a,b\n{body}"))
            .refuses(&format!("{RUN} --header yes"), parts);
    }
}

#[test]
fn what_a_table_cannot_do_is_named() {
    let sandbox = Sandbox::new();
    sandbox.write("t.csv", text(&rows(), ","));
    let refusals: [(&str, &[&str]); 7] = [
        ("--label klass", &["\"klass\"", "size, colour, count, class"]),
        ("--ignore 9", &["\"9\""]),
        ("--label class --ignore class", &["--label", "--ignore"]),
        ("--loss squared", &["\"no\"", "text"]),
        ("--merge all=yes,no", &["all", "nothing to classify"]),
        ("--merge a=yes --merge b=yes", &["\"yes\"", "both"]),
        ("--site colour", &["line 10", "no site"]),
    ];
    for (flags, parts) in refusals {
        sandbox.refuses(&format!("run --train t.csv {flags}"), parts);
    }
    let many = (0..100_001).map(|at| format!("w{at},{}\n", at % 2)).join("");
    let refusals: [(&str, &[&str]); 9] = [
        ("a,b\n1,\n2,\n", &["no row", "\"b\""]),
        ("a;b\n4.477;0\n980;1\n", &["\"4.477\"", "--decimal"]),
        (&format!("2022,2023,y\n{}", "1,2,yes\n3,4,no\n".repeat(5)), &["line 1", "--header"]),
        ("a,a,b\n1,2,3\n", &["two columns", "\"a\""]),
        ("a,b\n", &["no rows"]),
        ("1,oops,0\n2,3,1\n4,5,0\n", &["line 1", "--header"]),
        ("0,1,2\n.5,.5,1\n.1,.2,0\n", &["line 1", "--header"]),
        ("<!DOCTYPE html>", &["HTML"]),
        (&many, &["line 100001", "limit of 100000 categories"]),
    ];
    for (content, parts) in refusals {
        sandbox.write("t.csv", content).refuses(RUN, parts);
    }
}

#[test]
fn sites_are_matched_by_name_and_may_lack_things() {
    let (sandbox, all) = (Sandbox::new(), rows());
    let second = [&all[..1], &all[21..]].concat();
    let run = "run --train a.csv b.csv --label class --rounds 60";
    let expected = sandbox
        .write("a.csv", text(&all[..21], ","))
        .write("b.csv", text(&second, ","))
        .model_of(run);
    assert!(
        sandbox.write("b.csv", text(&columns(&second, &[2, 3, 1, 0]), "\t")).model_of(run)
            == expected
    );
    sandbox.refuses("run --train a.csv b.csv", &["a.csv", "b.csv", "--label"]);
    sandbox.refuses(&format!("{run} --ignore 1"), &["\"count\" as column 1", "\"size\""]);
    sandbox
        .write("b.csv", text(&second[1..], ","))
        .refuses("run --train a.csv b.csv", &["no header"]);
    sandbox
        .write("b.csv", text(&second, ",").replace("size", "Size"))
        .refuses(run, &["\"Size\"", "\"size\""]);

    sandbox.write("b.csv", "colour,class\npink,maybe\npink,maybe\npink,no\nred,no\npink,\n");
    let (stdout, warnings) = sandbox.exits(0, &format!("{run} --out o"));
    assert!(stdout.contains("6 features"), "{stdout}");
    for part in [
        "b.csv lacks",
        "12 (6 in column size",
        "without a label are left out: 1",
        "b.csv has the label yes",
    ] {
        assert!(warnings.contains(part), "{part}: {warnings}");
    }
    assert_eq!(sandbox.json("o/summary.json")["classes"].to_string(), r#"["maybe","no","yes"]"#);
    assert!(sandbox.read("o/feature_weights.csv").contains("\ncolour=pink,"));
}

#[test]
fn a_column_of_sites_gives_the_model_of_a_file_for_each() {
    let (sandbox, all) = (Sandbox::new(), rows());
    let site = |at: usize| if at == 0 { "site" } else { ["10", "9"][at % 2] };
    let line = |(at, row): (usize, &Vec<String>)| format!("{},{}\n", row.join(","), site(at));
    sandbox.write("all.csv", all.iter().enumerate().map(line).join(""));
    for name in ["9", "10"] {
        let of_site = all.iter().enumerate().filter(|&(at, _)| at == 0 || site(at) == name);
        sandbox.write(name, text(&of_site.map(|(_, line)| line.clone()).collect_vec(), ","));
    }
    let apart = sandbox.model_of("run --train 9 10 --test-fraction 0.25 --rounds 60");
    let scores = sandbox.read("model/site_scores.csv");
    assert!(
        sandbox.model_of("run --train all.csv --site site --test-fraction 0.25 --rounds 60")
            == apart
    );
    assert_eq!(sandbox.read("model/site_scores.csv"), scores);
    assert!(scores.contains("\n1,10,12,3,5,"), "{scores}");
}

#[test]
fn settings_for_tables_are_saved_and_can_be_typed_plainly() {
    let sandbox = Sandbox::new();
    sandbox.write("t.csv", text(&rows(), ","));
    let flags =
        "--label 3 --merge low=0,1,2,3,4 --merge high=5,6,7,8,9,10 --ignore class --header yes";
    let expected = sandbox.model_of(&format!("{RUN} {flags}"));
    assert_eq!(sandbox.json("model/summary.json")["classes"].to_string(), r#"["high","low"]"#);
    assert!(sandbox.model_of("run --config model/config.toml") == expected);
    let typed = "label = 3\nmerge = ['low=0,1,2,3,4', 'high=5,6,7,8,9,10']\nignore = 'class'\nheader = true";
    assert!(sandbox.write("c.toml", typed).model_of(&format!("{RUN} --config c.toml")) == expected);
}

#[test]
fn suspicious_labels_and_identifiers_are_warned_of() {
    let sandbox = Sandbox::new();
    let body = (0..30).map(|at| format!("{at},{},{}\n", at % 7, at % 2)).join("");
    let warnings = sandbox.write("t.csv", format!("id,a,b\n{body}30,1,0.1\n")).exits(0, RUN).1;
    assert!(
        warnings.contains("--ignore \"id\"") && warnings.contains("because of 0.1"),
        "{warnings}"
    );
    sandbox.write("t.csv", format!("id,a,b\n{body}")).write("v.csv", "id,a,b\n1,1,-1\n2,2,1\n");
    let warnings = sandbox.exits(0, &format!("{RUN} --validation v.csv")).1;
    assert!(warnings.contains("validation data has the label 0"), "{warnings}");
}

#[test]
fn cleaning_names_a_wrong_row_by_file_and_line() {
    let (sandbox, mut all) = (Sandbox::new(), rows());
    sandbox.write("v.csv", text(&all, ","));
    assert_eq!(std::mem::replace(&mut all[24][3], "yes".to_owned()), "no");
    all[24][0] = "-1".to_owned();
    sandbox.write("t.csv", text(&all, ",").replacen('\n', "\n\n", 1));
    let summary = sandbox.summary(
        "run --problem cleaning --train t.csv --validation v.csv --agents 1 --rounds 300 --out o",
    );
    assert_eq!(number(&summary, "train_rows"), 40.0);
    assert!(sandbox.read("o/suspects.csv").contains("\n0,1,t.csv,23,26,yes,no,"));
}
