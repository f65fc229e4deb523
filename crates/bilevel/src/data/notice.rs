//! What was done to the data, or looks wrong with it, without being an error.

use std::fmt::{self, Display};

use itertools::Itertools;

use super::listed::listed;
use super::{GuardError, Withheld};

/// Something that the owner of the data should hear of.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the messages document the variants")]
pub enum Notice {
    Imputed { counts: Vec<(String, u64)> },
    UnknownCategories { counts: Vec<(String, u64)> },
    Unlabelled { file: String, rows: usize },
    LackingColumns { file: String, columns: Vec<String> },
    EmptyColumns { columns: Vec<String> },
    RowCounter { column: String },
    FarTargets { mean: f64 },
    RowLabels { file: String },
    NoIndexZero { file: String },
    Unscored { cause: String },
    Lookalikes { column: String, values: [String; 2] },
    LackingClasses { rows: String, classes: Vec<String> },
    IdleMerge { labels: Vec<String> },
    FewAmounts { count: usize, fraction: f64 },
    Withheld(Withheld),
    Unguarded(GuardError),
    UnknownColumns { file: String, columns: Vec<String> },
    Gaps { counts: Vec<(String, u64)> },
    OutOfRange { counts: Vec<(String, u64)> },
    UnknownSites { rows: u64 },
    NoEvents { rows: String },
    NoCensoring,
    NoCurves { needed: usize },
}

impl Display for Notice {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let by_column = |counts: &[(String, u64)]| {
            let largest = counts.iter().sorted_by_key(|&(_, count)| std::cmp::Reverse(count));
            let columns = largest.map(|(column, count)| format!("{count} in column {column}"));
            format!("{} ({})", counts.iter().map(|(_, count)| count).sum::<u64>(), listed(columns))
        };
        formatter.write_str(&match self {
            Self::Withheld(withheld) => withheld.to_string(),
            Self::Unguarded(cause) => cause.to_string(),
            Self::UnknownColumns { file, columns } => {
                format!("the settings speak of columns that {file} lacks: {}; but for those of ‹columns›, the run needs some site to have them", listed(columns))
            }
            Self::Imputed { counts } => format!("missing values were imputed: {}", by_column(counts)),
            Self::Gaps { counts } => {
                format!("missing values get the effect of being missing, where training rows show one: {}", by_column(counts))
            }
            Self::OutOfRange { counts } => {
                format!("values beyond the range of the training rows count as the end of that range: {}", by_column(counts))
            }
            Self::UnknownSites { rows } => format!("rows of no site that the model knows get the common model: {rows}"),
            Self::NoEvents { rows } => format!("no training row of {rows} has an event, so it adds nothing to the model"),
            Self::NoCensoring => "every training row has an event, and none is censored; see that the label is 0 for those that are".into(),
            Self::NoCurves { needed } => format!(
                "the model has no curves, since their totals need {needed} rows beside any one site's; leave out columns, add sites, or pass ‹allow = small-totals› at every site"
            ),
            Self::UnknownCategories { counts } => {
                format!("values of a category that no training row has count for nothing: {}", by_column(counts))
            }
            Self::Unlabelled { file, rows } => format!("rows of {file} without a label are left out: {rows}"),
            Self::LackingColumns { file, columns } => {
                format!("{file} lacks columns that other files have, so they are imputed: {}", listed(columns))
            }
            Self::EmptyColumns { columns } => {
                format!("columns without a value in any training row are left out: {}", listed(columns))
            }
            Self::RowCounter { column } => {
                format!("column {column} counts the rows, like an identifier; if it is one, pass ‹ignore = {column:?}›")
            }
            Self::RowLabels { file } => format!("the first column of {file} has no name, so it is taken for row labels and left out"),
            Self::NoIndexZero { file } => format!("{file} never uses index 0; if its indices start at 1, ‹zero_based› shifts its features"),
            Self::Unscored { cause } => format!("its labels cannot be scored: {cause}"),
            Self::FarTargets { mean } => format!("the targets vary little beside their mean of {mean:.3e}; pass ‹precision = f64›"),
            Self::Lookalikes { column, values: [one, other] } => {
                format!("column {column} has both {one:?} and {other:?}, which count as different")
            }
            Self::LackingClasses { rows, classes } => format!(
                "no row of {rows} has the label {}; if files spell one class differently, pass ‹merge›",
                listed(classes)
            ),
            Self::IdleMerge { labels } => format!("no row has the label {} of ‹merge›", listed(labels)),
            Self::FewAmounts { count, fraction } => format!(
                "the {count} distinct labels are taken for amounts, because of {fraction}; if they are classes, mend it or pass ‹loss = softmax›"
            ),
        })
    }
}
