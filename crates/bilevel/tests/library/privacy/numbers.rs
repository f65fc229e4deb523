//! Reading rows out of sums.

use bilevel::data::Column;
use bilevel::network::Masking;
use bilevel::problem::{Loss, Scale};

use super::tap::{Guards, Site, Study, files};
use crate::support::exact_settings;

const SUMS: &str = "the solver's sums";
const SECRET: [f64; 2] = [0.731, -0.208];

fn regression(files: Vec<String>) -> Study {
    let mut study = Study { settings: exact_settings(Loss::Squared), ..Study::of(files) };
    (study.settings.model.scale, study.data.has_classes) = (Some(Scale::None), Some(false));
    study
}

/// Whether a multiple of the secret row and a 1, less the means that every site knows, lies anywhere
/// in these numbers, with so many others before the 1.
fn shows_secret(numbers: &[f64], between: usize, reader: &Site) -> bool {
    let Ok(learned) = &reader.result else { return false };
    let columns = learned.model.schema().table.as_ref().unwrap().columns();
    let mean =
        |at: usize| if let Column::Number { mean, .. } = columns[at] { mean } else { f64::NAN };
    let is_secret = |line: &[f64]| {
        (0..2).all(|at| (line[at] / line[2 + between] + mean(at) - SECRET[at]).abs() < 1e-6)
    };
    numbers.windows(3 + between).any(is_secret)
}

#[test]
fn a_neighbour_reads_a_small_sites_row_unless_it_is_masked() {
    let mut study =
        regression(files(|_| "a,b,cost\n", |(_, _, [a, b], _)| format!("{a},{b},{}", a + b * b)));
    study.files[0] = format!("a,b,cost\n{},{},3\n0.1,0.2,1\n", SECRET[0], SECRET[1]);
    let is_read = |guards| {
        let sites = study.run(guards);
        // A masked number is also tried as what it is without masks: 256 bits, half of them the fraction.
        let fixed = |bytes: &[u8; 32]| i128::from_le_bytes(bytes[8..24].try_into().unwrap()) as f64;
        sites[0].messages.iter().filter(|message| message.sent.kind == SUMS).any(|message| {
            let numbers = Vec::from_iter(message.bytes.as_chunks().0.iter().map(fixed));
            [message.numbers(), numbers].iter().any(|numbers| shows_secret(numbers, 0, &sites[1]))
        })
    };
    assert_eq!([Guards::Off, Guards::MasksAlone, Guards::All].map(is_read), [true, false, false]);

    let sites = study.run(Guards::All);
    assert!(sites[0].result.as_ref().is_err_and(|error| error.contains("2 rows to learn from")));
    assert!(sites[0].messages.is_empty());
}

#[test]
fn a_total_shows_the_row_that_alone_has_a_column_unless_that_is_guarded() {
    // As a 0/1 column, and as one whose only other value is a dose.
    for rare in [1.0, 2.5] {
        let study = regression(files(
            |_| "a,b,rare,cost\n",
            |(site, row, own, _)| {
                let ([a, b], rare) =
                    if (site, row) == (0, 77) { (SECRET, rare) } else { (own, 0.0) };
                format!("{a},{b},{rare},{}", a + b * b)
            },
        ));
        let is_read = |guards| {
            let sites = study.run(guards);
            // The rare column's line of a Hessian goes on in the intercept's line, three entries in.
            let total = sites[1].first(SUMS, Masking::Total).unwrap().numbers();
            shows_secret(&total, 3, &sites[2])
        };
        assert_eq!([Guards::MasksAlone, Guards::All].map(is_read), [true, false]);
    }
}

#[test]
fn a_sparse_feature_that_few_rows_have_is_in_no_total() {
    let mut study = regression(files(
        |_| "",
        |(site, row, [a, b], _)| {
            format!("{} 1:{a} 2:{b}{}", a + b * b, if site == 0 && row < 3 { " 3:1" } else { "" })
        },
    ));
    study.settings.penalty = Some(bilevel::problem::Penalty::Shared);
    let weight = |guards| study.run(guards).swap_remove(1).result.unwrap().outcome.y[2];
    assert!(weight(Guards::MasksAlone) != 0.0 && weight(Guards::All) == 0.0);
}

#[test]
fn a_total_over_too_few_rows_stops_all() {
    let mut study =
        regression(files(|_| "a,b,cost\n", |(_, _, [a, b], _)| format!("{a},{b},{}", a + b)));
    // The first site would see the others' 8 validation rows, in sums over two features and an intercept.
    study.files[1] = study.files[1].lines().take(41).map(|line| format!("{line}\n")).collect();
    study.files.truncate(2);
    for site in study.run(Guards::All) {
        assert!(site.result.is_err_and(|error| error.contains("need 9 validation rows")));
        assert!(site.messages.iter().all(|message| message.sent.kind != SUMS));
    }
    assert!(study.run(Guards::MasksAlone).iter().all(|site| site.result.is_ok()));
    let warned = study.run(Guards::OfNames).swap_remove(1).result.unwrap().notices;
    assert!(warned.iter().any(|notice| notice.contains("need 9")));
}

