//! What a table alone tells of whether its words are fit to be named to others.

use itertools::Itertools;

use super::checks::{FEWEST_IDENTIFIERS, starts_with_digit};
use super::{Cell, Field, Purpose, Table, TableSettings, folded};

/// A value that fewer rows have is rare, whatever the policy's minimum.
const USUAL_CATEGORY: usize = 5;
/// With no more distinct words than this, it may be a small table's categories that are rare.
const FEW_CATEGORIES: usize = 10;
/// So many digits in a row make a word a code or a number of something.
const DIGITS_OF_A_CODE: usize = 3;

#[derive(Clone, Copy, PartialEq)]
pub(in crate::data) enum FirstRow {
    /// It is not taken for a header, or has the very name that the settings give the label.
    Certain,
    /// It has words above numbers, and nothing like a cell.
    Likely,
    Doubtful,
    /// It is taken for a header, but names the labels by one of them.
    Data,
}

pub(in crate::data) struct Identifier {
    pub(in crate::data) column: String,
    /// Whether there is no doubt of it, and the settings say nothing of the column.
    pub(in crate::data) is_an_oversight: bool,
}

impl Table {
    pub(in crate::data) fn first_row(&self, label: usize, settings: &TableSettings) -> FirstRow {
        // Only text can lack its header.
        if !self.has_header || self.lines.is_empty() {
            return FirstRow::Certain;
        }
        let recurs = |column: usize| {
            let name = self.cell(column, &self.fields[column].name);
            name.is_some_and(|name| {
                self.fields[column].is_named && self.column(column).contains(&name)
            })
        };
        let is_like_a_cell = |column: usize| {
            let Field { name, is_named, words, .. } = &self.fields[column];
            let is_code = has_code(name) && !words.is_empty();
            !is_named
                || starts_with_digit(name)
                || !name.contains(char::is_alphabetic)
                || is_code
                || recurs(column)
        };
        let name = folded(&self.fields[label].name);
        let is_called_so =
            settings.label.iter().chain(&settings.columns).any(|given| folded(given) == name);
        let read =
            || (0..self.filled_width()).filter(|&at| self.fields[at].purpose != Purpose::Ignored);
        let has_numbers =
            read().any(|column| self.column(column).any(|cell| cell.number().is_some()));
        if recurs(label) {
            FirstRow::Data
        } else if is_called_so && !is_like_a_cell(label) {
            FirstRow::Certain
        } else if has_numbers && !read().any(is_like_a_cell) {
            FirstRow::Likely
        } else {
            FirstRow::Doubtful
        }
    }

    /// The columns whose values seem to stand for people.
    pub(in crate::data) fn identifiers(&self, label: usize) -> Vec<Identifier> {
        let judge = |(column, field): (usize, &Field)| {
            let is_declared = field.purpose == Purpose::Categories;
            let is_text = field.purpose == Purpose::Open
                && self.column(column).all(|cell| cell.number().is_none());
            if column == label || !(is_declared || is_text) {
                return None;
            }
            let cells = self.column(column).filter(|&cell| cell != Cell::MISSING).sorted_unstable();
            let counts = cells.dedup_with_count().map(|(count, _)| count).collect_vec();
            let (rows, distinct) = (counts.iter().sum::<usize>(), counts.len());
            let rare: usize = counts.iter().filter(|&&count| count < USUAL_CATEGORY).sum();
            let are_unique = rows >= USUAL_CATEGORY && 10 * distinct > 9 * rows;
            let is_plain = are_unique && rows >= FEWEST_IDENTIFIERS as usize;
            let are_odd = distinct > FEW_CATEGORIES
                && (2 * rare > rows || field.words.iter().all(|word| has_code(word)));
            (is_plain || (!is_declared && (are_unique || are_odd))).then(|| Identifier {
                column: field.name.clone(),
                is_an_oversight: is_plain && !is_declared,
            })
        };
        self.fields.iter().enumerate().filter_map(judge).collect()
    }

    /// How many columns are read.
    pub(in crate::data) fn used_width(&self) -> usize {
        let fields = &self.fields[..self.filled_width()];
        fields
            .iter()
            .filter(|field| matches!(field.purpose, Purpose::Open | Purpose::Categories))
            .count()
    }

    /// Forgets the cells of these columns, as if they had never been read.
    pub(in crate::data) fn ignore(&mut self, names: &[String]) {
        let width = self.fields.len();
        for (column, field) in
            self.fields.iter_mut().enumerate().filter(|(_, field)| names.contains(&field.name))
        {
            field.purpose = Purpose::Ignored;
            field.words.clear();
            self.cells
                .iter_mut()
                .skip(column)
                .step_by(width)
                .for_each(|cell| *cell = Cell::MISSING);
        }
    }
}

fn has_code(word: &str) -> bool {
    word.split(|letter: char| !letter.is_ascii_digit())
        .any(|digits| digits.len() >= DIGITS_OF_A_CODE)
}
