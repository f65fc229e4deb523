//! What a connection sends: the kept messages in pieces, signs of life, and a farewell.

use bilevel::network::Masking;
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::Connection;
use crate::site::state::State;
use crate::site::wire::{Body, Frame, PIECE_BYTES, Piece};

/// How far a connection has got with the messages of one epoch.
#[derive(Default)]
struct Cursor {
    epoch: u64,
    number: u64,
    offset: usize,
    has_said_farewell: bool,
}

impl Connection<'_> {
    pub(super) async fn write(&self, outgoing: mpsc::Sender<Frame>) {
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
            let text = farewell.failure.as_deref().unwrap_or_default();
            self.shared.ledger.record("farewell", self.agent, Masking::Open, text, text.len());
            return Some(Body::Farewell(farewell));
        };
        let end = message.len().min(cursor.offset + PIECE_BYTES);
        let bytes = message.slice(cursor.offset..end);
        let piece = Piece { number: cursor.number, length: message.len() as u64, bytes };
        (cursor.number, cursor.offset) =
            if end == message.len() { (cursor.number + 1, 0) } else { (cursor.number, end) };
        Some(Body::Piece(piece))
    }
}
