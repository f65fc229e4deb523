//! Input that is too large for the memory is refused, and what no row uses costs none.

use std::io::{Cursor, Write};

use crate::support::{Sandbox, gzip, relative_error, tensor};

/// 1 GB, of which the program itself takes a part.
const LIMIT: &str = "-v 1000000";

/// The start, and then so many megabytes of the unit.
fn bomb(start: &[u8], unit: &[u8], megabytes: usize) -> Vec<u8> {
    [gzip(start), gzip(&unit.repeat(1_000_000 / unit.len())).repeat(megabytes)].concat()
}

fn npy(kind: &str, is_fortran: bool, shape: &str) -> Vec<u8> {
    let order = if is_fortran { "True" } else { "False" };
    let header = format!("{{'descr': '{kind}', 'fortran_order': {order}, 'shape': ({shape}), }}\n");
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes()].concat()
}

/// A SciPy matrix that has no entries.
fn empty_matrix(rows: i64) -> Vec<u8> {
    let shape = [rows, 3].map(i64::to_le_bytes).concat();
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let none = ["data", "row", "col"].map(|name| (name, npy("<i8", false, "0,")));
    let format = [npy("|S3", false, ""), b"coo".to_vec()].concat();
    let known = [("format", format), ("shape", [npy("<i8", false, "2,"), shape].concat())];
    for (name, bytes) in none.into_iter().chain(known) {
        archive
            .start_file(format!("{name}.npy"), zip::write::SimpleFileOptions::default())
            .unwrap();
        archive.write_all(&bytes).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

/// Rows of two classes and four features, of which the last has this index.
fn sparse_rows(last: usize) -> String {
    let line = |row: usize| {
        let noise = |by: usize| (row * by % 11) as f64 / 7.0 - 0.7;
        format!(
            "{} 1:{} 2:{} 3:1 {last}:{}\n",
            row % 2,
            noise(3),
            noise(5),
            noise(7) + (row % 2) as f64
        )
    };
    (0..40).map(line).collect()
}

#[track_caller]
fn refuses(sandbox: &Sandbox, flags: &str, cause: &str) {
    let line = format!("run --threads 2 {flags}");
    let message = sandbox.spawn(sandbox.limited(LIMIT, &line)).exits(2);
    let parts = ["too little memory for", cause, "B more, and ulimit -v leaves"];
    assert!(parts.iter().all(|part| message.contains(part)), "{flags}: {message}");
}

#[test]
fn a_small_file_that_unpacks_to_too_much_is_refused_with_its_size() {
    let sandbox = Sandbox::new();
    for (file, cause) in [
        (bomb(b"a,b,c\n", b"1,2,0\n3,4,1\n", 1_500), "rows, with 3 columns"),
        (bomb(b"", b"1 1:1 2:1 3:1\n", 1_500), "non-zeros"),
        (bomb(&npy("|u1", false, "100000000, 10"), &[1], 1_000), "about 100000000 rows"),
        (bomb(&npy("<f8", true, "20000000, 10"), &[0], 1_600), "unpacks to 1.60 GB"),
        (empty_matrix(900_000_000), "about 900000000 rows"),
    ] {
        refuses(sandbox.write("rows", file), "--train rows", cause);
    }
    let json = bomb(br#"{"agents": [{"b": ["#, b"0,", 1_500);
    refuses(sandbox.write("q", json), "--problem quadratic --data q", "q, at about 7");

    let idx = |sizes: &[u32]| {
        let magic = [0x800 + sizes.len() as u32];
        magic.iter().chain(sizes).flat_map(|size| size.to_be_bytes()).collect::<Vec<u8>>()
    };
    sandbox.write("idx/train-labels-idx1-ubyte", bomb(&idx(&[2_000_000]), &[0, 1], 2));
    sandbox.write("idx/train-images-idx3-ubyte", bomb(&idx(&[2_000_000, 25, 40]), &[7], 2_000));
    refuses(&sandbox, "--data idx", "unpacks to 2.00 GB");
}

#[test]
fn a_line_without_end_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("rows", bomb(&b"1,2,0\n".repeat(30_000), b"7", 1_500));
    let message =
        sandbox.spawn(sandbox.limited("-v 2000000", "run --threads 2 --train rows")).exits(2);
    assert!(message.contains("line 30001") && message.contains("a line of over"), "{message}");
    // Within that limit, nothing foresees a line's length.
    let message =
        sandbox.spawn(sandbox.limited("-v 400000", "run --threads 2 --train rows")).exits(2);
    assert!(message.starts_with("error: out of memory on asking for"), "{message}");

    sandbox.write("rows", bomb(&b"1,2,0\n".repeat(30_000), b",", 1_500));
    let message = sandbox.spawn(sandbox.limited(LIMIT, "run --threads 2 --train rows")).exits(2);
    assert!(message.contains("line 30001") && message.contains("1000000 cells"), "{message}");
}

#[test]
fn the_command_itself_reserves_little_of_a_limit() {
    let (sandbox, line) = (Sandbox::new(), "run --threads 1 --data synthetic --features 16000");
    let message = sandbox.spawn(sandbox.limited("-v 2000000", line)).exits(2);
    let left = message.split("ulimit -v leaves ").nth(1).and_then(|rest| rest.split_once(" GB"));
    assert!(left.is_some_and(|(left, _)| left.parse::<f64>().unwrap() > 1.7), "{message}");
}

#[test]
fn a_run_that_is_too_large_is_refused_with_its_size() {
    let sandbox = Sandbox::new();
    sandbox.write("wide.svm", sparse_rows(1_500_000)).write("wider.svm", sparse_rows(9_999_999));
    for (flags, cause) in [
        (
            "--train wide.svm --unused-features keep --penalty shared",
            "auto on 5 agents, each with 1 numbers in x and 1500001 in y",
        ),
        ("--train wider.svm --loss softmax --scale rms", "a model of 2 x 9999999 weights"),
        ("--data synthetic --features 9000", "30000 synthetic rows of 9000 features"),
        (
            "--problem meta --image-size 256 --width 32 --tasks 90000 --shots 1 --ways 2 --features 8",
            "on 5 agents",
        ),
        (
            "--solver dbo --set memory=99 --data synthetic --features 2000 --train-rows 9 --validation-rows 9 --agents 4 --penalty per-feature",
            "dbo's matrix form",
        ),
    ] {
        refuses(&sandbox, &format!("{flags} --out out"), cause);
    }
}

#[test]
fn features_that_no_row_has_cost_next_to_nothing_and_change_no_weight() {
    let sandbox = Sandbox::new();
    sandbox.write("wide.svm", sparse_rows(9_000_000)).write("narrow.svm", sparse_rows(4));
    for flags in ["", "--penalty per-feature --x0 -1 --solver adasdbo", "--problem cleaning"] {
        let line = format!("run --threads 2 --rounds 30 {flags} --train");
        let narrow = sandbox.model_of(&format!("{line} narrow.svm"));
        sandbox
            .spawn(sandbox.limited(LIMIT, &format!("{line} wide.svm --out wide --overwrite")))
            .exits(0);
        let wide = sandbox.model_in("wide");
        let (y, x) = (tensor(&wide, "y"), tensor(&wide, "x"));
        assert_eq!([&y[..3], &y[8_999_999..]].concat(), tensor(&narrow, "y"));
        assert!(y.len() == 9_000_001 && y[3..8_999_999].iter().all(|&weight| weight == 0.0));
        if flags.contains("per-feature") {
            assert_eq!([&x[..3], &x[8_999_999..]].concat(), tensor(&narrow, "x"));
            assert_eq!(x[77], -1.0);
        }
        let [wide, narrow] =
            ["wide", "model"].map(|run| sandbox.read(&format!("{run}/feature_weights.csv")));
        assert_eq!(wide.replace("\n9000000,", "\n4,"), narrow);
    }
    let [wide, narrow] = ["wide wide.svm", "model narrow.svm"].map(|words| {
        let printed = sandbox.succeeds(&format!("predict {words} --probabilities"));
        printed.split([',', '\n']).filter_map(|cell| cell.parse().ok()).collect::<Vec<f64>>()
    });
    assert!(wide.len() == 3 * 40 && relative_error(&wide, &narrow.into()) < 1e-14);
}

#[test]
fn skipping_features_leaves_the_problem_as_it_is_and_an_older_run_keeps_them() {
    let sandbox = Sandbox::new();
    sandbox.write("a.svm", sparse_rows(40_000) + "2 2:3\n2 1:-1 2:2\n");
    let line =
        "run --train a.svm --agents 2 --solver sldbo --precision f64 --scale standard --x0 9";
    sandbox.succeeds(&format!("{line} --rounds 3 --unused-features keep --out old"));
    let config = sandbox.read("old/config.toml").replace("unused_features = \"keep\"\n", "");
    sandbox.write("old/config.toml", config).succeeds("run --resume old --rounds 8");
    assert!(sandbox.model_of("run --config old/config.toml") == sandbox.model_in("old"));
    sandbox.succeeds(&format!("{line} --rounds 3 --out new"));
    sandbox.succeeds("run --resume new --rounds 8");

    let [old, new] = ["old", "new"].map(|run| sandbox.json(&format!("{run}/summary.json")));
    assert!(old["bytes_sent"].as_u64() > new["bytes_sent"].as_u64().map(|bytes| 1_000 * bytes));
    for name in ["x", "y"] {
        let [old, new] = ["old", "new"].map(|run| tensor(&sandbox.model_in(run), name));
        assert!(relative_error(&new, &old.into()) < 1e-12, "{name}");
    }
    assert_eq!(sandbox.read("new/feature_weights.csv").lines().count(), 1 + 40_000 + 1);
}

#[test]
fn a_model_whose_names_are_past_the_limit_of_a_header_is_saved_and_read() {
    let sandbox = Sandbox::new();
    // In the header, each of these characters takes 7 bytes.
    let [long, short] = [1_000_000, 1].map(|length| {
        let row = |row: usize| format!("w{row}{}w,{}\n", "\u{1}".repeat(length), u8::from(row < 7));
        sandbox.write("a.csv", format!("note,label\n{}", (0..15).map(row).collect::<String>()));
        let flags =
            "--categorical note --header yes --agents 1 --solver adasdbo --rounds 30 --json";
        let model = sandbox.model_of(&format!("run --train a.csv --validation a.csv {flags}"));
        (tensor(&model, "y"), sandbox.succeeds("predict model a.csv --probabilities"))
    });
    assert_eq!(long, short);
    assert_ne!(long.1.lines().nth(1), long.1.lines().last());
}
