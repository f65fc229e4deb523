//! `bilevel node`

mod demo;
mod keygen;

use std::ffi::OsString;
use std::io::ErrorKind;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use bilevel::checkpoint::CheckpointError;
use bilevel_net::{Event, Site, SiteError};

use super::hidden_if;
use super::watch::{conclude, observer};
use crate::config::{Config, read_text};
use crate::error::{Error, Result};
use crate::experiment::{self, Finished, Start};
use crate::federation::{FREE_KEYS, FederationFile, MAX_PEM_BYTES, OWN_KEYS};
use crate::output::Folder;
use crate::{signals, terminal};

const ROLE_HELP: [(&str, &str); 5] = [
    ("train", "This site's rows: a CSV, TSV, LIBSVM, .npy or .npz file"),
    ("validation", "Its rows for the outer loss [default: a random fifth of them]"),
    ("test", "Its rows to score on"),
    ("timeout", "How long a neighbour may be silent [default: the file's, or 600]"),
    ("out", "The folder for its results and checkpoints; a run that is there goes on"),
];

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true, mut_args = for_a_site)]
pub(crate) struct Arguments {
    #[command(subcommand)]
    helper: Option<Helper>,
    /// The TOML file of sites and settings that all share
    #[arg(long, value_name = "FILE", required = true)]
    federation: Option<PathBuf>,
    /// This site's name there
    #[arg(long, value_name = "NAME", required = true)]
    name: Option<String>,
    /// Its key [default: NAME.key]
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
    /// Where to listen, if not on its address in that file
    #[arg(long, value_name = "HOST:PORT")]
    listen: Option<String>,
    /// Stop, as on a signal, when standard input ends. So a demo's sites end with it.
    #[arg(long, hide = true)]
    part_of_demo: bool,
    #[command(flatten)]
    flags: Config,
}

#[derive(clap::Subcommand)]
enum Helper {
    /// Make a site's key, which it keeps, and its certificate, which all get
    Keygen(keygen::Arguments),
    /// Set up a whole federation on this machine, and run each site as a process
    Demo(Box<demo::Arguments>),
}

/// A budget must be the same at all sites, but raising it should not need a new file.
fn is_for_a_site(key: &str) -> bool {
    [OWN_KEYS, FREE_KEYS, &["rounds", "iterations", "federation", "name", "key", "listen"]]
        .concat()
        .contains(&key)
}

fn for_a_site(flag: clap::Arg) -> clap::Arg {
    match ROLE_HELP.iter().find(|(key, _)| flag.get_id() == key) {
        Some((key, help)) => flag.help(help).num_args(1).required(*key == "out"),
        None => hidden_if(!is_for_a_site(flag.get_id().as_str()), flag),
    }
}

pub(super) fn execute(arguments: Arguments, launcher: &[OsString]) -> Result<()> {
    let Arguments { helper, federation, name, key, listen, part_of_demo, flags } = arguments;
    match helper {
        Some(Helper::Keygen(arguments)) => return keygen::execute(&arguments),
        Some(Helper::Demo(arguments)) => return demo::execute(*arguments, launcher),
        None => {}
    }
    flags.refuse_keys("one site; put it under [settings] in the federation file", is_for_a_site)?;
    if [&flags.train, &flags.validation, &flags.test].iter().any(|files| files.len() > 1) {
        let flag = "a second file of one kind".to_owned();
        return Err(Error::DoesNotApply { flag, context: "one site".to_owned() });
    }
    let (name, file) = (name.unwrap_or_default(), federation.unwrap_or_default());
    let (federation, mut config) = FederationFile::read(&file, &flags)?;
    let names: Vec<_> = federation.members.iter().map(|member| member.name.clone()).collect();
    let address = &federation.members[federation.position(&name)?].address;
    let key_file = key.unwrap_or_else(|| format!("{name}.key").into());
    let key = read_text(&key_file, MAX_PEM_BYTES)?;
    (config.other_inputs, config.joins_other_work) = (vec![file, key_file], true);
    // Both come before any contact, so a site that is refused disturbs no other.
    let listener = bind(address, listen)?;
    let folder = Folder::open(config.out.as_deref().unwrap_or(Path::new("")))?;

    let (interrupted, prefix) = (signals::watch()?, name.clone());
    if part_of_demo {
        signals::watch_input(Arc::clone(&interrupted))?;
    }
    let log = move |event: Event| terminal::note(&format!("{prefix}: {event}"));
    let mut site = Site::start(federation, &name, &key, listener, log)?;
    site.give_up_on(Arc::clone(&interrupted));
    match take_part(&site, &name, config, &folder, &interrupted) {
        Ok((run, None)) => {
            let concluded = conclude(&run);
            site.leave();
            concluded.map_err(|error| {
                if let Error::Interrupted = error { Error::SitesPaused } else { error }
            })
        }
        Ok((run, Some(fault))) => {
            if let Some(unsaved) = conclude(&run).err().filter(Error::is_unsaved) {
                terminal::warn([unsaved.to_string()]);
            }
            Err(fault.into())
        }
        Err(Error::Library(bilevel::Error::Checkpoint(CheckpointError::NoneShared {
            round,
            agent,
        }))) => {
            let error =
                Error::SiteBehind { name: names.get(agent).cloned().unwrap_or_default(), round };
            site.stop_all(error.to_string());
            Err(error)
        }
        Err(cause) if bars_rejoining(&cause) => Err(Error::CannotRejoin { cause: cause.into() }),
        Err(other) => Err(other),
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
                "if NAT or a proxy leads from that address to this machine, pass --listen 0.0.0.0:{port}, or the port that it leads to"
            ),
            _ => "--listen takes an address of this machine, as HOST:PORT".to_owned(),
        };
        Error::CannotListen { cause: SiteError::Listen { address, cause }.into(), advice }
    })
}

/// Runs to the end or to a fault. Whenever a site has restarted, all set the run up again with it.
fn take_part(
    site: &Site,
    name: &str,
    mut config: Config,
    folder: &Folder,
    interrupted: &Arc<AtomicBool>,
) -> Result<(Finished, Option<SiteError>)> {
    loop {
        let given = config.clone();
        let begin = |setup: &_| {
            config.overwrite = false;
            observer(setup, Arc::clone(interrupted), true)
        };
        let (run, fault) =
            match experiment::solve(given, Start::AsAllAgree(folder.clone()), site, begin) {
                Ok(mut run) => match run.fault.take() {
                    Some(fault) => (Some(run), fault),
                    None => return Ok((run, None)),
                },
                Err(Error::Library(bilevel::Error::Network(fault))) => (None, fault),
                Err(other) => return Err(other),
            };
        match (site.explain(fault), run) {
            (SiteError::Restarted, _) => {
                terminal::note(&format!(
                    "{name}: going back to the last checkpoint that all sites have"
                ));
            }
            (fault, Some(run)) => return Ok((run, Some(fault))),
            (fault, None) => return Err(fault.into()),
        }
    }
}

fn bars_rejoining(error: &Error) -> bool {
    match error {
        Error::Library(bilevel::Error::Checkpoint(cause)) => {
            !matches!(cause, CheckpointError::Write { .. } | CheckpointError::InUse { .. })
        }
        other => matches!(other, Error::NoCheckpoint { .. }),
    }
}
