//! Taking calls. Only a neighbour or the site itself, known by its certificate, gets past the handshake.

use std::collections::{BTreeMap, VecDeque};
use std::convert::Infallible;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use rustls::pki_types::CertificateDer;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::ReceiverStream;
use tonic::body::Body;
use tonic::codegen::{BoxFuture, BoxStream, Service, http};
use tonic::server::{Grpc, StreamingService};
use tonic::transport::Server;
use tonic::{Request, Response, Status, Streaming};
use tonic_prost::ProstCodec;

use super::connection::{Connection, greeting, read_hello};
use super::state::Shared;
use super::wire::{Frame, HTTP_FRAME_BYTES, MAX_FRAME_BYTES, METHOD, WINDOW_BYTES};
use super::{Event, copies};

/// Beyond this many, the oldest handshake is given up. So strangers can use up neither the open
/// files nor the neighbours' turn.
const MOST_HANDSHAKES: usize = 128;
/// One host is logged once in this time for each reason, and so are only this many in all.
const QUIET_TIME: Duration = Duration::from_secs(60);
const MOST_LOGGED: usize = 100;
const UNKNOWN: &str = "its certificate is not in the federation";

#[derive(Clone)]
struct Door {
    shared: Arc<Shared>,
    logged: Arc<Mutex<BTreeMap<(IpAddr, String), Instant>>>,
}

pub(super) async fn serve(shared: Arc<Shared>, listener: TcpListener) {
    let (admitted, connections) = mpsc::channel(1);
    let door = Door { shared: Arc::clone(&shared), logged: Arc::default() };
    let patience = shared.federation.link_timeout();
    tokio::spawn(door.clone().accept(listener, admitted));
    let server = Server::builder()
        .initial_stream_window_size(WINDOW_BYTES)
        .initial_connection_window_size(WINDOW_BYTES)
        .max_frame_size(HTTP_FRAME_BYTES)
        .http2_keepalive_interval(Some(patience))
        .http2_keepalive_timeout(Some(4 * patience));
    // It would end only with its connections, which never run out.
    let _ = server
        .serve_with_incoming(door, ReceiverStream::new(connections).map(io::Result::Ok))
        .await;
}

impl Door {
    async fn accept(self, listener: TcpListener, admitted: mpsc::Sender<TlsStream<TcpStream>>) {
        let mut handshakes = VecDeque::<JoinHandle<()>>::new();
        loop {
            let Ok((socket, from)) = listener.accept().await else {
                sleep(self.shared.federation.pulse()).await;
                continue;
            };
            handshakes.retain(|handshake| !handshake.is_finished());
            if handshakes.len() >= MOST_HANDSHAKES {
                handshakes.drain(..1).for_each(|oldest| oldest.abort());
            }
            let (door, admitted) = (self.clone(), admitted.clone());
            handshakes.push_back(tokio::spawn(async move {
                match door.shake_hands(socket).await {
                    Ok(stream) => drop(admitted.send(stream).await),
                    Err(reason) => door.refuse(from, reason),
                }
            }));
            // An aborted handshake closes its socket only once the others get a turn.
            tokio::task::yield_now().await;
        }
    }

    async fn shake_hands(&self, socket: TcpStream) -> Result<TlsStream<TcpStream>, String> {
        socket.set_nodelay(true).map_err(|cause| cause.to_string())?;
        let handshake = TlsAcceptor::from(Arc::clone(&self.shared.trust.server)).accept(socket);
        let stream = timeout(self.shared.federation.link_timeout(), handshake).await;
        let stream =
            stream.map_err(|_| "it did not finish the handshake")?.map_err(|cause| match cause
                .get_ref()
                .and_then(|inner| inner.downcast_ref())
            {
                Some(rustls::Error::InvalidCertificate(_)) => UNKNOWN.to_owned(),
                _ => format!("the handshake failed: {cause}"),
            })?;
        self.neighbour(stream.get_ref().1.peer_certificates())?;
        Ok(stream)
    }

    fn neighbour(&self, chain: Option<&[CertificateDer<'_>]>) -> Result<usize, String> {
        let agent =
            chain.and_then(|chain| self.shared.trust.holder(chain.first()?)).ok_or(UNKNOWN)?;
        // A site calls its own address, to see whether it is running there already.
        if agent == self.shared.agent || self.shared.lock().peers.contains_key(&agent) {
            Ok(agent)
        } else {
            let name = self.shared.name(agent);
            Err(format!("its certificate is that of {name}, which is no neighbour"))
        }
    }

    fn refuse(&self, from: SocketAddr, reason: String) {
        let mut logged = self.logged.lock().unwrap_or_else(PoisonError::into_inner);
        logged.retain(|_, when| when.elapsed() < QUIET_TIME);
        let key = (from.ip(), reason.clone());
        if logged.len() < MOST_LOGGED && !logged.contains_key(&key) {
            logged.insert(key, Instant::now());
            (self.shared.log)(Event::Refused { from: from.to_string(), reason });
        }
    }

    async fn answer(
        self,
        request: Request<Streaming<Frame>>,
    ) -> Result<Response<BoxStream<Frame>>, Status> {
        let (chain, from, mut incoming) =
            (request.peer_certs(), request.remote_addr(), request.into_inner());
        let refuse = |reason: String| {
            from.into_iter().for_each(|from| self.refuse(from, reason.clone()));
            Status::permission_denied(reason)
        };
        let agent = self.neighbour(chain.as_deref().map(Vec::as_slice)).map_err(refuse)?;
        let hello = read_hello(&self.shared, agent, &mut incoming).await.map_err(refuse)?;
        if copies::is_second(&self.shared, agent, &hello).await {
            let reason = format!("it is a second copy of {}", self.shared.name(agent));
            return Err(copies::rejection(refuse(reason).message()));
        } else if agent == self.shared.agent || self.shared.lock().is_turned_away {
            return Err(Status::unavailable("this process takes no such call"));
        }
        let (outgoing, frames) = greeting(&self.shared);
        tokio::spawn(async move {
            Connection::new(&self.shared, agent, hello).serve(incoming, outgoing).await
        });
        Ok(Response::new(Box::pin(ReceiverStream::new(frames).map(Ok))))
    }
}

impl StreamingService<Frame> for Door {
    type Response = Frame;
    type ResponseStream = BoxStream<Frame>;
    type Future = BoxFuture<Response<BoxStream<Frame>>, Status>;

    fn call(&mut self, request: Request<Streaming<Frame>>) -> Self::Future {
        Box::pin(self.clone().answer(request))
    }
}

impl Service<http::Request<Body>> for Door {
    type Response = http::Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<Self::Response, Infallible>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: http::Request<Body>) -> Self::Future {
        let door = self.clone();
        Box::pin(async move {
            if request.uri().path() != METHOD {
                return Ok(
                    Status::unimplemented(format!("the only method is {METHOD}")).into_http()
                );
            }
            let mut service =
                Grpc::new(ProstCodec::default()).max_decoding_message_size(MAX_FRAME_BYTES);
            Ok(service.streaming(door, request).await)
        })
    }
}
