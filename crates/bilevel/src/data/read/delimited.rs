//! CSV, TSV and other text with a delimiter between its cells.

use std::borrow::Cow;
use std::io::BufRead;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::dialect::Dialect;
use super::header::{self, Start};
use super::records::{Next, Records, cell};
use super::{Opened, Rows, Sample, no_rows};
use crate::Result;
use crate::data::table::{Content, Purpose, Spelling};
use crate::data::{Delimiter, Table, TableSettings};
use crate::file::{FileError, Place};
use crate::limits::{MAX_COLUMNS, MAX_LINE_BYTES};

struct Delimited {
    path: PathBuf,
    records: Records<Box<dyn BufRead>>,
    delimiter: Delimiter,
    spelling: Spelling,
    skipped_lines: usize,
    header: Option<Vec<String>>,
    /// The cells that a row must have. Any more must be empty.
    width: usize,
    /// The line that set the width.
    first_line: Option<usize>,
}

pub(super) fn open(
    path: &Path,
    text: Box<dyn BufRead>,
    sample: &Sample,
    settings: &TableSettings,
) -> Result<Opened> {
    let dialect = Dialect::of(sample, settings);
    if dialect.width > MAX_COLUMNS {
        let found = format!("it is past the limit of {MAX_COLUMNS} columns");
        return Err(super::not_a_table(path, found).into());
    } else if let Some(number) = &dialect.doubtful {
        let found = format!(
            "{number:?} could have a thousands separator; pass ‹decimal = comma› if so, or else ‹decimal = point›"
        );
        return Err(FileError::wrong_format(path, "clear about its numbers", found).into());
    }
    let start = header::find(&dialect, settings);
    let mut rows = Delimited {
        path: path.to_owned(),
        records: Records::new(text, dialect.delimiter, sample.line_end),
        delimiter: Delimiter(dialect.delimiter),
        spelling: dialect.spelling,
        skipped_lines: settings.skip_lines,
        header: None,
        width: 0,
        first_line: None,
    };
    let (Start::Header { skipped, .. } | Start::Rows { skipped } | Start::Unclear { skipped }) =
        start;
    let is_row = matches!(start, Start::Rows { .. }) && skipped < dialect.rows.len();
    for _ in 0..skipped + usize::from(!is_row) {
        if !rows.advance()? {
            return Err(no_rows(path).into());
        }
    }
    match start {
        Start::Unclear { .. } => {
            let reason = "could be a header or a row; pass ‹header = yes› or ‹header = no›, or ‹skip_lines› if it is a title";
            return Err(rows.refuse(reason).into());
        }
        Start::Header { names, .. } => {
            let names = Vec::from_iter(names.into_iter().map(String::from));
            if rows.records.cells().any(|cell| matches!(cell, Cow::Owned(_))) {
                return Err(rows.refuse(NOT_UTF8).into());
            }
            rows.width = names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
            (rows.header, rows.first_line) = (Some(names), Some(rows.line()));
        }
        Start::Rows { .. } => rows.width = dialect.rows.get(skipped).map_or(0, Vec::len),
    }
    let width = rows.header.as_ref().map_or(rows.width, Vec::len);
    Ok((Table::blank(path.display().to_string(), rows.header.clone(), width)?, Box::new(rows)))
}

const NOT_UTF8: &str = "is not UTF-8; save the file as UTF-8";

impl Delimited {
    fn line(&self) -> usize {
        self.skipped_lines + self.records.line
    }

    fn refuse(&self, reason: impl Into<String>) -> FileError {
        let text =
            self.records.cells().take(MAX_COLUMNS).join(&char::from(self.delimiter.0).to_string());
        Place { path: &self.path, line: self.line() }.refuse(&text, reason)
    }

    fn advance(&mut self) -> Result<bool, FileError> {
        match self.records.advance().map_err(|cause| FileError::from_io(&self.path, cause))? {
            Next::Record => Ok(true),
            Next::End => Ok(false),
            Next::OpenQuote => Err(self.refuse("opens a quote that is never closed")),
            Next::TooLong => Err(self.refuse(format!(
                "starts a line of over {MAX_LINE_BYTES} bytes or {MAX_COLUMNS} cells"
            ))),
        }
    }

    fn ragged(&self) -> FileError {
        self.refuse(format!(
            "has {} cells, but line {} has {}; pass ‹skip_lines› for a title, or ‹delimiter› if it is not {:?}",
            self.records.cells().count(),
            self.first_line.unwrap_or_default(),
            self.width,
            self.delimiter.to_string()
        ))
    }
}

impl Rows for Delimited {
    fn push_next(&mut self, table: &mut Table) -> Result<bool> {
        // Files that were joined end to end repeat their header.
        loop {
            if !self.advance()? {
                return Ok(false);
            }
            let is_same = |names: &Vec<String>| {
                self.records.may_start_with(names)
                    && self.records.cells().eq(names.iter().map(|name| &**name))
            };
            if !self.header.iter().any(is_same) {
                break;
            }
        }
        let line = self.line();
        self.first_line.get_or_insert(line);
        table.lines.push(line);
        let mut written = self.records.fields();
        for column in 0..table.fields.len() {
            let Some(bytes) = written.next().or((column >= self.width).then_some(b"")) else {
                return Err(self.ragged().into());
            };
            let field = &mut table.fields[column];
            if let (Some(content), None) = (self.spelling.plain_number(bytes), &field.spellings) {
                table.push(column, content)?;
                continue;
            }
            let cell = cell(bytes);
            if let Some(spellings) = &mut field.spellings {
                spellings.push(cell.to_string());
            }
            let is_categorical = field.purpose.holds_names();
            let content = self.spelling.read(&cell, is_categorical);
            let fault = match (&cell, content) {
                _ if field.purpose == Purpose::Ignored => None,
                (Cow::Owned(_), _) => Some(NOT_UTF8),
                (_, Content::Word(word))
                    if word.bytes().any(|byte| matches!(byte, b'\n' | b'\r')) =>
                {
                    Some("spans several lines; mend a stray quote, or ‹ignore› a column of notes")
                }
                _ => None,
            };
            if let Some(reason) = fault {
                return Err(table.refuse_value(table.len(), column, &cell, reason).into());
            }
            table.push(column, content)?;
        }
        if written.any(|bytes| !cell(bytes).is_empty()) {
            Err(self.ragged().into())
        } else {
            Ok(true)
        }
    }
}
