//! Opening users' files: gzip is recognized from the content, and errors name the place.

use std::fs::{File, Metadata};
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::path::{Path, PathBuf};
use std::string::FromUtf8Error;

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;

use crate::limits::MAX_LINE_BYTES;
use crate::memory::{NOTABLE_BYTES, check_memory};
use crate::setting::size;

/// Each call to unzip copies a window of 32 KiB, so it should yield far more.
const BUFFER_BYTES: usize = 256 << 10;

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
        let (path, value) = (self.path.to_owned(), shortened(value));
        FileError::BadValue { path, line: self.line, value, reason: reason.into() }
    }
}

/// As much of a user's text as a message shows.
pub(crate) fn shortened(text: &str) -> String {
    const SHOWN_CHARACTERS: usize = 60;
    text.chars().take(SHOWN_CHARACTERS).collect()
}

/// The file's bytes, unzipped if they are gzip.
pub(crate) fn open(path: &Path) -> Result<Box<dyn BufRead>, FileError> {
    File::open(path).and_then(unzipped).map_err(|cause| FileError::from_io(path, cause))
}

fn unzipped(file: File) -> io::Result<Box<dyn BufRead>> {
    // Text seldom shrinks by more than this, and clearing a large buffer is much of a small file's time.
    let expected =
        file.metadata().ok().filter(Metadata::is_file).map(|own| own.len().saturating_mul(8));
    let bytes = expected.unwrap_or(u64::MAX).clamp(1 << 13, BUFFER_BYTES as u64) as usize;
    let mut reader = BufReader::new(file);
    Ok(if reader.fill_buf()?.starts_with(&[0x1f, 0x8b]) {
        Box::new(BufReader::with_capacity(bytes, MultiGzDecoder::new(reader)))
    } else {
        Box::new(reader)
    })
}

/// The first few bytes, and a reader of all of them. It works on a pipe too.
pub(crate) fn peek(
    path: &Path,
    mut bytes: Box<dyn BufRead>,
) -> Result<(Vec<u8>, Box<dyn BufRead>), FileError> {
    let mut start = Vec::new();
    let read = bytes.by_ref().take(16).read_to_end(&mut start);
    read.map_err(|cause| FileError::from_io(path, cause))?;
    Ok((start.clone(), Box::new(io::Cursor::new(start).chain(bytes))))
}

/// The bytes as UTF-8, without their byte-order mark.
pub(crate) fn decoded(bytes: Box<dyn BufRead>) -> Box<dyn BufRead> {
    let text = DecodeReaderBytesBuilder::new().strip_bom(true).build(bytes);
    Box::new(BufReader::new(text))
}

pub(crate) fn open_text(path: &Path) -> Result<Box<dyn BufRead>, FileError> {
    open(path).map(decoded)
}

/// Fills `bytes` with up to `count` that a file's header promises. It is believed only once many
/// have come, so a false one is reported as such. `spare` more must fit beside them.
pub(crate) fn read_promised(
    path: &Path,
    mut reader: impl Read,
    [count, spare]: [usize; 2],
    bytes: &mut Vec<u8>,
) -> crate::Result<()> {
    let mut read_to = |end: usize, bytes: &mut Vec<u8>| {
        let read = reader.by_ref().take((end - bytes.len()) as u64).read_to_end(bytes);
        read.map(drop).map_err(|cause| FileError::from_io(path, cause))
    };
    bytes.clear();
    read_to(count.min(NOTABLE_BYTES), bytes)?;
    if bytes.len() == NOTABLE_BYTES {
        let what = || format!("{}, which unpacks to {}", path.display(), size(count as u64));
        check_memory(count.saturating_add(spare), what)?;
        bytes.reserve_exact(count + spare - bytes.len());
        read_to(count, bytes)?;
    }
    Ok(())
}

/// What a text holds.
#[derive(Clone, Copy, Default)]
pub(crate) struct Count {
    /// Those with a letter or a digit, and no `#` before it.
    pub(crate) lines: usize,
    pub(crate) marks: usize,
}

