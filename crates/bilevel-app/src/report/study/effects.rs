//! The table of effects, and what to warn of in them.

use bilevel::problem::{Loss, Schema};
use bilevel::study::{Effects, Estimate, Intervals};
use itertools::{Itertools, chain};
use serde_json::json;

use super::{MOST_PRINTED, MOST_SHOWN, show, show_interval, with_interval};
use crate::format::csv::Row;
use crate::format::{counted, significant};
use crate::problems::{Excerpt, Table};
use crate::store::names::EFFECTS;
use crate::study::Study;

/// Counts that vary this many times as much as Poisson's make its intervals a fifth too narrow.
const OVERDISPERSED: f64 = 1.5;

/// The column of an effect's exponential, where that has a name.
pub(super) fn ratio(schema: &Schema) -> Option<&'static str> {
    match schema.loss {
        Loss::Logistic | Loss::Softmax => Some("odds_ratio"),
        Loss::Poisson => Some("rate_ratio"),
        Loss::Cox => Some("hazard_ratio"),
        _ => None,
    }
}

/// What the effects are on.
pub(super) fn outcome(schema: &Schema) -> String {
    let label = schema.table.as_ref().and_then(|table| table.label()).unwrap_or("the label");
    match schema.classes[..] {
        [first, second] => {
            format!("{label} = {} against {}", schema.label(second), schema.label(first))
        }
        [first, ..] => format!("{label} (each class against {})", schema.label(first)),
        [] => label.to_owned(),
    }
}

fn kind_of_interval(effects: &Effects) -> Option<String> {
    let kind = match effects.intervals? {
        Intervals::Confidence => "95% confidence",
        Intervals::Posterior => "95% posterior, given the penalties",
    };
    Some(format!("{kind}{}", if effects.groups.is_some() { ", robust to groups" } else { "" }))
}

pub(super) fn table(Study { schema, effects, .. }: &Study) -> Option<Table> {
    let (effects, ratio) = (effects.as_ref()?, ratio(schema));
    let kind = kind_of_interval(effects);
    let row = |own: &Estimate| -> Row {
        let Estimate { term, reference, class, estimate, standard_error, p_value, .. } = own;
        let mut row = with_interval(
            json!({
                "term": term, "reference": reference, "class": class, "estimate": estimate,
                "standard_error": standard_error, "p_value": p_value, "interval": estimate.and(kind.as_ref()),
            }),
            own.interval,
        );
        if let Some(ratio) = ratio.filter(|_| term != Estimate::INTERCEPT) {
            let ends = [0, 1].map(|end| own.interval.map(|ends| ends[end]));
            let cells =
                [ratio, "ratio_low", "ratio_high"].into_iter().zip([*estimate, ends[0], ends[1]]);
            row.extend(cells.map(|(key, value)| (key.to_owned(), json!(value.map(f64::exp)))));
        }
        row
    };
    let is_plain = effects.intervals == Some(Intervals::Confidence);
    let columns = chain!(
        ["term", "reference", "class", "estimate", "standard_error", "low", "high"],
        is_plain.then_some("p_value"),
        ratio.into_iter().flat_map(|ratio| [ratio, "ratio_low", "ratio_high"]),
        ["interval"]
    );
    let shown = for_people(effects, schema, is_plain);
    let printed = (is_plain && shown.len() <= MOST_PRINTED).then(|| shown.clone());
    let excerpt =
        Excerpt { heading: "Effects", introduction: introduction(effects, schema), table: shown };
    let table = Table::new(
        EFFECTS,
        &columns.collect_vec(),
        effects.estimates.iter().map(row).collect(),
        excerpt,
    );
    let remark = ratio
        .filter(|_| schema.loss.has_classes() && is_plain)
        .map(|_| format!("The odds are those of {}.", outcome(schema)));
    Some(Table { printed, remark, ..table })
}

fn for_people(effects: &Effects, schema: &Schema, has_p_values: bool) -> Vec<Vec<String>> {
    let ratio = ratio(schema);
    let scaled = |value: f64| if ratio.is_some() { value.exp() } else { value };
    let cells = |own: &Estimate| {
        let term = chain([&own.term], &own.class).join(", for ");
        let p_value = own.p_value.map_or("-".to_owned(), |p| {
            if p < 1e-3 { "<0.001".to_owned() } else { significant(p, 2) }
        });
        vec![
            term,
            own.reference.clone().unwrap_or("-".to_owned()),
            own.estimate.map_or("left out".to_owned(), |estimate| show(scaled(estimate))),
            show_interval(own.interval.map(|ends| ends.map(scaled))),
            p_value,
        ]
    };
    let header = super::texts([
        "term",
        "reference",
        &ratio.unwrap_or("effect").replace('_', " "),
        "95% interval",
        "p",
    ]);
    let terms = effects.estimates.iter().filter(|own| own.term != Estimate::INTERCEPT);
    let mut table = chain([header], terms.take(MOST_SHOWN).map(cells)).collect_vec();
    table.iter_mut().for_each(|row| row.truncate(4 + usize::from(has_p_values)));
    table
}

fn introduction(effects: &Effects, schema: &Schema) -> String {
    let intervals = match effects.intervals {
        Some(Intervals::Confidence) => {
            "The intervals are Wald's 95% confidence intervals. They treat any imputed cell as measured."
        }
        Some(Intervals::Posterior) => {
            "The penalties draw the effects toward none, so these are not confidence intervals: they hold 95% of the posterior, given the penalties. For confidence intervals and p-values, pass ‹penalty = none› to the default problem."
        }
        None => {
            "There are no intervals: those need a fit that newton has solved, and more rows than weights."
        }
    };
    let robust = effects.groups.filter(|_| effects.intervals.is_some());
    let robust = robust.map(|groups| {
        format!(" They allow for rows that are alike within each of {}.", counted(groups, "group"))
    });
    let has_curves =
        effects.estimates.iter().any(|own| own.reference.is_some() && !own.term.contains('='));
    let curves = if has_curves {
        " For a curve it is the mean slope over the range that is given, from about one quartile to the other."
    } else {
        ""
    };
    format!(
        "The effects on {}, with all other columns held fixed: of a category against its reference, and of one more unit of a number.{curves} {intervals}{} All are in",
        outcome(schema),
        robust.unwrap_or_default()
    )
}

pub(crate) fn warnings(study: &Study) -> Vec<String> {
    let estimates =
        study.effects.iter().filter(|own| own.is_plain).flat_map(|effects| &effects.estimates);
    let left_out =
        estimates.filter(|own| own.estimate.is_none()).map(|own| &own.term).unique().collect_vec();
    let collinear = (!left_out.is_empty()).then(|| {
        let more = if left_out.len() > MOST_PRINTED { ", ..." } else { "" };
        let terms = left_out.iter().take(MOST_PRINTED).join(", ");
        format!("terms that are constant, or collinear with those before them, are left out: {terms}{more}")
    });
    let dispersion =
        study.effects.as_ref().filter(|own| own.groups.is_none()).and_then(|own| own.dispersion);
    let narrow = dispersion.filter(|&dispersion| dispersion > OVERDISPERSED).map(|dispersion| {
        format!(
            "the counts vary {} times as much as Poisson's, so the intervals are too narrow; for robust ones, pass a column that numbers the rows or the people as ‹group›",
            significant(dispersion, 2)
        )
    });
    chain!(collinear, narrow, study.warnings.clone()).collect()
}
