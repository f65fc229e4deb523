//! The side of a site that the run calls: it posts messages, and waits for the neighbours'.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use bilevel::network::{Link, NetworkError, Transport};
use prost::bytes::Bytes;

use super::state::{Peer, Shared, State};
use super::{Event, SiteError};

/// A wait is logged after this long, and again each time that it has grown threefold.
const FIRST_NOTICE: Duration = Duration::from_secs(2);
/// A neighbour that is there is not mentioned before it has taken this long.
const SLOW: Duration = Duration::from_secs(15);
/// Once a site is told to stop, it waits this long for a message, so that all can stop in step.
const STOPPING_TIME: Duration = Duration::from_secs(20);

pub(super) struct Exchange {
    pub(super) shared: Arc<Shared>,
    pub(super) stop: Arc<AtomicBool>,
    /// That of its messages. Until one has come in, it can still follow a change.
    pub(super) epoch: Option<u64>,
}

impl Transport for Exchange {
    fn exchange(&mut self, links: &mut [Link]) -> Result<(), NetworkError> {
        self.swap_messages(links).map_err(|error| {
            if !matches!(error, SiteError::Restarted) {
                self.shared.announce(&mut self.shared.lock(), &error);
            }
            NetworkError::Transport(error.into())
        })
    }
}

impl Exchange {
    fn swap_messages(&mut self, links: &mut [Link]) -> Result<(), SiteError> {
        let (shared, limit) = (&*self.shared, self.shared.federation.max_message_bytes);
        let mut lengths = links.iter().map(|link| link.outgoing.len());
        if let Some(bytes) = lengths.find(|&bytes| bytes > limit) {
            let peer = shared.name(shared.agent);
            return Err(SiteError::TooLarge { peer, bytes: bytes as u64, limit });
        }
        let messages: Vec<_> = links.iter_mut().map(take_outgoing).collect();
        let (started, mut notice, mut posted_in) = (Instant::now(), FIRST_NOTICE, None);
        let mut state = shared.lock();
        loop {
            if self.epoch.is_some_and(|epoch| epoch != state.epoch) {
                return Err(SiteError::Restarted);
            }
            if posted_in.replace(state.epoch) != Some(state.epoch) {
                // Links and peers are both in order of id.
                for (peer, message) in state.peers.values_mut().zip(&messages) {
                    peer.mail.post(message.clone());
                }
                shared.work.send_replace(());
            }
            if state.peers.values().all(|peer| !peer.mail.inbox.is_empty()) {
                break;
            }
            self.check(&mut state, started.elapsed())?;
            if started.elapsed() > notice {
                notice *= 3;
                let is_notable = |peer: &Peer| !peer.is_linked || started.elapsed() > SLOW;
                for (&agent, peer) in awaited(&state).filter(|(_, peer)| is_notable(peer)) {
                    let (waited, trouble) = (started.elapsed(), peer.trouble.clone());
                    (shared.log)(Event::Waiting { peer: shared.name(agent), waited, trouble });
                }
            }
            state = shared.wait(state, shared.federation.pulse());
        }
        self.epoch = Some(state.epoch);
        for (link, peer) in links.iter_mut().zip(state.peers.values_mut()) {
            link.incoming = peer.mail.inbox.pop_front().unwrap_or_default();
        }
        Ok(())
    }

    /// Whether there is any reason not to wait on.
    fn check(&self, state: &mut State, waited: Duration) -> Result<(), SiteError> {
        state.failure.take().map_or(Ok(()), Err)?;
        let (timeout, busy_timeout) =
            (self.shared.federation.timeout, self.shared.federation.busy_timeout);
        let is_stopped = self.stop.load(Ordering::Relaxed);
        awaited(state).try_for_each(|(&agent, neighbour): (_, &Peer)| {
            let peer = self.shared.name(agent);
            if neighbour.has_left {
                Err(SiteError::Left { peer })
            } else if neighbour.heard.elapsed() > timeout {
                Err(SiteError::Silent { peer, timeout, trouble: neighbour.trouble.clone() })
            } else if waited > busy_timeout && neighbour.heard.elapsed() < waited {
                Err(SiteError::Busy { peer, timeout: busy_timeout })
            } else if is_stopped && (!neighbour.is_linked || waited > STOPPING_TIME) {
                Err(SiteError::Interrupted { peer })
            } else {
                Ok(())
            }
        })
    }
}

/// The buffer that came in last time is the next to go out.
fn take_outgoing(link: &mut Link) -> Bytes {
    let spare = std::mem::take(&mut link.incoming);
    std::mem::replace(&mut link.outgoing, spare).into()
}

fn awaited(state: &State) -> impl Iterator<Item = (&usize, &Peer)> {
    state.peers.iter().filter(|(_, peer)| peer.mail.inbox.is_empty())
}
