//! Writing files that outlast a crash, also where the file system cannot sync, as on SMB and FUSE.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;

/// Writes a new file through to the disk, or leaves none. A link of that name is not followed.
pub fn write(path: &Path, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    remove(path)?;
    let mut file = BufWriter::new(File::create_new(path)?);
    let written = fill(&mut file).and_then(|()| sync(&file.into_inner()?));
    written.inspect_err(|_| drop(remove(path)))
}

/// Writes `draft`, and then gives it the name `path`, which so has the whole old or new content.
pub fn replace(
    path: &Path,
    draft: &Path,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    write(draft, fill)?;
    fs::rename(draft, path).inspect_err(|_| drop(remove(draft)))?;
    path.parent().into_iter().for_each(sync_folder);
    Ok(())
}

/// Removes a file or a link, if it is there.
pub fn remove(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}

/// A full or failing disk may show only here, so any error counts but that syncing is not offered.
pub fn sync(file: &File) -> io::Result<()> {
    #[cfg(unix)]
    const NOT_OFFERED: &[i32] =
        &[libc::EINVAL, libc::ENOSYS, libc::ENOTSUP, libc::EOPNOTSUPP, libc::ENOTTY];
    // ERROR_INVALID_FUNCTION and ERROR_NOT_SUPPORTED.
    #[cfg(not(unix))]
    const NOT_OFFERED: &[i32] = &[1, 50];
    match file.sync_all() {
        Err(cause) if cause.raw_os_error().is_some_and(|code| NOT_OFFERED.contains(&code)) => {
            Ok(())
        }
        synced => synced,
    }
}

/// Makes the names in a folder last, where the system can. If it cannot, the files are no worse.
pub fn sync_folder(path: &Path) {
    drop(File::open(path).and_then(|folder| folder.sync_all()));
}
