//! The bytes of a checkpoint.
//!
//! | bytes | content |
//! | --- | --- |
//! | 8 | `BILEVELC` |
//! | 4 | the format's version, little-endian |
//! | any | the parts, each a MessagePack map whose keys are the names of its fields |
//! | 8 | the XXH3-64 of all that, little-endian |

use std::io;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;
use xxhash_rust::xxh3::xxh3_64;

use super::CheckpointError;

const MAGIC: &[u8; 8] = b"BILEVELC";
const FORMAT_VERSION: u32 = 1;

/// A part of a run's state.
pub(crate) trait Stored {
    fn store(&self, bytes: &mut Vec<u8>) -> io::Result<()>;

    /// Becomes the value at the start of `bytes`, and moves them past it.
    fn restore(&mut self, bytes: &mut &[u8]) -> io::Result<()>;
}

impl<T: Serialize + DeserializeOwned> Stored for T {
    fn store(&self, bytes: &mut Vec<u8>) -> io::Result<()> {
        rmp_serde::encode::write_named(bytes, self).map_err(io::Error::other)
    }

    fn restore(&mut self, bytes: &mut &[u8]) -> io::Result<()> {
        *self = rmp_serde::from_read(bytes).map_err(io::Error::other)?;
        Ok(())
    }
}

/// A file that has been read, and found whole.
pub(crate) struct Checkpoint {
    path: PathBuf,
    bytes: Vec<u8>,
    /// Where the next part starts.
    position: usize,
}

impl Checkpoint {
    pub(super) fn encode(parts: &[&dyn Stored]) -> io::Result<Vec<u8>> {
        let mut bytes = [&MAGIC[..], &FORMAT_VERSION.to_le_bytes()].concat();
        parts.iter().try_for_each(|part| part.store(&mut bytes))?;
        bytes.extend(xxh3_64(&bytes).to_le_bytes());
        Ok(bytes)
    }

    pub(super) fn read(path: &Path) -> Result<Self, CheckpointError> {
        let path = path.to_owned();
        let bytes = match std::fs::read(&path) {
            Ok(bytes) => bytes,
            Err(cause) => return Err(CheckpointError::Read { path, cause }),
        };
        let file = Self { path, bytes, position: MAGIC.len() + size_of::<u32>() };
        let (content, checksum) = file.bytes.split_last_chunk().unwrap_or((&[], &[0; 8]));
        let Some(&version) = content.strip_prefix(MAGIC).and_then(<[u8]>::first_chunk) else {
            return Err(file.damaged("it does not start as a checkpoint does"));
        };
        if xxh3_64(content) != u64::from_le_bytes(*checksum) {
            return Err(file.damaged("its checksum is wrong"));
        }
        match u32::from_le_bytes(version) {
            ..=FORMAT_VERSION => Ok(file),
            found => {
                Err(CheckpointError::NewerFormat { path: file.path, found, known: FORMAT_VERSION })
            }
        }
    }

    /// Reads the next part into its place.
    pub(crate) fn restore(&mut self, part: &mut dyn Stored) -> Result<(), CheckpointError> {
        let mut rest = &self.bytes[self.position..];
        part.restore(&mut rest).map_err(|cause| self.damaged(cause))?;
        self.position = self.bytes.len() - rest.len();
        Ok(())
    }

    fn damaged(&self, reason: impl ToString) -> CheckpointError {
        CheckpointError::Damaged { path: self.path.clone(), reason: reason.to_string() }
    }
}
