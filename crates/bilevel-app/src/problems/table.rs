//! A finding whose rows are all at hand.

use std::io::{self, Write};

use itertools::Itertools;

use super::{Excerpt, Finding};
use crate::format::csv::{self, Row};

pub(crate) struct Table {
    pub(crate) file: &'static str,
    /// A row's cell is empty in one that it lacks.
    pub(crate) columns: Vec<&'static str>,
    pub(crate) rows: Vec<Row>,
    pub(crate) excerpt: Excerpt,
    pub(crate) printed: Option<Vec<Vec<String>>>,
    pub(crate) remark: Option<String>,
}

impl Table {
    /// One of which nothing is printed.
    pub(crate) fn new(
        file: &'static str,
        columns: &[&'static str],
        rows: Vec<Row>,
        excerpt: Excerpt,
    ) -> Self {
        Self { file, columns: columns.to_vec(), rows, excerpt, printed: None, remark: None }
    }
}

impl Finding for Table {
    fn file(&self) -> &'static str {
        self.file
    }

    fn rows(&self) -> Box<dyn Iterator<Item = Row> + '_> {
        let cell =
            |row: &Row, key: &str| (key.to_owned(), row.get(key).cloned().unwrap_or_default());
        Box::new(
            self.rows
                .iter()
                .map(move |row| self.columns.iter().map(|key| cell(row, key)).collect()),
        )
    }

    fn write(&self, file: &mut dyn Write) -> io::Result<()> {
        csv::write(file, &self.columns.iter().map(|&key| key.to_owned()).collect_vec(), self.rows())
    }

    fn in_report(&self) -> Excerpt {
        self.excerpt.clone()
    }

    fn in_text(&self) -> Option<Vec<Vec<String>>> {
        self.printed.clone()
    }

    fn remark(&self) -> Option<String> {
        self.remark.clone()
    }
}
