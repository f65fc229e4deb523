//! CSV, TSV and other text with a delimiter between its cells.

use std::borrow::Cow;
use std::io::BufRead;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::batch::Batch;
use super::dialect::Dialect;
use super::header::{self, Start};
use super::records::{Next, Records, cell};
use super::{Opened, Rows, Sample, no_rows};
use crate::Result;
use crate::data::table::{Content, Purpose, Spelling};
use crate::data::{Delimiter, Table, TableSettings};
use crate::file::{FileError, Place};
use crate::limits::{MAX_COLUMNS, MAX_LINE_BYTES};

/// One thread cuts the text into fields, while another reads the values of the batch before.
struct Delimited {
    text: Text,
    form: Form,
    ready: Batch,
    ahead: Batch,
    /// What has ended the text, which counts once the rows before it have been read.
    end: Option<Result<(), FileError>>,
}

struct Text {
    records: Records<Box<dyn BufRead>>,
    skipped_lines: usize,
    header: Option<Vec<String>>,
}

/// How the file's rows are written.
struct Form {
    path: PathBuf,
    delimiter: Delimiter,
    spelling: Spelling,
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
    let records = Records::new(text, dialect.delimiter, sample.line_end);
    let mut text = Text { records, skipped_lines: settings.skip_lines, header: None };
    let mut form = Form {
        path: path.to_owned(),
        delimiter: Delimiter(dialect.delimiter),
        spelling: dialect.spelling,
        width: 0,
        first_line: None,
    };
    let (Start::Header { skipped, .. } | Start::Rows { skipped } | Start::Unclear { skipped }) =
        start;
    let is_row = matches!(start, Start::Rows { .. }) && skipped < dialect.rows.len();
    for _ in 0..skipped + usize::from(!is_row) {
        if !text.advance(&form)? {
            return Err(no_rows(path).into());
        }
    }
    match start {
        Start::Unclear { .. } => {
            let reason = "could be a header or a row; pass ‹header = yes› or ‹header = no›, or ‹skip_lines› if it is a title";
            return Err(text.refuse(&form, reason).into());
        }
        Start::Header { names, .. } => {
            let names = Vec::from_iter(names.into_iter().map(String::from));
            if text.records.cells().any(|cell| matches!(cell, Cow::Owned(_))) {
                return Err(text.refuse(&form, NOT_UTF8).into());
            }
            form.width = names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
            (form.first_line, text.header) = (Some(text.line()), Some(names));
        }
        Start::Rows { .. } => form.width = dialect.rows.get(skipped).map_or(0, Vec::len),
    }
    let width = text.header.as_ref().map_or(form.width, Vec::len);
    let table = Table::blank(path.display().to_string(), text.header.clone(), width)?;
    let (mut ready, ahead): (Batch, _) = Default::default();
    let end = text.fill(&form, &mut ready);
    form.first_line = form.first_line.or(ready.iter().next().map(|(line, _)| line));
    Ok((table, Box::new(Delimited { text, form, ready, ahead, end })))
}

const NOT_UTF8: &str = "is not UTF-8; save the file as UTF-8";

impl Rows for Delimited {
    fn push_next(&mut self, table: &mut Table) -> Result<bool> {
        let Self { text, form, ready, ahead, end } = self;
        if ready.is_empty() {
            return Ok(end.replace(Ok(())).transpose().map(|_| false)?);
        }
        let mut pushed = Ok(());
        ahead.clear();
        rayon::in_place_scope(|scope| {
            scope.spawn(|_| pushed = form.push_all(ready, table));
            if end.is_none() {
                *end = text.fill(form, ahead);
            }
        });
        std::mem::swap(ready, ahead);
        pushed.map(|()| true)
    }
}

impl Text {
    fn line(&self) -> usize {
        self.skipped_lines + self.records.line
    }

    fn refuse(&self, form: &Form, reason: impl Into<String>) -> FileError {
        form.refuse(self.line(), self.records.cells(), reason)
    }

    fn advance(&mut self, form: &Form) -> Result<bool, FileError> {
        match self.records.advance().map_err(|cause| FileError::from_io(&form.path, cause))? {
            Next::Record => Ok(true),
            Next::End => Ok(false),
            Next::OpenQuote => Err(self.refuse(form, "opens a quote that is never closed")),
            Next::TooLong => Err(self.refuse(
                form,
                format!("starts a line of over {MAX_LINE_BYTES} bytes or {MAX_COLUMNS} cells"),
            )),
        }
    }

    /// Returns how the text has ended, if it has before the batch is full.
    fn fill(&mut self, form: &Form, batch: &mut Batch) -> Option<Result<(), FileError>> {
        while !batch.is_full(self.header.as_ref().map_or(form.width, Vec::len)) {
            match self.advance(form) {
                Ok(true) => {}
                end => return Some(end.map(drop)),
            }
            // Files that were joined end to end repeat their header.
            let is_same = |names: &Vec<String>| {
                self.records.may_start_with(names)
                    && self.records.cells().eq(names.iter().map(|name| &**name))
            };
            if !self.header.iter().any(is_same) {
                self.records.add_to(batch, self.line());
            }
        }
        None
    }
}

impl Form {
    fn refuse<'a>(
        &self,
        line: usize,
        cells: impl Iterator<Item = Cow<'a, str>>,
        reason: impl Into<String>,
    ) -> FileError {
        let text = cells.take(MAX_COLUMNS).join(&char::from(self.delimiter.0).to_string());
        Place { path: &self.path, line }.refuse(&text, reason)
    }

    fn ragged<'a>(&self, line: usize, fields: impl Iterator<Item = &'a [u8]> + Clone) -> FileError {
        let reason = format!(
            "has {} cells, but line {} has {}; pass ‹skip_lines› for a title, or ‹delimiter› if it is not {:?}",
            fields.clone().count(),
            self.first_line.unwrap_or_default(),
            self.width,
            self.delimiter.to_string()
        );
        self.refuse(line, fields.map(cell), reason)
    }

    fn push_all(&self, batch: &Batch, table: &mut Table) -> Result<()> {
        for (index, (line, fields)) in batch.iter().enumerate() {
            if index > 0 {
                table.end_row()?;
            }
            self.push(line, fields, table)?;
        }
        Ok(())
    }

    fn push<'a>(
        &self,
        line: usize,
        fields: impl Iterator<Item = &'a [u8]> + Clone,
        table: &mut Table,
    ) -> Result<()> {
        table.lines.push(line);
        let mut written = fields.clone();
        for column in 0..table.fields.len() {
            let Some(bytes) = written.next().or((column >= self.width).then_some(b"")) else {
                return Err(self.ragged(line, fields).into());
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
            Err(self.ragged(line, fields).into())
        } else {
            Ok(())
        }
    }
}
