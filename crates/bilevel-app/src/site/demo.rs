//! A whole federation on this machine.

use std::net::{Ipv4Addr, TcpListener};
use std::path::PathBuf;

use bilevel::SettingError;
use bilevel_net::SiteError;

use super::federation::{Entry, FederationFile};
use super::write_keys;
use crate::error::{Error, Result};
use crate::settings::{AtSite, Settings};
use crate::store::Folder;
use crate::store::names::FEDERATION;

const DEFAULT_FOLDER: &str = "demo";
const MAX_SITES: usize = 64;

/// It keeps other demos out of its folder.
pub struct Demo {
    folder: Folder,
    pub federation: PathBuf,
    pub names: Vec<String>,
}

impl Demo {
    /// Makes the keys, and a federation file with ports that are free on loopback.
    pub fn set_up(mut settings: Settings) -> Result<Self> {
        // Its sums are masked anyway.
        settings.secure_sums = false;
        settings.refuse("a federation", |setting| setting.at_site == AtSite::Refused)?;
        let files = Some(settings.train.len()).filter(|&files| files > 0);
        let count = settings.choose_graph(files)?.agents();
        let others = [settings.validation.len(), settings.test.len()];
        let path = settings.out.clone().unwrap_or_else(|| DEFAULT_FOLDER.into());
        let (federation, what) = (path.join(FEDERATION), "sites in a demo");
        if count > MAX_SITES {
            return Err(SettingError::PastLimit { what, count, limit: MAX_SITES }.into());
        } else if count < 2 || others.iter().any(|files| ![0, count].contains(files)) {
            let needed = "one file of each kind for each of two sites or more";
            return Err(Error::Missing { needed, context: "a demo" });
        } else if federation.exists() && !settings.overwrite {
            return Err(Error::DemoExists { folder: path });
        }
        let names: Vec<_> = (1..=count).map(|number| format!("site-{number}")).collect();
        let (mut folder, mut entries, mut listeners) =
            (Folder::open(&path)?, Vec::new(), Vec::new());
        for name in names.clone() {
            match write_keys(&name, &path) {
                Err(Error::KeyExists { .. }) if settings.overwrite => {}
                made => drop(made?),
            }
            let failed = |cause| SiteError::Listen { address: "127.0.0.1".to_owned(), cause };
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).map_err(failed)?;
            let address = listener.local_addr().map_err(failed)?.to_string();
            entries.push(Entry {
                certificate: format!("{name}.crt"),
                name,
                address: Some(address),
            });
            listeners.push(listener);
        }
        folder.write_own(FEDERATION, &FederationFile::text(entries, &settings)?)?;
        FederationFile::read(&federation)?.federation(&Settings::default())?;
        Ok(Self { folder, federation, names })
    }

    /// What to tell the user of the folder.
    pub fn notes(&self) -> Vec<String> {
        self.folder.notes.clone()
    }
}
