//! A second copy of a site, started by mistake. It is turned away, and the first goes on.
//!
//! A restart looks just like it, but for the first process being gone. So a caller with a new life
//! waits until the link to the earlier one breaks, or shows that that one is still there.

use std::time::Instant;

use tokio::time::sleep;
use tonic::{Code, Status};

use super::SiteError;
use super::connection::Greeting;
use super::state::Shared;

/// What a dead process had sent has all been read after this many pulses.
const PULSES_IN_FLIGHT: u32 = 4;

/// Whether the caller claims a site that an older process is running.
pub(super) async fn is_second(shared: &Shared, agent: usize, caller: &Greeting) -> bool {
    if agent == shared.agent {
        return caller.hello.life != shared.hello.life && caller.born > Some(shared.started);
    }
    let (pulse, patience) = (shared.federation.pulse(), shared.federation.link_timeout());
    let drained = Instant::now() + (PULSES_IN_FLIGHT * pulse).min(patience / 3);
    loop {
        let heard = shared.lock().peers.get(&agent).and_then(|peer| {
            let is_other = peer.life != Some(caller.hello.life) && peer.born <= caller.born;
            (peer.is_linked && !peer.has_left && is_other).then_some(peer.heard)
        });
        match heard {
            None => return false,
            Some(heard) if heard > drained => return true,
            Some(_) => sleep(pulse / 8).await,
        }
    }
}

pub(super) fn rejection(reason: &str) -> Status {
    Status::already_exists(reason)
}

pub(super) fn is_rejection(error: &(dyn std::error::Error + 'static)) -> bool {
    error.downcast_ref::<Status>().is_some_and(|status| status.code() == Code::AlreadyExists)
}

/// Ends this process's part without a farewell, which would stop the real site's neighbours.
pub(super) fn give_way(shared: &Shared, witness: String) {
    let mut state = shared.lock();
    state.is_turned_away = true;
    state.failure = Some(SiteError::SecondCopy { site: shared.hello.site.clone(), witness });
    for peer in state.peers.values_mut() {
        (peer.is_linked, peer.has_left, peer.connection) = (false, true, peer.connection + 1);
    }
    shared.wake_all();
}
