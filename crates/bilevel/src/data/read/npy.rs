//! NumPy's `.npy`: a header that gives a type, a shape and an order, and then the values.

use std::io::{self, Cursor, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use npyz::{DType, NpyHeader, Order};

use super::dtype::{Decoder, decoder, is_padding, name_of};
use super::{Opened, Rows, not_a_table};
use crate::Result;
use crate::data::table::{Content, Purpose, Spelling};
use crate::data::{Table, TableSettings};
use crate::file::FileError;
use crate::limits::{self, MAX_CELLS, MAX_ROWS};

pub(super) const MAGIC: &[u8] = b"\x93NUMPY";
const MAX_HEADER_BYTES: usize = 1 << 20;

/// An array whose values have not been read yet.
pub(super) struct Array {
    path: PathBuf,
    pub(super) shape: Vec<usize>,
    dtype: DType,
    order: Order,
    values: Box<dyn Read>,
}

pub(super) fn open(path: &Path, file: Box<dyn Read>, settings: &TableSettings) -> Result<Opened> {
    let array = Array::open(path, file)?;
    if !array.is_table() {
        let found = format!("it holds {}, and a table has 2 dimensions", array.describe());
        return Err(not_a_table(path, found).into());
    }
    side_by_side(path, vec![(String::new(), array)], settings)
}

impl Array {
    pub(super) fn open(path: &Path, mut values: Box<dyn Read>) -> Result<Self, FileError> {
        let header = read_header(&mut values).map_err(|cause| match cause.kind() {
            io::ErrorKind::InvalidData => FileError::wrong_format(
                path,
                "a NumPy array",
                cause.to_string().lines().next().unwrap_or_default(),
            ),
            _ => FileError::from_io(path, cause),
        })?;
        let shape = header.shape().iter().map(|&size| size as usize).collect();
        let (dtype, order) = (header.dtype(), header.order());
        Ok(Self { path: path.to_owned(), shape, dtype, order, values })
    }

    pub(super) fn is_table(&self) -> bool {
        self.shape.len() == if let DType::Record(_) = self.dtype { 1 } else { 2 }
    }

    pub(super) fn describe(&self) -> String {
        let comma = if self.shape.len() == 1 { "," } else { "" };
        format!("{} of shape ({}{comma})", name_of(&self.dtype), self.shape.iter().join(", "))
    }

    fn read_bytes(&mut self, count: usize, bytes: &mut Vec<u8>) -> Result<()> {
        crate::file::read_promised(&self.path, &mut self.values, [count, 0], bytes)?;
        if bytes.len() == count {
            return Ok(());
        }
        let detail = format!("its header promises {}", self.describe());
        Err(FileError::Truncated { path: self.path.clone(), detail }.into())
    }

    /// Refuses an array whose values, at so many bytes each, do not fit.
    pub(super) fn check_memory(&self, bytes_each: usize) -> Result<()> {
        let bytes = self.shape.iter().copied().fold(bytes_each, usize::saturating_mul);
        let what = || format!("{}, which holds {}", self.path.display(), self.describe());
        Ok(limits::check_memory(bytes, what)?)
    }

    /// All values, with the last index running fastest.
    fn read_all(&mut self) -> Result<Vec<u8>> {
        let (count, size) = (self.shape.iter().product(), self.dtype.num_bytes().unwrap_or(0));
        limits::check("cells", count, MAX_CELLS)?;
        let mut bytes = Vec::new();
        self.read_bytes(count.saturating_mul(size), &mut bytes)?;
        if self.order == Order::C {
            return Ok(bytes);
        }
        self.check_memory(size)?;
        let stored_at = |index: usize| {
            let axes = self.shape.iter().rev();
            axes.fold((index, 0), |(rest, at), size| (rest / size, at * size + rest % size)).1
        };
        let mut ordered = Vec::with_capacity(bytes.len());
        ordered.extend((0..count).flat_map(|index| &bytes[stored_at(index) * size..][..size]));
        Ok(ordered)
    }

    pub(super) fn numbers(mut self) -> Result<Vec<f64>> {
        let (Decoder::Number(decode), size) = decoder(&self.path, &self.dtype)? else {
            return Err(not_a_table(&self.path, "it has text where numbers belong").into());
        };
        self.check_memory(size + size_of::<f64>())?;
        let numbers = self.read_all()?.chunks(size).map(decode).collect::<io::Result<_>>();
        Ok(numbers.map_err(|cause| not_a_table(&self.path, cause))?)
    }

    pub(super) fn text(mut self) -> Result<String> {
        let bytes = self.read_all()?;
        Ok(String::from_utf8_lossy(&bytes).replace('\0', ""))
    }
}

/// Checks what the parser would overflow or take very long on, and then lets it parse.
fn read_header(file: &mut dyn Read) -> io::Result<NpyHeader> {
    let invalid = |reason: &str| io::Error::new(io::ErrorKind::InvalidData, reason);
    let mut start = [0; 12];
    file.read_exact(&mut start[..10])?;
    let used = if start[6] == 1 { 10 } else { 12 };
    file.read_exact(&mut start[10..used])?;
    let length = u32::from_le_bytes([start[8], start[9], start[10], start[11]]) as usize;
    if !start.starts_with(MAGIC) || length > MAX_HEADER_BYTES {
        return Err(invalid("its header is damaged"));
    }
    let mut text = vec![0; length];
    file.read_exact(&mut text)?;

    let depths = text.iter().scan(0, |depth, byte| {
        *depth += i32::from(b"([{".contains(byte)) - i32::from(b")]}".contains(byte));
        Some(*depth)
    });
    if depths.max() > Some(6) {
        return Err(invalid("its type is nested too deeply"));
    }
    let key = text.windows(7).rposition(|key| &key[1..6] == b"shape" && b"'\"".contains(&key[0]));
    let shape =
        text[key.unwrap_or(length)..].split_mut(|&byte| byte == b')').next().unwrap_or_default();
    // Python 2 wrote an L after each size.
    shape.iter_mut().filter(|byte| **byte == b'L').for_each(|byte| *byte = b' ');
    let sizes = shape
        .split(|byte| !byte.is_ascii_digit())
        .filter_map(|digits| str::from_utf8(digits).ok()?.parse().ok());
    if sizes.map(|size: f64| size.max(1.0)).product::<f64>() > isize::MAX as f64 {
        return Err(invalid("its shape is past every limit"));
    }
    // Before version 3 the text is Latin-1, which the parser takes only as far as it is ASCII.
    if start[6] < 3 && !text.is_ascii() {
        let text: String = text.into_iter().map(char::from).collect();
        return NpyHeader::from_reader(
            &[MAGIC, &[3, 0], &(text.len() as u32).to_le_bytes(), text.as_bytes()].concat()[..],
        );
    }
    NpyHeader::from_reader(start[..used].chain(&text[..]))
}

/// The columns of arrays that have equally many rows, each array with its name.
pub(super) fn side_by_side(
    path: &Path,
    arrays: Vec<(String, Array)>,
    settings: &TableSettings,
) -> Result<Opened> {
    let rows_left = arrays.first().map_or(0, |(_, array)| array.shape[0]);
    let has_header = arrays.iter().any(|(_, array)| matches!(array.dtype, DType::Record(_)));
    let (mut parts, mut names, mut width) = (Vec::new(), Vec::new(), 0);
    for (name, mut array) in arrays {
        let (types, repeats) = match &array.dtype {
            DType::Record(fields) => {
                (fields.iter().map(|field| (field.name.clone(), &field.dtype)).collect(), 1)
            }
            plain => (vec![(name, plain)], array.shape.get(1).copied().unwrap_or(1)),
        };
        let (mut decoders, mut row_bytes) = (Vec::new(), 0_usize);
        for (name, dtype) in types {
            let start = row_bytes;
            row_bytes = row_bytes.saturating_add(dtype.num_bytes().unwrap_or(0));
            if !(name.is_empty() && matches!(array.dtype, DType::Record(_)) && is_padding(dtype)) {
                decoders.push((decoder(path, dtype)?.0, start..row_bytes));
                names.push(name);
            }
        }
        width += decoders.len() * repeats;
        limits::check("rows", rows_left, MAX_ROWS)?;
        limits::check("cells", rows_left.saturating_mul(width), MAX_CELLS)?;
        if array.order == Order::Fortran {
            array.values = Box::new(Cursor::new(array.read_all()?));
        }
        parts.push(Part { array, decoders, row_bytes, repeats });
    }
    if width == 0 {
        return Err(not_a_table(path, "it has no columns").into());
    }
    let table = Table::blank(path.display().to_string(), has_header.then_some(names), width)?;
    let spelling = Spelling::new(&settings.missing, None);
    Ok((table, Box::new(Arrays { parts, rows_left, spelling, bytes: Vec::new() })))
}

struct Part {
    array: Array,
    /// A row is so many bytes with these values among them, this many times.
    decoders: Vec<(Decoder, Range<usize>)>,
    row_bytes: usize,
    repeats: usize,
}

struct Arrays {
    parts: Vec<Part>,
    rows_left: usize,
    spelling: Spelling,
    bytes: Vec<u8>,
}

impl Rows for Arrays {
    fn left(&self) -> Option<usize> {
        Some(self.rows_left)
    }

    fn push_next(&mut self, table: &mut Table) -> Result<bool> {
        let Some(rows_left) = self.rows_left.checked_sub(1) else { return Ok(false) };
        self.rows_left = rows_left;
        let mut columns = 0..;
        for Part { array, decoders, row_bytes, repeats } in &mut self.parts {
            array.read_bytes(row_bytes.saturating_mul(*repeats), &mut self.bytes)?;
            let cells =
                itertools::iproduct!(self.bytes.chunks((*row_bytes).max(1)), decoders.iter());
            for ((all, (decoder, place)), column) in cells.zip(&mut columns) {
                let bytes = &all[place.clone()];
                let invalid = |cause: io::Error| {
                    let reason = format!("is damaged: {cause}");
                    table.refuse_value(table.len(), column, bytes.escape_ascii(), reason)
                };
                let text;
                let content = match decoder {
                    Decoder::Number(decode) => {
                        self.spelling.number(decode(bytes).map_err(invalid)?)
                    }
                    Decoder::Text(decode) => {
                        text = decode(bytes).map_err(invalid)?;
                        self.spelling
                            .read(text.trim(), table.fields[column].purpose != Purpose::Open)
                    }
                };
                if let Some(spellings) = &mut table.fields[column].spellings {
                    spellings.push(match content {
                        Content::Number(value) => value.to_string(),
                        Content::Word(word) => word.to_owned(),
                        Content::Missing => String::new(),
                    });
                }
                table.push(column, content)?;
            }
        }
        Ok(true)
    }
}
