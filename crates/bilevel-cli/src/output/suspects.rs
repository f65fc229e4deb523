//! The training rows that cleaning doubts: all in `suspects.csv`, and the worst in text and report.

use std::io::{self, Write};

use bilevel::problem::Suspect;
use itertools::Itertools;
use serde_json::json;

use super::text::significant;
use super::{Findings, table};

/// Each agent's rows, most suspect first.
pub(super) fn write(
    file: &mut dyn Write,
    Findings { schema, details, .. }: Findings<'_>,
) -> io::Result<()> {
    let columns = [
        "agent",
        "rank",
        "source",
        "row",
        "line",
        "label",
        "prediction",
        "loss",
        "weight",
        "original_label",
    ];
    let row = |(rank, own): (usize, &Suspect)| {
        let cells = json!([
            own.agent,
            rank,
            own.origin.source,
            own.origin.row,
            own.origin.line,
            schema.label(own.label),
            schema.label(own.prediction),
            own.loss,
            own.weight,
            own.original_label.map(|label| schema.label(label))
        ]);
        columns
            .map(str::to_owned)
            .into_iter()
            .zip(cells.as_array().cloned().unwrap_or_default())
            .collect()
    };
    let rows = by_agent(&details.suspects).flat_map(|own| (1..).zip(own)).map(row);
    table::write(file, &columns.map(str::to_owned), rows)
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
