//! `bilevel node demo`

use std::ffi::OsString;
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bilevel::SettingError;
use bilevel_net::SiteError;
use itertools::Itertools;

use super::keygen;
use crate::command::hidden_if;
use crate::config::Config;
use crate::error::{Error, Result, quoted};
use crate::federation::{Entry, FederationFile};
use crate::output::Folder;
use crate::output::names::FEDERATION;
use crate::{experiment, signals, terminal};

const DEFAULT_FOLDER: &str = "demo";
const MAX_SITES: usize = 64;
const POLL: Duration = Duration::from_millis(20);

#[derive(clap::Args)]
#[command(mut_args = |flag| hidden_if(matches!(flag.get_id().as_str(), "engine" | "site"), flag))]
#[command(mut_arg("train", |flag| flag.help("One file for each site [default: shares of --data]")))]
#[command(mut_arg("agents", |flag| flag.alias("sites")))]
#[command(mut_arg("out", |flag| flag.help("The folder for keys, federation file and results [default: demo]")))]
pub(super) struct Arguments {
    #[command(flatten)]
    flags: Config,
}

pub(super) fn execute(Arguments { mut flags }: Arguments, launcher: &[OsString]) -> Result<()> {
    flags.refuse_keys("a federation", |key| !matches!(key, "engine" | "site"))?;
    let files = Some(flags.train.len()).filter(|&files| files > 0);
    let sites = experiment::graph(&mut flags, files)?.agents();
    if sites > MAX_SITES {
        return Err(SettingError::PastLimit {
            what: "sites in a demo",
            count: sites,
            limit: MAX_SITES,
        }
        .into());
    } else if sites < 2
        || [&flags.validation, &flags.test].iter().any(|own| ![0, sites].contains(&own.len()))
    {
        return Err(Error::Missing {
            needed: "one file of each kind for each of two sites or more",
            context: "a demo",
        });
    }
    let folder = flags.out.clone().unwrap_or_else(|| DEFAULT_FOLDER.into());
    let names = (1..=sites).map(|number| format!("site-{number}")).collect_vec();
    let _held = set_up(&folder, &names, &flags)?;

    let lines = names
        .iter()
        .enumerate()
        .map(|(agent, name)| arguments(&folder, name, agent, &flags))
        .collect_vec();
    if !flags.json {
        let shown = lines
            .iter()
            .map(|words| format!("  bilevel {}", words.iter().map(|word| quoted(word)).join(" ")));
        terminal::print(&format!(
            "Starting {sites} sites, of which the first prints:\n\n{}\n",
            shown.format("\n")
        ))?;
    }
    let (interrupted, mut running) = (signals::watch()?, Running(Vec::new()));
    for (agent, (name, words)) in names.into_iter().zip(lines).enumerate() {
        let mut command =
            Command::new(launcher.first().map_or("bilevel".as_ref(), OsString::as_os_str));
        command
            .args(launcher.iter().skip(1))
            .args(words)
            .args(flags.overwrite.then_some("--overwrite"))
            .arg("--part-of-demo")
            .stdin(Stdio::piped());
        if agent > 0 {
            command.stdout(Stdio::null());
        }
        let child = command.spawn().map_err(|cause| Error::Launch { name: name.clone(), cause })?;
        running.0.push((name, child));
    }
    running.wait(&interrupted)
}

/// Makes the keys, and a federation file with ports that are free on loopback.
fn set_up(path: &Path, names: &[String], flags: &Config) -> Result<Folder> {
    if path.join(FEDERATION).exists() && !flags.overwrite {
        return Err(Error::DemoExists { folder: path.to_owned() });
    }
    let mut folder = Folder::open(path)?;
    let (mut entries, mut listeners) = (Vec::new(), Vec::new());
    for name in names {
        match keygen::write(name, path) {
            Err(Error::KeyExists { .. }) if flags.overwrite => {}
            made => drop(made?),
        }
        let bound = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))
            .and_then(|own| Ok((own.local_addr()?, own)));
        let (address, listener) =
            bound.map_err(|cause| SiteError::Listen { address: "127.0.0.1".to_owned(), cause })?;
        listeners.push(listener);
        entries.push(Entry {
            name: name.clone(),
            address: address.to_string(),
            certificate: format!("{name}.crt"),
        });
    }
    folder.write_own(FEDERATION, &FederationFile::text(entries, flags)?)?;
    terminal::warn(folder.notes.drain(..));
    FederationFile::read(&path.join(FEDERATION), &Config::default()).map(|_| folder)
}

fn arguments(folder: &Path, name: &str, agent: usize, flags: &Config) -> Vec<PathBuf> {
    let file = |files: &[PathBuf]| files.get(agent).cloned();
    let given = [
        ("--federation", Some(folder.join(FEDERATION))),
        ("--name", Some(name.into())),
        ("--key", Some(folder.join(format!("{name}.key")))),
        ("--train", file(&flags.train)),
        ("--validation", file(&flags.validation)),
        ("--test", file(&flags.test)),
        ("--mirror", flags.mirror.clone().map(PathBuf::from)),
        ("--threads", flags.threads.map(|threads| threads.to_string().into())),
        ("--out", Some(folder.join(name))),
    ];
    let pairs = given.into_iter().filter_map(|(flag, value)| Some([flag.into(), value?])).flatten();
    ["node".into()].into_iter().chain(pairs).chain(flags.json.then(|| "--json".into())).collect()
}

/// The sites' processes. Each saves and stops once its standard input is closed, which the system
/// does if this process is killed.
struct Running(Vec<(String, Child)>);

impl Running {
    fn wait(&mut self, interrupted: &AtomicBool) -> Result<()> {
        let mut failed = Vec::new();
        while !self.0.is_empty() {
            std::thread::sleep(POLL);
            self.0.retain_mut(|(name, child)| match child.try_wait() {
                Ok(None) => true,
                Ok(Some(status)) => {
                    failed.extend(
                        (!status.success())
                            .then(|| Error::SiteEnded { name: name.clone(), status }),
                    );
                    false
                }
                Err(cause) => {
                    failed.push(Error::Launch { name: name.clone(), cause });
                    false
                }
            });
            // The others would wait for a site that has ended before it could tell them.
            if interrupted.load(Ordering::Relaxed) || !failed.is_empty() {
                self.0.iter_mut().for_each(|(_, child)| child.stdin = None);
            }
        }
        failed.into_iter().rev().max_by_key(Error::exit_status).map_or(Ok(()), Err)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        for (_, child) in &mut self.0 {
            drop(child.kill().and_then(|()| child.wait()));
        }
    }
}
