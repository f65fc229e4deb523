//! `--engine mpi`: rank 0 reports, and a failure on any rank ends all.

use std::time::Duration;

use bilevel::{Graph, Network};
use bilevel_net::Cluster;

use super::Engine;
use crate::error::{Error, Result};
use crate::terminal;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(3_600);
/// All ranks often fail alike. Rank 0 gets this long to say so for them, and to end the job.
const HEAD_START: Duration = Duration::from_secs(2);

impl Engine for Cluster {
    fn network(&self, graph: Graph) -> Result<Network> {
        Ok(Self::network(self, graph)?)
    }

    fn reports(&self) -> bool {
        self.rank() == 0
    }

    fn gather(&self, bytes: Vec<u8>) -> Result<Vec<Vec<u8>>> {
        Ok(Self::gather(self, bytes)?)
    }
}

/// Does the `work` that the ranks do together. If that fails here, it does not return.
pub(crate) fn together<T>(
    timeout: Option<Duration>,
    work: impl FnOnce(&dyn Engine) -> Result<T>,
) -> Result<T> {
    let report = |error: &_| terminal::note(&format!("error: {error}"));
    let cluster = Cluster::join(timeout.unwrap_or(DEFAULT_TIMEOUT), report)?;
    work(&cluster).inspect_err(|error: &Error| {
        if !cluster.reports() {
            std::thread::sleep(HEAD_START);
        }
        terminal::note(&format!("error: rank {}: {error}", cluster.rank()));
        cluster.abort(error.exit_status())
    })
}
