//! What a policy objects to, and what it withholds. Neither ever leaves the agent.

use std::fmt;

use crate::data::Origin;
use crate::data::listed::listed;

/// Why a [`Policy`](crate::data::Policy) stops a run.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the messages document the variants")]
pub enum GuardError {
    #[error("{file} has {rows} rows to learn from, which is under the {least} of ‹min_rows›")]
    TooFewRows { file: String, rows: usize, least: usize },
    #[error(
        "no label of {file} has the {least} rows of ‹min_count›; pass ‹label› if another column is the label"
    )]
    NoCommonLabel { file: String, least: usize },
    #[error(
        "column {column:?} of {file} is like an identifier, as nearly every row has its own text; pass ‹ignore = {column:?}›"
    )]
    Identifier { file: String, column: String },
    #[error(
        "no feature is left without the columns that look like identifiers, that one site alone has, or whose values are all rare"
    )]
    NothingLeft,
    #[error(
        "the first row of {file} may be data, and would go to the other sites as the names of columns; pass ‹header = yes› if it is a header, or else add one"
    )]
    DoubtfulHeader { file: String },
    #[error(
        "the first row of {file} may be data, since no other site has the same name above its labels; add a header, or name the label by ‹label›"
    )]
    UnconfirmedHeader { file: String },
    #[error(
        "a site could work out rows from the totals: {features} features need {needed} {role} rows beside its own, and there are fewer; raise ‹validation_rows› or any ‹batch›, leave out columns, add sites, or pass ‹allow = small-totals› at every site"
    )]
    SmallTotals { role: &'static str, needed: usize, features: usize },
    #[error(
        "a site could work out rows from the totals with and without a fold, since beside its own that has {}; pass fewer ‹folds›, or ‹allow = small-totals› at every site",
        needed.map_or("only one or two rows of a class".to_owned(), |rows| format!("under {rows} rows"))
    )]
    SmallFolds { needed: Option<usize> },
    #[error(
        "column {column:?} holds numbers at {numbers} of the sites and text at {text}{}; spell it alike at all, or give it as ‹categorical›",
        as_here(own)
    )]
    UnlikeColumns { column: String, numbers: u64, text: u64, own: Option<String> },
    #[error(
        "the labels are two classes at {classes} of the sites and amounts at {amounts}{}; mend them, or give ‹loss›",
        as_here(own)
    )]
    UnlikeLabels { classes: usize, amounts: usize, own: Option<String> },
}

fn as_here(own: &Option<String>) -> String {
    own.as_ref().map_or(String::new(), |cell| format!(", and this one differs: {cell}"))
}

/// What a [`Policy`](crate::data::Policy) has kept out of a run.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the messages document the variants")]
pub enum Withheld {
    Identifiers {
        file: String,
        columns: Vec<String>,
    },
    StrayColumns {
        file: String,
        columns: Vec<String>,
    },
    Rows {
        role: &'static str,
        rows: usize,
        first: Origin,
    },
    Cells {
        file: String,
        role: &'static str,
        counts: Vec<(String, usize)>,
        least: usize,
    },
    /// What it would have withheld, had that left anything to learn from.
    Nothing {
        file: String,
        what: &'static str,
    },
}

impl fmt::Display for Withheld {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&match self {
            Self::Identifiers { file, columns } => {
                format!("columns of {file} that look like identifiers are withheld: {}", listed(columns))
            }
            Self::StrayColumns { file, columns } => {
                format!("the values of columns of {file} that no other site has or fills are withheld, but not their names: {}", listed(columns))
            }
            Self::Rows { role, rows, first } => format!(
                "{role} rows are withheld, since too few of their kind are there (‹min_count›): {rows}, the first at {first}"
            ),
            Self::Cells { file, role, counts, least } => format!(
                "values that fewer than {least} {role} rows of {file} have are withheld and imputed (‹min_count›): {}",
                listed(counts.iter().map(|(column, count)| format!("{count} in column {column}")))
            ),
            Self::Nothing { file, what } => format!("{what} of {file} are used, since too little would be left without them"),
        })
    }
}