/// Counts a file's lines and marks, far faster than it is parsed. It stops early, with an estimate for
/// the whole, once the count `is_too_much`, or once that estimate is and rests on `sample` bytes of text.
/// `None` for what cannot be read twice, such as a pipe.
pub(crate) fn count(
    path: &Path,
    mark: u8,
    sample: usize,
    is_too_much: impl Fn(Count) -> bool,
) -> Option<Count> {
    let mut file = path.is_file().then(|| File::open(path).ok())??;
    let mut text = decoded(file.try_clone().and_then(unzipped).ok()?);
    let file_bytes = file.metadata().ok()?.len() as f64;
    let (mut count, mut text_bytes, mut is_judged) = (Count::default(), 0, false);
    while let Ok(bytes @ [_, ..]) = text.fill_buf() {
        let (mut start, length) = (0, bytes.len());
        for end in memchr::memchr2_iter(b'\n', b'\r', bytes).chain([length]) {
            let first = bytes[start..end]
                .iter()
                .find(|byte| byte.is_ascii_alphanumeric() || **byte == b'#');
            count.lines += usize::from(!is_judged && first.is_some_and(|&byte| byte != b'#'));
            (start, is_judged) = (end + 1, end == length && (is_judged || first.is_some()));
        }
        count.marks += memchr::memchr_iter(mark, bytes).count();
        text.consume(length);
        text_bytes += length;

        let times = file_bytes / file.stream_position().ok()? as f64;
        let [lines, marks] =
            [count.lines, count.marks].map(|count| (times * count as f64) as usize);
        let whole = Count { lines, marks };
        if is_too_much(count) || (text_bytes >= sample && is_too_much(whole)) {
            return Some(whole);
        }
    }
    Some(count)
}

/// The lines that hold more than blanks and a `#` comment, trimmed of both.
pub(crate) struct Lines {
    path: PathBuf,
    reader: Box<dyn BufRead>,
    line: usize,
    text: String,
    /// Where the rest of `text` starts. A lone carriage return ends a line too.
    next: usize,
}

fn before(mark: u8, text: &str) -> &str {
    memchr::memchr(mark, text.as_bytes()).map_or(text, |end| &text[..end])
}

impl Lines {
    pub(crate) fn new(path: &Path, reader: Box<dyn BufRead>, skipped: usize) -> Self {
        Self { path: path.to_owned(), reader, line: skipped, text: String::new(), next: 0 }
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn next_line(&mut self) -> Result<Option<(Place<'_>, &str)>, FileError> {
        loop {
            if self.next >= self.text.len() && !self.refill()? {
                return Ok(None);
            }
            let part = before(b'\r', &self.text[self.next..]);
            let content = before(b'#', part).trim_end();
            let range = self.next..self.next + content.len();
            self.next += part.len() + 1;
            if !range.is_empty() {
                let place = Place { path: &self.path, line: self.line };
                return Ok(Some((place, self.text[range].trim_start())));
            }
        }
    }

    fn refill(&mut self) -> Result<bool, FileError> {
        let mut bytes = std::mem::take(&mut self.text).into_bytes();
        bytes.clear();
        let read = self.reader.by_ref().take(MAX_LINE_BYTES as u64).read_until(b'\n', &mut bytes);
        let length = read.map_err(|cause| FileError::from_io(&self.path, cause))?;
        let lossy = |error: FromUtf8Error| String::from_utf8_lossy(error.as_bytes()).into_owned();
        (self.text, self.next, self.line) =
            (String::from_utf8(bytes).unwrap_or_else(lossy), 0, self.line + 1);
        if length == MAX_LINE_BYTES {
            let place = Place { path: &self.path, line: self.line };
            return Err(place.refuse(&self.text, format!("starts a line of over {length} bytes")));
        }
        Ok(length > 0)
    }
}
