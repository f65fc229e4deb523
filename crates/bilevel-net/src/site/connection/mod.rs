//! One connection to a neighbour, whichever of the two has dialled.

mod receive;
mod send;

use std::time::{Duration, Instant};

use bilevel::network::Masking;
use prost::Message;
use tokio::sync::mpsc;
use tokio::time::timeout;
use tonic::Streaming;

use super::error::{HUNG_UP, root_cause};
use super::state::{Peer, Shared, State};
use super::wire::{Body, Frame, Hello, PROTOCOL};
use super::{Event, SiteError};

/// The frames that wait for the socket.
const QUEUED_FRAMES: usize = 2;
const MOST_REASON_CHARACTERS: usize = 1_000;

/// The frames to send on a new connection, of which the first is the hello.
pub(super) fn greeting(shared: &Shared) -> (mpsc::Sender<Frame>, mpsc::Receiver<Frame>) {
    let (sender, frames) = mpsc::channel(QUEUED_FRAMES);
    let hello = Frame { epoch: shared.lock().epoch, body: Some(Body::Hello(shared.hello.clone())) };
    // A new channel has room.
    let _ = sender.try_send(hello);
    (sender, frames)
}

/// What a neighbour says first.
pub(super) struct Greeting {
    epoch: u64,
    pub(super) hello: Hello,
    /// When its process started. `None` is earlier than this machine's clock can tell.
    pub(super) born: Option<Instant>,
}

/// The first frame from the holder of `agent`'s certificate, or why it is refused.
pub(super) async fn read_hello(
    shared: &Shared,
    agent: usize,
    incoming: &mut Streaming<Frame>,
) -> Result<Greeting, String> {
    let name = shared.name(agent);
    match next(incoming, shared.federation.link_timeout()).await? {
        Frame { epoch, body: Some(Body::Hello(hello)) } if hello.site == name => {
            let born = Instant::now().checked_sub(Duration::from_micros(hello.age_in_microseconds));
            Ok(Greeting { epoch, hello, born })
        }
        Frame { body: Some(Body::Hello(Hello { site, .. })), .. } => Err(format!(
            "it poses as {:?}, but its certificate is that of {name}",
            shortened(&site)
        )),
        _ => Err(format!("{name} did not begin with a hello")),
    }
}

async fn next(incoming: &mut Streaming<Frame>, patience: Duration) -> Result<Frame, String> {
    match timeout(patience, incoming.message()).await {
        Ok(Ok(Some(frame))) => Ok(frame),
        Ok(Ok(None)) => Err(HUNG_UP.to_owned()),
        Ok(Err(status)) => Err(root_cause(&status)),
        Err(_) => Err(format!("nothing has come for {patience:.1?}")),
    }
}

fn shortened(text: &str) -> String {
    text.chars().take(MOST_REASON_CHARACTERS).collect()
}

pub(super) struct Connection<'a> {
    shared: &'a Shared,
    agent: usize,
    number: u64,
}

impl<'a> Connection<'a> {
    /// Takes the place of any earlier connection to that neighbour.
    pub(super) fn new(
        shared: &'a Shared,
        agent: usize,
        Greeting { epoch, hello, born }: Greeting,
    ) -> Self {
        let mut connection = Self { shared, agent, number: 0 };
        let Hello { protocol, site, terms, .. } = &shared.hello;
        let text = format!("site {site}, protocol {protocol}, terms {terms:?}");
        shared.ledger.record("greeting", agent, Masking::Open, &text, shared.hello.encoded_len());
        let mut state = shared.lock();
        if state.is_turned_away {
            return connection;
        }
        let mut has_restarted = false;
        if let Some(peer) = state.peers.get_mut(&agent) {
            has_restarted = peer.life.replace(hello.life).is_some_and(|life| life != hello.life);
            (peer.born, peer.connection) = (born, peer.connection + 1);
            (peer.is_linked, peer.trouble, peer.heard) = (true, None, Instant::now());
            peer.has_left &= !has_restarted;
            connection.number = peer.connection;
        }
        let peer = shared.name(agent);
        if let Err(unequal) = connection.compare(&hello) {
            connection.fail(&mut state, unequal);
        } else if has_restarted {
            let later = state.epoch.max(epoch).saturating_add(1);
            state.begin_epoch(later);
            (shared.log)(Event::Restarted { peer });
        } else {
            (shared.log)(Event::Linked { peer });
        }
        shared.wake_all();
        connection
    }

    fn compare(&self, hello: &Hello) -> Result<(), SiteError> {
        let ours = &self.shared.hello;
        let unequal = |key: &str, values: [Option<&String>; 2]| {
            let [value, other] =
                values.map(|term| term.map_or("not set".to_owned(), |term| shortened(term)));
            let (site, peer) = (ours.site.clone(), hello.site.clone());
            Err(SiteError::Unequal { key: shortened(key), site, own: value, peer, other })
        };
        if hello.protocol != PROTOCOL {
            let versions = [PROTOCOL, hello.protocol].map(|version| version.to_string());
            return unequal("the protocol version", versions.each_ref().map(Some));
        }
        let values = |key| [ours.terms.get(key), hello.terms.get(key)];
        let mut keys = ours.terms.keys().chain(hello.terms.keys());
        match keys.find(|&key| values(key)[0] != values(key)[1]) {
            Some(key) => unequal(key, values(key)),
            None => Ok(()),
        }
    }

    fn fail(&self, state: &mut State, error: SiteError) {
        if state.farewell.is_none() {
            self.shared.announce(state, &error);
            state.failure = Some(error);
        }
    }

    /// The neighbour, unless a later connection has taken over.
    fn peer<'s>(&self, state: &'s mut State) -> Option<&'s mut Peer> {
        state.peers.get_mut(&self.agent).filter(|peer| peer.connection == self.number)
    }

    /// Sends and receives at once, until the connection breaks or both have said farewell.
    pub(super) async fn serve(self, mut incoming: Streaming<Frame>, outgoing: mpsc::Sender<Frame>) {
        let write = async {
            self.write(outgoing).await;
            // The neighbour hangs up in turn, which shows that it has had everything.
            std::future::pending().await
        };
        let Err(cause) =
            tokio::select! { ended = self.read(&mut incoming) => ended, ended = write => ended };
        let mut state = self.shared.lock();
        let is_over = state.farewell.is_some();
        if let Some(peer) = self.peer(&mut state) {
            (peer.is_linked, peer.trouble) = (false, Some(cause.clone()));
            if !peer.has_left && !is_over {
                (self.shared.log)(Event::Lost { peer: self.shared.name(self.agent), cause });
            }
        }
        self.shared.wake_all();
    }
}
