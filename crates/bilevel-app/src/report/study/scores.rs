//! The tables of how the model does on held-out rows.

use bilevel::data::Folds;
use bilevel::problem::{Loss, Schema};
use bilevel::study::{Calibration, Measure, Performance, Score};
use itertools::{Itertools, chain};
use serde_json::{Value, json};

use super::{MOST_SHOWN, name, show, show_both, show_interval, texts, with_interval};
use crate::format::csv::{Row, fields, into_fields};
use crate::format::{percent, thousands};
use crate::problems::{Excerpt, Table};
use crate::store::names::{CALIBRATION, CONFUSION, PERFORMANCE, ROC};
use crate::study::{Assessment, Study};

/// A class with less than this share of the rows makes accuracy a poor guide.
const RARE: f64 = 0.2;
const ALL: &str = "all rows";

/// The rows that each performance gives, after its held-out rows and its site.
fn rows_of(study: &Study, of: impl Fn(&Performance) -> Vec<Row>) -> Vec<Row> {
    let of_assessment = |own: &Assessment| {
        let placed = own.each().flat_map(|(site, performance)| {
            let place = into_fields(json!({ "held_out": own.key(), "site": site }));
            of(performance).into_iter().map(move |row| chain(place.clone(), row).collect())
        });
        placed.collect_vec()
    };
    study.assessments.iter().flat_map(of_assessment).collect()
}

pub(super) fn performance(study: &Study) -> Option<Table> {
    let first = study.assessments.first()?;
    let rows = rows_of(study, |own| {
        let row = |&Score { measure, estimate, standard_error, interval }: &Score| {
            let cells = json!({ "rows": own.rows, "measure": measure, "estimate": estimate, "standard_error": standard_error });
            with_interval(cells, interval)
        };
        own.scores.iter().map(row).collect()
    });
    let is_shown =
        |measure: &Measure| !matches!(measure, Measure::LogLoss | Measure::PositivePredictiveValue);
    let measures =
        first.overall.scores.iter().map(|score| score.measure).filter(is_shown).collect_vec();
    let mut table = vec![
        chain(texts(["held out", "site", "rows"]), measures.iter().copied().map(name)).collect(),
    ];
    for own in &study.assessments {
        table.extend(own.each().take(MOST_SHOWN).map(|(site, performance)| {
            let scores = measures.iter().map(|&measure| {
                performance
                    .score(measure)
                    .map_or("-".to_owned(), |score| show_both(score.estimate, score.interval))
            });
            chain(
                texts([&own.describe(), site.unwrap_or(ALL), &thousands(performance.rows as u64)]),
                scores,
            )
            .collect()
        }));
    }
    let introduction = format!(
        "How the model does on rows that it has not learned from, with 95% intervals. {}{} All are in",
        match first.folds {
            None => "",
            Some(Folds::Sites) => "Each site is scored by a model of the others. ",
            Some(_) => "Each fold is scored by a model that is tuned and fitted without it. ",
        },
        meanings(&study.schema)
    );
    let printed =
        first.overall.scores.iter().filter(|score| is_shown(&score.measure)).map(|score| {
            vec![name(score.measure), show(score.estimate), show_interval(score.interval)]
        });
    let columns =
        ["held_out", "site", "rows", "measure", "estimate", "standard_error", "low", "high"];
    Some(Table {
        printed: Some(
            chain([texts([&format!("on {}", first.describe()), "score", "95% interval"])], printed)
                .collect(),
        ),
        remark: remark_on_rare_class(&first.overall, &study.schema),
        ..Table::new(
            PERFORMANCE,
            &columns,
            rows,
            Excerpt { heading: "Scores", introduction, table },
        )
    })
}

