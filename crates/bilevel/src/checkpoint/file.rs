//! The bytes of a checkpoint. They are streamed, since a state may fill most of the memory.
//!
//! | bytes | content |
//! | --- | --- |
//! | 8 | `BILEVELC` |
//! | 4 | the format's version, little-endian |
//! | any | the parts, each a MessagePack map whose keys are the names of its fields |
//! | 8 | the XXH3-64 of all that, little-endian |

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;
use xxhash_rust::xxh3::Xxh3;

use super::CheckpointError;

const MAGIC: &[u8; 8] = b"BILEVELC";
const FORMAT_VERSION: u32 = 2;
const HEAD_BYTES: u64 = 12;
const CHECKSUM_BYTES: u64 = 8;
const BUFFER_BYTES: usize = 64 << 10;

pub(crate) type Sink<'a> = BufWriter<Summing<'a>>;

/// A part of a run's state.
pub(crate) trait Stored {
    fn store(&self, sink: &mut Sink<'_>) -> io::Result<()>;

    /// Becomes the next value in the file. A `dyn` reader is not inlined into each type's decoder.
    fn restore(&mut self, file: &mut dyn Read) -> io::Result<()>;
}

impl<T: Serialize + DeserializeOwned> Stored for T {
    fn store(&self, sink: &mut Sink<'_>) -> io::Result<()> {
        rmp_serde::encode::write_named(sink, self).map_err(|error| match error {
            rmp_serde::encode::Error::InvalidValueWrite(cause) => cause.into(),
            other => io::Error::other(other),
        })
    }

    fn restore(&mut self, file: &mut dyn Read) -> io::Result<()> {
        *self = rmp_serde::from_read(file).map_err(io::Error::other)?;
        Ok(())
    }
}

/// Passes bytes on, and keeps their checksum.
pub(crate) struct Summing<'a> {
    file: &'a mut dyn Write,
    checksum: Xxh3,
}

impl Write for Summing<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes).inspect(|&count| self.checksum.update(&bytes[..count]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

/// A file that has been found whole, and stands at its next part.
pub(crate) struct Checkpoint {
    path: PathBuf,
    file: BufReader<File>,
    bytes: u64,
    pub(crate) version: u32,
}

impl Checkpoint {
    pub(super) fn write(file: &mut dyn Write, parts: &[&dyn Stored]) -> io::Result<()> {
        let mut sink = Sink::with_capacity(BUFFER_BYTES, Summing { file, checksum: Xxh3::new() });
        sink.write_all(&[&MAGIC[..], &FORMAT_VERSION.to_le_bytes()].concat())?;
        parts.iter().try_for_each(|part| part.store(&mut sink))?;
        let Summing { file, checksum } = sink.into_inner()?;
        file.write_all(&checksum.digest().to_le_bytes())
    }

    pub(super) fn open(path: &Path) -> Result<Self, CheckpointError> {
        let unreadable = |cause| CheckpointError::Read { path: path.to_owned(), cause };
        let file = BufReader::with_capacity(BUFFER_BYTES, File::open(path).map_err(unreadable)?);
        let bytes = file.get_ref().metadata().map_err(unreadable)?.len();
        let mut checkpoint = Self { path: path.to_owned(), file, bytes, version: 0 };
        let Some(version) = checkpoint.read_version().map_err(unreadable)? else {
            return Err(checkpoint.damaged("it does not start as a checkpoint does"));
        };
        if !checkpoint.is_whole().map_err(unreadable)? {
            return Err(checkpoint.damaged("its checksum is wrong"));
        }
        let (path, known) = (path.to_owned(), FORMAT_VERSION);
        let newer = CheckpointError::NewerFormat { path, found: version, known };
        if version > known { Err(newer) } else { Ok(Self { version, ..checkpoint }) }
    }

    fn read_version(&mut self) -> io::Result<Option<u32>> {
        if self.bytes < HEAD_BYTES + CHECKSUM_BYTES {
            return Ok(None);
        }
        let (magic, version) = (self.next_bytes()?, self.next_bytes()?);
        Ok((magic == *MAGIC).then(|| u32::from_le_bytes(version)))
    }

    fn is_whole(&mut self) -> io::Result<bool> {
        let mut checksum = Xxh3::new();
        self.file.rewind()?;
        io::copy(&mut self.file.by_ref().take(self.bytes - CHECKSUM_BYTES), &mut checksum)?;
        let stored = u64::from_le_bytes(self.next_bytes()?);
        self.file.seek(SeekFrom::Start(HEAD_BYTES))?;
        Ok(stored == checksum.digest())
    }

    fn next_bytes<const COUNT: usize>(&mut self) -> io::Result<[u8; COUNT]> {
        let mut bytes = [0; COUNT];
        self.file.read_exact(&mut bytes).map(|()| bytes)
    }

    /// Each part is read beside the state that it replaces, and the solver's is most of the file.
    pub(crate) fn check_memory(&self) -> Result<(), crate::SettingError> {
        let bytes = usize::try_from(self.bytes / 2).unwrap_or(usize::MAX);
        crate::limits::check_memory(bytes, || format!("the checkpoint {}", self.path.display()))
    }

    /// Reads the next part into its place.
    pub(crate) fn restore(&mut self, part: &mut dyn Stored) -> Result<(), CheckpointError> {
        self.read_with(|file| part.restore(file))
    }

    pub(crate) fn read_with(
        &mut self,
        read: impl FnOnce(&mut dyn Read) -> io::Result<()>,
    ) -> Result<(), CheckpointError> {
        read(&mut self.file).map_err(|cause| self.damaged(cause))
    }

    fn damaged(&self, reason: impl ToString) -> CheckpointError {
        CheckpointError::Damaged { path: self.path.clone(), reason: reason.to_string() }
    }
}
