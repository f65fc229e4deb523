//! The terms, the curves and the sites' effects, as tables.

use bilevel::problem::{AdditiveResults, Effect};
use itertools::{Itertools, chain};
use serde_json::{Value, json};

use crate::format::csv::{Row, fields, into_fields};
use crate::format::significant;
use crate::problems::{Excerpt, Finding, Table};
use crate::store::names::{CURVES, SITE_EFFECTS, TERMS};

const MOST_SHOWN: usize = 200;

struct Listing {
    file: &'static str,
    heading: &'static str,
    introduction: &'static str,
    columns: &'static [&'static str],
    rows: Vec<Row>,
    /// Whether the report shows a row.
    is_shown: fn(&Row) -> bool,
}

pub(super) fn of(
    AdditiveResults { model, terms, effects, .. }: &AdditiveResults,
) -> Vec<Box<dyn Finding>> {
    let with_band = |own: &Effect| {
        let [low, high] = [0, 1].map(|end| own.band().map(|band| band[end]));
        chain(fields(own), into_fields(json!({ "low": low, "high": high }))).collect()
    };
    let of_site = |(site, effect): (&str, Effect)| {
        chain([("site".to_owned(), site.into())], fields(&effect)).collect()
    };
    let of_sites = Listing {
        file: SITE_EFFECTS,
        heading: "Site effects",
        introduction: "What each site adds to the common model, for the average row. These and any slopes, for one unit of their column, are in",
        columns: &["site", "column", "category", "class", "effect"],
        rows: model.site_effects().into_iter().map(of_site).collect(),
        is_shown: |row| row["column"] == "(intercept)",
    };
    let common = [
        Listing {
            file: TERMS,
            heading: "Terms of the model",
            introduction: "Each has its own penalty. Its degrees of freedom count the weights that the rows have determined, so a curve with none is a line. They are in",
            columns: &["term", "kind", "penalty", "degrees_of_freedom"],
            rows: terms.iter().map(fields).collect(),
            is_shown: |_| true,
        },
        Listing {
            file: CURVES,
            heading: "Categories and missing values",
            introduction: "What each adds to the output of the average row, with a 95% band. These and the curves are in",
            columns: &[
                "column",
                "value",
                "category",
                "class",
                "effect",
                "standard_error",
                "low",
                "high",
            ],
            rows: effects.iter().map(with_band).collect(),
            is_shown: |row| row["value"].is_null(),
        },
    ];
    let tables = chain(common, (!of_sites.rows.is_empty()).then_some(of_sites));
    tables.map(|table| Box::new(table.into_table()) as Box<dyn Finding>).collect()
}

impl Listing {
    fn into_table(self) -> Table {
        let rows =
            self.rows.iter().filter(|row| (self.is_shown)(row)).take(MOST_SHOWN).collect_vec();
        let columns =
            self.columns.iter().filter(|&&key| rows.iter().any(|row| !row[key].is_null()));
        let cell = |value: &Value| {
            value.as_f64().map_or_else(
                || value.as_str().unwrap_or("-").to_owned(),
                |number| significant(number, 3),
            )
        };
        let header = columns.clone().map(|key| key.replace('_', " ")).collect();
        let table = chain(
            [header],
            rows.iter().map(|row| columns.clone().map(|&key| cell(&row[key])).collect()),
        );
        let excerpt = Excerpt {
            heading: self.heading,
            introduction: self.introduction.to_owned(),
            table: table.collect(),
        };
        Table::new(self.file, self.columns, self.rows, excerpt)
    }
}
