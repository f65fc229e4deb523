//! Parquet files and workbooks. `cases/formats/make.py` writes them, with the same table as CSV.

use std::fs;
use std::io::{Cursor, Read, Write};

use itertools::Itertools;

use crate::sites::{federation, site};
use crate::support::{Sandbox, cases, gzip, tensor};

const RUN: &str = "run --agents 1 --rounds 20 --precision f64 --train";
const PARQUET: [&str; 5] =
    ["pandas.parquet", "indexed.parquet", "polars.parquet", "duckdb.parquet", "delta.parquet"];

fn case(name: &str) -> Vec<u8> {
    fs::read(cases().join("formats").join(name)).unwrap()
}

/// The cases, and in `model` one whose only feature is `x`.
fn with_model_of_x() -> Sandbox {
    let sandbox = Sandbox::with_case("formats");
    sandbox.write("x.csv", "x,y\n".to_owned() + &"1,0\n2,1\n3,1\n".repeat(4));
    sandbox.model_of(&format!("{RUN} x.csv"));
    sandbox
}

/// What `--keep` copies from a column.
fn kept(sandbox: &Sandbox, file: &str, column: &str) -> Vec<String> {
    let output = sandbox.succeeds(&format!("predict model {file} --keep {column}"));
    let mut reader = csv::Reader::from_reader(output.as_bytes());
    let at = reader.headers().unwrap().iter().position(|name| name == column).unwrap();
    reader.records().map(|record| record.unwrap()[at].to_owned()).collect()
}

/// The workbook, with one text of its parts replaced.
fn edited_workbook(from: &str, to: &str) -> Vec<u8> {
    let mut parts = zip::ZipArchive::new(Cursor::new(case("book.xlsx"))).unwrap();
    let (mut edited, mut is_found) = (zip::ZipWriter::new(Cursor::new(Vec::new())), false);
    for index in 0..parts.len() {
        let (mut part, mut text) = (parts.by_index(index).unwrap(), String::new());
        part.read_to_string(&mut text).unwrap();
        is_found |= text.contains(from);
        edited.start_file(part.name(), zip::write::SimpleFileOptions::default()).unwrap();
        edited.write_all(text.replace(from, to).as_bytes()).unwrap();
    }
    assert!(is_found, "{from}");
    edited.finish().unwrap().into_inner()
}

/// A Parquet file of nothing but this footer.
fn with_footer(footer: &[u8]) -> Vec<u8> {
    [b"PAR1", footer, &(footer.len() as u32).to_le_bytes(), b"PAR1"].concat()
}

#[test]
fn each_file_gives_the_model_and_the_predictions_of_its_csv() {
    let sandbox = Sandbox::with_case("formats");
    sandbox.write("parquet.gz", gzip(&case("polars.parquet")));
    sandbox.write("book.gz", gzip(&case("book.xlsx")));
    let others = ["parquet.gz", "book.gz", "book.xlsx", "book.xlsx --sheet report --decimal comma"];
    let results = |file: &str| {
        let model = sandbox.model_of(&format!("{RUN} {file}"));
        (model, sandbox.succeeds(&format!("predict model {file} --probabilities --keep ward,seen")))
    };
    let expected = results("table.csv");
    for file in PARQUET.into_iter().chain(others) {
        assert!(results(file) == expected, "{file}");
    }
}

#[test]
fn flags_for_columns_act_as_on_csv() {
    let sandbox = Sandbox::with_case("formats");
    let flags = "--label smokes --ignore seen --missing 0.7 --missing south";
    let model = |file: &str| sandbox.model_of(&format!("{RUN} {file} {flags}"));
    let expected = model("table.csv");
    assert!(model("pandas.parquet") == expected && model("book.xlsx") == expected);
}

#[test]
fn sites_may_each_have_another_format() {
    let sandbox = federation(2, "[settings]\nrounds = 20");
    for name in ["table.csv", "pandas.parquet", "book.xlsx"] {
        sandbox.write(name, case(name));
    }
    let weights = |folder: &str| tensor(&sandbox.model_in(folder), "y");
    let [of_csv, of_others] = [
        ["table.csv", "table.csv"],
        ["pandas.parquet", "book.xlsx --sheet Report --decimal comma"],
    ]
    .map(|files| {
        let start = |(name, file)| site(&sandbox, name, &format!("--overwrite --train {file}"));
        let sites = ["ash", "birch"].into_iter().zip(files).map(start).collect_vec();
        sites.into_iter().for_each(|process| drop(process.exits(0)));
        weights("birch")
    });
    assert!(of_csv.iter().any(|&weight| weight != 0.0));
    assert_eq!(of_others, of_csv);
}

#[test]
fn each_type_of_parquet_is_read_as_its_text() {
    let sandbox = with_model_of_x();
    let moments = ["1969-12-31 23:59:59.250", "2000-02-29"];
    for (column, expected) in [
        ("i8", ["-128", ""]),
        ("u32", ["4294967295", "0"]),
        ("u64", ["18446744073709551615", "0"]),
        ("f16", ["0.1", ""]),
        ("decimal", ["-0.05", "12.30"]),
        ("time", ["01:02:03.000004", "00:00:00"]),
        ("moment", moments),
        ("utc", ["1969-12-31 23:59:59.250+00:00", "2000-02-29 00:00:00+00:00"]),
        ("uuid", ["80000000-0000-0000-0000-0000000000ff", ""]),
        ("null", ["", ""]),
    ] {
        assert_eq!(kept(&sandbox, "types.parquet", column), expected, "{column}");
    }
    assert_eq!(kept(&sandbox, "int96.parquet", "moment"), moments);
}