/// Chi-square over the values of the bytes in each place of a word, in standard deviations from its mean.
fn unevenness(messages: &[&[u8]]) -> f64 {
    let mut counts = [[0.0_f64; 256]; 8];
    let words: Vec<_> = messages.iter().flat_map(|bytes| bytes.as_chunks::<8>().0).collect();
    words
        .iter()
        .flat_map(|word| word.iter().enumerate())
        .for_each(|(at, &byte)| counts[at][usize::from(byte)] += 1.0);
    let (expected, freedom) = (words.len() as f64 / 256.0, 8.0 * 255.0);
    let chi_square: f64 =
        counts.as_flattened().iter().map(|count| (count - expected).powi(2) / expected).sum();
    (chi_square - freedom) / f64::sqrt(2.0 * freedom)
}

#[test]
fn masked_messages_are_random_however_the_rows_are_dealt_and_totals_are_the_same() {
    let all = files(
        |_| "",
        |(_, row, [a, b], is_ill)| {
            format!("{a},{},{},{}", 1e6 * b, ["x", "y"][row % 2], u8::from(is_ill))
        },
    )
    .concat();
    let rows: Vec<_> = all.lines().collect();
    let file = |rows: &[&str]| format!("a,b,kind,ill\n{}\n", rows.join("\n"));
    let folder = tempfile::tempdir().unwrap();
    let held_out = rows[360..].chunks(30).enumerate().map(|(site, rows)| {
        let path = folder.path().join(site.to_string());
        std::fs::write(&path, file(rows)).unwrap();
        path.into()
    });
    let mut study = Study { settings: exact_settings(Loss::Logistic), ..Study::default() };
    study.data.validation = held_out.collect();
    let mut deal = |cuts: [usize; 2], guards| {
        study.files =
            [&rows[..cuts[0]], &rows[cuts[0]..cuts[1]], &rows[cuts[1]..360]].map(file).into();
        study.run(guards)
    };
    let (even, uneven, open) = (
        deal([120, 240], Guards::All),
        deal([300, 330], Guards::All),
        deal([120, 240], Guards::Off),
    );

    let numbers = |site: &Site| {
        let sent = site
            .messages
            .iter()
            .filter(|message| message.sent.text.is_empty() && !message.bytes.is_empty());
        sent.map(|message| message.bytes.clone()).collect::<Vec<_>>()
    };
    let [even_own, uneven_own, open_own] = [&even, &uneven, &open].map(|sites| numbers(&sites[0]));
    assert!(even_own.iter().map(Vec::len).eq(uneven_own.iter().map(Vec::len)));
    let judged = |messages: &[Vec<u8>]| {
        unevenness(&Vec::from_iter(messages.iter().map(Vec::as_slice))).abs()
    };
    assert!(judged(&even_own) < 4.0 && judged(&uneven_own) < 4.0 && judged(&open_own) > 40.0);
    // A mask that were used again would cancel between two messages.
    let changes =
        even_own.windows(2).map(|pair| pair[0].iter().zip(&pair[1]).map(|(a, b)| a ^ b).collect());
    assert!(judged(&Vec::from_iter(changes)) < 4.0);

    let [first, second] =
        [&even, &uneven].map(|sites| sites[1].first(SUMS, Masking::Total).unwrap().numbers());
    assert!(first.len() > 30 && first.iter().zip(second).all(|(a, b)| (a - b).abs() < 1e-13));
}

#[test]
fn a_column_that_only_one_site_fills_is_in_no_total() {
    let study = regression(files(
        |_| "a,count,cost\n",
        |(site, _, [a, b], _)| {
            format!("{a},{},{}", if site == 0 { b.to_string() } else { String::new() }, a + b)
        },
    ));
    let features =
        |guards| study.run(guards).swap_remove(1).result.unwrap().model.schema().features;
    assert_eq!([Guards::MasksAlone, Guards::All].map(features), [2, 1]);
}

#[test]
fn an_uncommon_class_keeps_its_validation_rows_unless_a_total_would_show_one() {
    let folder = tempfile::tempdir().unwrap();
    for (positives, kept) in [([2, 1, 3], 6.0), ([4, 1, 0], 4.0), ([1, 0, 0], 0.0)] {
        let mut study = Study::of(files(
            |_| "a,b,ill\n",
            |(_, row, [a, b], _)| format!("{a},{b},{}", u8::from(row < 10)),
        ));
        let held_out = files(
            |_| "a,b,ill\n",
            |(site, row, [a, b], _)| format!("{b},{a},{}", u8::from(row < positives[site])),
        );
        for (site, text) in held_out.iter().enumerate() {
            std::fs::write(folder.path().join(site.to_string()), text).unwrap();
            study.data.validation.push(folder.path().join(site.to_string()).into());
        }
        let sites = study.run(Guards::All);
        let rows = sites[1].first("counts of rows", Masking::Total).unwrap().numbers();
        assert_eq!(rows, [450.0, 450.0 - positives.iter().sum::<usize>() as f64 + kept]);
    }
}
