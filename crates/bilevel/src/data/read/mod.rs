//! From a file to a [`Table`]. Its format is recognized from its content, never from its name.

mod allowance;
mod batch;
mod calendar;
mod delimited;
mod dialect;
mod dtype;
mod extent;
mod header;
mod libsvm;
mod memory;
mod npy;
mod npz;
mod parquet;
mod records;
mod scipy;
#[cfg(test)]
mod tests;
mod untrusted;
mod workbook;

use std::io::{BufRead, Cursor, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use memory::{Arrays, CompressedRows};

use super::{Format, Table, TableSettings};
use crate::Result;
use crate::file::{self, FileError, Lines};
use crate::limits::MAX_LINE_BYTES;

/// Enough of a text file to judge its format by, if it holds this many lines too.
const SAMPLE_BYTES: u64 = 128 << 10;
const SAMPLE_LINES: usize = 8;

/// First bytes of files that are none of ours, and what to say of them.
const FOREIGN: [(&[u8], &str); 10] = [
    (
        b"\xd0\xcf\x11\xe0",
        "it is an old .xls workbook, or an encrypted one; save it as plain .xlsx",
    ),
    (b"\x1f\x8b", "it is gzipped twice"),
    (b"BZh9", "it is compressed by bzip2; unpack it"),
    (b"\xfd7zXZ", "it is compressed by xz; unpack it"),
    (b"\x28\xb5\x2f\xfd", "it is compressed by zstd; unpack it"),
    (b"\0\0\x08", "it is an IDX file; give the folder of all four as ‹data›"),
    (b"{", "it is JSON, which only ‹problem = quadratic› reads"),
    (b"<!", "it is an HTML page"),
    (b"<html", "it is an HTML page"),
    (b"@relation", "it is ARFF; save it as CSV"),
];

/// Where a table is.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Input {
    /// CSV, TSV, Parquet, `.xlsx`, LIBSVM, `.npy` or `.npz`, gzipped or not.
    File(PathBuf),
    /// In memory.
    Arrays(Arc<Arrays>),
}

impl<P: Into<PathBuf>> From<P> for Input {
    fn from(path: P) -> Self {
        Self::File(path.into())
    }
}

/// The rows of one format.
trait Rows {
    /// Adds a row or a few to the table, and leaves it to the caller to end the last. Returns false at the end.
    fn push_next(&mut self, table: &mut Table) -> Result<bool>;

    /// The rows to come, if the format tells.
    fn left(&self) -> Option<usize> {
        None
    }

    /// The `index:value` pairs so far, with those that are zero.
    fn pairs_read(&self) -> usize {
        0
    }
}

/// A blank table with the file's columns, and the rows to fill it with.
type Opened = (Table, Box<dyn Rows>);

pub(super) struct Reader {
    pub(super) table: Table,
    rows: Box<dyn Rows>,
}

impl Reader {
    /// A sparse matrix with just `unlabelled_width` columns has no label.
    pub(super) fn new(
        path: &Path,
        bytes: Box<dyn BufRead>,
        settings: &TableSettings,
        unlabelled_width: Option<usize>,
    ) -> Result<Self> {
        let (start, bytes) = file::peek(path, bytes)?;
        let (table, rows) = if start.starts_with(npy::MAGIC) {
            npy::open(path, bytes, settings)?
        } else if start.starts_with(b"PK\x03\x04") || start.starts_with(b"PK\x05\x06") {
            open_zip(path, bytes, settings, unlabelled_width)?
        } else if parquet::is_shown_by(&start) {
            parquet::open(path, bytes, settings)?
        } else if let Some((_, found)) = FOREIGN.iter().find(|(mark, _)| start.starts_with(mark)) {
            return Err(not_a_table(path, found).into());
        } else {
            open_text(path, file::decoded(bytes), &for_text(settings, unlabelled_width))?
        };
        Ok(Self { table, rows })
    }

    pub(super) fn of_arrays(arrays: &Arc<Arrays>, settings: &TableSettings) -> Result<Self> {
        memory::open(arrays, settings).map(|(table, rows)| Self { table, rows })
    }

    /// The next rows, up to about `size` numbers. There are none at the end.
    pub(super) fn next_part(&mut self, size: usize) -> Result<Table> {
        self.fill(size).map(|_| self.table.take_rows())
    }

