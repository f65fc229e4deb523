//! Fetching one file over HTTP, from where an earlier attempt ended.

use std::fs::File;
use std::io::{self, Seek};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use ureq::Agent;
use ureq::http::StatusCode;
use ureq::http::header::{CONTENT_RANGE, RANGE};
use ureq::tls::{Certificate, RootCerts, TlsConfig};

use super::{MAX_BYTES, Watcher};

/// The connections for one file, as long as each gets further than the one before.
const MOST_ATTEMPTS: usize = 20;

pub(super) struct Client {
    agent: Agent,
    watcher: Watcher,
}

impl Client {
    /// It takes its proxy from the environment.
    pub(super) fn new(patience: Duration, watcher: Watcher) -> Self {
        #[allow(
            deprecated,
            reason = "ring lacks post-quantum ciphers, which public data does not need, and builds far faster"
        )]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let tls =
            TlsConfig::builder().unversioned_rustls_crypto_provider(provider).root_certs(roots());
        let settings = Agent::config_builder()
            .tls_config(tls.build())
            .timeout_resolve(Some(patience))
            .timeout_connect(Some(patience))
            .timeout_per_read(Some(patience));
        Self { agent: settings.build().new_agent(), watcher }
    }

    /// Adds to the file at `path` what it still lacks.
    pub(super) fn complete(&self, address: &str, path: &Path) -> io::Result<()> {
        let mut file = File::options().write(true).create(true).truncate(false).open(path)?;
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let mut attempts = 1..MOST_ATTEMPTS;
        loop {
            let had = file.seek(io::SeekFrom::End(0))?;
            match self.append(address, &mut file, had, &name) {
                Err(_) if file.stream_position()? > had && attempts.next().is_some() => {}
                ended => return ended.and_then(|()| bilevel_host::disk::sync(&file)),
            }
        }
    }

    fn append(&self, address: &str, file: &mut File, had: u64, name: &str) -> io::Result<()> {
        let request = self.agent.get(address);
        let request =
            if had > 0 { request.header(RANGE, format!("bytes={had}-")) } else { request };
        let response = match request.call() {
            // The file has no more. Its checksum will say whether it is the right one.
            Err(ureq::Error::StatusCode(416)) if had > 0 => return Ok(()),
            answered => answered.map_err(ureq::Error::into_io)?,
        };
        let range = response.headers().get(CONTENT_RANGE).and_then(|header| header.to_str().ok());
        let is_rest = response.status() == StatusCode::PARTIAL_CONTENT
            && range.is_some_and(|range| range.starts_with(&format!("bytes {had}-")));
        let start = if is_rest { had } else { 0 };
        file.set_len(start)?;
        file.seek(io::SeekFrom::Start(start))?;

        let body = response.into_body();
        let total = body.content_length().map(|rest| start + rest);
        let rest = body.into_with_config().limit(MAX_BYTES.saturating_sub(start)).reader();
        io::copy(&mut (self.watcher.meter)(name, start, total, Box::new(rest)), file).map(drop)
    }
}

/// The system's, which has a company's own authority, and Mozilla's, since a container may have none.
fn roots() -> RootCerts {
    let system = rustls_native_certs::load_native_certs().certs;
    let all = system.iter().chain(webpki_root_certs::TLS_SERVER_ROOT_CERTS);
    all.map(|root| Certificate::from_der(root).to_owned()).into()
}
