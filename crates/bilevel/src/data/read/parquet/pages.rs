//! The pages of one column in one group of rows. Each one's sizes are checked before it is unpacked.

use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use flate2::read::MultiGzDecoder;
use parquet::basic::{Compression, Encoding};
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::data_type::ByteArray;
use parquet::errors::{ParquetError, Result as Parsed};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{ChunkReader, Length, SerializedPageReader};

use super::delta;
use super::source::Source;
use super::thrift::{self, Item};
use crate::memory::{self, NOTABLE_BYTES};

/// The rows that are decoded at once.
pub(super) const BATCH_ROWS: usize = 64;
/// What a reader holds beside its pages, and what zstd adds to that.
const READER_BYTES: usize = 16 << 10;
const ZSTD_BYTES: usize = 160 << 10;
/// The most that gzip packs into one byte.
const GZIP_RATIO: usize = 1_032;
/// How LZ4's frames start. They are no part of Parquet, and the library unpacks them without a bound.
const LZ4_FRAMES: [&[u8]; 2] = [b"\x04\x22\x4d\x18", b"\x02\x21\x4c\x18"];

/// The numbers of the fields that lead to sizes in a page's header.
const UNPACKED_BYTES: &[i16] = &[2];
const LEVEL_BYTES: [&[i16]; 2] = [&[8, 5], &[8, 6]];

pub(super) struct Pages {
    pages: SerializedPageReader<Packed>,
    source: Source,
    rows: usize,
    has_levels: bool,
}

impl Pages {
    pub(super) fn new(source: &Source, chunk: &ColumnChunkMetaData, rows: usize) -> Parsed<Self> {
        let start = chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset());
        let length = chunk.compressed_size();
        if start < 0 || length < 0 || start as u64 + length as u64 > source.len() {
            let found = format!("a column's {length} bytes at {start} lie outside the file");
            return Err(ParquetError::General(found));
        }
        let codec = chunk.compression();
        let is_zstd = matches!(codec, Compression::ZSTD(_));
        source.allow(READER_BYTES + if is_zstd { ZSTD_BYTES } else { 0 })?;
        let packed = Arc::new(Packed { source: source.clone(), codec, level_bytes: 0.into() });
        let pages = SerializedPageReader::new(packed, chunk, rows, None)?;
        let has_levels = chunk.column_descr().max_def_level() > 0;
        Ok(Self { pages, source: source.clone(), rows, has_levels })
    }

    fn check(&self, page: &Page) -> Parsed<()> {
        let (count, bytes) = (page.num_values() as usize, page.buffer().len());
        let most = if page.is_dictionary_page() { bytes.saturating_mul(8) } else { self.rows };
        if count > most {
            return Err(ParquetError::General(format!(
                "a page of {bytes} bytes declares {count} values"
            )));
        }
        let (runs_of_lengths, copies) = match page.encoding() {
            _ if page.is_dictionary_page() => {
                return self.source.allow(count * size_of::<ByteArray>());
            }
            Encoding::DELTA_LENGTH_BYTE_ARRAY => (1, 0),
            // Each value may repeat all of the one before.
            Encoding::DELTA_BYTE_ARRAY => (2, BATCH_ROWS.min(count)),
            _ => return Ok(()),
        };
        let mut values = page.buffer().get(self.level_bytes(page)..).unwrap_or_default();
        for _ in 0..runs_of_lengths {
            if !values.is_empty() {
                delta::skip_lengths(&mut values, count as u64)?;
            }
        }
        self.source.allow(runs_of_lengths * count * size_of::<i32>() + copies * bytes)
    }

    /// What comes before a page's values, and says which rows have one.
    fn level_bytes(&self, page: &Page) -> usize {
        match *page {
            Page::DataPageV2 { def_levels_byte_len, rep_levels_byte_len, .. } => {
                def_levels_byte_len as usize + rep_levels_byte_len as usize
            }
            _ if !self.has_levels => 0,
            Page::DataPage { def_level_encoding: Encoding::RLE, ref buf, .. } => {
                buf.first_chunk().map_or(0, |&length| 4 + u32::from_le_bytes(length) as usize)
            }
            _ => page.num_values().div_ceil(8) as usize,
        }
    }
}

impl Iterator for Pages {
    type Item = Parsed<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}

impl PageReader for Pages {
    fn get_next_page(&mut self) -> Parsed<Option<Page>> {
        loop {
            match self.pages.get_next_page()? {
                // The library would take an empty page for the column's end.
                Some(page) if page.is_data_page() && page.num_values() == 0 => {}
                Some(page) => return self.check(&page).map(|()| Some(page)),
                None => return Ok(None),
            }
        }
    }

    fn peek_next_page(&mut self) -> Parsed<Option<PageMetadata>> {
        self.pages.peek_next_page()
    }

    fn skip_next_page(&mut self) -> Parsed<()> {
        self.pages.skip_next_page()
    }

    /// Only a nested column's row can go on in the next page.
    fn at_record_boundary(&mut self) -> Parsed<bool> {
        Ok(true)
    }
}

/// The file as the library's reader of pages sees it.
struct Packed {
    source: Source,
    codec: Compression,
    /// The start of the latest page that is not compressed.
    level_bytes: AtomicUsize,
}

impl Packed {
    /// The library unpacks gzip to its end, whatever size the page declares.
    fn check_gzip(&self, packed: &[u8]) -> Parsed<()> {
        // A vector that grows may take twice its length.
        let worst = packed.len().saturating_mul(2 * GZIP_RATIO);
        let room = if worst < NOTABLE_BYTES { usize::MAX } else { memory::room() };
        if worst <= room {
            return Ok(());
        }
        let mut unpacked = MultiGzDecoder::new(packed).take(room as u64);
        // Damage is for the library to report, once what comes before it is known to fit.
        drop(io::copy(&mut unpacked, &mut io::sink()));
        self.source.allow((room - unpacked.limit() as usize).saturating_mul(2))
    }
}

impl Length for Packed {
    fn len(&self) -> u64 {
        self.source.len()
    }
}

impl ChunkReader for Packed {
    type T = Box<dyn Read>;

    /// It is asked for each page's header.
    fn get_read(&self, start: u64) -> Parsed<Self::T> {
        let (mut unpacked, mut levels) = (0, 0_usize);
        thrift::visit(&mut self.source.reader_at(start)?, &mut |fields, item| match item {
            Item::Integer(size) if fields == UNPACKED_BYTES => unpacked = size as usize,
            Item::Integer(size) if LEVEL_BYTES.contains(&fields) => {
                levels = levels.saturating_add(size as usize);
            }
            _ => {}
        })?;
        if unpacked > i32::MAX as usize || levels > unpacked {
            return Err(ParquetError::General(format!(
                "the page at byte {start} has impossible sizes"
            )));
        }
        self.source.allow(unpacked)?;
        self.level_bytes.store(levels, Ordering::Relaxed);
        self.source.reader_at(start)
    }

    /// It is asked for each page's content, after its header.
    fn get_bytes(&self, start: u64, length: usize) -> Parsed<Bytes> {
        let bytes = self.source.bytes_at(start, length)?;
        let packed = bytes.get(self.level_bytes.load(Ordering::Relaxed)..).unwrap_or_default();
        match self.codec {
            Compression::GZIP(_) => self.check_gzip(packed)?,
            Compression::LZ4 if LZ4_FRAMES.iter().any(|magic| packed.starts_with(magic)) => {
                let found = "its pages are in LZ4 frames; save it with snappy or zstd";
                return Err(ParquetError::General(found.to_owned()));
            }
            _ => {}
        }
        Ok(bytes)
    }
}
