//! Each feature's weights and penalty.

use std::io::{self, Write};

use bilevel::problem::{Schema, UsedFeatures};
use itertools::{Itertools, chain};
use serde_json::Value;

use crate::format::csv::{self, Row};
use crate::format::significant;
use crate::problems::{Excerpt, Finding};
use crate::store::names::FEATURES;
use crate::study::feature_names;

const MOST_SHOWN: usize = 200;
/// With more classes than this, a report shows each feature's largest weight alone.
const MOST_SHOWN_CLASSES: usize = 10;
/// With more unused features than this, the file of weights lists none of them.
const MOST_LISTED_UNUSED: usize = 1 << 20;

/// The schema and y are the problem's, without any features that were skipped.
pub(super) struct Features {
    pub(super) schema: Schema,
    pub(super) used: Option<UsedFeatures>,
    pub(super) y: Vec<f64>,
    pub(super) penalties: Vec<f64>,
}

impl Finding for Features {
    fn file(&self) -> &'static str {
        FEATURES
    }

    fn rows(&self) -> Box<dyn Iterator<Item = Row> + '_> {
        let Some(used) = &self.used else { return Box::new(self.rows_of_used()) };
        let feature = |at: usize| (used.indices().binary_search(&at).ok(), (at + 1).to_string());
        Box::new(self.rows_of((0..used.all()).map(feature)))
    }

    fn write(&self, file: &mut dyn Write) -> io::Result<()> {
        match self.used.as_ref().map_or(0, |used| used.all() - used.indices().len()) {
            0..=MOST_LISTED_UNUSED => csv::write_alike(file, self.rows()),
            _ => csv::write_alike(file, self.rows_of_used()),
        }
    }

    fn in_report(&self) -> Excerpt {
        let Self { schema, used, penalties, .. } = self;
        let largest = |column: usize| self.weights(column).map(f64::abs).fold(0.0, f64::max);
        let named = feature_names(schema, used.as_ref()).map(|(at, name)| (largest(at), at, name));
        let shown = named.k_largest_by(MOST_SHOWN, |a, b| a.0.total_cmp(&b.0).then(b.1.cmp(&a.1)));
        let is_brief = schema.outputs() > MOST_SHOWN_CLASSES;
        let weights = if is_brief { vec!["largest weight".into()] } else { self.weight_names(' ') };
        let mut table =
            vec![chain!(["rank".into(), "feature".into()], weights, ["penalty".into()]).collect()];
        table.extend((1..).zip(shown).map(|(rank, (largest, column, name))| {
            let weights = if is_brief { vec![largest] } else { self.weights(column).collect() };
            let numbers = chain(weights, [penalties[column]]).map(|number| significant(number, 3));
            chain([format!("{rank}"), name], numbers).collect()
        }));
        let unit = if schema.scaling.is_some() {
            ", which for a number are per standard deviation"
        } else {
            ""
        };
        let mut introduction = format!("The features with the largest weights{unit}. ");
        if let (&[_, class], 1) = (&schema.classes[..], schema.outputs()) {
            introduction +=
                &format!("A positive weight speaks for the class {}. ", schema.label(class));
        }
        introduction += "A large penalty holds a weight near zero. All are in";
        Excerpt { heading: "Features", introduction, table }
    }
}

impl Features {
    fn weights(&self, column: usize) -> impl Iterator<Item = f64> {
        self.y[column..].iter().step_by(self.schema.inputs()).copied()
    }

    fn weight_names(&self, separator: char) -> Vec<String> {
        let name = |&class: &f64| format!("weight{separator}{}", self.schema.label(class));
        match self.schema.outputs() {
            1 => vec!["weight".to_owned()],
            _ => self.schema.classes.iter().map(name).collect(),
        }
    }

    fn rows_of_used(&self) -> impl Iterator<Item = Row> {
        let names = feature_names(&self.schema, self.used.as_ref());
        self.rows_of(names.map(|(column, name)| (Some(column), name)))
    }

    /// A row for each feature, which has no column if it was skipped, and one for the intercept.
    fn rows_of(
        &self,
        features: impl Iterator<Item = (Option<usize>, String)>,
    ) -> impl Iterator<Item = Row> {
        let Self { schema, penalties, .. } = self;
        let columns = [vec!["feature".into(), "penalty".into()], self.weight_names('_')].concat();
        let features =
            features.map(|(at, name)| (at, name, penalties[at.unwrap_or(penalties.len() - 1)]));
        let intercept =
            schema.intercept.then(|| (Some(schema.features), "(intercept)".into(), 0.0));
        features.chain(intercept).map(move |(column, name, penalty)| {
            let weights = column.into_iter().flat_map(|column| self.weights(column));
            let numbers = chain!([penalty], weights, std::iter::repeat(0.0)).map(Value::from);
            columns.iter().cloned().zip(chain([name.into()], numbers)).collect()
        })
    }
}
