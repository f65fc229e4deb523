//! Refusing what would not fit in memory, before it is allocated.

use bilevel_host::memory::Room;

use crate::SettingError;

/// Less is not worth asking the system about.
pub(crate) const NOTABLE_BYTES: usize = 16 << 20;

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
