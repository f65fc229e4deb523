//! Decentralized bilevel optimization: agents that each hold their own data, and talk only to their
//! neighbours, together tune the hyperparameters of a shared model.
//!
//! There are four parts, and each knows little of the others:
//!
//! | part | its job |
//! | --- | --- |
//! | [`Problem`] | the agents' losses and their derivatives |
//! | [`Network`] | exchanges along the edges of a [`Graph`] |
//! | [`Solver`] | one recursion and its settings |
//! | [`Run`] | the loop, the budget, stopping and scoring |
//!
//! [`Run`] has a complete example, and [`problem`] says how to define a problem of your own.
//!
//! Work is spread over the current [`rayon`] thread pool. Results depend on the seed alone, on one
//! machine and build: not on the threads, and not on which process hosts which agents.

mod cache;
pub mod checkpoint;
pub mod data;
mod dense;
mod file;
mod fingerprint;
pub mod graph;
mod kernel;
pub mod limits;
mod loss;
mod memory;
mod moments;
pub mod network;
mod parallel;
pub mod problem;
mod query;
mod random;
mod real;
mod run;
mod schema;
pub mod setting;
pub mod solver;
mod stack;
#[doc(hidden)]
pub mod study;
mod vector;

pub use file::FileError;
pub use graph::{Graph, Topology};
pub use network::Network;
pub use problem::Problem;
pub use run::{Budget, Outcome, Progress, Record, Run, RunSettings};
pub use setting::{Batch, SettingError};
pub use solver::Solver;
pub use solver::status::Status;
pub use stack::Stack;

use checkpoint::CheckpointError;
use data::DataError;
use graph::GraphError;
use network::NetworkError;
use problem::{DeviceError, ProblemError};

/// The result of a call into this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Anything that can go wrong. Divergence is not an error but a [`Status`].
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting is unknown or out of range.
    #[error(transparent)]
    Setting(#[from] SettingError),
    /// A file cannot be read, or does not hold what it should.
    #[error(transparent)]
    File(#[from] FileError),
    /// The data does not suit the run.
    #[error(transparent)]
    Data(#[from] DataError),
    /// The graph cannot be used for mixing.
    #[error(transparent)]
    Graph(#[from] GraphError),
    /// The problem is ill-formed, or failed to answer.
    #[error(transparent)]
    Problem(#[from] ProblemError),
    /// The GPU cannot be used.
    #[error(transparent)]
    Device(#[from] DeviceError),
    /// An exchange with a neighbour failed.
    #[error(transparent)]
    Network(#[from] NetworkError),
    /// A checkpoint cannot be written or used.
    #[error(transparent)]
    Checkpoint(#[from] CheckpointError),
}

impl Error {
    /// Whether the caller's settings or files are at fault, and not something that happened later.
    pub fn is_bad_input(&self) -> bool {
        !matches!(
            self,
            Self::Network(_)
                | Self::Device(DeviceError::OutOfMemory { .. } | DeviceError::Failed { .. })
                | Self::Checkpoint(CheckpointError::Write { .. })
                | Self::Problem(ProblemError::Failed(_))
        )
    }
}
