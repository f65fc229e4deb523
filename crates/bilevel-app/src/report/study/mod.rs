//! A study as people read it: its tables, its figures, and its methods in words.

mod effects;
mod figures;
mod methods;
mod scores;
mod worth;

use bilevel::data::Folds;
use bilevel::study::{Measure, Performance};
use itertools::chain;
use serde_json::{Value, json};

pub(crate) use effects::warnings;
pub(super) use figures::galleries;
pub(super) use methods::methods;

use crate::format::csv::{Row, into_fields};
use crate::format::significant;
use crate::problems::Finding;
use crate::study::{Assessment, Study};

/// With more rows than these, a table is cut short in the report, and is not printed.
const MOST_SHOWN: usize = 200;
const MOST_PRINTED: usize = 40;

pub(crate) fn findings(study: &Study) -> Vec<Box<dyn Finding>> {
    let tables = [
        scores::performance(study),
        worth::table(study),
        effects::table(study),
        scores::calibration(study),
        scores::roc(study),
        scores::confusion(study),
    ];
    let filled = tables.into_iter().flatten().filter(|table| !table.rows.is_empty());
    filled.map(|table| Box::new(table) as Box<dyn Finding>).collect()
}

/// Its keys of `summary.json`.
pub(super) fn summary(study: &Study) -> Value {
    let of_assessment = |own: &Assessment| {
        let scores = own.overall.scores.iter().map(|score| {
            (
                key(score.measure),
                Value::Object(with_interval(json!({ "estimate": score.estimate }), score.interval)),
            )
        });
        let counts = json!({ "folds": own.folds, "rows": own.overall.rows });
        (
            own.key().to_owned(),
            chain(into_fields(counts).into_iter().filter(|own| !own.1.is_null()), scores)
                .collect::<Value>(),
        )
    };
    let held_out: Row = study.assessments.iter().map(of_assessment).collect();
    let held_out = (!held_out.is_empty()).then(|| ("performance", Value::Object(held_out)));
    chain(held_out, worth::summary(study).map(|sites| ("worth", sites))).collect()
}

impl Assessment {
    /// What the column `held_out` has.
    fn key(&self) -> &'static str {
        if self.folds.is_some() { "folds" } else { "test" }
    }

    fn describe(&self) -> String {
        match self.folds {
            None => "test rows".to_owned(),
            Some(Folds::Sites) => "left-out sites".to_owned(),
            Some(count) => format!("{count} folds"),
        }
    }

    /// That of all rows, which has no name, and then those of the sites.
    fn each(&self) -> impl Iterator<Item = (Option<&str>, &Performance)> {
        chain(
            [(None, &self.overall)],
            self.sites.iter().map(|site| (Some(&site.name[..]), &site.performance)),
        )
    }
}

fn key(measure: Measure) -> String {
    json!(measure).as_str().unwrap_or_default().to_owned()
}

fn name(measure: Measure) -> String {
    match measure {
        Measure::Auc => "AUC".to_owned(),
        Measure::Brier => "Brier score".to_owned(),
        Measure::Rmse => "RMSE".to_owned(),
        Measure::R2 => "R²".to_owned(),
        Measure::ObservedOverExpected => "observed / expected".to_owned(),
        other => key(other).replace('_', " "),
    }
}

fn with_interval(record: Value, interval: Option<[f64; 2]>) -> Row {
    let [low, high] = [0, 1].map(|end| interval.map(|ends| ends[end]));
    chain(into_fields(record), into_fields(json!({ "low": low, "high": high }))).collect()
}

fn show(value: f64) -> String {
    significant(value, 3)
}

fn show_interval(interval: Option<[f64; 2]>) -> String {
    interval.map_or("-".to_owned(), |[low, high]| format!("{} to {}", show(low), show(high)))
}

fn show_both(value: f64, interval: Option<[f64; 2]>) -> String {
    if interval.is_some() {
        format!("{}\n({})", show(value), show_interval(interval))
    } else {
        show(value)
    }
}

fn texts<const N: usize>(cells: [&str; N]) -> Vec<String> {
    cells.map(str::to_owned).to_vec()
}
