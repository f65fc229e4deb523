//! Federations on loopback, a relay that can be cut, and a neighbour that sends what it is told.

use std::io;
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use bilevel::{Graph, Network};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;

use crate::site::state::Shared;
use crate::site::wire::{Body, Frame, Hello};
use crate::site::{Credentials, Event, Federation, Member, Site, SiteError, dial};

pub(super) const NAMES: [&str; 5] = ["ash", "birch", "cedar", "elm", "fir"];

pub(super) struct Bench {
    pub(super) federation: Federation,
    pub(super) keys: Vec<String>,
    listeners: Vec<TcpListener>,
    log: Arc<Mutex<Vec<String>>>,
}

impl Bench {
    pub(super) fn new(topology: &str, sites: usize) -> Self {
        let listeners: Vec<_> =
            (0..sites).map(|_| TcpListener::bind("127.0.0.1:0").unwrap()).collect();
        let member = |(name, listener): (&str, &TcpListener)| {
            let Credentials { key, certificate } = Credentials::generate(name).unwrap();
            (Member::new(name, listener.local_addr().unwrap().to_string(), certificate), key)
        };
        let (members, keys) = NAMES.into_iter().zip(&listeners).map(member).unzip();
        let graph = Graph::from_topology(&topology.parse().unwrap(), sites, 0).unwrap();
        let mut federation = Federation::new(members, graph);
        federation.timeout = Duration::from_secs(60);
        Self { federation, keys, listeners, log: Arc::default() }
    }

    pub(super) fn start(&self, agent: usize) -> Site {
        self.start_with(agent, |_| ())
    }

    /// A site whose view of the federation differs from the others'.
    pub(super) fn start_with(&self, agent: usize, change: impl FnOnce(&mut Federation)) -> Site {
        let mut federation = self.federation.clone();
        change(&mut federation);
        self.start_as(agent, federation, &self.keys[agent])
    }

    pub(super) fn start_as(&self, agent: usize, federation: Federation, key: &str) -> Site {
        let (name, listener) = (NAMES[agent], self.listeners[agent].try_clone().unwrap());
        match federation.members[agent].address.is_empty() {
            true => Site::start_dialling(federation, name, key, self.logger(name)),
            false => Site::start(federation, name, key, listener, self.logger(name)),
        }
        .unwrap()
    }

    pub(super) fn logger(&self, name: &'static str) -> impl Fn(Event) + use<> {
        let log = Arc::clone(&self.log);
        move |event| log.lock().unwrap().push(format!("{name}: {event}"))
    }

    /// Waits until a line of the sites' logs has all these parts.
    #[track_caller]
    pub(super) fn logs(&self, parts: &[&str]) {
        let started = Instant::now();
        let has_all = |line: &String| parts.iter().all(|part| line.contains(part));
        while !self.log.lock().unwrap().iter().any(has_all) {
            assert!(started.elapsed().as_secs() < 30, "no {parts:?} in {:#?}", self.log);
            thread::sleep(Duration::from_millis(5));
        }
    }

    /// Dials site 0 with `agent`'s key, and sends a hello and these frames. The link stays up while
    /// the result is kept.
    pub(super) fn forge(
        &self,
        agent: usize,
        change: impl FnOnce(&mut Hello),
        bodies: Vec<Body>,
    ) -> impl Sized {
        let shared =
            Shared::new(self.federation.clone(), NAMES[agent], &self.keys[agent], Box::new(drop))
                .unwrap();
        let mut hello = shared.hello.clone();
        change(&mut hello);
        let (sender, frames) = mpsc::channel(bodies.len() + 1);
        for body in [Body::Hello(hello)].into_iter().chain(bodies) {
            sender.try_send(Frame { epoch: 0, body: Some(body) }).unwrap();
        }
        let (keep, dropped) = tokio::sync::oneshot::channel::<()>();
        thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            runtime.unwrap().block_on(async {
                let first = &shared.federation.members[0];
                let _link = dial::call(&shared, first, None, ReceiverStream::new(frames)).await;
                drop((dropped.await, sender));
            })
        });
        keep
    }
}

/// Does `work` at a site on a thread of its own, and leaves if that succeeds.
pub(super) fn at<T: Send + 'static>(
    site: Site,
    work: impl FnOnce(Network) -> bilevel::Result<T> + Send + 'static,
) -> thread::JoinHandle<Result<T, SiteError>> {
    thread::spawn(move || match work(site.network()) {
        Ok(result) => {
            site.leave();
            Ok(result)
        }
        Err(bilevel::Error::Network(error)) => Err(site.explain(error)),
        Err(other) => panic!("{other}"),
    })
}

/// The sum of 1, 2, ... over the sites.
pub(super) fn sum(mut network: Network) -> bilevel::Result<usize> {
    Ok(network.agree(vec![network.hosted().end], |sum, more| *sum += more)?)
}

/// An address that relays to `target`, and cuts each connection after this many bytes one way.
pub(super) fn flaky_relay(target: String, bytes: u64) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    relay(listener, target, bytes);
    address
}

pub(super) fn relay(listener: TcpListener, target: String, bytes: u64) {
    thread::spawn(move || {
        for caller in listener.incoming().map(Result::unwrap) {
            let Ok(callee) = TcpStream::connect(&target) else { return };
            for (from, to) in [(&caller, &callee), (&callee, &caller)] {
                let [from, mut to] = [from, to].map(|stream| stream.try_clone().unwrap());
                to.set_nodelay(true).unwrap();
                thread::spawn(move || {
                    drop(io::copy(&mut io::Read::take(&from, bytes), &mut to));
                    drop([from.shutdown(Shutdown::Both), to.shutdown(Shutdown::Both)]);
                });
            }
        }
    });
}