#[test]
fn what_is_no_cell_is_refused_unless_ignored() {
    let sandbox = Sandbox::with_case("formats");
    let run = format!("{RUN} types.parquet");
    sandbox.refuses(&run, &["column \"list\" holds nested values", "--ignore \"list\""]);
    sandbox.refuses(&format!("{run} --ignore list"), &["column \"struct\" holds nested"]);
    sandbox.refuses(&format!("{run} --ignore list,struct"), &["row 0", "\"bytes\"", "not UTF-8"]);
    sandbox.refuses(&format!("{RUN} brotli.parquet"), &["Brotli"]);
}

#[test]
fn a_header_of_text_may_start_as_parquet_does() {
    let sandbox = Sandbox::new();
    for name in ["PAR1", "PARENT"] {
        sandbox.write("t", format!("{name},y\n{}", "1,0\n2,1\n3,1\n".repeat(4)));
        sandbox.succeeds(&format!("{RUN} t --columns {name},y"));
    }
}

#[test]
fn a_sheet_may_lack_its_header() {
    let sandbox = Sandbox::with_case("formats");
    let weights = |file: &str| tensor(&sandbox.model_of(&format!("{RUN} {file}")), "y");
    let expected = weights("table.csv");
    assert_eq!(weights("book.xlsx --sheet Bare --skip-lines 1 --header no"), expected);
    assert_eq!(weights("book.xlsx --sheet Report --skip-lines 5 --decimal comma"), expected);
}

#[test]
fn a_workbooks_dates_and_times_are_text() {
    let expected = ["2024-02-29 13:05:07", "06:30:00", "36:00:00", "1900-02-28"];
    let sandbox = with_model_of_x();
    assert_eq!(kept(&sandbox, "book.xlsx --sheet Times", "when"), expected);
    sandbox.write("t", edited_workbook("<workbookPr", "<workbookPr date1904=\"1\""));
    assert_eq!(kept(&sandbox, "t --sheet Times", "when")[0], "2028-03-01 13:05:07");
}

#[test]
fn messages_give_the_sheets_and_their_own_row_numbers() {
    let sandbox = Sandbox::with_case("formats");
    let refuses =
        |flags, parts: &[&str]| sandbox.refuses(&format!("{RUN} book.xlsx --sheet {flags}"), parts);
    refuses("Reprot", &["no sheet \"Reprot\"", "\"Plain\", \"Report\", \"Bare\""]);
    refuses("Empty", &["\"Empty\" has no rows", "--sheet"]);
    refuses("Report", &["line 10", "\"dose\"", "\"0,5\""]);
    refuses("Faults", &["line 3", "\"=1+1\"", "never computed"]);
    refuses("Faults --ignore note,formula", &["line 9", "#DIV/0!"]);
    refuses("Faults --ignore note,formula --skip-lines 1", &["line 9", "#DIV/0!"]);
    sandbox.succeeds(&format!(
        "{RUN} book.xlsx --sheet Faults --ignore note,formula --missing #DIV/0!"
    ));
}

#[test]
fn a_sheets_declared_size_takes_no_memory() {
    let sandbox = Sandbox::with_case("formats");
    sandbox.write("t", edited_workbook("ref=\"A1:F25\"", "ref=\"A1:XFD1048576\""));
    assert!(sandbox.model_of(&format!("{RUN} t")) == sandbox.model_of(&format!("{RUN} table.csv")));
}

#[test]
fn damaged_and_encrypted_files_are_refused() {
    // A version, and the start of a schema of 200 elements.
    let nested = [&b"\x15\x02\x19\xfc\xc8\x01"[..], &b"\x48\x01a\x15\x02\x00".repeat(200), b"\0"];
    // One column, and a group of 2^40 rows whose only chunk is empty.
    let endless = b"\x15\x02\x19\x2c\x48\x01s\x15\x02\0\x15\x02\x25\0\x18\x01a\0\x16\0\x19\x1c\
        \x19\x1c\x26\0\x1c\x15\x02\x19\x15\0\x19\x18\x01a\x15\0\x16\0\x16\0\x16\0\x26\x08\0\0\
        \x16\0\x16\x80\x80\x80\x80\x80\x40\0\0";
    let sandbox = Sandbox::new();
    // The first of a dictionary's two words takes the place of the second too.
    let mut short_of_words = case("pandas.parquet");
    let words = short_of_words.windows(9).position(|bytes| bytes == b"\x04\0\0\0well\x03").unwrap();
    short_of_words[words] = 10;
    for (bytes, part) in [
        (short_of_words, "it is damaged"),
        (case("pandas.parquet")[..900].to_vec(), "is truncated"),
        (b"PAR1\0\0\xff\xff\xff\x7fPAR1".to_vec(), "footer of 2147483647 bytes"),
        (b"PARE\0\0\0\0\0\0PARE".to_vec(), "encrypted"),
        (with_footer(&nested.concat()), "nested columns"),
        (with_footer(endless), "1099511627776"),
        (case("book.xlsx")[..900].to_vec(), "whole zip archive"),
        (edited_workbook("r=\"B3\"", "r=\"B1\""), "row 1 are out of order"),
        (edited_workbook("</sheetData>", ""), "valid workbook"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1".to_vec(), "old .xls workbook, or an encrypted one"),
    ] {
        sandbox.write("t", bytes).refuses(&format!("{RUN} t"), &[part]);
    }
}
