//! The part of a network that reaches agents in other threads or processes.

use std::time::Duration;

/// An exchange with a neighbour that failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the messages document the variants")]
pub enum NetworkError {
    #[error("agent {peer} has stopped")]
    Disconnected { peer: usize },
    #[error("agent {peer} did not answer within {deadline:?}")]
    TimedOut { peer: usize, deadline: Duration },
    #[error("agent {peer} sent a malformed message: {detail}")]
    Malformed { peer: usize, detail: String },
    #[error("agent {peer} sent a number that is not finite")]
    NotFinite { peer: usize },
    #[error(
        "{} in a masked sum of {kind} is past the limit of {limit:.0e}; rescale the data, or lower the solver's steps",
        own.map_or("a number of another agent".to_owned(), |value| format!("{value:.3e}"))
    )]
    Overflow { kind: &'static str, limit: f64, own: Option<f64> },
    #[error("the masks on a sum of {kind} do not cancel, so the agents' keys differ")]
    StaleMasks { kind: &'static str },
    #[error("{kind} cannot be sent, since only sums are masked")]
    Unmasked { kind: &'static str },
    #[error("{0}")]
    Transport(Box<dyn std::error::Error + Send + Sync>),
}

impl NetworkError {
    /// The neighbour at fault, if there is one.
    pub fn peer(&self) -> Option<usize> {
        match *self {
            Self::Disconnected { peer }
            | Self::TimedOut { peer, .. }
            | Self::Malformed { peer, .. }
            | Self::NotFinite { peer } => Some(peer),
            Self::Overflow { .. }
            | Self::StaleMasks { .. }
            | Self::Unmasked { .. }
            | Self::Transport(_) => None,
        }
    }
}

/// An edge from an agent of this process to an agent elsewhere, with one message each way.
#[derive(Debug)]
#[non_exhaustive]
pub struct Link {
    /// The agent hosted here.
    pub local: usize,
    /// Its neighbour.
    pub remote: usize,
    /// What to deliver. It may be empty.
    pub outgoing: Vec<u8>,
    /// Where to put the neighbour's message, in place of the previous one.
    pub incoming: Vec<u8>,
}

/// Carries messages over the edges that leave this process. It never reads them.
///
/// ```
/// use bilevel::network::{Link, NetworkError, Transport};
/// use bilevel::{Graph, Network, Topology};
///
/// /// The way to neighbours that have all gone.
/// struct Cut;
///
/// impl Transport for Cut {
///     fn exchange(&mut self, links: &mut [Link]) -> Result<(), NetworkError> {
///         Err(NetworkError::Disconnected { peer: links[0].remote })
///     }
/// }
///
/// let path = Graph::from_topology(&Topology::Path, 4, 0)?;
/// let mut network = Network::with_transport(path, 0..2, Cut)?;
/// let error = network.agree(vec![1, 1], |sum, more| *sum += more).unwrap_err();
/// assert_eq!(error.peer(), Some(2));
/// # Ok::<(), bilevel::Error>(())
/// ```
pub trait Transport: Send {
    /// Sends every link's `outgoing` and fills its `incoming`.
    ///
    /// All processes make the same sequence of calls, each time with the same links, sorted by
    /// `local` and then `remote`. Every wait must have a deadline.
    fn exchange(&mut self, links: &mut [Link]) -> Result<(), NetworkError>;
}
