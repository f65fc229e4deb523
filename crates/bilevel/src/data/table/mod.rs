//! Tables as their files hold them, and their way to rows of numbers.
//!
//! The agents first agree on [`columns`] and [`labels`], which is enough to deal the rows. Then the
//! training rows give the statistics of an [`Encoding`], which turns any table into features.

mod cell;
mod checks;
mod columns;
mod doubts;
mod encoding;
mod extent;
mod groups;
mod labels;
mod layout;
mod matching;
mod outline;
mod people;
mod rare;
mod recoding;
mod rounding;
mod settings;
mod spans;

use std::collections::HashMap;
use std::sync::Arc;

use indexmap::IndexSet;
use itertools::Itertools;
use unicode_normalization::{UnicodeNormalization, is_nfc};

pub use cell::Decimal;
pub(super) use cell::{Cell, Content, Spelling, finite, has_thousands, in_natural_order};
pub(super) use checks::is_summary;
pub(super) use columns::{Agreement, Input};
pub(super) use doubts::FirstRow;
pub use encoding::{Column, Encoding};
pub(super) use encoding::{Features, Gaps};
pub(super) use extent::Extent;
pub use labels::Merge;
pub(super) use labels::UNKNOWN_CLASS;
pub(super) use layout::Layout;
pub(super) use outline::label_column;
pub(super) use rare::Changes;
pub use settings::{Delimiter, Format, Header, TableSettings};

use super::{DataError, Origin, SparseRows};
use crate::fingerprint::fingerprint;
use crate::limits::{self, MAX_CATEGORIES, MAX_CELLS, MAX_COLUMNS, MAX_ROWS};
use crate::{Result, SettingError};

/// Rows of numbers, text and gaps, in named or numbered columns.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Table {
    pub(super) source: String,
    pub(super) has_header: bool,
    pub(super) fields: Vec<Field>,
    /// Row by row.
    cells: Vec<Cell>,
    rows: usize,
    /// The length of all columns' distinct words.
    word_bytes: usize,
    /// The rows of the source that come before these.
    first_row: usize,
    /// The line of each row, if they come from a text file.
    pub(super) lines: Vec<usize>,
    pub(super) weights: Option<Vec<f64>>,
    /// The features of a sparse source, whose only field is then its label.
    pub(super) sparse: Option<SparseBlock>,
}

#[derive(Clone, Default, PartialEq)]
pub(super) struct SparseBlock {
    pub(super) rows: Arc<SparseRows<f64>>,
    pub(super) width: usize,
}

/// One column of one table.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Field {
    /// Its header, or else its position from 1.
    pub(super) name: String,
    pub(super) is_named: bool,
    pub(super) purpose: Purpose,
    words: IndexSet<Box<str>, foldhash::fast::RandomState>,
    /// Each row's text, if it is to be copied to the output.
    pub(super) spellings: Option<Vec<String>>,
    /// A number for each row's person, if its name says that it identifies people.
    pub(super) people: Option<Vec<f64>>,
    recodings: Vec<recoding::Recoding>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Purpose {
    /// Numbers or categories, as its cells say.
    #[default]
    Open,
    Categories,
    Site,
    /// Times or exposures.
    Span,
    /// Who each row is of.
    Group,
    /// Its cells are not read.
    Ignored,
}

impl Purpose {
    /// Whether a word such as `NA` is a name there, and not a missing value.
    pub(super) fn holds_names(self) -> bool {
        matches!(self, Self::Categories | Self::Site | Self::Group)
    }
}

impl Table {
    /// No rows yet, and these columns. An empty name gives way to the column's position.
    pub(super) fn blank(source: String, names: Option<Vec<String>>, width: usize) -> Result<Self> {
        limits::check("columns", width, MAX_COLUMNS)?;
        let has_header = names.is_some();
        let mut names = names.into_iter().flatten();
        let field = |position: usize| {
            let name =
                names.next().filter(|name| !name.is_empty()).map(|name| name.nfc().collect());
            let is_named = name.is_some();
            let name = name.unwrap_or_else(|| position.to_string());
            Field { name, is_named, ..Field::default() }
        };
        let fields = (1..=width).map(field).collect();
        Ok(Self { source, has_header, fields, ..Self::default() })
    }

    /// No rows yet, and a label beside sparse features.
    pub(super) fn blank_sparse(source: String, width: usize) -> Result<Self> {
        let table = Self::blank(source, None, 1)?;
        Ok(Self { sparse: Some(SparseBlock { width, ..SparseBlock::default() }), ..table })
    }

