//! The relay of a federation.

use std::path::{Path, PathBuf};

use bilevel_net::{Relay, SiteError};

use super::federation::{FederationFile, MAX_PEM_BYTES};
use super::{bind, key_file};
use crate::error::Result;
use crate::settings::Settings;
use crate::toml_file::read_text;

/// It serves until the result is dropped.
pub fn start_relay(
    file: &Path,
    key: Option<PathBuf>,
    listen: Option<String>,
    log: fn(&str),
) -> Result<Relay> {
    let federation = FederationFile::read(file)?.federation(&Settings::default())?;
    let relay = federation.relay.clone().ok_or(SiteError::NoRelay { between: None })?;
    let key = read_text(&key_file(key, &relay.name), MAX_PEM_BYTES)?;
    let listener = bind(&relay.address, listen)?;
    Ok(Relay::start(federation, &key, listener, move |event| {
        log(&format!("{}: {event}", relay.name))
    })?)
}
