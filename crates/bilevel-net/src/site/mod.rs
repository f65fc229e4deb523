//! One process for each site, linked to its neighbours alone.
//!
//! The run's thread only posts and collects messages ([`exchange`]). Another thread keeps up a
//! [`connection`] to each neighbour, so a site that is busy is never taken for dead.

mod caller;
mod connection;
mod copies;
mod credentials;
mod dial;
mod error;
mod exchange;
mod federation;
mod gate;
mod listen;
mod relay;
mod secrets;
mod state;
mod talker;
#[cfg(test)]
mod tests;
mod wire;

use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use bilevel::Network;
use bilevel::network::{Ledger, NetworkError};

pub use credentials::Credentials;
pub use error::{Event, SiteError};
pub use federation::{Federation, Member};
pub use relay::Relay;

use exchange::Exchange;
use state::{Peer, Shared};
use talker::Talker;
use wire::Farewell;

/// A site that has failed stays this long for neighbours that are about to link, so that they hear.
const LINGER: Duration = Duration::from_secs(2);

/// This process's part in a [`Federation`]. Dropping it without [`leave`](Self::leave) tells all
/// sites that it has failed, but not why.
///
/// ```
/// use std::net::TcpListener;
///
/// use bilevel::{Graph, Topology};
/// use bilevel_net::{Credentials, Federation, Member, Site};
///
/// let (mut members, mut secrets) = (Vec::new(), Vec::new());
/// for name in ["north", "south"] {
///     let (own, listener) = (Credentials::generate(name)?, TcpListener::bind("127.0.0.1:0")?);
///     members.push(Member::new(name, listener.local_addr()?.to_string(), own.certificate));
///     secrets.push((name, own.key, listener));
/// }
/// let federation = Federation::new(members, Graph::from_topology(&Topology::Ring, 2, 0)?);
///
/// // Each of these would be a process at its own site.
/// let mut threads = Vec::new();
/// for (name, key, listener) in secrets {
///     let site = Site::start(federation.clone(), name, &key, listener, |event| eprintln!("{event}"))?;
///     threads.push(std::thread::spawn(move || {
///         let total = site.network().agree(vec![21], |sum, more| *sum += more);
///         site.leave();
///         total.ok()
///     }));
/// }
/// assert!(threads.into_iter().all(|thread| thread.join().is_ok_and(|total| total == Some(42))));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Site {
    shared: Arc<Shared>,
    stop: Arc<AtomicBool>,
    _talker: Talker,
}

impl Site {
    /// Takes calls on `listener` and dials, but waits for nobody. `key` is PEM. `log` must be quick.
    pub fn start(
        federation: Federation,
        name: &str,
        key: &str,
        listener: TcpListener,
        log: impl Fn(Event) + Send + Sync + 'static,
    ) -> Result<Self, SiteError> {
        Self::begin(Shared::new(federation, name, key, Box::new(log))?, Some(listener))
    }

    /// The same for a site that has no address. It only dials: its neighbours, or the relay.
    pub fn start_dialling(
        federation: Federation,
        name: &str,
        key: &str,
        log: impl Fn(Event) + Send + Sync + 'static,
    ) -> Result<Self, SiteError> {
        Self::begin(Shared::new(federation, name, key, Box::new(log))?, None)
    }

    /// Refuses what [`start`](Self::start) would, and opens no connection.
    pub fn check(federation: Federation, name: &str, key: &str) -> Result<(), SiteError> {
        Shared::new(federation, name, key, Box::new(drop)).map(drop)
    }

    fn begin(shared: Shared, listener: Option<TcpListener>) -> Result<Self, SiteError> {
        let shared = Arc::new(shared);
        let (federation, agent) = (&shared.federation, shared.agent);
        let talker = Talker::start(listener, |runtime, listening| {
            let (listener, address) = listening.unzip();
            runtime.spawn(listen::serve(Arc::clone(&shared), listener));
            for other in
                federation.graph.neighbours(agent).filter(|&other| federation.dials(agent, other))
            {
                runtime.spawn(dial::keep_linked(Arc::clone(&shared), other));
            }
            if let Some(address) = address {
                runtime.spawn(dial::look_at_own_address(Arc::clone(&shared), address));
                (shared.log)(Event::Listening { address });
            }
        });
        let address = federation.members[agent].address.clone();
        let _talker = talker.map_err(|cause| SiteError::Listen { address, cause })?;
        Ok(Self { shared, stop: Arc::default(), _talker })
    }

