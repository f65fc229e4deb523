//! Opening users' files: gzip is recognized from the content, and errors name the place.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;

use crate::limits::MAX_LINE_BYTES;

/// A file that cannot be read, or that does not hold what it should.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the messages document the variants")]
pub enum FileError {
    #[error("cannot read {}: {cause}", path.display())]
    Unreadable { path: PathBuf, cause: io::Error },
    #[error("{} is truncated: {detail}", path.display())]
    Truncated { path: PathBuf, detail: String },
    #[error("{} is not {expected}: {found}", path.display())]
    WrongFormat { path: PathBuf, expected: &'static str, found: String },
    #[error("{}, line {line}: {value:?} {reason}", path.display())]
    BadValue { path: PathBuf, line: usize, value: String, reason: String },
}

impl FileError {
    pub(crate) fn from_io(path: &Path, cause: io::Error) -> Self {
        let path = path.to_owned();
        match cause.kind() {
            io::ErrorKind::UnexpectedEof => Self::Truncated { path, detail: cause.to_string() },
            _ => Self::Unreadable { path, cause },
        }
    }

    pub(crate) fn wrong_format(path: &Path, expected: &'static str, found: impl ToString) -> Self {
        Self::WrongFormat { path: path.to_owned(), expected, found: found.to_string() }
    }
}

/// A line of a text file, for error messages.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Place<'a> {
    pub(crate) path: &'a Path,
    pub(crate) line: usize,
}

impl Place<'_> {
    pub(crate) fn refuse(self, value: &str, reason: impl Into<String>) -> FileError {
        const SHOWN_CHARACTERS: usize = 40;
        let value = value.chars().take(SHOWN_CHARACTERS).collect();
        FileError::BadValue {
            path: self.path.to_owned(),
            line: self.line,
            value,
            reason: reason.into(),
        }
    }
}

/// The file's bytes, unzipped if they are gzip.
pub(crate) fn open(path: &Path) -> Result<Box<dyn BufRead>, FileError> {
    let unreadable = |cause| FileError::from_io(path, cause);
    let mut reader = BufReader::new(File::open(path).map_err(unreadable)?);
    Ok(if reader.fill_buf().map_err(unreadable)?.starts_with(&[0x1f, 0x8b]) {
        Box::new(BufReader::new(MultiGzDecoder::new(reader)))
    } else {
        Box::new(reader)
    })
}

/// The file as UTF-8, without its byte-order mark.
pub(crate) fn open_text(path: &Path) -> Result<impl BufRead + use<>, FileError> {
    Ok(BufReader::new(DecodeReaderBytesBuilder::new().strip_bom(true).build(open(path)?)))
}

/// Calls `visit` with each line that holds more than blanks and a `#` comment, trimmed of both.
pub(crate) fn for_each_line(
    path: &Path,
    mut visit: impl FnMut(Place<'_>, &str) -> Result<(), FileError>,
) -> Result<(), FileError> {
    let mut reader = open_text(path)?;
    let mut bytes = Vec::new();
    for line in 1.. {
        bytes.clear();
        let read = (&mut reader).take(MAX_LINE_BYTES as u64).read_until(b'\n', &mut bytes);
        let length = read.map_err(|cause| FileError::from_io(path, cause))?;
        let (place, text) = (Place { path, line }, String::from_utf8_lossy(&bytes));
        match length {
            0 => break,
            MAX_LINE_BYTES => {
                return Err(place.refuse(&text, format!("starts a line of over {length} bytes")));
            }
            _ => {}
        }
        // A lone carriage return ends a line too.
        for part in text.split('\r') {
            let content = part.split('#').next().unwrap_or_default().trim();
            if !content.is_empty() {
                visit(place, content)?;
            }
        }
    }
    Ok(())
}
