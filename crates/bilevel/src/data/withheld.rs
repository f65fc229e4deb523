//! What a policy objects to, and what it withholds. Neither ever leaves the agent.

use std::fmt;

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
        "the first row of {file} may be data, and would go to the other sites as the names of columns; pass ‹header = yes› if it is a header, or else add one"
    )]
    DoubtfulHeader { file: String },
    #[error(
        "the first row of {file} may be data, since no other site has the same name above its labels; add a header, or name the label by ‹label›"
    )]
    UnconfirmedHeader { file: String },
    #[error(
        "some site sees totals over fewer than {needed} {role} rows of the others, from which {features} features let it work out rows; add rows or sites, raise any ‹batch›, leave out columns, or pass ‹allow = small-totals› at every site"
    )]
    SmallTotals { role: &'static str, needed: usize, features: usize },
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
        file: String,
        role: &'static str,
        rows: usize,
        least: usize,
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
        role: &'static str,
        what: &'static str,
        least: usize,
    },
}

impl fmt::Display for Withheld {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&match self {
            Self::Identifiers { file, columns } => {
                format!("columns of {file} that look like identifiers are withheld: {}", listed(columns))
            }
            Self::StrayColumns { file, columns } => {
                format!("columns of {file} that no other site has are withheld: {}", listed(columns))
            }
            Self::Rows { file, role, rows, least } => format!(
                "{role} rows of {file} are withheld, since fewer than {least} of their kind are there (‹min_count›): {rows}"
            ),
            Self::Cells { file, role, counts, least } => format!(
                "values that fewer than {least} {role} rows of {file} have are withheld and imputed (‹min_count›): {}",
                listed(counts.iter().map(|(column, count)| format!("{count} in {column}")))
            ),
            Self::Nothing { file, role, what, least } => format!(
                "{what} that fewer than {least} {role} rows of {file} have are used, since too little would be left without them"
            ),
        })
    }
}
