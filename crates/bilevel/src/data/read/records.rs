//! The records of delimited text, with the lines that they start on.

use std::borrow::Cow;
use std::io::{self, Chain, Cursor, Read};
use std::ops::Range;

use csv::{ByteRecord, ReaderBuilder, Terminator};

use super::batch::Batch;
use crate::limits::{MAX_COLUMNS, MAX_LINE_BYTES};

/// Follows the text as a record of its own, unless a quote that is never closed swallows it.
const END: u8 = 0;

pub(super) struct Records<R> {
    reader: csv::Reader<Chain<Bounded<R>, Cursor<[u8; 3]>>>,
    record: ByteRecord,
    is_spaced: bool,
    line_end: u8,
    /// Where the latest record starts, from 1.
    pub(super) line: usize,
    next_line: usize,
}

/// Text that ends within a record that is past the limits, since the parser would hold all of it.
struct Bounded<R> {
    text: R,
    delimiter: u8,
    /// What has been read for the latest record.
    bytes: usize,
    delimiters: usize,
}

impl<R> Bounded<R> {
    fn is_cut(&self) -> bool {
        // Not each of them parts two cells: some are in quotes, and spaces also pad.
        self.bytes >= MAX_LINE_BYTES || self.delimiters > 32 * MAX_COLUMNS
    }
}

impl<R: Read> Read for Bounded<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = if self.is_cut() { 0 } else { self.text.read(buffer)? };
        self.bytes += count;
        self.delimiters += memchr::memchr_iter(self.delimiter, &buffer[..count]).count();
        Ok(count)
    }
}

pub(super) enum Next {
    Record,
    OpenQuote,
    TooLong,
    End,
}

impl<R: Read> Records<R> {
    pub(super) fn new(text: R, delimiter: u8, line_end: u8) -> Self {
        let bounded = Bounded { text, delimiter, bytes: 0, delimiters: 0 };
        // With one terminator, a carriage return before it is padding, and lines are counted right.
        let reader = ReaderBuilder::new()
            .has_headers(false)
            .flexible(true)
            .delimiter(delimiter)
            .terminator(Terminator::Any(line_end))
            .from_reader(bounded.chain(Cursor::new([line_end, END, line_end])));
        Self {
            reader,
            record: ByteRecord::new(),
            is_spaced: delimiter == b' ',
            line_end,
            line: 0,
            next_line: 1,
        }
    }

    /// Goes to the next record that holds more than blanks and delimiters.
    pub(super) fn advance(&mut self) -> io::Result<Next> {
        let unwrapped = |error: csv::Error| match error.into_kind() {
            csv::ErrorKind::Io(cause) => cause,
            other => io::Error::other(format!("{other:?}")),
        };
        loop {
            (self.text().bytes, self.text().delimiters) = (0, 0);
            if !self.reader.read_byte_record(&mut self.record).map_err(unwrapped)? {
                return Ok(Next::End);
            }
            let is_cut = self.text().is_cut();
            let bytes = self.record.as_slice();
            let is_open = bytes.ends_with(&[END, self.line_end]);
            self.line = if self.line_end == b'\n' {
                let next = self.reader.position().line() as usize;
                // A record that ends on the line after the last one has no line feed inside.
                let is_one_line = next == self.next_line + 1 && !is_open;
                let inner = if is_one_line { 0 } else { memchr::memchr_iter(b'\n', bytes).count() };
                self.next_line = next;
                next - inner - usize::from(!is_open)
            } else {
                self.line + 1
            };
            if is_open {
                return Ok(Next::OpenQuote);
            } else if is_cut {
                return Ok(Next::TooLong);
            } else if bytes.first().is_some_and(u8::is_ascii_alphanumeric)
                || (bytes != [END] && self.cells().any(|cell| !cell.is_empty()))
            {
                return Ok(Next::Record);
            }
        }
    }

    /// A quick look at the first byte, which rules out most records.
    pub(super) fn may_start_with(&self, cells: &[String]) -> bool {
        let own = self.record.as_slice().first().filter(|byte| byte.is_ascii_alphanumeric());
        own.zip(cells.first().and_then(|cell| cell.as_bytes().first()))
            .is_none_or(|(own, other)| own == other)
    }

    fn text(&mut self) -> &mut Bounded<R> {
        self.reader.get_mut().get_mut().0
    }

    /// Where its cells are, as they are written.
    #[inline]
    fn places(&self) -> impl Iterator<Item = Range<usize>> {
        let is_padding = |place: &Range<usize>| {
            self.is_spaced && self.record.as_slice()[place.clone()].trim_ascii().is_empty()
        };
        (0..self.record.len())
            .filter_map(|at| self.record.range(at))
            .filter(move |own| !is_padding(own))
    }

    pub(super) fn cells(&self) -> impl Iterator<Item = Cow<'_, str>> {
        self.places().map(|place| cell(&self.record.as_slice()[place]))
    }

    pub(super) fn add_to(&self, batch: &mut Batch, line: usize) {
        batch.push(line, self.record.as_slice(), self.places());
    }
}

/// A field without its padding. Bytes that are not UTF-8 make it owned.
#[inline]
pub(super) fn cell(field: &[u8]) -> Cow<'_, str> {
    match std::str::from_utf8(field) {
        Ok(text) => Cow::Borrowed(unpadded(text)),
        Err(_) => String::from_utf8_lossy(field.trim_ascii()),
    }
}

/// The parser leaves the quotes of a cell that has padding before them. So it does after a byte-order mark, which files
/// that were joined end to end have inside.
#[inline]
fn unpadded(text: &str) -> &str {
    let ends = [text.as_bytes().first(), text.as_bytes().last()];
    if ends.into_iter().flatten().all(u8::is_ascii_graphic) {
        return text;
    }
    let trimmed = text.trim_start_matches('\u{feff}').trim();
    let quoted = trimmed.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    quoted.filter(|_| !text.starts_with('"')).map_or(trimmed, str::trim)
}
