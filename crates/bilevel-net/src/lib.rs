//! Two ways to spread a [`bilevel::Network`] over processes. Both give the bits of a single one.
//!
//! | type | for | over |
//! | --- | --- | --- |
//! | [`Site`] | parties that keep their data to themselves, with one agent each | gRPC with mutual TLS, directly or through a [`Relay`] |
//! | `Cluster`, with the feature `mpi` | one owner's machines, with any number of agents each | MPI |

#[cfg(feature = "mpi")]
mod cluster;
mod site;

#[cfg(feature = "mpi")]
pub use cluster::{Cluster, ClusterError};
pub use site::{Credentials, Event, Federation, Member, Relay, Site, SiteError};
