//! `bilevel node relay`

use std::path::PathBuf;
use std::sync::atomic::Ordering;
use std::time::Duration;

use bilevel_app::Result;
use bilevel_app::site::start_relay;

use crate::{signals, terminal};

const POLL: Duration = Duration::from_millis(50);

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The sites' TOML file, which has the relay's address and certificate
    #[arg(long, value_name = "FILE")]
    federation: PathBuf,
    /// The relay's key [default: relay.key]
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
    /// Where to listen, if not on its address in that file
    #[arg(long, value_name = "HOST:PORT")]
    listen: Option<String>,
}

pub(super) fn execute(Arguments { federation, key, listen }: Arguments) -> Result<()> {
    let stopped = signals::watch()?;
    let _serving = start_relay(&federation, key, listen, terminal::note)?;
    while !stopped.load(Ordering::Relaxed) {
        std::thread::sleep(POLL);
    }
    Ok(())
}
