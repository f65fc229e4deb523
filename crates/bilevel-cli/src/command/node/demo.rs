//! `bilevel node demo`

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bilevel::data::Allow;
use bilevel_app::settings::AtSite;
use bilevel_app::site::Demo;
use bilevel_app::{Error, Result, Settings, quoted};
use itertools::Itertools;

use crate::flags::{self, Flags};
use crate::{BAD_INPUT, signals, terminal};

const POLL: Duration = Duration::from_millis(20);

#[derive(clap::Args)]
#[command(args = flags::all(|setting| setting.at_site != AtSite::Refused))]
#[command(mut_arg("train", |flag| flag.help("One file for each site [default: shares of --data]")))]
#[command(mut_arg("agents", |flag| flag.alias("sites")))]
#[command(mut_arg("out", |flag| flag.help("The folder for keys, federation file and results [default: demo]")))]
pub(super) struct Arguments {
    #[command(flatten)]
    flags: Flags,
}

pub(super) fn execute(Arguments { flags }: Arguments, launcher: &[OsString]) -> Result<()> {
    let flags = flags.request(None, None).settings()?;
    let demo = Demo::set_up(flags.clone())?;
    terminal::warn(demo.notes());
    let sites = demo.names.len();
    let lines = (0..sites).map(|agent| arguments(&demo, agent, &flags)).collect_vec();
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
    for (agent, (name, words)) in demo.names.iter().cloned().zip(lines).enumerate() {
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

fn arguments(
    Demo { federation, names, .. }: &Demo,
    agent: usize,
    flags: &Settings,
) -> Vec<PathBuf> {
    let name = &names[agent];
    let file = |files: &[PathBuf]| files.get(agent).cloned();
    let given = [
        ("--federation", Some(federation.clone())),
        ("--name", Some(name.into())),
        ("--key", Some(federation.with_file_name(format!("{name}.key")))),
        ("--train", file(&flags.train)),
        ("--validation", file(&flags.validation)),
        ("--test", file(&flags.test)),
        ("--min-rows", flags.min_rows.map(|rows| rows.to_string().into())),
        ("--min-count", flags.min_count.map(|rows| rows.to_string().into())),
        ("--allow", Some(flags.allow.iter().chain([&Allow::WarnOnly]).join(",").into())),
        ("--mirror", flags.mirror.clone().map(PathBuf::from)),
        ("--threads", flags.threads.map(|threads| threads.to_string().into())),
        ("--out", Some(federation.with_file_name(name))),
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
                    let is_bad_input = status.code() == Some(BAD_INPUT.into());
                    let ended = Error::SiteEnded { name: name.clone(), status, is_bad_input };
                    failed.extend((!status.success()).then_some(ended));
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
        failed.into_iter().rev().max_by_key(Error::is_bad_input).map_or(Ok(()), Err)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        for (_, child) in &mut self.0 {
            drop(child.kill().and_then(|()| child.wait()));
        }
    }
}
