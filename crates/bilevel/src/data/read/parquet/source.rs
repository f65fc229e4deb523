//! A Parquet file's bytes, which are read in any order, and the errors that name it.

use std::fs::File;
use std::io::{BufRead, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use parquet::errors::{ParquetError, Result as Parsed};
use parquet::file::reader::{ChunkReader, Length};

use crate::data::read::allowance::{Allowance, read_whole};
use crate::file::FileError;
use crate::{Error, Result, SettingError};

pub(super) const EXPECTED: &str = "valid Parquet";

#[derive(Clone)]
pub(super) struct Source(Arc<Shared>);

struct Shared {
    path: PathBuf,
    store: Store,
    allowance: Mutex<Allowance>,
}

enum Store {
    File(File),
    /// What came through a pipe or gzip.
    Memory(Bytes),
}

impl Source {
    pub(super) fn new(path: &Path, bytes: Box<dyn BufRead>) -> Result<Self> {
        let file = path.is_file().then(|| File::open(path).ok()).flatten();
        let is_plain = |file: &File| file.get_bytes(0, 3).is_ok_and(|start| start == "PAR");
        let store = match file.filter(is_plain) {
            Some(file) => Store::File(file),
            None => Store::Memory(read_whole(path, bytes)?.into()),
        };
        Ok(Self(Arc::new(Shared { path: path.to_owned(), store, allowance: Mutex::default() })))
    }

    pub(super) fn path(&self) -> &Path {
        &self.0.path
    }

    pub(super) fn len(&self) -> u64 {
        match &self.0.store {
            Store::File(file) => file.len(),
            Store::Memory(bytes) => Length::len(bytes),
        }
    }

    pub(super) fn reader_at(&self, start: u64) -> Parsed<Box<dyn Read>> {
        Ok(match &self.0.store {
            Store::File(file) => Box::new(file.get_read(start)?),
            Store::Memory(bytes) => Box::new(bytes.get_read(start)?),
        })
    }

    pub(super) fn bytes_at(&self, start: u64, length: usize) -> Parsed<Bytes> {
        match &self.0.store {
            Store::File(file) => self.allow(length).and_then(|()| file.get_bytes(start, length)),
            Store::Memory(bytes) => bytes.get_bytes(start, length),
        }
    }

    /// Comes before the library allocates so many bytes.
    pub(super) fn allow(&self, bytes: usize) -> Parsed<()> {
        let mut allowance = self.0.allowance.lock().unwrap_or_else(PoisonError::into_inner);
        allowance.take(bytes, self.path()).map_err(|cause| ParquetError::External(Box::new(cause)))
    }

    pub(super) fn damaged(&self, found: impl ToString) -> Error {
        // The library quotes names from the file as they are.
        let found = found.to_string().replace(char::is_control, " ");
        FileError::wrong_format(self.path(), EXPECTED, found).into()
    }

    pub(super) fn explain(&self, error: ParquetError) -> Error {
        match error {
            ParquetError::External(cause) => match cause.downcast::<SettingError>() {
                Ok(refusal) => (*refusal).into(),
                Err(cause) => self.damaged(cause),
            },
            ParquetError::General(found) | ParquetError::EOF(found) => self.damaged(found),
            other => self.damaged(other),
        }
    }
}
