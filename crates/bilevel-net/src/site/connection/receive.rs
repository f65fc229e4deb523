//! What a connection makes of the frames that arrive.

use std::convert::Infallible;
use std::time::Instant;

use tonic::Streaming;

use super::{Connection, next, shortened};
use crate::site::SiteError;
use crate::site::state::{IN_FLIGHT, Peer, State};
use crate::site::wire::{Body, Farewell, Frame, Piece};

/// A message of which some pieces have come.
#[derive(Default)]
struct Partial {
    /// Its epoch, number and length.
    of: [u64; 3],
    bytes: Vec<u8>,
}

impl Connection<'_> {
    pub(super) async fn read(&self, incoming: &mut Streaming<Frame>) -> Result<Infallible, String> {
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
