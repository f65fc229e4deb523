//! The end of a Parquet file, which describes its columns and says where their values are.

use parquet::errors::Result as Parsed;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};

use super::source::Source;
use super::thrift::{self, Item};
use crate::Result;
use crate::data::read::not_a_table;
use crate::file::FileError;
use crate::limits::{self, MAX_COLUMNS};

pub(super) const MAGIC: &[u8] = b"PAR1";
pub(super) const ENCRYPTED_MAGIC: &[u8] = b"PARE";
/// The footer's length, and the magic.
const TAIL_BYTES: usize = 8;
/// The library recurses into nested columns.
const MAX_NESTING: usize = 64;
/// The most that the library holds for one of the footer's structs.
const BYTES_PER_STRUCT: usize = 256;

/// The numbers of the fields that lead to an element of the schema, and to its count of children.
const ELEMENT: &[i16] = &[2];
const CHILDREN: &[i16] = &[2, 5];

pub(super) fn read(source: &Source) -> Result<ParquetMetaData> {
    let explain = |error| source.explain(error);
    let end = source.len().saturating_sub(TAIL_BYTES as u64);
    let tail = source.bytes_at(end, TAIL_BYTES).unwrap_or_default();
    let length = match tail.split_first_chunk() {
        Some((length, MAGIC)) => u32::from_le_bytes(*length),
        Some((_, ENCRYPTED_MAGIC)) => {
            let found = "it is encrypted Parquet; save it without encryption";
            return Err(not_a_table(source.path(), found).into());
        }
        _ => {
            let detail = "it starts as Parquet, but has no footer".to_owned();
            return Err(FileError::Truncated { path: source.path().to_owned(), detail }.into());
        }
    };
    let too_long = || source.damaged(format!("it is too short for its footer of {length} bytes"));
    let start = end.checked_sub(length.into()).ok_or_else(too_long)?;
    let footer = source.bytes_at(start, length as usize).map_err(explain)?;
    let shape = Shape::of(&footer).map_err(explain)?;
    limits::check("columns", shape.elements.saturating_sub(1), MAX_COLUMNS)?;
    limits::check("levels of nested columns", shape.nesting, MAX_NESTING)?;
    // Each column holds the names of all that it is nested in.
    let names = shape.elements.saturating_mul(shape.nesting * shape.longest_name);
    let held = shape.structs.saturating_mul(BYTES_PER_STRUCT).saturating_add(names);
    source.allow(held.saturating_add(footer.len())).map_err(explain)?;
    ParquetMetaDataReader::decode_metadata(&footer).map_err(explain)
}

/// What parsing a footer would take.
#[derive(Default)]
struct Shape {
    structs: usize,
    elements: usize,
    nesting: usize,
    longest_name: usize,
}

impl Shape {
    fn of(mut footer: &[u8]) -> Parsed<Self> {
        // The children still to come, of each element that the latest is nested in.
        let (mut shape, mut open) = (Self::default(), Vec::<i64>::new());
        thrift::visit(&mut footer, &mut |fields, item| match (fields, item) {
            (ELEMENT, Item::Struct) => {
                while open.pop_if(|children| *children == 0).is_some() {}
                if let Some(children) = open.last_mut() {
                    *children -= 1;
                }
                (shape.elements, shape.structs) = (shape.elements + 1, shape.structs + 1);
            }
            (CHILDREN, Item::Integer(children @ 1..)) => {
                open.push(children);
                shape.nesting = shape.nesting.max(open.len());
            }
            (_, Item::Bytes(length)) if fields.starts_with(ELEMENT) => {
                shape.longest_name = shape.longest_name.max(length);
            }
            (_, Item::Struct) => shape.structs += 1,
            _ => {}
        })?;
        Ok(shape)
    }
}
