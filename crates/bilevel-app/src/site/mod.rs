//! One site's part in a federation.

mod attempts;
mod check;
mod demo;
mod federation;
mod keys;
mod membership;
mod policy;
mod relay;
mod sent;

use std::io::ErrorKind;
use std::net::TcpListener;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use bilevel_net::{Site, SiteError};

pub use check::Check;
pub use demo::Demo;
pub use keys::write_keys;
pub use relay::start_relay;

use crate::error::{Error, Result};
use crate::job::{Begin, Finished};
use crate::plan::Request;
use crate::settings::{AtSite, Setting, Settings};
use crate::store::names::SENT;
use crate::store::{Folder, read_latest_config};
use crate::toml_file::read_text;
use attempts::Attempts;
use federation::MAX_PEM_BYTES;
use membership::Membership;
use sent::SentFile;

/// Whether a site's own flags may give it.
pub fn takes(setting: &Setting) -> bool {
    !matches!(setting.at_site, AtSite::Shared | AtSite::Refused)
}

/// A site that has all it needs and has made no contact. So one that is refused disturbs no other.
pub struct Participant {
    name: String,
    key: String,
    member: Membership,
    listener: Option<TcpListener>,
    folder: Folder,
    sent: SentFile,
}

impl Participant {
    pub fn new(
        request: &Request,
        file: PathBuf,
        name: String,
        key: Option<PathBuf>,
        listen: Option<String>,
    ) -> Result<Self> {
        let mut member = Membership::new(request, &file, &name)?;
        let Membership { federation, party, plan } = &mut member;
        let key_file = key_file(key, &name);
        let key = read_text(&key_file, MAX_PEM_BYTES)?;
        let listener = match &federation.members[party.agent].address[..] {
            "" if listen.is_some() => {
                return Err(Error::does_not_apply("‹listen›", "a site without an address"));
            }
            "" => None,
            address => Some(bind(address, listen)?),
        };
        let out = plan.settings.out.as_deref();
        let mut folder =
            Folder::open(out.ok_or(Error::Missing { needed: "‹out›", context: "a site" })?)?;
        if folder.holds_work() && !plan.settings.overwrite {
            let earlier = read_latest_config(folder.path(), Settings::read);
            plan.supplied.earlier_penalty = earlier.ok().and_then(|settings| settings.penalty);
        }
        plan.supplied.other_inputs = vec![file, key_file];
        folder.protect(&plan.settings.inputs(), &[SENT])?;
        let receivers =
            federation.members.iter().chain(&federation.relay).map(|to| to.name.clone());
        let sent = SentFile::open(&mut folder, receivers.collect())?;
        Ok(Self { name, key, member, listener, folder, sent })
    }

    /// Runs to the end or to a fault.
    pub fn take_part(
        self,
        stop: Arc<AtomicBool>,
        log: fn(&str),
        begin: Begin<'_, '_>,
        conclude: &mut dyn FnMut(Finished, bool) -> Result<()>,
    ) -> Result<()> {
        let warning = self.member.warning_of_no_masks();
        let Self {
            name,
            key,
            member: Membership { federation, mut plan, .. },
            listener,
            folder,
            sent,
        } = self;
        let names = federation.members.iter().map(|member| member.name.clone()).collect();
        let prefix = name.clone();
        let tell = move |event| log(&format!("{prefix}: {event}"));
        let mut site = match listener {
            Some(listener) => Site::start(federation, &name, &key, listener, tell),
            None => Site::start_dialling(federation, &name, &key, tell),
        }?;
        warning.iter().for_each(|warning| log(&format!("warning: {warning}")));
        plan.supplied.stop = Arc::clone(&stop);
        site.give_up_on(stop);
        let mut attempts = Attempts { name, names, plan, folder: &folder, has_replaced: false };
        let (ended, saved) = sent.keep(&site.ledger(), || {
            let ended = attempts.run(site, log, begin, conclude);
            let has_replaced = attempts.has_replaced && ended.is_ok();
            (ended, has_replaced)
        });
        ended.and(saved)
    }
}

fn key_file(given: Option<PathBuf>, name: &str) -> PathBuf {
    given.unwrap_or_else(|| format!("{name}.key").into())
}

/// Listens on the site's address in the federation file, unless it is `given` another.
fn bind(public: &str, given: Option<String>) -> Result<TcpListener> {
    let (is_public, address) = (given.is_none(), given.unwrap_or_else(|| public.to_owned()));
    TcpListener::bind(&address).map_err(|cause| {
        let port = public.rsplit(':').next().unwrap_or_default();
        let advice = match cause.kind() {
            ErrorKind::AddrInUse => "is it running already?".to_owned(),
            _ if is_public => format!(
                "if NAT or a proxy leads from that address to this machine, pass ‹listen = 0.0.0.0:{port}›, or the port that it leads to"
            ),
            _ => "‹listen› takes an address of this machine, as HOST:PORT".to_owned(),
        };
        Error::CannotListen { cause: SiteError::Listen { address, cause }.into(), advice }
    })
}
