//! Joining two neighbours of which neither can be called.
//!
//! Each dials the relay over mutual TLS and names the other. The relay answers once both are there,
//! and from then on passes on bytes. Within those the sites run the TLS of a direct link.

mod meet;

use std::collections::{HashMap, VecDeque};
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_rustls::server::TlsStream;

pub(super) use meet::meet;

use super::credentials::Trust;
use super::gate::{self, Refusals};
use super::talker::Talker;
use super::{Event, Federation, SiteError};

/// A site opens with this, then the length of its partner's name in one byte, and then that name.
const VERSION: u8 = 1;
/// A site waits no longer for its partner, and then dials again.
const LONGEST_WAIT: Duration = Duration::from_secs(60);
/// A pair has one stream, but for a moment after a cut. Beyond so many, the oldest is closed.
const MOST_STREAMS_OF_A_PAIR: usize = 4;
const BUFFER_BYTES: usize = 128 << 10;

/// The relay's one byte.
#[derive(Clone, Copy)]
enum Answer {
    Joined,
    OtherVersion,
    NoNeighbour,
    Absent,
}

type Stream = TlsStream<TcpStream>;

/// The process that sites without an address meet through. It keeps nothing but open streams, so
/// it may be restarted at any time. It serves until it is dropped.
pub struct Relay {
    _talker: Talker,
}

struct Exchange {
    federation: Federation,
    trust: Trust,
    log: Box<dyn Fn(Event) + Send + Sync>,
    refusals: Refusals,
    pairs: Mutex<HashMap<[usize; 2], Pair>>,
}

#[derive(Default)]
struct Pair {
    /// The site that has come first, and where to hand it the other's stream.
    waiting: Option<(usize, oneshot::Sender<Stream>)>,
    tasks: VecDeque<JoinHandle<()>>,
}

impl Relay {
    /// Takes calls on `listener`. `key` is that of [`Federation::relay`], as PEM. `log` must be quick.
    pub fn start(
        federation: Federation,
        key: &str,
        listener: std::net::TcpListener,
        log: impl Fn(Event) + Send + Sync + 'static,
    ) -> Result<Self, SiteError> {
        federation.check()?;
        let relay = federation.relay.clone().ok_or(SiteError::NoRelay { between: None })?;
        let trust = Trust::new(&federation, federation.members.len(), key)?;
        let (refusals, pairs) = Default::default();
        let exchange =
            Arc::new(Exchange { federation, trust, log: Box::new(log), refusals, pairs });
        let talker = Talker::start(Some(listener), |runtime, listening| {
            let Some((listener, address)) = listening else { return };
            (exchange.log)(Event::Listening { address });
            runtime.spawn(gate::accept(listener, move |socket, from| {
                Arc::clone(&exchange).greet(socket, from)
            }));
        });
        Ok(Self {
            _talker: talker.map_err(|cause| SiteError::Listen { address: relay.address, cause })?,
        })
    }
}

impl Exchange {
    async fn greet(self: Arc<Self>, socket: TcpStream, from: SocketAddr) {
        match self.admit(socket).await {
            Ok((stream, sites)) => self.pair_up(stream, sites),
            Err(reason) => self.refusals.news(from, reason).into_iter().for_each(&self.log),
        }
    }

    /// The stream, with its site and the one that it asks for.
    async fn admit(&self, socket: TcpStream) -> Result<(Stream, [usize; 2]), String> {
        let (Federation { members, graph, .. }, patience) =
            (&self.federation, self.federation.link_timeout());
        let (mut stream, site) = gate::shake_hands(&self.trust, socket, patience).await?;
        let name = &members.get(site).ok_or("its certificate is that of the relay")?.name;
        let request = timeout(patience, read_request(&mut stream)).await.ok().and_then(Result::ok);
        let (answer, reason) = match request
            .ok_or_else(|| format!("{name} has asked for nobody"))?
        {
            Some(wanted) => {
                match graph.neighbours(site).find(|&other| members[other].name.as_bytes() == wanted)
                {
                    Some(partner) => return Ok((stream, [site, partner])),
                    None => (
                        Answer::NoNeighbour,
                        format!("{name} has asked for a site that is no neighbour of it"),
                    ),
                }
            }
            None => {
                (Answer::OtherVersion, format!("{name} speaks another protocol than this relay"))
            }
        };
        drop(tell(&mut stream, answer).await);
        Err(reason)
    }

    fn pairs(&self) -> MutexGuard<'_, HashMap<[usize; 2], Pair>> {
        self.pairs.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn pair_up(self: Arc<Self>, mut stream: Stream, [site, partner]: [usize; 2]) {
        let (ends, mut pairs) = ([site.min(partner), site.max(partner)], self.pairs());
        let pair = pairs.entry(ends).or_default();
        // A site's later call takes the place of its earlier one.
        if let Some((_, first)) = pair.waiting.take().filter(|(first, _)| *first == partner) {
            let Err(unwanted) = first.send(stream) else { return };
            stream = unwanted;
        }
        let (sender, second) = oneshot::channel();
        pair.waiting = Some((site, sender));
        pair.tasks.retain(|task| !task.is_finished());
        if pair.tasks.len() >= MOST_STREAMS_OF_A_PAIR {
            pair.tasks.drain(..1).for_each(|oldest| oldest.abort());
        }
        pair.tasks.push_back(tokio::spawn(Arc::clone(&self).join(stream, second, ends)));
    }

    async fn join(
        self: Arc<Self>,
        mut first: Stream,
        second: oneshot::Receiver<Stream>,
        ends: [usize; 2],
    ) {
        // A site that waits sends nothing, so whatever comes is the end of its call.
        let came = tokio::select! { came = timeout(LONGEST_WAIT, second) => came, _ = first.read_u8() => return };
        let Ok(Ok(mut second)) = came else { return drop(tell(&mut first, Answer::Absent).await) };
        if tell(&mut first, Answer::Joined)
            .await
            .and(tell(&mut second, Answer::Joined).await)
            .is_ok()
        {
            (self.log)(Event::Joined {
                sites: ends.map(|agent| self.federation.members[agent].name.clone()),
            });
            drop(
                tokio::io::copy_bidirectional_with_sizes(
                    &mut first,
                    &mut second,
                    BUFFER_BYTES,
                    BUFFER_BYTES,
                )
                .await,
            );
        }
    }
}

/// The partner's name, or `None` under another version.
async fn read_request(stream: &mut Stream) -> std::io::Result<Option<Vec<u8>>> {
    if stream.read_u8().await? != VERSION {
        return Ok(None);
    }
    let mut name = vec![0; stream.read_u8().await?.into()];
    stream.read_exact(&mut name).await?;
    Ok(Some(name))
}

async fn tell(stream: &mut Stream, answer: Answer) -> std::io::Result<()> {
    stream.write_u8(answer as u8).await?;
    stream.flush().await
}
