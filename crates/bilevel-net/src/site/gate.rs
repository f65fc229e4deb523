//! Admitting callers by their certificates, for a site and for a relay alike.

use std::collections::{BTreeMap, VecDeque};
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

use super::Event;
use super::credentials::Trust;

/// Beyond this many, the oldest handshake is given up. So strangers can use up neither the open
/// files nor the neighbours' turn.
const MOST_HANDSHAKES: usize = 128;
/// After a failure to accept, as when the open files have run out.
const PAUSE: Duration = Duration::from_millis(250);
/// One host is logged once in this time for each reason, and so are only this many in all.
const QUIET_TIME: Duration = Duration::from_secs(60);
const MOST_LOGGED: usize = 100;
const UNKNOWN: &str = "its certificate is not in the federation";

/// Starts `greet` for each caller.
pub(super) async fn accept<F>(listener: TcpListener, greet: impl Fn(TcpStream, SocketAddr) -> F)
where
    F: Future<Output = ()> + Send + 'static,
{
    let mut handshakes = VecDeque::<JoinHandle<()>>::new();
    loop {
        let Ok((socket, from)) = listener.accept().await else {
            sleep(PAUSE).await;
            continue;
        };
        // A socket that cannot be set so has failed, which its handshake will show.
        drop(socket.set_nodelay(true));
        handshakes.retain(|handshake| !handshake.is_finished());
        if handshakes.len() >= MOST_HANDSHAKES {
            handshakes.drain(..1).for_each(|oldest| oldest.abort());
        }
        handshakes.push_back(tokio::spawn(greet(socket, from)));
        // An aborted handshake closes its socket only once the others get a turn.
        tokio::task::yield_now().await;
    }
}

/// The stream, and whose certificate the caller has.
pub(super) async fn shake_hands<S: AsyncRead + AsyncWrite + Unpin>(
    trust: &Trust,
    socket: S,
    patience: Duration,
) -> Result<(TlsStream<S>, usize), String> {
    let handshake = timeout(patience, TlsAcceptor::from(Arc::clone(&trust.server)).accept(socket));
    let stream = handshake.await.map_err(|_| "it did not finish the handshake")?.map_err(
        |cause| match cause.get_ref().and_then(|inner| inner.downcast_ref()) {
            Some(rustls::Error::InvalidCertificate(_)) => UNKNOWN.to_owned(),
            _ => format!("the handshake failed: {cause}"),
        },
    )?;
    let chain = stream.get_ref().1.peer_certificates();
    let holder = chain.and_then(|chain| trust.holder(chain.first()?)).ok_or(UNKNOWN)?;
    Ok((stream, holder))
}

/// The refusals that have been logged of late.
#[derive(Default)]
pub(super) struct Refusals(Mutex<BTreeMap<(IpAddr, String), Instant>>);

impl Refusals {
    /// What to log of another, if anything.
    pub(super) fn news(&self, from: SocketAddr, reason: String) -> Option<Event> {
        let mut logged = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        logged.retain(|_, when| when.elapsed() < QUIET_TIME);
        let key = (from.ip(), reason.clone());
        (logged.len() < MOST_LOGGED && !logged.contains_key(&key)).then(|| {
            logged.insert(key, Instant::now());
            Event::Refused { from: from.to_string(), reason }
        })
    }
}
