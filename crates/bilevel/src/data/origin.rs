//! A row's place in its source.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Where a row came from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Origin {
    /// The file's path, or the name of built-in data.
    pub source: String,
    /// The row's position there, from 0.
    pub row: usize,
    /// Its line, from 1, if the source is a text file.
    pub line: Option<usize>,
}

impl fmt::Display for Origin {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(formatter, "{}, line {line}", self.source),
            None => write!(formatter, "{}, row {}", self.source, self.row),
        }
    }
}
