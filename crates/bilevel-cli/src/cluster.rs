//! `--engine mpi`: rank 0 reports, and a failure on any rank ends all.

use std::time::Duration;

use bilevel_app::engine::Engine;
use bilevel_app::{Error, Result};
use bilevel_net::Cluster;

use crate::terminal;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(3_600);
/// All ranks often fail alike. Rank 0 gets this long to say so for them, and to end the job.
const HEAD_START: Duration = Duration::from_secs(2);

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
        cluster.abort(crate::exit_status(error))
    })
}
