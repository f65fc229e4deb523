//! Keeping a second process out of a folder.

use std::fs::{self, File, TryLockError};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::path::{Path, PathBuf};

use crate::disk;

/// The lock on a file. The system lets go of it however the process ends.
pub struct Lock(Hold);

enum Hold {
    System(File),
    /// Some network file systems have no locks, which is no reason not to run. A random token in the
    /// file keeps nobody out, but shows whether another process has come since.
    Token {
        path: PathBuf,
        token: Vec<u8>,
        earlier: Vec<u8>,
    },
}

impl Lock {
    /// `None` if another holds it.
    pub fn try_acquire(path: &Path) -> io::Result<Option<Self>> {
        let file = open(path)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Self(Hold::System(file)))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(_)) => {
                let token = RandomState::new().hash_one(path).to_le_bytes().to_vec();
                let earlier = fs::read(path)?;
                fs::write(path, &token)?;
                Ok(Some(Self(Hold::Token { path: path.to_owned(), token, earlier })))
            }
        }
    }

    /// The lock, if the system says that nobody else holds it.
    pub fn if_surely_free(path: &Path) -> Option<Self> {
        let file = open(path).ok()?;
        file.try_lock().ok().map(|()| Self(Hold::System(file)))
    }

    /// Whether the system keeps others out.
    pub fn is_enforced(&self) -> bool {
        matches!(self.0, Hold::System(_))
    }

    /// False if it is not enforced, and another process has taken it.
    pub fn is_held(&self) -> bool {
        match &self.0 {
            Hold::System(_) => true,
            Hold::Token { path, token, .. } => fs::read(path).is_ok_and(|found| found == *token),
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        match &self.0 {
            // Closing would not free it while a forked process has the file too.
            Hold::System(file) => drop(file.unlock()),
            // Whoever was there first can then go on.
            Hold::Token { path, earlier, .. } if self.is_held() => drop(fs::write(path, earlier)),
            Hold::Token { .. } => {}
        }
    }
}

fn open(path: &Path) -> io::Result<File> {
    if path.is_symlink() {
        disk::remove(path)?;
    }
    File::options().write(true).create(true).truncate(false).open(path)
}
