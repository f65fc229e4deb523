//! What is told of a linear model before it learns.

use std::sync::Arc;

use bilevel::data::Encoding;
use bilevel::problem::{Adapter, Linear, Loss, Penalty, RowCounts, Scale, Schema};
use itertools::Itertools;
use serde_json::{Value, json};

use crate::format::csv::fields;
use crate::format::{counted, thousands};
use crate::problems::Facts;
use crate::settings::Settings;
use crate::store::names::{FEATURES, SITES};

pub(super) fn of(linear: &Linear, chosen: &Settings) -> Facts {
    let (used, rows) = (linear.used_features(), linear.rows());
    let schema =
        used.map_or_else(|| linear.schema().clone(), |used| used.whole_schema(linear.schema()));
    let mut facts =
        of_rows(&schema, rows, json!({ "penalty": chosen.penalty, "scale": chosen.scale }));
    linear.adapter().into_iter().for_each(|adapter| facts.summary["adapter"] = json!(adapter.name));
    let unused = used.map(|used| counted(used.all() - used.indices().len(), "feature"));
    facts.details.extend(unused.map(|unused| ("skipped", format!("{unused} that no row has"))));
    // The pixels of the digits are read as a table.
    let is_digits = chosen.data.as_ref().is_some_and(|data| data.as_os_str() == "digits");
    Facts {
        model: Some(describe_model(linear, chosen.penalty)),
        warnings: [facts.warnings, warnings(linear, chosen.penalty)].concat(),
        files: vec![SITES, FEATURES],
        y_shape: Some(vec![schema.outputs(), schema.inputs()]),
        image_shape: schema.image.or(is_digits.then_some([8, 8])),
        schema: Some(Arc::new(schema)),
        ..facts
    }
}

/// What any model of these rows has to tell. `choices` follow the loss in the summary.
pub(in crate::problems) fn of_rows(schema: &Schema, rows: RowCounts, choices: Value) -> Facts {
    let class = |&class: &f64| {
        if schema.has_text_labels() { json!(schema.label(class)) } else { json!(class) }
    };
    let sizes = json!({
        "features": schema.features, "classes": schema.classes.iter().map(class).collect::<Value>(),
        "train_rows": rows.train, "validation_rows": rows.validation, "test_rows": rows.test,
    });
    let unknown = (rows.test_of_unknown_class > 0).then(|| {
        let rows = counted(rows.test_of_unknown_class, "test row");
        format!("{rows} with a label that no training or validation row has will count as wrong")
    });
    Facts {
        data: Some(describe_rows(schema, rows)),
        details: Vec::from_iter(
            schema.table.as_ref().and_then(describe_columns).map(|text| ("columns", text)),
        ),
        warnings: Vec::from_iter(unknown),
        summary: [json!({ "loss": schema.loss }), choices, sizes].iter().flat_map(fields).collect(),
        rows,
        ..Facts::default()
    }
}

fn describe_model(linear: &Linear, penalty: Option<Penalty>) -> String {
    let mut parts = vec![format!("{} loss", linear.schema().loss)];
    if penalty == Some(Penalty::None) {
        parts.push("no penalty".to_owned());
    } else {
        parts.extend(penalty.map(|penalty| format!("{penalty} penalty")));
        let scale = Some(linear.scale()).filter(|&scale| scale != Scale::None);
        parts.push(scale.map_or("no scaling".to_owned(), |scale| format!("{scale} scaling")));
    }
    let could_have_one = linear.schema().loss != Loss::Cox;
    parts.extend((could_have_one && !linear.schema().intercept).then(|| "no intercept".to_owned()));
    parts.join(", ")
}

fn describe_rows(schema: &Schema, rows: RowCounts) -> String {
    let [train, validation, test] =
        [rows.train, rows.validation, rows.test].map(|count| thousands(count as u64));
    let labels = schema.classes.iter().map(|&class| schema.label(class));
    // Listing a few labels shows at once if two files spell theirs differently.
    let classes = match labels.len() {
        0 => String::new(),
        1..=4 => format!(", classes {}", labels.format(" / ")),
        count => format!(", {count} classes"),
    };
    let features = counted(schema.features, "feature");
    let validation =
        if rows.validation > 0 { format!(", {validation} validation") } else { String::new() };
    format!("{train} training{validation} and {test} test rows; {features}{classes}")
}

/// Which column is the label, and which hold categories, since either may be a surprise.
fn describe_columns(table: &Encoding) -> Option<String> {
    const SHOWN: usize = 8;
    let (numbers, texts): (Vec<_>, Vec<_>) =
        table.columns().iter().partition(|column| column.categories().is_empty());
    let mut text = format!("label in column {}; {} of numbers", table.label()?, numbers.len());
    if !texts.is_empty() {
        let named =
            texts.iter().map(|column| format!("{} ({})", column.name(), column.categories().len()));
        let more = if texts.len() > SHOWN { ", ..." } else { "" };
        text += &format!(", {} of categories: {}{more}", texts.len(), named.take(SHOWN).join(", "));
    }
    Some(text)
}

fn warnings(linear: &Linear, penalty: Option<Penalty>) -> Vec<String> {
    const UNEVEN: f64 = 1e3;
    let mut warnings = Vec::new();
    if let Some(Adapter { name, is_software: true, .. }) = linear.adapter() {
        warnings.push(format!("{name} is a software adapter, and far slower than ‹device = cpu›"));
    }
    if linear.unevenness() > UNEVEN && !matches!(penalty, Some(Penalty::PerFeature | Penalty::None))
    {
        warnings.push(format!(
            "some features are {:.0e} times as large as others, so one penalty cannot suit all; pass ‹scale = standard›",
            linear.unevenness()
        ));
    }
    warnings
}
