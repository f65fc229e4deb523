//! Fetching a data set once. It is put together beside its place in the cache, and moved there only
//! when every file has passed its checksum, so a folder in the cache is always whole. What a broken
//! download has fetched stays there for the next.

mod catalog;
#[cfg(test)]
mod tests;
mod transfer;

use std::fs::{self, File};
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use bilevel_host::disk;
use bilevel_host::lock::Lock;
use flate2::bufread::MultiGzDecoder;
use md5::{Digest, Md5};

pub(crate) use catalog::DataSet;
use catalog::Packing;
use transfer::Client;

use crate::error::{CACHE_VARIABLE, DownloadError};

/// Above any file of the catalog, zipped or not.
const MAX_BYTES: u64 = 256 << 20;
const PATIENCE: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(200);

type Result<T> = std::result::Result<T, DownloadError>;

type Bytes = Box<dyn Read>;

/// How a front end shows a download.
#[derive(Clone, Copy)]
pub struct Watcher {
    pub note: fn(&str),
    /// Gets a file's name, the bytes that are there already and any total, and meters the rest.
    pub meter: fn(&str, u64, Option<u64>, Bytes) -> Bytes,
}

impl Default for Watcher {
    fn default() -> Self {
        Self { note: |_| (), meter: |_, _, _, rest| rest }
    }
}

impl DataSet {
    /// Its folder in the user's cache.
    pub(crate) fn folder(&self, mirror: Option<&str>, watcher: Watcher) -> Result<PathBuf> {
        let given =
            std::env::var_os(CACHE_VARIABLE).filter(|path| !path.is_empty()).map(PathBuf::from);
        let cache = given.or_else(|| Some(dirs::cache_dir()?.join("bilevel")));
        let cache = cache.ok_or(DownloadError::NoCache)?;
        self.folder_in(&cache, mirror.unwrap_or(self.address), PATIENCE, watcher)
    }

    fn folder_in(
        &self,
        cache: &Path,
        address: &str,
        patience: Duration,
        watcher: Watcher,
    ) -> Result<PathBuf> {
        let folder = cache.join(self.name);
        if folder.is_dir() {
            return Ok(folder);
        }
        let unusable = |cause| DownloadError::Cache { path: cache.to_owned(), cause };
        fs::create_dir_all(cache).map_err(unusable)?;
        let (lock, mut is_told) = (folder.with_extension("lock"), false);
        let _held = loop {
            match Lock::try_acquire(&lock).map_err(unusable)? {
                Some(held) => break held,
                None if is_told => std::thread::sleep(POLL),
                None => {
                    (watcher.note)(&format!("waiting for another download of {}", self.name));
                    is_told = true;
                }
            }
        };
        if folder.is_dir() {
            return Ok(folder);
        }

        let (name, place) = (self.name, folder.display());
        (watcher.note)(&format!("downloading {name} from {address} into {place}"));
        let (partial, client) = (folder.with_extension("partial"), Client::new(patience, watcher));
        fs::create_dir_all(&partial).map_err(unusable)?;
        for &(name, expected) in self.files {
            let address = format!("{}/{name}", address.trim_end_matches('/'));
            self.fetch(&client, address, &partial.join(name), expected)?;
        }
        let draft = partial.join(format!("unpacked-{}", std::process::id()));
        let place = || {
            fs::create_dir_all(&draft)?;
            self.files.iter().try_for_each(|(name, _)| self.unpack(&partial, name, &draft))?;
            fs::rename(&draft, &folder)
        };
        // Where there are no locks, another process may have been quicker.
        place().or_else(|cause| if folder.is_dir() { Ok(()) } else { Err(unusable(cause)) })?;
        let _ = fs::remove_dir_all(&partial);
        Ok(folder)
    }

    /// Completes the file at `path`, which may hold some or all of it from an earlier attempt.
    fn fetch(
        &self,
        client: &Client,
        address: String,
        path: &Path,
        expected: &'static str,
    ) -> Result<()> {
        let is_begun = path.metadata().is_ok_and(|file| file.len() > 0);
        if is_begun && self.checksum(path).is_ok_and(|found| found == expected) {
            return Ok(());
        }
        let failed = |cause| DownloadError::Transfer { address: address.clone(), cause };
        client.complete(&address, path).map_err(failed)?;
        let error = match self.checksum(path) {
            Ok(found) if found == expected => return Ok(()),
            Ok(found) => DownloadError::Checksum { address: address.clone(), found, expected },
            Err(cause) => failed(cause),
        };
        fs::remove_file(path).map_err(failed)?;
        // Its start may have come from another mirror, which compressed it differently.
        if is_begun { self.fetch(client, address, path, expected) } else { Err(error) }
    }

    fn checksum(&self, path: &Path) -> io::Result<String> {
        let (file, mut bytes) = (BufReader::new(File::open(path)?), Vec::new());
        match self.packing {
            Packing::Gzip => MultiGzDecoder::new(file).take(MAX_BYTES).read_to_end(&mut bytes)?,
            _ => file.take(MAX_BYTES).read_to_end(&mut bytes)?,
        };
        Ok(md5(&bytes))
    }

    fn unpack(&self, partial: &Path, name: &str, folder: &Path) -> io::Result<()> {
        let file = BufReader::new(File::open(partial.join(name))?);
        match self.packing {
            Packing::Gzip => {
                disk::write(&folder.join(name), |copy| io::copy(&mut { file }, copy).map(drop))
            }
            Packing::TarGzip => {
                let mut archive = tar::Archive::new(MultiGzDecoder::new(file));
                // Some network file systems refuse to set a file's time.
                archive.set_preserve_mtime(false);
                archive.unpack(folder)
            }
            Packing::Zip => Ok(zip::ZipArchive::new(file)?.extract(folder)?),
        }
    }
}

fn md5(bytes: &[u8]) -> String {
    format!("{:032x}", u128::from_be_bytes(Md5::digest(bytes).into()))
}
