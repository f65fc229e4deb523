//! How a table tells its columns apart, and what to say of one that does it otherwise.

use serde::{Deserialize, Serialize};

use super::Table;
use crate::data::DataError;

pub(super) const BY_POSITION: &str = "without a header, columns are matched by position";

/// How a source tells its columns apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(in crate::data) enum Layout {
    Named,
    Numbered,
    Sparse,
}

impl Layout {
    pub(super) fn of(table: &Table) -> Self {
        match (&table.sparse, table.has_header) {
            (Some(_), _) => Self::Sparse,
            (None, true) => Self::Named,
            (None, false) => Self::Numbered,
        }
    }

    /// What each of two layouts has, and what to do about it.
    pub(super) fn difference(self, other: Self) -> ([String; 2], &'static str) {
        let is_about_headers = self != Self::Sparse && other != Self::Sparse;
        let has = [self, other].map(|layout| match layout {
            Self::Sparse => "sparse rows",
            _ if !is_about_headers => "a dense table",
            Self::Named => "a header",
            Self::Numbered => "no header",
        });
        let advice = match is_about_headers {
            true => "all files need a header, or none; pass ‹header› if one was misjudged",
            false => "all files need to be of one kind",
        };
        (has.map(str::to_owned), advice)
    }

    pub(super) fn admit(self, table: &Table) -> Result<(), DataError> {
        let found = Self::of(table);
        if found == self {
            return Ok(());
        }
        let (has, advice) = found.difference(self);
        Err(unlike_training(table, has, advice))
    }
}

pub(super) fn wrong_width(table: &Table, width: usize) -> DataError {
    let has = [format!("{} columns", table.fields.len()), format!("{width} with the label")];
    unlike_training(table, has, BY_POSITION)
}

fn unlike_training(table: &Table, has: [String; 2], advice: &'static str) -> DataError {
    let files = Box::new([table.source.clone(), "the training data".to_owned()]);
    DataError::UnlikeFiles { files, has, advice }
}
