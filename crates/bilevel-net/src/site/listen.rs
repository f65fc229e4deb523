//! Taking calls. Only a neighbour or the site itself, known by its certificate, gets past the handshake.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::task::{Context, Poll};

use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio::time::sleep;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::ReceiverStream;
use tonic::body::Body;
use tonic::codegen::{BoxFuture, BoxStream, Service, http};
use tonic::server::{Grpc, StreamingService};
use tonic::transport::Server;
use tonic::{Request, Response, Status, Streaming};
use tonic_prost::ProstCodec;

use super::caller::{Admitted, Caller, Stream};
use super::connection::{Connection, greeting, read_hello};
use super::gate::{self, Refusals};
use super::state::Shared;
use super::wire::{Frame, HTTP_FRAME_BYTES, MAX_FRAME_BYTES, METHOD, WINDOW_BYTES};
use super::{copies, dial, relay};

#[derive(Clone)]
struct Door {
    shared: Arc<Shared>,
    refusals: Arc<Refusals>,
    admitted: mpsc::Sender<Admitted>,
}

pub(super) async fn serve(shared: Arc<Shared>, listener: Option<TcpListener>) {
    let (admitted, connections) = mpsc::channel(1);
    let door = Door { shared: Arc::clone(&shared), refusals: Arc::default(), admitted };
    let (federation, agent) = (&shared.federation, shared.agent);
    if let Some(listener) = listener {
        let door = door.clone();
        tokio::spawn(gate::accept(listener, move |socket, from| door.clone().greet(socket, from)));
    }
    let comes_by_relay =
        |&other: &usize| federation.is_relayed(agent, other) && federation.dials(other, agent);
    for neighbour in federation.graph.neighbours(agent).filter(comes_by_relay) {
        tokio::spawn(door.clone().wait_at_relay(neighbour));
    }
    let patience = federation.link_timeout();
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
    /// One call is always waiting there, so that the neighbour can dial again at any time.
    async fn wait_at_relay(self, agent: usize) {
        let (shared, mut pause) = (&*self.shared, dial::FIRST_PAUSE);
        loop {
            let joined = relay::meet(shared, agent).await;
            match joined.and_then(|stream| Ok((stream.get_ref().0.peer_addr()?, stream))) {
                Ok((from, stream)) => {
                    self.clone().greet(stream, from).await;
                    pause = dial::FIRST_PAUSE;
                }
                Err(cause) => dial::note_trouble(shared, agent, &cause),
            }
            sleep(pause).await;
            pause = (2 * pause).min(2 * shared.federation.pulse());
        }
    }

    async fn greet(self, socket: impl Stream + Unpin + 'static, from: SocketAddr) {
        let Shared { trust, federation, .. } = &*self.shared;
        let shaken = gate::shake_hands(trust, socket, federation.link_timeout()).await;
        match shaken.and_then(|(stream, agent)| Ok((stream, self.neighbour(agent)?))) {
            Ok((stream, agent)) => {
                let (caller, stream) = (Caller { agent, from }, Box::pin(stream));
                drop(self.admitted.send(Admitted { caller, stream }).await);
            }
            Err(reason) => self.refuse(from, reason),
        }
    }

    fn neighbour(&self, agent: usize) -> Result<usize, String> {
        // A site calls its own address, to see whether it is running there already.
        if agent == self.shared.agent || self.shared.lock().peers.contains_key(&agent) {
            return Ok(agent);
        }
        let name = self.shared.federation.members.get(agent).map_or("the relay", |site| &site.name);
        Err(format!("its certificate is that of {name}, which is no neighbour"))
    }

    fn refuse(&self, from: SocketAddr, reason: String) {
        self.refusals.news(from, reason).into_iter().for_each(&self.shared.log);
    }

    async fn answer(
        self,
        request: Request<Streaming<Frame>>,
    ) -> Result<Response<BoxStream<Frame>>, Status> {
        let caller = request.extensions().get().copied();
        let Caller { agent, from } = caller.ok_or_else(|| Status::unauthenticated("no caller"))?;
        let mut incoming = request.into_inner();
        let refuse = |reason: String| {
            self.refuse(from, reason.clone());
            Status::permission_denied(reason)
        };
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
