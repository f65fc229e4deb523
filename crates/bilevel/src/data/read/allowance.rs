//! Checking the memory for what a file unpacks to, piece by piece.

use std::io::Read;
use std::path::Path;

use crate::file::FileError;
use crate::limits::check_memory;
use crate::memory::{self, NOTABLE_BYTES};
use crate::{Result, SettingError};

/// Small pieces add up, but asking the system about each would be slow.
#[derive(Default)]
pub(super) struct Allowance {
    unchecked: usize,
}

impl Allowance {
    /// Comes before so many bytes are allocated.
    pub(super) fn take(&mut self, bytes: usize, path: &Path) -> Result<(), SettingError> {
        self.unchecked = self.unchecked.saturating_add(bytes);
        if self.unchecked < NOTABLE_BYTES {
            return Ok(());
        }
        self.unchecked = 0;
        check_memory(bytes.saturating_add(NOTABLE_BYTES), || {
            format!("unpacking {}", path.display())
        })
    }
}

/// For a format that cannot be read from its start to its end.
pub(super) fn read_whole(path: &Path, file: impl Read) -> Result<Vec<u8>> {
    // A vector that grows may take twice its length.
    let (most, mut bytes) = (memory::room() / 2, Vec::new());
    let read = file.take(most as u64).read_to_end(&mut bytes);
    if read.map_err(|cause| FileError::from_io(path, cause))? == most {
        check_memory(2 * most, || format!("reading all of {}", path.display()))?;
    }
    Ok(bytes)
}
