//! The crate's error type. Each part has its own, gathered here.

use crate::SettingError;
use crate::checkpoint::CheckpointError;
use crate::data::DataError;
use crate::file::FileError;
use crate::graph::GraphError;
use crate::network::NetworkError;
use crate::problem::{DeviceError, ProblemError};

/// The result of a call into this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Anything that can go wrong. Divergence is not an error but a [`Status`](crate::Status).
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
