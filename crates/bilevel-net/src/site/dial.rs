//! Reaching a neighbour. Of two neighbours one dials, and the other [listens](super::listen).

use std::future::ready;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};
use tokio_rustls::client::TlsStream;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::ReceiverStream;
use tonic::client::Grpc;
use tonic::codegen::http::uri::PathAndQuery;
use tonic::transport::Endpoint;
use tonic::{Request, Streaming};
use tonic_prost::ProstCodec;

use super::connection::{Connection, greeting, read_hello};
use super::error::{HUNG_UP, root_cause};
use super::federation::uri;
use super::state::Shared;
use super::wire::{Body, Frame, HTTP_FRAME_BYTES, MAX_FRAME_BYTES, METHOD, WINDOW_BYTES};
use super::{Event, Member, copies, relay};

pub(super) const FIRST_PAUSE: Duration = Duration::from_millis(20);

type Failure = Box<dyn std::error::Error + Send + Sync>;

/// Dials again whenever the connection fails, until the neighbour has left.
pub(super) async fn keep_linked(shared: Arc<Shared>, agent: usize) {
    let mut pause = FIRST_PAUSE;
    while shared.lock().peers.get(&agent).is_some_and(|peer| !peer.has_left) {
        match link(&shared, agent).await {
            Ok(()) => pause = FIRST_PAUSE,
            Err(cause) if copies::is_rejection(&*cause) => {
                return copies::give_way(&shared, format!("its link to {}", shared.name(agent)));
            }
            Err(cause) => note_trouble(&shared, agent, &*cause),
        }
        sleep(pause).await;
        pause = (2 * pause).min(2 * shared.federation.pulse());
    }
}

async fn link(shared: &Shared, agent: usize) -> Result<(), Failure> {
    let is_relayed = shared.federation.is_relayed(shared.agent, agent);
    let joined = if is_relayed { Some(relay::meet(shared, agent).await?) } else { None };
    let (outgoing, frames) = greeting(shared);
    let call = call(shared, &shared.federation.members[agent], joined, ReceiverStream::new(frames));
    let mut incoming =
        timeout(shared.federation.link_timeout(), call).await.map_err(|_| "no answer")??;
    let hello = read_hello(shared, agent, &mut incoming).await?;
    Connection::new(shared, agent, hello).serve(incoming, outgoing).await;
    Ok(())
}

/// A site that dials no neighbour would meet none that knows of the first copy. But that one answers
/// at their address, unless it leads here.
pub(super) async fn look_at_own_address(shared: Arc<Shared>, listening: SocketAddr) {
    let this_site = &shared.federation.members[shared.agent];
    if this_site.address.is_empty() || this_site.address == listening.to_string() {
        return;
    }
    let (_outgoing, frames) = greeting(&shared);
    let call = call(&shared, this_site, None, ReceiverStream::new(frames));
    if let Ok(Err(cause)) = timeout(shared.federation.link_timeout(), call).await
        && copies::is_rejection(&*cause)
    {
        copies::give_way(&shared, format!("a call to {}", this_site.address));
    }
}

/// Calls the member's address, or over a stream that the relay has `joined` to it.
pub(super) async fn call(
    shared: &Shared,
    member: &Member,
    mut joined: Option<TlsStream<TcpStream>>,
    frames: ReceiverStream<Frame>,
) -> Result<Streaming<Frame>, Failure> {
    let uri =
        if joined.is_some() { format!("https://{}", member.name).parse()? } else { uri(member)? };
    let endpoint = Endpoint::from(uri)
        .tls_config(shared.trust.client(member))?
        .tcp_nodelay(true)
        .initial_stream_window_size(WINDOW_BYTES)
        .initial_connection_window_size(WINDOW_BYTES)
        .max_frame_size(HTTP_FRAME_BYTES);
    let channel = if joined.is_some() {
        let once = move |_| ready(joined.take().map(TokioIo::new).ok_or(HUNG_UP));
        endpoint.connect_with_connector(tower::service_fn(once)).await?
    } else {
        endpoint.connect().await?
    };
    let mut client = Grpc::new(channel).max_decoding_message_size(MAX_FRAME_BYTES);
    client.ready().await?;
    // The age is that at sending, since the call may have waited long for its connection.
    let started = shared.started;
    let frames = frames.map(move |mut frame| {
        if let Some(Body::Hello(hello)) = &mut frame.body {
            hello.age_in_microseconds = started.elapsed().as_micros() as u64;
        }
        frame
    });
    let path = PathAndQuery::from_static(METHOD);
    Ok(client.streaming(Request::new(frames), path, ProstCodec::default()).await?.into_inner())
}

pub(super) fn note_trouble(
    shared: &Shared,
    agent: usize,
    error: &(dyn std::error::Error + 'static),
) {
    let Member { name, address, .. } = &shared.federation.members[agent];
    let cause = root_cause(error);
    // The layers between pass on only the words of an error of TLS.
    let is_impostor = cause.starts_with("invalid peer certificate");
    let reason = match cause {
        _ if is_impostor => format!("its certificate is not that of {name}"),
        _ if cause.starts_with("received fatal alert") => {
            format!("it does not accept the certificate of {}", shared.hello.site)
        }
        other => other,
    };
    let trouble =
        Some(if address.is_empty() { reason.clone() } else { format!("{address}: {reason}") });
    let mut state = shared.lock();
    if let Some(peer) = state.peers.get_mut(&agent).filter(|peer| peer.trouble != trouble) {
        peer.trouble = trouble;
        if is_impostor {
            (shared.log)(Event::Refused {
                from: if address.is_empty() { "the relay".to_owned() } else { address.clone() },
                reason,
            });
        }
    }
}
