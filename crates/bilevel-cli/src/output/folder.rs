//! The folder of `--out`. Earlier results in it are safe unless the user gave `--overwrite`.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use super::{CHECKPOINTS, CONFIG, RESULT_FILES, is_checkpoint};
use crate::error::{Error, Result};

pub(crate) struct Folder {
    path: PathBuf,
    overwrite: bool,
}

impl Folder {
    /// Refuses a folder that holds any results. It changes nothing yet.
    pub(crate) fn new(path: &Path, overwrite: bool) -> Result<Self> {
        match RESULT_FILES
            .iter()
            .chain(&[CONFIG])
            .map(|name| path.join(name))
            .find(|file| file.exists())
        {
            Some(path) if !overwrite => Err(Error::WouldOverwrite { path }),
            _ => Ok(Self { path: path.to_owned(), overwrite }),
        }
    }

    /// The same, with a word on going on if the folder holds a run that was cut off.
    pub(crate) fn for_run(path: &Path, overwrite: bool) -> Result<Self> {
        let folder = Self { path: path.to_owned(), overwrite };
        if !overwrite && !folder.has_results() && folder.has_checkpoints() {
            return Err(Error::Resumable { what: "run", folder: folder.path });
        }
        Self::new(path, overwrite)
    }

    pub(crate) fn has_results(&self) -> bool {
        RESULT_FILES.iter().any(|name| self.path.join(name).exists())
    }

    pub(crate) fn has_checkpoints(&self) -> bool {
        let mut files = fs::read_dir(self.path.join(CHECKPOINTS)).into_iter().flatten().flatten();
        files.any(|file| is_checkpoint(&file.path()))
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// Makes sure, before the work is done, that its results can be written. Creating the settings
    /// file also keeps a second run out of the folder.
    pub(crate) fn claim(&self, config: &str) -> Result<()> {
        let unusable = |cause| Error::BadFolder { path: self.path.clone(), cause };
        fs::create_dir_all(&self.path).map_err(unusable)?;
        let path = self.path.join(CONFIG);
        let draft =
            draft(&self.path, |file| file.write_all(config.as_bytes())).map_err(unusable)?;
        match draft.persist_noclobber(&path).map_err(io::Error::from) {
            Ok(_) => Ok(()),
            Err(cause) if cause.kind() != io::ErrorKind::AlreadyExists => Err(unusable(cause)),
            Err(_) if self.overwrite => Ok(()),
            Err(_) => Err(Error::WouldOverwrite { path }),
        }
    }

    /// Writes a file whole or not at all. `name` may lead through a subfolder.
    pub(crate) fn write(
        &self,
        name: &str,
        fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<()> {
        let path = self.path.join(name);
        let replace = || {
            let parent = path.parent().unwrap_or(&self.path);
            fs::create_dir_all(parent)?;
            draft(parent, fill)?.persist(&path).map(drop).map_err(io::Error::from)
        };
        replace().map_err(|cause| Error::Write { path, cause })
    }

    /// Makes a subfolder, and removes from it the files that an earlier run left there.
    pub(crate) fn clear(&self, name: &str, is_own: impl Fn(&Path) -> bool) -> Result<()> {
        let path = self.path.join(name);
        let clear = || {
            fs::create_dir_all(&path)?;
            for entry in fs::read_dir(&path)? {
                let file = entry?.path();
                if is_own(&file) {
                    fs::remove_file(file)?;
                }
            }
            Ok(())
        };
        clear().map_err(|cause| Error::Write { path: path.clone(), cause })
    }

    pub(crate) fn write_text(&self, name: &str, text: &str) -> Result<()> {
        self.write(name, |file| file.write_all(text.as_bytes()))
    }
}

/// A file under a passing name, with its content on the disk.
fn draft(
    folder: &Path,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<NamedTempFile> {
    // Opened as any file would be, so that it gets the usual permissions.
    let draft = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
    let mut writer = BufWriter::new(draft.as_file());
    fill(&mut writer)?;
    writer.into_inner()?.sync_all()?;
    Ok(draft)
}