    /// Reads on until the table has that size. Returns false if the rows have ended before.
    fn fill(&mut self, size: usize) -> Result<bool> {
        while self.table.size() < size {
            if !self.rows.push_next(&mut self.table)? {
                return Ok(false);
            }
            self.table.end_row()?;
        }
        Ok(true)
    }
}

impl Table {
    /// Reads all of it.
    pub(crate) fn read(input: &Input, settings: &TableSettings) -> Result<Self> {
        let mut reader = match input {
            Input::File(path) => Reader::new(path, file::open(path)?, settings, None)?,
            Input::Arrays(arrays) => Reader::of_arrays(arrays, settings)?,
        };
        settings.mark(&mut reader.table)?;
        let table = reader.read_all(input)?;
        if table.is_empty() { Err(no_rows(Path::new(&table.source)).into()) } else { Ok(table) }
    }
}

fn not_a_table(path: &Path, found: impl ToString) -> FileError {
    FileError::wrong_format(path, "a table", found)
}

fn no_rows(path: &Path) -> FileError {
    not_a_table(path, "it has no rows")
}

/// A model's own label says nothing of where a new file of another format has one.
fn for_text(settings: &TableSettings, unlabelled_width: Option<usize>) -> TableSettings {
    let label = settings.label.clone().filter(|_| unlabelled_width.is_none());
    TableSettings { label, ..settings.clone() }
}

/// A workbook, or NumPy's arrays.
fn open_zip(
    path: &Path,
    mut file: Box<dyn BufRead>,
    settings: &TableSettings,
    unlabelled_width: Option<usize>,
) -> Result<Opened> {
    /// Enough to hold the first member's name.
    const START_BYTES: u64 = 512;
    let mut start = Vec::new();
    let read = file.by_ref().take(START_BYTES).read_to_end(&mut start);
    read.map_err(|cause| FileError::from_io(path, cause))?;
    let has_array = memchr::memmem::find(&start, b".npy").is_some();
    let file = Cursor::new(start).chain(file);
    if has_array {
        return npz::open(path, file, settings, unlabelled_width);
    }
    let bytes = allowance::read_whole(path, file)?;
    if workbook::is_shown_by(&bytes) {
        workbook::open(path, bytes, &for_text(settings, unlabelled_width))
    } else {
        npz::open(path, Cursor::new(bytes), settings, unlabelled_width)
    }
}

/// The start of a text file, in whole lines.
struct Sample {
    bytes: Vec<u8>,
    /// A line feed, unless the lines end in carriage returns alone.
    line_end: u8,
}

fn open_text(path: &Path, mut text: Box<dyn BufRead>, settings: &TableSettings) -> Result<Opened> {
    let (mut start, mut line_ends) = (Vec::new(), 0);
    let is_whole = loop {
        let read = text.by_ref().take(SAMPLE_BYTES).read_to_end(&mut start);
        let count = read.map_err(|cause| FileError::from_io(path, cause))?;
        let new = &start[start.len() - count..];
        line_ends += new.iter().filter(|byte| matches!(byte, b'\n' | b'\r')).count();
        if new.contains(&0) {
            let found = "it is binary, or UTF-16 without a byte-order mark";
            return Err(not_a_table(path, found).into());
        } else if start.len() > MAX_LINE_BYTES {
            let found = format!("its first lines are past the limit of {MAX_LINE_BYTES} bytes");
            return Err(not_a_table(path, found).into());
        } else if count < SAMPLE_BYTES as usize {
            break true;
        } else if line_ends / 2 >= SAMPLE_LINES.saturating_add(settings.skip_lines) {
            break false;
        }
    };
    let line_end = if start.contains(&b'\n') { b'\n' } else { b'\r' };
    let lines = start.split_inclusive(|&byte| byte == line_end);
    let skipped: usize = lines.take(settings.skip_lines).map(<[u8]>::len).sum();
    start.drain(..skipped);
    let last_end = start.iter().rposition(|&byte| byte == line_end).filter(|_| !is_whole);
    let sample = Sample { bytes: start[..last_end.unwrap_or(start.len())].to_vec(), line_end };

    let text = Box::new(Cursor::new(start).chain(text));
    let is_libsvm = settings.format.map(|format| format == Format::Libsvm);
    if is_libsvm.unwrap_or_else(|| libsvm::is_shown_by(&sample)) {
        libsvm::open(Lines::new(path, text, settings.skip_lines), settings)
    } else {
        delimited::open(path, text, &sample, settings)
    }
}
