//! `bilevel node`

mod check;
mod demo;
mod keygen;
mod relay;

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use bilevel_app::site::{self, Participant};
use bilevel_app::{Error, Result};

use super::watch::{conclude, observer};
use crate::flags::{self, Flags};
use crate::{signals, terminal};

const ROLE_HELP: [(&str, &str); 5] = [
    ("train", "This site's rows: a CSV, TSV, LIBSVM, .npy or .npz file"),
    ("validation", "Its rows for the outer loss [default: a random fifth of them]"),
    ("test", "Its rows to score on"),
    ("timeout", "How long a neighbour may be silent [default: the file's, or 600]"),
    ("out", "The folder for its results and checkpoints; a run that is there goes on"),
];

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
#[command(args = flags::all(site::takes).map(for_a_site))]
pub(crate) struct Arguments {
    #[command(subcommand)]
    helper: Option<Helper>,
    /// Stop, as on a signal, when standard input ends. So a demo's sites end with it.
    #[arg(long, hide = true)]
    part_of_demo: bool,
    #[command(flatten)]
    site: OfSite,
}

#[derive(clap::Args)]
struct OfSite {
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
    #[command(flatten)]
    flags: Flags,
}

#[derive(clap::Subcommand)]
enum Helper {
    /// Make a site's key, which it keeps, and its certificate, which all get
    Keygen(keygen::Arguments),
    /// Check a site's file against the federation, and print what would leave the site
    Check(Box<check::Arguments>),
    /// Join neighbours that have no address, without being able to read what they send
    Relay(relay::Arguments),
    /// Set up a whole federation on this machine, and run each site as a process
    Demo(Box<demo::Arguments>),
}

fn for_a_site(flag: clap::Arg) -> clap::Arg {
    match ROLE_HELP.iter().find(|(key, _)| flag.get_id() == key) {
        Some((key, help)) => flag.help(help).num_args(1).required(*key == "out"),
        None => flag,
    }
}

pub(super) fn execute(arguments: Arguments, launcher: &[OsString]) -> Result<()> {
    let Arguments { helper, part_of_demo, site } = arguments;
    let OfSite { federation, name, key, listen, flags } = site;
    match helper {
        Some(Helper::Keygen(arguments)) => return keygen::execute(&arguments),
        Some(Helper::Check(arguments)) => return check::execute(*arguments),
        Some(Helper::Relay(arguments)) => return relay::execute(arguments),
        Some(Helper::Demo(arguments)) => return demo::execute(*arguments, launcher),
        None => {}
    }
    let (file, name) = (federation.unwrap_or_default(), name.unwrap_or_default());
    let participant = Participant::new(&flags.request(None, None), file, name, key, listen)?;
    let interrupted = signals::watch()?;
    if part_of_demo {
        signals::watch_input(Arc::clone(&interrupted))?;
    }
    let begin = |setup: &_| observer(setup, Arc::clone(&interrupted), true);
    participant.take_part(
        Arc::clone(&interrupted),
        terminal::note,
        &begin,
        &mut |mut run, is_cut_short| {
            match conclude(&mut run) {
                // The fault is the error to end with.
                ended if is_cut_short => {
                    terminal::warn(
                        ended.err().filter(Error::is_unsaved).map(|error| error.to_string()),
                    );
                    Ok(())
                }
                Err(Error::Interrupted) => Err(Error::SitesPaused),
                ended => ended,
            }
        },
    )
}
