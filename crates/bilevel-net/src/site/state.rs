//! What the thread that computes and the thread that talks have in common.

use std::collections::{BTreeMap, VecDeque};
use std::hash::{BuildHasher, RandomState};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use bilevel::network::Ledger;
use prost::bytes::Bytes;
use tokio::sync::watch;

use super::credentials::Trust;
use super::wire::{Farewell, Hello, PROTOCOL};
use super::{Event, Federation, SiteError};

/// Sites move in step: whoever sends message n + 2 has had n + 1, whose sender had n. So two
/// messages are all that may need sending again, or be waiting, and no receipts are needed.
pub(super) const IN_FLIGHT: usize = 2;

pub(super) struct Shared {
    pub(super) federation: Federation,
    pub(super) agent: usize,
    pub(super) hello: Hello,
    pub(super) started: Instant,
    pub(super) trust: Trust,
    pub(super) log: Box<dyn Fn(Event) + Send + Sync>,
    /// In it the relay has the number after the last site.
    pub(super) ledger: Ledger,
    state: Mutex<State>,
    /// Wakes the thread that computes.
    pub(super) news: Condvar,
    /// Wakes the connections.
    pub(super) work: watch::Sender<()>,
}

pub(super) struct State {
    pub(super) epoch: u64,
    pub(super) peers: BTreeMap<usize, Peer>,
    /// Why this site cannot go on, until the thread that computes has been told.
    pub(super) failure: Option<SiteError>,
    pub(super) farewell: Option<Farewell>,
    /// Whether this process has been found to be a second copy of its site. It then says nothing more.
    pub(super) is_turned_away: bool,
}

pub(super) struct Peer {
    pub(super) life: Option<u64>,
    /// When the process of that life started, by this one's clock.
    pub(super) born: Option<Instant>,
    pub(super) heard: Instant,
    /// Counts the connections. Only the latest is listened to.
    pub(super) connection: u64,
    pub(super) is_linked: bool,
    pub(super) has_left: bool,
    /// Why the last attempt to reach it failed.
    pub(super) trouble: Option<String>,
    pub(super) mail: Mail,
}

/// The messages of one epoch, to and from one neighbour.
#[derive(Default)]
pub(super) struct Mail {
    /// The last of the messages sent.
    pub(super) outbox: VecDeque<Bytes>,
    pub(super) sent: u64,
    pub(super) inbox: VecDeque<Vec<u8>>,
    pub(super) received: u64,
}

impl Mail {
    pub(super) fn post(&mut self, message: Bytes) {
        if self.outbox.len() == IN_FLIGHT {
            self.outbox.pop_front();
        }
        self.outbox.push_back(message);
        self.sent += 1;
    }
}

impl Shared {
    pub(super) fn new(
        federation: Federation,
        name: &str,
        key: &str,
        log: Box<dyn Fn(Event) + Send + Sync>,
    ) -> Result<Self, SiteError> {
        let agent = federation.position(name)?;
        let (life, terms) = (RandomState::new().hash_one(name), federation.terms());
        Ok(Self {
            trust: Trust::new(&federation, agent, key)?,
            hello: Hello {
                protocol: PROTOCOL,
                site: name.to_owned(),
                life,
                terms,
                age_in_microseconds: 0,
            },
            started: Instant::now(),
            ledger: Ledger::default(),
            state: Mutex::new(State::new(federation.graph.neighbours(agent))),
            news: Condvar::new(),
            work: watch::Sender::new(()),
            federation,
            agent,
            log,
        })
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn wait<'a>(
        &self,
        state: MutexGuard<'a, State>,
        most: Duration,
    ) -> MutexGuard<'a, State> {
        self.news.wait_timeout(state, most).unwrap_or_else(PoisonError::into_inner).0
    }

    pub(super) fn wake_all(&self) {
        self.news.notify_all();
        self.work.send_replace(());
    }

    pub(super) fn name(&self, agent: usize) -> String {
        self.federation.members[agent].name.clone()
    }

    /// Tells all sites to stop, unless this one has taken its leave already.
    pub(super) fn announce(&self, state: &mut State, error: &SiteError) {
        let failure = match error {
            SiteError::Stopped { reason } => reason.clone(),
            fault => format!("{} has stopped: {fault}", self.hello.site),
        };
        state.farewell.get_or_insert(Farewell { failure: Some(failure) });
        self.wake_all();
    }
}

impl State {
    fn new(neighbours: impl Iterator<Item = usize>) -> Self {
        let peer = || Peer {
            life: None,
            born: None,
            heard: Instant::now(),
            connection: 0,
            is_linked: false,
            has_left: false,
            trouble: None,
            mail: Mail::default(),
        };
        Self {
            epoch: 0,
            peers: neighbours.map(|agent| (agent, peer())).collect(),
            failure: None,
            farewell: None,
            is_turned_away: false,
        }
    }

    pub(super) fn begin_epoch(&mut self, epoch: u64) {
        self.epoch = epoch;
        self.peers.values_mut().for_each(|peer| peer.mail = Mail::default());
    }
}
