//! The training rows that cleaning doubts: all in `suspects.csv`, and the worst in text and report.

use bilevel::problem::Suspect;
use itertools::Itertools;
use serde_json::{Map, Value, json};

use super::numbers::significant;
use super::{Findings, table};

/// Each agent's rows, most suspect first.
pub(crate) fn rows(
    Findings { schema, details, .. }: Findings<'_>,
) -> impl Iterator<Item = Map<String, Value>> {
    let label = |target: f64| match schema.label(target) {
        name if schema.has_text_labels() => name.into(),
        number => number.parse().map_or(Value::Null, Value::Number),
    };
    by_agent(&details.suspects).flat_map(|own| (1..).zip(own)).map(move |(rank, own)| {
        table::fields(&json!({
            "agent": own.agent,
            "rank": rank,
            "source": own.origin.source,
            "row": own.origin.row,
            "line": own.origin.line,
            "label": label(own.label),
            "prediction": label(own.prediction),
            "loss": own.loss,
            "weight": own.weight,
            "original_label": own.original_label.map(label),
        }))
    })
}

/// A header, and the first few rows of each agent. With many agents, only the worst of those.
pub(crate) fn worst(
    Findings { schema, details, .. }: Findings<'_>,
    per_agent: usize,
    in_all: usize,
) -> Vec<Vec<String>> {
    let firsts = by_agent(&details.suspects).flat_map(|own| own.iter().take(per_agent));
    let shown = firsts
        .k_largest_by(in_all, |a, b| a.loss.total_cmp(&b.loss))
        .sorted_by_key(|own| own.agent);
    let amount =
        |value: f64| if value.fract() == 0.0 { schema.label(value) } else { significant(value, 4) };
    let row = |own: &Suspect| {
        let (loss, weight) = (significant(own.loss, 3), format!("{:.4}", own.weight));
        vec![
            own.agent.to_string(),
            own.origin.to_string(),
            amount(own.label),
            amount(own.prediction),
            loss,
            weight,
        ]
    };
    let header = ["agent", "suspect row", "label", "prediction", "loss", "weight"]
        .map(str::to_owned)
        .to_vec();
    std::iter::once(header).chain(shown.map(row)).collect()
}

fn by_agent(suspects: &[Suspect]) -> impl Iterator<Item = &[Suspect]> {
    suspects.chunk_by(|a, b| a.agent == b.agent)
}