fn meanings(schema: &Schema) -> String {
    const SLOPE: &str = "A calibration slope below 1 means that the predictions are too extreme.";
    match (schema.loss, &schema.classes[..]) {
        (Loss::Cox, _) => "The concordance is the chance that, of two rows of one site, the one with the earlier event has the higher hazard.".to_owned(),
        (_, []) => SLOPE.to_owned(),
        (_, &[_, second]) => format!(
            "The AUC is the chance that a row of the class {0} is ranked above another, so 0.5 is guessing. The Brier score is the mean squared error of the probability, so lower is better. {SLOPE} Sensitivity is the share of the rows of {0} that get a probability above one half.",
            schema.label(second)
        ),
        _ => "The Brier score is the squared error of a row's probabilities, summed over the classes, so lower is better.".to_owned(),
    }
}

fn remark_on_rare_class(
    Performance { confusion, rows, .. }: &Performance,
    schema: &Schema,
) -> Option<String> {
    let shares = confusion.iter().map(|row| row.iter().sum::<usize>() as f64 / *rows as f64);
    let (share, &commonest) =
        shares.zip(&schema.classes).max_by(|one, other| one.0.total_cmp(&other.0))?;
    let better = if schema.classes.len() == 2 {
        "the AUC, the Brier score and calibration"
    } else {
        "the Brier score"
    };
    (share > 1.0 - RARE).then(|| {
        format!(
            "Always answering {} would have an accuracy of {}, so judge by {better}.",
            schema.label(commonest),
            percent(share)
        )
    })
}

pub(super) fn calibration(study: &Study) -> Option<Table> {
    let row = |&Calibration { rows, predicted, observed, interval }: &Calibration| {
        with_interval(
            json!({ "rows": rows, "predicted": predicted, "observed": observed }),
            interval,
        )
    };
    let what = match study.schema.classes[..] {
        [] => "mean label".to_owned(),
        [_, second] => format!("share of the class {}", study.schema.label(second)),
        _ => "share of right answers".to_owned(),
    };
    let introduction = format!(
        "Held-out rows in up to ten bins by their prediction, and the {what} in each, with a 95% band. A well calibrated model follows the diagonal. The bins are in"
    );
    let excerpt = Excerpt { heading: "Calibration", introduction, table: Vec::new() };
    let rows = rows_of(study, |own| own.calibration.iter().map(row).collect());
    Some(Table::new(
        CALIBRATION,
        &["held_out", "site", "rows", "predicted", "observed", "low", "high"],
        rows,
        excerpt,
    ))
}

pub(super) fn roc(study: &Study) -> Option<Table> {
    let introduction = format!(
        "What comes of answering {} above each probability. To predict with another cut than one half, give predict a threshold from",
        study.schema.label(*study.schema.classes.get(1)?)
    );
    let excerpt = Excerpt { heading: "ROC curve", introduction, table: Vec::new() };
    let rows = rows_of(study, |own| own.cuts.iter().map(fields).collect());
    Some(Table::new(
        ROC,
        &["held_out", "site", "threshold", "sensitivity", "specificity"],
        rows,
        excerpt,
    ))
}

pub(super) fn confusion(study: &Study) -> Option<Table> {
    let labels = study.schema.classes.iter().map(|&class| study.schema.label(class)).collect_vec();
    let rows = rows_of(study, |own| {
        let cells = own.confusion.iter().flatten().zip(labels.iter().cartesian_product(&labels));
        let row = |(rows, (class, predicted))| -> Value {
            json!({ "class": class, "predicted": predicted, "rows": rows })
        };
        cells.map(|cell| fields(&row(cell))).collect()
    });
    let first = study.assessments.first()?;
    let header = chain(
        texts(["site", "true class"]),
        labels.iter().map(|label| format!("predicted {label}")),
    );
    let shown = first.each().flat_map(|(site, own)| {
        own.confusion.iter().zip(&labels).map(move |(counts, label)| {
            chain(
                texts([site.unwrap_or(ALL), label]),
                counts.iter().map(|&count| thousands(count as u64)),
            )
            .collect()
        })
    });
    let introduction = format!(
        "The rows of each class on {}, by their likeliest class. All are in",
        first.describe()
    );
    let table = chain([header.collect()], shown.take(MOST_SHOWN)).collect();
    let excerpt = Excerpt { heading: "Confusion", introduction, table };
    Some(Table::new(CONFUSION, &["held_out", "site", "class", "predicted", "rows"], rows, excerpt))
}
