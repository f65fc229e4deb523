//! Calling a library on bytes that may be damaged.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;
use std::sync::Once;

use crate::Result;
use crate::file::FileError;

thread_local! {
    static IS_PARSING: Cell<bool> = const { Cell::new(false) };
}

/// The libraries assert some of what a file should hold, so a panic counts as damage to the file.
pub(super) fn parse<T>(
    path: &Path,
    expected: &'static str,
    work: impl FnOnce() -> Result<T>,
) -> Result<T> {
    silence_panics_while_parsing();
    let was_parsing = IS_PARSING.replace(true);
    let result = panic::catch_unwind(AssertUnwindSafe(work));
    IS_PARSING.set(was_parsing);
    result.unwrap_or_else(|_| Err(FileError::wrong_format(path, expected, "it is damaged").into()))
}

/// Any other panic is reported as before.
fn silence_panics_while_parsing() {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !IS_PARSING.get() {
                report(panic);
            }
        }));
    });
}
