//! One connection to a neighbour, whichever of the two has dialled.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use tokio::sync::mpsc;
use tokio::time::timeout;
use tonic::Streaming;

use super::error::root_cause;
use super::state::{IN_FLIGHT, Peer, Shared, State};
use super::wire::{Body, Farewell, Frame, Hello, PIECE_BYTES, PROTOCOL, Piece};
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

/// The first frame from the holder of `agent`'s certificate, or why it is refused.
pub(super) async fn read_hello(
    shared: &Shared,
    agent: usize,
    incoming: &mut Streaming<Frame>,
) -> Result<(u64, Hello), String> {
    let name = shared.name(agent);
    match next(incoming, shared.federation.link_timeout()).await? {
        Frame { epoch, body: Some(Body::Hello(hello)) } if hello.site == name => Ok((epoch, hello)),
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
        Ok(Ok(None)) => Err("it has hung up".to_owned()),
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

/// How far a connection has got with the messages of one epoch.
#[derive(Default)]
struct Cursor {
    epoch: u64,
    number: u64,
    offset: usize,
    has_said_farewell: bool,
}

/// A message of which some pieces have come.
#[derive(Default)]
struct Partial {
    /// Its epoch, number and length.
    of: [u64; 3],
    bytes: Vec<u8>,
}

impl<'a> Connection<'a> {
    /// Takes the place of any earlier connection to that neighbour.
    pub(super) fn new(shared: &'a Shared, agent: usize, (epoch, hello): (u64, Hello)) -> Self {
        let mut connection = Self { shared, agent, number: 0 };
        let mut state = shared.lock();
        let mut has_restarted = false;
        if let Some(peer) = state.peers.get_mut(&agent) {
            has_restarted = peer.life.replace(hello.life).is_some_and(|life| life != hello.life);
            peer.connection += 1;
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
        let own = &self.shared.hello;
        let unequal = |key: &str, values: [Option<&String>; 2]| {
            let [value, other] =
                values.map(|own| own.map_or("not set".to_owned(), |own| shortened(own)));
            let (site, peer) = (own.site.clone(), hello.site.clone());
            Err(SiteError::Unequal { key: shortened(key), site, own: value, peer, other })
        };
        if hello.protocol != PROTOCOL {
            let versions = [PROTOCOL, hello.protocol].map(|own| own.to_string());
            return unequal("the protocol version", versions.each_ref().map(Some));
        }
        let values = |key| [own.terms.get(key), hello.terms.get(key)];
        match own
            .terms
            .keys()
            .chain(hello.terms.keys())
            .find(|&key| values(key)[0] != values(key)[1])
        {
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

    async fn write(&self, outgoing: mpsc::Sender<Frame>) {
        let (mut work, mut cursor) = (self.shared.work.subscribe(), Cursor::default());
        let mut is_quiet = true;
        loop {
            let frame = {
                let mut state = self.shared.lock();
                let (epoch, is_news) = (state.epoch, cursor.epoch != state.epoch);
                if self
                    .peer(&mut state)
                    .is_none_or(|peer| peer.has_left && cursor.has_said_farewell)
                {
                    return;
                }
                let body = self.next_body(&mut state, &mut cursor);
                (body.is_some() || is_news || is_quiet).then_some(Frame { epoch, body })
            };
            is_quiet = frame.is_none()
                && timeout(self.shared.federation.pulse(), work.changed()).await.is_err();
            if let Some(frame) = frame
                && outgoing.send(frame).await.is_err()
            {
                return;
            }
        }
    }

    /// A new connection starts with the oldest message that is kept, and the neighbour skips what it has.
    fn next_body(&self, state: &mut State, cursor: &mut Cursor) -> Option<Body> {
        if cursor.epoch != state.epoch {
            *cursor = Cursor { epoch: state.epoch, ..Cursor::default() };
        }
        let mail = &self.peer(state)?.mail;
        let oldest = mail.sent - mail.outbox.len() as u64;
        // A message that is no longer kept has arrived, though perhaps by an earlier connection.
        if cursor.number < oldest {
            (cursor.number, cursor.offset) = (oldest, 0);
        }
        let Some(message) = mail.outbox.get((cursor.number - oldest) as usize) else {
            let farewell = state.farewell.clone().filter(|_| !cursor.has_said_farewell)?;
            cursor.has_said_farewell = true;
            return Some(Body::Farewell(farewell));
        };
        let end = message.len().min(cursor.offset + PIECE_BYTES);
        let piece = Piece {
            number: cursor.number,
            length: message.len() as u64,
            bytes: message.slice(cursor.offset..end),
        };
        (cursor.number, cursor.offset) =
            if end == message.len() { (cursor.number + 1, 0) } else { (cursor.number, end) };
        Some(Body::Piece(piece))
    }

    async fn read(&self, incoming: &mut Streaming<Frame>) -> Result<Infallible, String> {
        let mut partial = Partial::default();
        loop {
            let frame = next(incoming, self.shared.federation.link_timeout()).await?;
            let mut state = self.shared.lock();
            self.peer(&mut state).ok_or("it has dialled again")?.heard = Instant::now();
            if let Err(error) = self.take(&mut state, frame, &mut partial) {
                self.fail(&mut state, error);
            }
        }
    }

    fn take(
        &self,
        state: &mut State,
        Frame { epoch, body }: Frame,
        partial: &mut Partial,
    ) -> Result<(), SiteError> {
        if epoch > state.epoch {
            state.begin_epoch(epoch);
            self.shared.wake_all();
        }
        let is_wanted = epoch == state.epoch && state.farewell.is_none();
        match (body, self.peer(state)) {
            (Some(Body::Piece(piece)), Some(peer)) if is_wanted => {
                self.assemble(peer, epoch, piece, partial)?;
                if state.peers.values().all(|peer| !peer.mail.inbox.is_empty()) {
                    self.shared.news.notify_all();
                }
                Ok(())
            }
            (Some(Body::Farewell(Farewell { failure })), Some(peer)) => {
                peer.has_left = true;
                self.shared.wake_all();
                failure
                    .map_or(Ok(()), |reason| Err(SiteError::Stopped { reason: shortened(&reason) }))
            }
            _ => Ok(()),
        }
    }

    fn assemble(
        &self,
        peer: &mut Peer,
        epoch: u64,
        piece: Piece,
        partial: &mut Partial,
    ) -> Result<(), SiteError> {
        let (Piece { number, length, bytes }, mail) = (piece, &mut peer.mail);
        let (name, limit) =
            (|| self.shared.name(self.agent), self.shared.federation.max_message_bytes);
        let bad = |reason| Err(SiteError::BadMessage { peer: name(), reason });
        if number < mail.received {
            return Ok(());
        } else if number > mail.received || mail.inbox.len() >= IN_FLIGHT {
            return bad(format!("number {number} is out of turn"));
        } else if length > limit as u64 {
            return Err(SiteError::TooLarge { peer: name(), bytes: length, limit });
        }
        if partial.of != [epoch, number, length] {
            *partial =
                Partial { of: [epoch, number, length], bytes: Vec::with_capacity(length as usize) };
        }
        partial.bytes.extend_from_slice(&bytes);
        match partial.bytes.len() as u64 {
            arrived if arrived > length => {
                return bad(format!("it is longer than its {length} bytes"));
            }
            arrived if arrived == length => {
                mail.inbox.push_back(std::mem::take(partial).bytes);
                mail.received += 1;
            }
            _ => {}
        }
        Ok(())
    }
}
