//! Refusing what would not fit in memory, before it is allocated.

use std::io::Read;
use std::path::Path;

use bilevel_host::memory::Room;

use crate::file::FileError;
use crate::{Result, SettingError};

/// Less is not worth asking the system about.
const NOTABLE_BYTES: usize = 16 << 20;

/// Refuses `bytes` more than the process has now, if the machine, its cgroup or `ulimit` would.
/// `what` names the cause, with its sizes.
///
/// ```
/// let error = bilevel::limits::check_memory(usize::MAX, || "a matrix".to_owned()).unwrap_err();
/// assert!(error.to_string().contains("a matrix"));
/// ```
pub fn check_memory(bytes: usize, what: impl FnOnce() -> String) -> Result<(), SettingError> {
    if bytes < NOTABLE_BYTES {
        return Ok(());
    }
    let (needed, Room { bytes: available, limit }) = (bytes as u64, Room::now());
    if needed <= available {
        return Ok(());
    }
    Err(SettingError::OutOfMemory { what: what(), needed, available, limit })
}

/// The bytes that the process may still take.
pub(crate) fn room() -> usize {
    Room::now().bytes.try_into().unwrap_or(usize::MAX)
}

/// Fills `bytes` with up to `count` that a file's header promises. It is believed only once many
/// have come, so a false one is reported as such. `spare` more must fit beside them.
pub(crate) fn read_promised(
    path: &Path,
    mut reader: impl Read,
    [count, spare]: [usize; 2],
    bytes: &mut Vec<u8>,
) -> Result<()> {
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

pub(crate) fn size(bytes: u64) -> String {
    match bytes {
        ..1_000_000_000 => format!("{} MB", bytes / 1_000_000),
        _ => format!("{:.2} GB", bytes as f64 / 1e9),
    }
}
