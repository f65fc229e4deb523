//! MPI, which a process can start only once, and must end on the thread that has started it.

use std::sync::{PoisonError, RwLock};
use std::time::Duration;

use bilevel_app::engine::Engine;
use bilevel_app::{Error, Result};
use bilevel_net::Cluster;
use pyo3::prelude::*;

use crate::messages::{failure, note};

static CLUSTER: RwLock<Option<Cluster>> = RwLock::new(None);

/// Starts MPI unless it runs already, and returns this process's rank.
#[pyfunction]
pub(crate) fn join_ranks(timeout: f64) -> PyResult<usize> {
    let mut cluster = CLUSTER.write().unwrap_or_else(PoisonError::into_inner);
    if cluster.is_none() {
        let timeout = Duration::try_from_secs_f64(timeout).map_err(|cause| failure(cause, true))?;
        let joined = Cluster::join(timeout, |error| note(&format!("error: {error}")));
        *cluster = Some(joined.map_err(|cause| failure(cause, true))?);
    }
    Ok(cluster.as_ref().map_or(0, Cluster::rank))
}

/// Ends MPI. After a failure it ends all ranks, which would else wait for this one.
#[pyfunction]
pub(crate) fn leave_ranks(has_failed: bool) {
    let cluster = CLUSTER.write().unwrap_or_else(PoisonError::into_inner).take();
    if has_failed && let Some(cluster) = &cluster {
        cluster.abort(1);
    }
}

pub(crate) fn together<T>(work: impl FnOnce(&dyn Engine) -> Result<T>) -> Result<T> {
    let cluster = CLUSTER.read().unwrap_or_else(PoisonError::into_inner);
    work(cluster.as_ref().ok_or(Error::Missing {
        needed: "the keyword ‹engine = mpi›",
        context: "a run on ranks",
    })?)
}
