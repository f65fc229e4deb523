//! The values of one column in one group of rows, row by row.

use parquet::basic::Compression;
use parquet::column::reader::{ColumnReader, ColumnReaderImpl, get_column_reader};
use parquet::data_type::DataType;
use parquet::file::metadata::RowGroupMetaData;

use super::pages::{BATCH_ROWS, Pages};
use super::source::{EXPECTED, Source};
use super::value::{Kind, Stored, Value};
use crate::Result;
use crate::data::read::{not_a_table, untrusted};

pub(super) struct ColumnValues {
    batches: Box<dyn Batches>,
    kind: Kind,
    /// For each row of the batch, 0 if it has no value. It is empty if the column allows no nulls.
    levels: Vec<i16>,
    rows: std::ops::Range<usize>,
    next_value: usize,
}

impl ColumnValues {
    pub(super) fn new(
        source: &Source,
        group: &RowGroupMetaData,
        leaf: usize,
        kind: Kind,
    ) -> Result<Self> {
        let lacking = || source.damaged(format!("a group of rows lacks column {}", leaf + 1));
        let chunk = group.columns().get(leaf).ok_or_else(lacking)?;
        if let codec @ (Compression::BROTLI(_) | Compression::LZO) = chunk.compression() {
            let name = if codec == Compression::LZO { "LZO" } else { "Brotli" };
            let found = format!("it is Parquet compressed by {name}; save it with snappy or zstd");
            return Err(not_a_table(source.path(), found).into());
        }
        let pages = Pages::new(source, chunk, group.num_rows() as usize);
        let pages = Box::new(pages.map_err(|error| source.explain(error))?);
        let batches = match get_column_reader(chunk.column_descr_ptr(), pages) {
            ColumnReader::BoolColumnReader(reader) => batches(reader),
            ColumnReader::Int32ColumnReader(reader) => batches(reader),
            ColumnReader::Int64ColumnReader(reader) => batches(reader),
            ColumnReader::Int96ColumnReader(reader) => batches(reader),
            ColumnReader::FloatColumnReader(reader) => batches(reader),
            ColumnReader::DoubleColumnReader(reader) => batches(reader),
            ColumnReader::ByteArrayColumnReader(reader) => batches(reader),
            ColumnReader::FixedLenByteArrayColumnReader(reader) => batches(reader),
        };
        Ok(Self { batches, kind, levels: Vec::new(), rows: 0..0, next_value: 0 })
    }

    pub(super) fn next(&mut self, source: &Source) -> Result<Value<'_>> {
        if self.rows.is_empty() {
            self.levels.clear();
            let read =
                || self.batches.read(&mut self.levels).map_err(|error| source.explain(error));
            (self.rows, self.next_value) = (0..untrusted::parse(source.path(), EXPECTED, read)?, 0);
        }
        let too_few = || source.damaged("a column has fewer values than the file has rows");
        if self.levels.get(self.rows.next().ok_or_else(too_few)?) == Some(&0) {
            return Ok(Value::Null);
        }
        self.next_value += 1;
        self.batches.value(self.next_value - 1, self.kind).ok_or_else(too_few)
    }
}

/// A column of any stored type.
trait Batches {
    /// Goes to the next batch, and returns its number of rows.
    fn read(&mut self, levels: &mut Vec<i16>) -> parquet::errors::Result<usize>;

    /// Among those of the batch that are not null.
    fn value(&self, at: usize, kind: Kind) -> Option<Value<'_>>;
}

struct Typed<T: DataType> {
    reader: ColumnReaderImpl<T>,
    values: Vec<T::T>,
}

fn batches<T: DataType<T: Stored>>(reader: ColumnReaderImpl<T>) -> Box<dyn Batches> {
    Box::new(Typed { reader, values: Vec::new() })
}

impl<T: DataType<T: Stored>> Batches for Typed<T> {
    fn read(&mut self, levels: &mut Vec<i16>) -> parquet::errors::Result<usize> {
        self.values.clear();
        Ok(self.reader.read_records(BATCH_ROWS, Some(levels), None, &mut self.values)?.0)
    }

    fn value(&self, at: usize, kind: Kind) -> Option<Value<'_>> {
        self.values.get(at).map(|stored| stored.value(kind))
    }
}
