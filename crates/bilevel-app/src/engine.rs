//! Where the agents of a run are.

use bilevel::{Graph, Network};
use itertools::Itertools;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Error, Result};
use crate::seat::Seat;

/// The defaults are those of a process that has all agents.
pub trait Engine: Sync {
    fn network(&self, graph: Graph) -> Result<Network> {
        Ok(Network::local(graph))
    }

    /// The ranks of a cluster.
    fn processes(&self) -> usize {
        1
    }

    /// Whether this process prints, and writes results.
    fn reports(&self) -> bool {
        true
    }

    /// At the process that reports, the bytes of each process that it speaks for. Elsewhere none.
    fn gather(&self, bytes: Vec<u8>) -> Result<Vec<Vec<u8>>> {
        Ok(vec![bytes])
    }

    /// Its place, if it is one of several parties. It then keeps its results if the others fail.
    fn seat(&self) -> Option<&Seat<'_>> {
        None
    }
}

impl dyn Engine + '_ {
    pub(crate) fn is_site(&self) -> bool {
        self.seat().is_some()
    }

    /// The items of all processes that this one speaks for, in order of their agents.
    pub(crate) fn collect<T: Serialize + DeserializeOwned>(&self, items: Vec<T>) -> Result<Vec<T>> {
        let failed = |cause: &dyn ToString| Error::Gather { reason: cause.to_string() };
        let parts = self.gather(rmp_serde::to_vec(&items).map_err(|cause| failed(&cause))?)?;
        let read =
            |part: &Vec<u8>| rmp_serde::from_slice::<Vec<T>>(part).map_err(|cause| failed(&cause));
        parts.iter().map(read).flatten_ok().collect()
    }
}

pub struct Local;

impl Engine for Local {}

impl Engine for Seat<'_> {
    fn network(&self, _: Graph) -> Result<Network> {
        self.make_contact()
    }

    fn seat(&self) -> Option<&Seat<'_>> {
        Some(self)
    }
}

#[cfg(feature = "mpi")]
impl Engine for bilevel_net::Cluster {
    fn network(&self, graph: Graph) -> Result<Network> {
        Ok(Self::network(self, graph)?)
    }

    fn processes(&self) -> usize {
        self.ranks()
    }

    fn reports(&self) -> bool {
        self.rank() == 0
    }

    fn gather(&self, bytes: Vec<u8>) -> Result<Vec<Vec<u8>>> {
        Ok(Self::gather(self, bytes)?)
    }
}
