//! Calling a library on bytes that may be damaged.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use crate::Result;
use crate::file::FileError;

/// A panic counts as damage to the file, for the checks that a library lacks and we do not know of.
pub(super) fn parse<T>(
    path: &Path,
    expected: &'static str,
    work: impl FnOnce() -> Result<T>,
) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|_| Err(FileError::wrong_format(path, expected, "it is damaged").into()))
}