    /// While this flag is raised, a wait for a neighbour that is away ends in an error.
    pub fn give_up_on(&mut self, flag: Arc<AtomicBool>) {
        self.stop = flag;
    }

    /// The network that hosts this site's agent. Ask for another only after [`SiteError::Restarted`].
    pub fn network(&self) -> Network {
        let (shared, stop) = (Arc::clone(&self.shared), Arc::clone(&self.stop));
        let (graph, agent) = (shared.federation.graph.clone(), shared.agent);
        #[expect(
            clippy::unwrap_used,
            reason = "the agent was checked against the graph at the start"
        )]
        let mut network = Network::with_transport(
            graph,
            agent..agent + 1,
            Exchange { shared, stop, epoch: None },
        )
        .unwrap();
        network.record_in(self.ledger());
        network
    }

    /// Agrees on fresh keys with all other sites, and [masks](Network::mask) its network with them. All
    /// must make this call together.
    pub fn mask(&self, network: &mut Network) -> Result<(), NetworkError> {
        let secrets = secrets::agree(&self.shared, network)?;
        network.mask(secrets).map_err(|cause| NetworkError::Transport(cause.into()))
    }

    /// All that has left this site, but for signs of life and what was sent again after a cut. The relay
    /// has the number after the last site.
    pub fn ledger(&self) -> Ledger {
        self.shared.ledger.clone()
    }

    /// What an error of its network means, by the sites' names. Any but a restart stops all sites.
    pub fn explain(&self, error: NetworkError) -> SiteError {
        let peer = error.peer().filter(|&agent| agent < self.shared.federation.members.len());
        let peer = self.shared.name(peer.unwrap_or(self.shared.agent));
        let reason = match error {
            NetworkError::Transport(cause) => match cause.downcast() {
                Ok(error) => return self.pass_on(*error),
                Err(other) => other.to_string(),
            },
            NetworkError::Malformed { detail, .. } => format!("it is malformed: {detail}"),
            NetworkError::NotFinite { .. } => "it has a number that is not finite".to_owned(),
            NetworkError::Overflow { .. } | NetworkError::StaleMasks { .. } => {
                // All get the same verdict, and need no word that might overtake it.
                self.shared.lock().farewell.get_or_insert(Farewell { failure: None });
                return SiteError::Sum(error);
            }
            other => other.to_string(),
        };
        self.pass_on(SiteError::BadMessage { peer, reason })
    }

    fn pass_on(&self, error: SiteError) -> SiteError {
        if !matches!(error, SiteError::Restarted) {
            self.shared.announce(&mut self.shared.lock(), &error);
        }
        error
    }

    /// Stops all sites, and tells them why. `reason` leaves this site, so it must quote no row.
    pub fn stop_all(self, reason: String) {
        self.shared.lock().farewell.get_or_insert(Farewell { failure: Some(reason) });
    }

    /// Ends a run that all sites have ended together, once the neighbours have their last messages.
    pub fn leave(self) {
        self.shared.lock().farewell.get_or_insert(Farewell { failure: None });
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        let (shared, started) = (&*self.shared, Instant::now());
        let mut state = shared.lock();
        // The cause may quote a row, so it stays here.
        let failure = Some(format!("{} has failed; its own log has the cause", shared.hello.site));
        let has_failed = state.farewell.get_or_insert(Farewell { failure }).failure.is_some();
        shared.wake_all();
        let is_awaited = |peer: &Peer| match (peer.is_linked, peer.has_left) {
            (false, true) => false,
            (false, false) if has_failed => started.elapsed() < LINGER,
            _ => started.elapsed() < shared.federation.link_timeout(),
        };
        while state.peers.values().any(is_awaited) {
            state = shared.wait(state, shared.federation.pulse());
        }
    }
}
