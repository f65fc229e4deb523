//! LIBSVM and IDX files, as users have them.

use std::collections::BTreeSet;

use crate::support::{Sandbox, gzip, number, tensor};

const CLEAN: &str = "1 1:0.5 3:2\n-1 2:1.5\n1 1:1 2:-1\n-1 2:2 3:0.25\n1 1:3\n-1 3:-1\n";
const RUN: &str = "run --train rows.svm --agents 2 --solver adasdbo --rounds 20";

#[test]
fn untidy_libsvm_gives_the_same_model() {
    let sandbox = Sandbox::new();
    let expected = sandbox.write("rows.svm", CLEAN).model_of(RUN);
    let untidy = "# sites\n+1 qid:4 3:2 1:0.5 # first\n\n-1.0\t2:1.5\n1.0 2:-1 1:1e0 3:0\n  \
                  -1 2:2 3:.25  \n1 1:3\n-1 3:-1";
    let utf16 = format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let variants: [Vec<u8>; 5] = [
        untidy.into(),
        format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")).into(),
        CLEAN.replace('\n', "\r").into(),
        gzip(CLEAN.as_bytes()),
        utf16,
    ];
    for variant in variants {
        assert!(sandbox.write("rows.svm", &variant).model_of(RUN) == expected, "{variant:?}");
    }
    let shifted = CLEAN.replace("1:", "0:").replace("2:", "1:").replace("3:", "2:");
    sandbox.write("rows.svm", shifted).refuses(RUN, &["line 1", "--zero-based"]);
    assert_eq!(
        tensor(&sandbox.model_of(&format!("{RUN} --zero-based")), "y"),
        tensor(&expected, "y")
    );
}

#[test]
fn bad_libsvm_is_refused_with_its_line() {
    let sandbox = Sandbox::new();
    let refusals: [(&str, &[&str]); 5] = [
        ("1 2:1 2:3", &["rows.svm, line 7", "\"2\"", "duplicate"]),
        ("1 2:nan", &["line 7", "2:nan"]),
        ("1 2:1 3", &["line 7", "\"3\""]),
        ("yes 2:1", &["line 7", "\"yes\""]),
        ("1 99999999999:1", &["line 7", "limit"]),
    ];
    for (line, parts) in refusals {
        sandbox.write("rows.svm", format!("{CLEAN}{line}")).refuses(RUN, parts);
    }
    sandbox.write("rows.svm", "").refuses(RUN, &["rows.svm", "no rows"]);
    sandbox.write("rows.svm", &gzip(CLEAN.as_bytes())[..30]).refuses(RUN, &["truncated"]);
}

#[test]
fn sites_agree_on_width_and_classes() {
    let sandbox = Sandbox::new();
    sandbox.write("a.svm", "0 1:1\n1 2:1\n0 1:2\n").write("b.svm", "2 5:1\n2 4:1\n1 2:3\n");
    let summary = sandbox.summary("run --train a.svm --train b.svm --rounds 5");
    assert_eq!(summary["classes"].to_string(), "[0.0,1.0,2.0]");
    assert_eq!([number(&summary, "features"), number(&summary, "agents")], [5.0, 2.0]);
    sandbox.refuses("run --train a.svm b.svm --agents 3", &["3", "2 agents"]);
}

fn idx(sizes: &[u32], values: impl Iterator<Item = u8>) -> Vec<u8> {
    let header = [0, 0, 8, sizes.len() as u8].into_iter();
    header.chain(sizes.iter().flat_map(|size| size.to_be_bytes())).chain(values).collect()
}

/// Images of 3 x 2 pixels, whose label is the one bright pixel.
pub(crate) fn write_images(sandbox: &Sandbox, folder: &str, mark: char, zipped: bool) {
    for (prefix, count) in [("train", 90_u32), ("t10k", 30)] {
        let pixel = |at: u32| if at % 6 == at / 6 % 3 { 255 } else { (at % 7) as u8 };
        let images = idx(&[count, 3, 2], (0..6 * count).map(pixel));
        let labels = idx(&[count], (0..count).map(|row| (row % 3) as u8));
        for (role, dimensions, bytes) in [("images", 3, images), ("labels", 1, labels)] {
            let name = format!("{folder}/{prefix}-{role}{mark}idx{dimensions}-ubyte");
            match zipped {
                true => sandbox.write(&format!("{name}.gz"), gzip(&bytes)),
                false => sandbox.write(&name, bytes),
            };
        }
    }
}

#[test]
fn idx_files_are_found_under_both_names_zipped_or_not() {
    let sandbox = Sandbox::new();
    let layouts = [("a", '-', false), ("b", '.', false), ("c", '-', true), ("d", '.', true)];
    let models = layouts.map(|(folder, mark, zipped)| {
        write_images(&sandbox, folder, mark, zipped);
        sandbox.model_of(&format!("run --data {folder} --rounds 50"))
    });
    assert!(models.iter().all(|model| *model == models[0]));
    assert_eq!(number(&sandbox.json("model/summary.json"), "test_accuracy"), 1.0);
}

#[test]
fn false_idx_files_are_refused_before_allocating() {
    let sandbox = Sandbox::new();
    write_images(&sandbox, "d", '-', false);
    let refusals: [(Vec<u8>, &[&str]); 6] = [
        ("<!DOCTYPE html><title>404</title>".into(), &["not an IDX file of images", "HTML"]),
        (idx(&[u32::MAX; 3], 0..9), &["truncated", "4294967295", "9 bytes"]),
        (idx(&[90, 3, 2], 0..200), &["truncated", "200 bytes"]),
        (idx(&[90], 0..90), &["1 dimensions"]),
        (idx(&[2, 3, 2], 0..12), &["2 images", "90 labels"]),
        (gzip(&gzip(&idx(&[2, 3, 2], 0..12))), &["gzipped twice"]),
    ];
    for (bytes, parts) in refusals {
        sandbox.write("d/train-images-idx3-ubyte", bytes).refuses("run --data d", parts);
    }
    sandbox.write("e/notes.txt", "").refuses("run --data e", &["train-images-idx3-ubyte"]);
}

/// Like text: rows of length 1, with rare words and a rare class. The penalty must fall by e^10.
#[test]
fn sparse_rows_of_a_rare_class_are_learned() {
    let (sandbox, mut state) = (Sandbox::new(), 1_u64);
    let mut uniform = || {
        state =
            state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (state >> 11) as f64 / (1_u64 << 53) as f64
    };
    let row = |at: usize| {
        let is_rare = at.is_multiple_of(20);
        let mut words: BTreeSet<_> =
            (0..30).map(|_| 11 + (2e3 * uniform().powi(3)) as usize).collect();
        words.extend((0..4 * usize::from(is_rare)).map(|_| 1 + (10.0 * uniform()) as usize));
        let value = (words.len() as f64).sqrt().recip();
        let pairs: String = words.iter().map(|word| format!(" {word}:{value:.4}")).collect();
        format!("{}{pairs}\n", u8::from(is_rare))
    };
    sandbox.write("rows.svm", (0..1_500).map(row).collect::<String>());
    assert!(
        number(&sandbox.summary("run --train rows.svm --rounds 400"), "validation_loss") < 0.03
    );
}
