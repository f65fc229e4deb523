//! Fetching a data set once. It is put together beside its place in the cache, and moved there only
//! when every file has passed its checksum, so a folder in the cache is always whole.

mod catalog;
#[cfg(test)]
mod tests;

use std::fs::{self, File};
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use flate2::bufread::MultiGzDecoder;
use md5::{Digest, Md5};
use ureq::Agent;
use ureq::tls::TlsConfig;

pub(crate) use catalog::DataSet;
use catalog::Packing;

use crate::terminal;

const CACHE_VARIABLE: &str = "BILEVEL_CACHE";
/// Above any file of the catalog, zipped or not.
const MAX_BYTES: u64 = 256 << 20;
const PATIENCE: Duration = Duration::from_secs(30);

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
        let lock = File::create(folder.with_extension("lock")).map_err(unusable)?;
        if lock.try_lock().is_err() {
            terminal::note(&format!("waiting for another download of {}", self.name));
            lock.lock().map_err(unusable)?;
        }
        if folder.is_dir() {
            return Ok(folder);
        }

        terminal::note(&format!(
            "downloading {} from {address} into {}",
            self.name,
            folder.display()
        ));
        // A process that was killed may have left its draft.
        let draft = folder.with_extension("partial");
        let _ = fs::remove_dir_all(&draft);
        fs::create_dir(&draft).map_err(unusable)?;
        let agent = agent(patience);
        let fetch = |&(name, expected): &(&str, &'static str)| {
            let (address, path) =
                (format!("{}/{name}", address.trim_end_matches('/')), draft.join(name));
            let mut file = File::create(&path).map_err(unusable)?;
            match transfer(&agent, &address, &mut file, name).and_then(|()| self.checksum(&path)) {
                Err(cause) => Err(DownloadError::Transfer { address, cause }),
                Ok(found) if found != expected => {
                    Err(DownloadError::Checksum { address, found, expected })
                }
                Ok(_) => self.unpack(&path, &draft).map_err(unusable),
            }
        };
        let moved = self
            .files
            .iter()
            .try_for_each(fetch)
            .and_then(|()| fs::rename(&draft, &folder).map_err(unusable));
        let _ = fs::remove_dir_all(&draft);
        moved.map(|()| folder)
    }

    fn checksum(&self, path: &Path) -> io::Result<String> {
        let (file, mut bytes) = (BufReader::new(File::open(path)?), Vec::new());
        match self.packing {
            Packing::Gzip => MultiGzDecoder::new(file).take(MAX_BYTES).read_to_end(&mut bytes)?,
            _ => file.take(MAX_BYTES).read_to_end(&mut bytes)?,
        };
        Ok(md5(&bytes))
    }

    fn unpack(&self, path: &Path, folder: &Path) -> io::Result<()> {
        let file = BufReader::new(File::open(path)?);
        match self.packing {
            Packing::Gzip => return Ok(()),
            Packing::TarGzip => tar::Archive::new(MultiGzDecoder::new(file)).unpack(folder)?,
            Packing::Zip => zip::ZipArchive::new(file)?.extract(folder)?,
        }
        fs::remove_file(path)
    }
}

fn md5(bytes: &[u8]) -> String {
    format!("{:032x}", u128::from_be_bytes(Md5::digest(bytes).into()))
}

fn agent(patience: Duration) -> Agent {
    #[allow(
        deprecated,
        reason = "ring lacks post-quantum ciphers, which public data does not need, and builds far faster"
    )]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let settings = Agent::config_builder()
        .tls_config(TlsConfig::builder().unversioned_rustls_crypto_provider(provider).build())
        .timeout_resolve(Some(patience))
        .timeout_connect(Some(patience))
        .timeout_per_read(Some(patience));
    settings.build().new_agent()
}

fn transfer(agent: &Agent, address: &str, file: &mut File, name: &str) -> io::Result<()> {
    let body = agent.get(address).call().map_err(ureq::Error::into_io)?.into_body();
    let bar = terminal::download_bar(body.content_length(), name);
    io::copy(&mut bar.wrap_read(body.into_with_config().limit(MAX_BYTES).reader()), file)?;
    file.sync_all()
}
