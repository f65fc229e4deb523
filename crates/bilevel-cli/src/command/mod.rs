//! The subcommands.

mod graph;
mod run;

use std::num::NonZeroUsize;

use bilevel::SettingError;

use crate::error::{Error, Result};

/// Far more than any machine has cores, and few enough to start at once.
const MAX_THREADS: usize = 1_024;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Solve one problem with one solver
    Run(Box<run::Arguments>),
    /// Print a graph's degrees, diameter and spectral gap
    Graph(graph::Arguments),
}

impl Command {
    pub(crate) fn execute(self) -> Result<()> {
        match self {
            Self::Run(arguments) => run::execute(*arguments),
            Self::Graph(arguments) => graph::execute(arguments),
        }
    }
}

/// A pool of this many threads, or of one for each core.
fn thread_pool(threads: Option<NonZeroUsize>) -> Result<rayon::ThreadPool> {
    let threads = threads.map_or(0, NonZeroUsize::get);
    if threads > MAX_THREADS {
        return Err(SettingError::PastLimit {
            what: "threads",
            count: threads,
            limit: MAX_THREADS,
        }
        .into());
    }
    rayon::ThreadPoolBuilder::new()
        .num_threads(threads)
        .build()
        .map_err(|cause| Error::Threads { threads, cause })
}
