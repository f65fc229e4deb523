//! A workbook's zip archive, whose sizes and checksums the library takes on trust.

use std::io::{self, Cursor, Read};
use std::path::Path;

use zip::ZipArchive;

use crate::Result;
use crate::file::FileError;
use crate::limits::{self, MAX_CELLS};
use crate::setting::size;

pub(super) const EXPECTED: &str = "a valid workbook";

pub(in crate::data::read) fn is_shown_by(bytes: &[u8]) -> bool {
    let is_workbook = |name: &str| {
        let name = name.to_ascii_lowercase().replace('\\', "/");
        name.trim_start_matches('/').starts_with("xl/workbook") && name.ends_with(".xml")
    };
    ZipArchive::new(Cursor::new(bytes)).is_ok_and(|archive| archive.file_names().any(is_workbook))
}

pub(super) fn check(path: &Path, bytes: &[u8]) -> Result<()> {
    let damaged = |found: String| FileError::wrong_format(path, EXPECTED, found);
    let mut archive =
        ZipArchive::new(Cursor::new(bytes)).map_err(|cause| damaged(cause.to_string()))?;
    let (mut total, mut held, mut largest) = (0_usize, 0_usize, 0);
    for index in 0..archive.len() {
        let mut part = archive.by_index(index).map_err(|cause| damaged(cause.to_string()))?;
        let (name, declared) = (part.name().to_owned(), part.size());
        total = total.saturating_add(declared as usize);
        limits::check("bytes of a workbook", total, MAX_CELLS * size_of::<f64>())?;
        held += declared as usize * held_per_byte(&name);
        largest = largest.max(declared as usize);
        // A part that is read as a stream may yet be one cell, which is held whole and copied.
        let what =
            || format!("{}, which unpacks to {} or more", path.display(), size(total as u64));
        limits::check_memory(held + 3 * largest, what)?;
        // One byte more lets the reader reach the end, where it checks the checksum.
        match io::copy(&mut part.by_ref().take(declared + 1), &mut io::sink()) {
            Ok(found) if found == declared => {}
            Ok(_) => {
                return Err(damaged(format!("its part {name:?} is not of {declared} bytes")).into());
            }
            Err(cause) => {
                return Err(damaged(format!("its part {name:?} is damaged: {cause}")).into());
            }
        }
    }
    Ok(())
}

/// What the library keeps in memory, for each byte of a part.
fn held_per_byte(name: &str) -> usize {
    match name.to_ascii_lowercase() {
        name if name.ends_with("styles.xml") => 64,
        name if name.ends_with("strings.xml") || name.contains("workbook") => 4,
        _ => 0,
    }
}