    /// The number of rows.
    pub(crate) fn len(&self) -> usize {
        self.rows
    }

    /// Whether there are no rows.
    pub(crate) fn is_empty(&self) -> bool {
        self.rows == 0
    }

    /// Leaves a blank table for the rows that follow.
    pub(super) fn take_rows(&mut self) -> Self {
        let emptied = |field: &Field| Field {
            name: field.name.clone(),
            words: IndexSet::default(),
            spellings: field.spellings.as_ref().map(|_| Vec::new()),
            people: field.people.as_ref().map(|_| Vec::new()),
            recodings: field.recodings.clone(),
            ..*field
        };
        let blank = |block: &SparseBlock| SparseBlock { rows: Arc::default(), ..*block };
        let rest = Self {
            source: self.source.clone(),
            has_header: self.has_header,
            fields: self.fields.iter().map(emptied).collect(),
            first_row: self.first_row + self.rows,
            sparse: self.sparse.as_ref().map(blank),
            ..Self::default()
        };
        std::mem::replace(self, rest)
    }

    /// Adds the next cell of the last row.
    #[inline]
    pub(super) fn push(&mut self, column: usize, content: Content<'_>) -> Result<(), DataError> {
        let Field { purpose, people, recodings, .. } = &self.fields[column];
        let is_plain = *purpose != Purpose::Ignored && people.is_none() && recodings.is_empty();
        match content {
            Content::Number(value) if is_plain && value.is_finite() => {
                self.cells.push(Cell::of_number(value))
            }
            _ => self.push_any(column, content)?,
        }
        Ok(())
    }

    fn push_any(&mut self, column: usize, content: Content<'_>) -> Result<(), DataError> {
        // Systems differ in whether an accent is a character of its own.
        if let Content::Word(word) = content
            && !word.is_ascii()
            && !is_nfc(word)
        {
            return self.push(column, Content::Word(&word.nfc().collect::<String>()));
        }
        let field = &mut self.fields[column];
        let content = recoding::recoded(&field.recodings, content);
        field.people.iter_mut().for_each(|all| all.push(people::code(content)));
        let cell = match content {
            _ if field.purpose == Purpose::Ignored => Cell::MISSING,
            Content::Missing => Cell::MISSING,
            Content::Number(value) if value.is_infinite() => {
                return Err(self.refuse_value(self.rows, column, value, "is not finite"));
            }
            Content::Number(value) => Cell::of_number(value),
            Content::Word(name) if field.purpose == Purpose::Group => {
                Cell::of_number(groups::code(name))
            }
            Content::Word(word) => match field.words.get_index_of(word) {
                Some(code) => Cell::of_word(code),
                None if field.words.len() == MAX_CATEGORIES => {
                    let reason = format!(
                        "is past the limit of {MAX_CATEGORIES} categories; pass ‹ignore = {:?}›",
                        field.name
                    );
                    let word = word.to_owned();
                    return Err(self.refuse_value(self.rows, column, word, reason));
                }
                None => {
                    self.word_bytes += word.len();
                    Cell::of_word(field.words.insert_full(word.into()).0)
                }
            },
        };
        self.cells.push(cell);
        Ok(())
    }

    /// Adds the last row's sparse features.
    pub(super) fn push_sparse(&mut self, entries: impl Iterator<Item = (usize, f64)>) {
        let block = self.sparse.get_or_insert_default();
        let rows = Arc::make_mut(&mut block.rows);
        for (column, value) in entries {
            block.width = block.width.max(column + 1);
            if value != 0.0 {
                rows.push(column, value);
            }
        }
        rows.end_row();
    }

    pub(super) fn end_row(&mut self) -> Result<(), SettingError> {
        self.rows += 1;
        limits::check("rows", self.rows, MAX_ROWS)?;
        limits::check("cells", self.cells.len(), MAX_CELLS)
    }

    pub(super) fn row(&self, row: usize) -> &[Cell] {
        &self.cells[row * self.fields.len()..][..self.fields.len()]
    }

