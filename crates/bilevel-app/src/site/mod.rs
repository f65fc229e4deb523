//! One site's part in a federation.

mod demo;
mod federation;
mod keys;

use std::io::ErrorKind;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bilevel::checkpoint::CheckpointError;
use bilevel_net::{Federation, Site, SiteError};

pub use demo::Demo;
pub use keys::write_keys;

use crate::error::{Error, Result};
use crate::job::{self, Begin, Finished};
use crate::plan::{Plan, Request};
use crate::problems::Supplied;
use crate::settings::{AtSite, Setting, Settings, as_flags};
use crate::store::{Folder, read_latest_config};
use crate::toml_file::read_text;
use federation::{FederationFile, MAX_PEM_BYTES};

/// Whether a site's own flags may give it.
pub fn takes(setting: &Setting) -> bool {
    !matches!(setting.at_site, AtSite::Shared | AtSite::Refused)
}

/// A site that has all it needs and has made no contact. So one that is refused disturbs no other.
pub struct Participant {
    name: String,
    key: String,
    federation: Federation,
    plan: Plan,
    listener: TcpListener,
    folder: Folder,
}

impl Participant {
    pub fn new(
        request: &Request,
        file: PathBuf,
        name: String,
        key: Option<PathBuf>,
        listen: Option<String>,
    ) -> Result<Self> {
        let flags = request.settings()?;
        let context = "one site; put it under [settings] in the federation file";
        flags.refuse(context, |setting| !takes(setting))?;
        if [&flags.train, &flags.validation, &flags.test].iter().any(|files| files.len() > 1) {
            return Err(Error::does_not_apply("a second file of one kind", "one site"));
        }
        let (federation, settings) = FederationFile::read(&file, &flags)?;
        let address = &federation.members[federation.position(&name)?].address;
        let key_file = key.unwrap_or_else(|| format!("{name}.key").into());
        let (key, other_inputs) = (read_text(&key_file, MAX_PEM_BYTES)?, vec![file, key_file]);
        let supplied =
            Supplied { other_inputs, joins_other_work: true, ..request.supplied.clone() };
        let (mut plan, listener) = (Plan::new(settings, supplied)?, bind(address, listen)?);
        let folder = Folder::open(flags.out.as_deref().unwrap_or(Path::new("")))?;
        if folder.holds_work() && !flags.overwrite {
            let earlier = read_latest_config(folder.path(), Settings::read);
            plan.supplied.earlier_penalty = earlier.ok().and_then(|settings| settings.penalty);
        }
        Ok(Self { name, key, federation, plan, listener, folder })
    }

    /// Runs to the end or to a fault. `conclude` gets whatever results there are, and is told whether
    /// a fault cut them short.
    pub fn take_part(
        self,
        stop: Arc<AtomicBool>,
        log: fn(&str),
        begin: Begin<'_, '_>,
        conclude: fn(&mut Finished, bool) -> Result<()>,
    ) -> Result<()> {
        let Self { name, key, federation, mut plan, listener, folder } = self;
        let names: Vec<_> = federation.members.iter().map(|member| member.name.clone()).collect();
        let prefix = name.clone();
        let tell = move |event| log(&format!("{prefix}: {event}"));
        let mut site = Site::start(federation, &name, &key, listener, tell)?;
        site.give_up_on(stop);
        let has_begun = AtomicBool::new(false);
        // Whenever a site has restarted, all set the run up again with it.
        loop {
            plan.settings.overwrite &= !has_begun.load(Ordering::Relaxed);
            let begin =
                |setup: &_| begin(setup).inspect(|_| has_begun.store(true, Ordering::Relaxed));
            let (run, fault) = match job::solve_in(Some(folder.clone()), &plan, &site, &begin) {
                Ok(mut run) => match run.fault.take() {
                    Some(fault) => (Some(run), fault),
                    None => {
                        let concluded = conclude(&mut run, false);
                        site.leave();
                        return concluded;
                    }
                },
                Err(Error::Library(bilevel::Error::Network(fault))) => (None, fault),
                Err(other) => return Err(explained(other, site, &names)),
            };
            let fault = site.explain(fault);
            if !matches!(fault, SiteError::Restarted) {
                run.map_or(Ok(()), |mut run| conclude(&mut run, true))?;
                return Err(fault.into());
            }
            log(&format!("{name}: going back to the last checkpoint that all sites have"));
        }
    }
}

/// Listens on the site's address in the federation file, unless it is `given` another.
fn bind(public: &str, given: Option<String>) -> Result<TcpListener> {
    let (is_public, address) = (given.is_none(), given.unwrap_or_else(|| public.to_owned()));
    TcpListener::bind(&address).map_err(|cause| {
        let port = public.rsplit(':').next().unwrap_or_default();
        let advice = match cause.kind() {
            ErrorKind::AddrInUse => "is this site running already?".to_owned(),
            _ if is_public => format!(
                "if NAT or a proxy leads from that address to this machine, pass ‹listen = 0.0.0.0:{port}›, or the port that it leads to"
            ),
            _ => "‹listen› takes an address of this machine, as HOST:PORT".to_owned(),
        };
        Error::CannotListen { cause: SiteError::Listen { address, cause }.into(), advice }
    })
}

/// Adds the way out to an error that keeps the site from rejoining.
fn explained(error: Error, site: Site, names: &[String]) -> Error {
    use CheckpointError::{InUse, NoneShared, Write};
    match error {
        Error::Library(bilevel::Error::Checkpoint(NoneShared { round, agent })) => {
            let name = names.get(agent).cloned().unwrap_or_default();
            let error = Error::SiteBehind { name, round };
            site.stop_all(as_flags(&error.to_string()));
            error
        }
        Error::Library(bilevel::Error::Checkpoint(Write { .. } | InUse { .. })) => error,
        Error::Library(bilevel::Error::Checkpoint(_)) | Error::NoCheckpoint { .. } => {
            Error::CannotRejoin { cause: error.into() }
        }
        _ => error,
    }
}
