//! What ends a site's part in a run, and what it only logs.

use std::fmt;
use std::io;
use std::net::SocketAddr;
use std::time::Duration;

pub(super) const HUNG_UP: &str = "it has hung up";

/// A site that cannot start, or cannot go on.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the messages document the variants")]
pub enum SiteError {
    #[error(
        "{name:?} cannot name a site: use at most 63 letters, digits, - and _, starting with a letter and not ending with -"
    )]
    BadName { name: String },
    #[error("no site is named {name:?}; the sites are {}", names.join(", "))]
    UnknownName { name: String, names: Vec<String> },
    #[error("two sites have the {what} {value}")]
    Duplicate { what: &'static str, value: String },
    #[error("there are {sites} sites, but the graph has {agents} agents")]
    SiteCount { sites: usize, agents: usize },
    #[error("the address of {site} should be HOST:PORT, but is {address:?}")]
    BadAddress { site: String, address: String },
    #[error("the certificate of {site} cannot be used: {reason}")]
    BadCertificate { site: String, reason: String },
    #[error("the key cannot be used for {site}: {reason}")]
    BadKey { site: String, reason: String },
    #[error(
        "{}the federation has no relay",
        between.as_ref().map_or(String::new(), |[one, other]| format!("neither {one} nor its neighbour {other} has an address, and "))
    )]
    NoRelay { between: Option<[String; 2]> },
    #[error(
        "the keys for masks that have come as those of {site} are not signed by it for this federation"
    )]
    ForgedKeys { site: String },
    #[error("the system gives no random numbers for keys")]
    NoRandomness,
    /// A masked sum has failed, as all sites have seen.
    #[error("{0}")]
    Sum(bilevel::network::NetworkError),
    #[error("cannot listen on {address}: {cause}")]
    Listen { address: String, cause: io::Error },
    #[error("{site} is running already, as {witness} shows; this second copy is turned away")]
    SecondCopy { site: String, witness: String },
    #[error("{key} is {own} at {site}, but {other} at {peer}")]
    Unequal { key: String, site: String, own: String, peer: String, other: String },
    #[error("{peer} has been silent for {timeout:?}{}", after_colon(trouble))]
    Silent { peer: String, timeout: Duration, trouble: Option<String> },
    #[error("{peer} is alive, but has sent no message for {timeout:?}")]
    Busy { peer: String, timeout: Duration },
    #[error("a message of {peer} has {bytes} bytes, which is past the limit of {limit}")]
    TooLarge { peer: String, bytes: u64, limit: usize },
    #[error("refused a message from {peer}: {reason}")]
    BadMessage { peer: String, reason: String },
    #[error("{peer} has finished its run, but this site has not")]
    Left { peer: String },
    #[error("interrupted while waiting for {peer}")]
    Interrupted { peer: String },
    /// Another site has given up, for this reason.
    #[error("{reason}")]
    Stopped { reason: String },
    /// The run has to be set up again, from a new [`Site::network`](super::Site::network).
    #[error("a site has restarted")]
    Restarted,
}

impl SiteError {
    /// Whether the caller's settings or files are at fault, and not something that happened later.
    pub fn is_bad_input(&self) -> bool {
        matches!(
            self,
            Self::BadName { .. }
                | Self::UnknownName { .. }
                | Self::Duplicate { .. }
                | Self::SiteCount { .. }
                | Self::BadAddress { .. }
                | Self::BadCertificate { .. }
                | Self::BadKey { .. }
                | Self::NoRelay { .. }
                | Self::SecondCopy { .. }
                | Self::Unequal { .. }
        )
    }
}

/// Something for a site's log. It may hold text from other sites and from strangers.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the messages document the variants")]
pub enum Event {
    Listening { address: SocketAddr },
    Linked { peer: String },
    Lost { peer: String, cause: String },
    Waiting { peer: String, waited: Duration, trouble: Option<String> },
    Refused { from: String, reason: String },
    Restarted { peer: String },
    Joined { sites: [String; 2] },
}

impl fmt::Display for Event {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Listening { address } => write!(formatter, "listening on {address}"),
            Self::Linked { peer } => write!(formatter, "linked to {peer}"),
            Self::Lost { peer, cause } => write!(formatter, "lost the link to {peer}: {cause}"),
            Self::Waiting { peer, waited, trouble } => {
                let (seconds, trouble) = (waited.as_secs(), after_colon(trouble));
                write!(formatter, "waiting for {peer}, {seconds} s so far{trouble}")
            }
            Self::Refused { from, reason } => write!(formatter, "refused {from}: {reason}"),
            Self::Joined { sites: [one, other] } => write!(formatter, "joined {one} and {other}"),
            Self::Restarted { peer } => write!(formatter, "{peer} has restarted"),
        }
    }
}

fn after_colon(text: &Option<String>) -> String {
    text.as_ref().map_or(String::new(), |text| format!(": {text}"))
}

/// The innermost cause, since each layer of a connection wraps it in words that say less.
pub(super) fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    let root = std::iter::successors(Some(error), |cause| cause.source()).last().unwrap_or(error);
    let text = root
        .downcast_ref::<tonic::Status>()
        .map_or_else(|| root.to_string(), |status| status.message().to_owned());
    if text.contains("close_notify") { HUNG_UP.to_owned() } else { text }
}