    pub(super) fn column(&self, column: usize) -> impl Iterator<Item = Cell> + '_ {
        self.cells.iter().skip(column).step_by(self.fields.len()).copied()
    }

    /// A cell as the name of a category or class. Equal numbers have one name.
    pub(super) fn text(&self, column: usize, cell: Cell) -> String {
        match cell.word() {
            Some(code) => self.fields[column].words[code].to_string(),
            None => cell.number().map_or(String::new(), |value| value.to_string()),
        }
    }

    /// The reverse of [`text`](Self::text). `None` for a word that the column does not hold.
    pub(super) fn cell(&self, column: usize, text: &str) -> Option<Cell> {
        let word = self.fields[column].words.get_index_of(text).map(Cell::of_word);
        word.or_else(|| cell::finite(text).map(Cell::of_number))
    }

    /// For a row and a column, a number that equal cells have in every table. A column that the table
    /// lacks has that of a missing cell.
    pub(super) fn keys(&self) -> impl Fn(usize, Option<usize>) -> u64 + '_ {
        let of_words = |field: &Field| field.words.iter().map(fingerprint).collect_vec();
        let words = self.fields.iter().map(of_words).collect_vec();
        move |row, column| {
            let cell = column.map_or(Cell::MISSING, |column| self.row(row)[column]);
            let word = || words[column?].get(cell.word()?).copied();
            cell.number().map(f64::to_bits).or_else(word).unwrap_or(u64::MAX)
        }
    }

    pub(super) fn column_for(&self, purpose: Purpose) -> Option<usize> {
        self.fields.iter().position(|field| field.purpose == purpose)
    }

    pub(super) fn position(&self, name: &str) -> Option<usize> {
        self.fields.iter().position(|field| field.name == name)
    }

    pub(super) fn positions(&self) -> HashMap<&str, usize> {
        let numbered = self.fields.iter().enumerate().rev();
        numbered.map(|(column, field)| (&field.name[..], column)).collect()
    }

    /// The column with this name, or else at this position from 1.
    pub(super) fn find(&self, reference: &str) -> Option<usize> {
        let position = || reference.trim().parse::<usize>().ok()?.checked_sub(1);
        let is_alike = |field: &Field| folded(&field.name) == folded(reference);
        let loosely = || self.fields.iter().positions(is_alike).exactly_one().ok();
        let found = self.position(reference.trim()).or_else(position).or_else(loosely);
        found.filter(|&at| at < self.fields.len())
    }

    /// The reference itself if it is a column's, and else its parts between commas, as in a flag.
    fn each_of<'a>(&self, reference: &'a str) -> impl Iterator<Item = &'a str> + use<'a> {
        reference.splitn(if self.find(reference).is_some() { 1 } else { usize::MAX }, ',')
    }

    pub(super) fn require(&self, reference: &str) -> Result<usize, DataError> {
        self.find(reference).ok_or_else(|| self.lacks(reference))
    }

    pub(super) fn require_all(&self, references: &[String]) -> Result<(), DataError> {
        let mut each = references.iter().flat_map(|whole| self.each_of(whole));
        each.try_for_each(|reference| self.require(reference).map(drop))
    }

    pub(super) fn lacks(&self, column: &str) -> DataError {
        let names = super::listed::listed(self.fields.iter().map(|field| &field.name));
        let found = match self.has_header {
            true => format!("it has {names}"),
            false => format!("it has no header, and the columns 1 to {}", self.fields.len()),
        };
        DataError::NoColumn { file: self.source.clone(), column: column.to_owned(), found }
    }

    /// The columns up to the last that has a name or a value. A delimiter at the end of each line
    /// adds one that has neither.
    pub(super) fn filled_width(&self) -> usize {
        let is_filled = |&column: &usize| {
            let Field { is_named, purpose, .. } = self.fields[column];
            is_named
                || purpose != Purpose::Open
                || self.column(column).any(|cell| cell != Cell::MISSING)
        };
        (0..self.fields.len()).rfind(is_filled).map_or(0, |last| last + 1)
    }

    pub(super) fn origin(&self, row: usize) -> Origin {
        let line = self.lines.get(row).copied();
        Origin { source: self.source.clone(), row: self.first_row + row, line }
    }

    pub(super) fn refuse(&self, row: usize, column: usize, reason: impl Into<String>) -> DataError {
        self.refuse_value(row, column, self.text(column, self.row(row)[column]), reason)
    }

    pub(super) fn refuse_value(
        &self,
        row: usize,
        column: usize,
        value: impl ToString,
        reason: impl Into<String>,
    ) -> DataError {
        DataError::BadCell {
            origin: Box::new(self.origin(row)),
            column: self.fields[column].name.clone(),
            value: crate::file::shortened(&value.to_string()),
            reason: reason.into(),
        }
    }
}

/// What is left of a name without the differences that people overlook.
pub(super) fn folded(name: &str) -> String {
    let letters = name.trim_end_matches('.').nfkc().flat_map(char::to_lowercase);
    letters.filter(|letter| !letter.is_whitespace() && *letter != '_').collect()
}

impl std::fmt::Debug for Table {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{} rows of {}", self.rows, self.source)
    }
}
