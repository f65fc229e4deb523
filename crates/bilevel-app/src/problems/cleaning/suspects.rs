//! The training rows that cleaning doubts.

use bilevel::problem::{Schema, Suspect};
use itertools::Itertools;
use serde_json::{Value, json};

use crate::format::csv::{Row, into_fields};
use crate::format::significant;
use crate::problems::{Excerpt, Finding};
use crate::store::names::SUSPECTS;

pub(super) struct Suspects {
    pub(super) schema: Schema,
    /// Each agent's training rows, most suspect first.
    pub(super) all: Vec<Suspect>,
}

impl Finding for Suspects {
    fn file(&self) -> &'static str {
        SUSPECTS
    }

    fn rows(&self) -> Box<dyn Iterator<Item = Row> + '_> {
        let label = |target: f64| match self.schema.label(target) {
            name if self.schema.has_text_labels() => name.into(),
            number => number.parse().map_or(Value::Null, Value::Number),
        };
        Box::new(self.by_agent().flat_map(|rows| (1..).zip(rows)).map(move |(rank, row)| {
            into_fields(json!({
                "agent": row.agent,
                "rank": rank,
                "source": row.origin.source,
                "row": row.origin.row,
                "line": row.origin.line,
                "label": label(row.label),
                "prediction": label(row.prediction),
                "loss": row.loss,
                "weight": row.weight,
                "original_label": row.original_label.map(label),
            }))
        }))
    }

    fn in_report(&self) -> Excerpt {
        let introduction = "Each agent's training rows whose labels fit the cleaned model worst. The \
                            weight is what a row came to count for, from 0 to 1. All rows are in";
        let table = self.worst(10, 200);
        Excerpt { heading: "Suspect rows", introduction: introduction.into(), table }
    }

    fn in_text(&self) -> Option<Vec<Vec<String>>> {
        Some(self.worst(3, 15))
    }
}

impl Suspects {
    /// A header, and the first few rows of each agent. With many agents, only the worst of those.
    fn worst(&self, per_agent: usize, in_all: usize) -> Vec<Vec<String>> {
        let firsts = self.by_agent().flat_map(|rows| rows.iter().take(per_agent));
        let worst = firsts.k_largest_by(in_all, |a, b| a.loss.total_cmp(&b.loss));
        let amount = |value: f64| {
            if value.fract() == 0.0 { self.schema.label(value) } else { significant(value, 4) }
        };
        let cells = |row: &Suspect| {
            let [label, prediction] = [row.label, row.prediction].map(amount);
            let (loss, weight) = (significant(row.loss, 3), format!("{:.4}", row.weight));
            vec![row.agent.to_string(), row.origin.to_string(), label, prediction, loss, weight]
        };
        let header = ["agent", "suspect row", "label", "prediction", "loss", "weight"];
        let shown = worst.sorted_by_key(|row| row.agent).map(cells);
        std::iter::once(header.map(String::from).into()).chain(shown).collect()
    }

    fn by_agent(&self) -> impl Iterator<Item = &[Suspect]> {
        self.all.chunk_by(|a, b| a.agent == b.agent)
    }
}
