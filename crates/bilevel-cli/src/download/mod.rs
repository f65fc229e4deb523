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
use ureq::Agent;

pub(crate) use catalog::DataSet;
use catalog::Packing;

use crate::terminal;

const CACHE_VARIABLE: &str = "BILEVEL_CACHE";
/// Above any file of the catalog, zipped or not.
const MAX_BYTES: u64 = 256 << 20;
const PATIENCE: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(200);

#[derive(Debug, thiserror::Error)]
pub(crate) enum DownloadError {
    #[error("there is no home folder to keep downloads in; set {CACHE_VARIABLE}")]
    NoCache,
    #[error("cannot keep downloads in {}: {cause}; set {CACHE_VARIABLE} to another folder", path.display())]
    Cache { path: PathBuf, cause: io::Error },
    #[error(
        "cannot download {address}: {cause}; try again, or pass --mirror URL, or the data's folder as --data"
    )]
    Transfer { address: String, cause: io::Error },
    #[error(
        "{address} has the checksum {found}, and not {expected}; try again, or pass --mirror URL"
    )]
    Checksum { address: String, found: String, expected: &'static str },
}

impl DataSet {
    /// Its folder in the user's cache.
    pub(crate) fn folder(&self, mirror: Option<&str>) -> Result<PathBuf, DownloadError> {
        let given =
            std::env::var_os(CACHE_VARIABLE).filter(|path| !path.is_empty()).map(PathBuf::from);
        let cache = given.or_else(|| Some(dirs::cache_dir()?.join("bilevel")));
        self.folder_in(
            &cache.ok_or(DownloadError::NoCache)?,
            mirror.unwrap_or(self.address),
            PATIENCE,
        )
    }

    fn folder_in(
        &self,
        cache: &Path,
        address: &str,
        patience: Duration,
    ) -> Result<PathBuf, DownloadError> {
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
                    terminal::note(&format!("waiting for another download of {}", self.name));
                    is_told = true;
                }
            }
        };
        if folder.is_dir() {
            return Ok(folder);
        }

        terminal::note(&format!(
            "downloading {} from {address} into {}",
            self.name,
            folder.display()
        ));
        let (partial, agent) = (folder.with_extension("partial"), transfer::agent(patience));
        fs::create_dir_all(&partial).map_err(unusable)?;
        for &(name, expected) in self.files {
            let address = format!("{}/{name}", address.trim_end_matches('/'));
            self.fetch(&agent, address, &partial.join(name), expected)?;
        }
        let draft = partial.join(format!("unpacked-{}", std::process::id()));
        let place = || {
            fs::create_dir_all(&draft)?;
            self.files.iter().try_for_each(|own| self.unpack(&partial, own.0, &draft))?;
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
        agent: &Agent,
        address: String,
        path: &Path,
        expected: &'static str,
    ) -> Result<(), DownloadError> {
        let is_begun = path.metadata().is_ok_and(|own| own.len() > 0);
        if is_begun && self.checksum(path).is_ok_and(|found| found == expected) {
            return Ok(());
        }
        let failed = |cause| DownloadError::Transfer { address: address.clone(), cause };
        transfer::complete(agent, &address, path).map_err(failed)?;
        let error = match self.checksum(path) {
            Ok(found) if found == expected => return Ok(()),
            Ok(found) => DownloadError::Checksum { address: address.clone(), found, expected },
            Err(cause) => failed(cause),
        };
        fs::remove_file(path).map_err(failed)?;
        // Its start may have come from another mirror, which compressed it differently.
        if is_begun { self.fetch(agent, address, path, expected) } else { Err(error) }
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
