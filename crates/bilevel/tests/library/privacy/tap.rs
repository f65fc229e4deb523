//! Sites on threads, with every message overheard.

use std::collections::HashMap;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};

use bilevel::data::{Allow, DataSettings, Policy, Source};
use bilevel::network::{Ledger, Link, Masking, NetworkError, Sent, Transport};
use bilevel::problem::{LinearModel, Regularization, RegularizationSettings};
use bilevel::{Graph, Network, Outcome, Run, RunSettings};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::support::graph;

#[derive(Clone)]
pub(super) struct Message {
    pub(super) sent: Sent,
    pub(super) bytes: Vec<u8>,
}

impl Message {
    /// What follows the first word, as it would be read if it were not masked.
    pub(super) fn numbers(&self) -> Vec<f64> {
        self.bytes[8..].as_chunks().0.iter().copied().map(f64::from_le_bytes).collect()
    }
}

type End = (Sender<Vec<u8>>, Receiver<Vec<u8>>);

struct Tap {
    ends: HashMap<usize, End>,
    ledger: Ledger,
    counted: HashMap<Sent, [u64; 2]>,
    heard: Arc<Mutex<Vec<Message>>>,
}

impl Transport for Tap {
    /// It also holds the ledger to the messages, byte for byte.
    fn exchange(&mut self, links: &mut [Link]) -> Result<(), NetworkError> {
        let entries = self.ledger.entries();
        for link in links.iter() {
            let is_new = |(sent, counts): &&(Sent, _)| {
                sent.to == link.remote && self.counted.get(sent) != Some(counts)
            };
            let (sent, counts) = entries.iter().find(is_new).unwrap().clone();
            let [messages, bytes] = self.counted.insert(sent.clone(), counts).unwrap_or_default();
            assert_eq!(counts, [messages + 1, bytes + link.outgoing.len() as u64]);
            self.heard.lock().unwrap().push(Message { sent, bytes: link.outgoing.clone() });
            drop(self.ends[&link.remote].0.send(link.outgoing.clone()));
        }
        for Link { remote, incoming, .. } in links {
            *incoming = self.ends[remote]
                .1
                .recv()
                .map_err(|_| NetworkError::Disconnected { peer: *remote })?;
        }
        Ok(())
    }
}

/// Each agent's result and messages. Any masks are made from the seed.
pub(super) fn overheard<T: Send>(
    graph: &Graph,
    masks: Option<u64>,
    work: impl Fn(Network) -> T + Sync,
) -> Vec<(T, Vec<Message>)> {
    let (agents, work) = (graph.agents(), &work);
    let mut ends: Vec<HashMap<_, End>> = (0..agents).map(|_| HashMap::new()).collect();
    for (one, other) in graph.edges() {
        let (there, back) = (channel(), channel());
        ends[one].insert(other, (there.0, back.1));
        ends[other].insert(one, (back.0, there.1));
    }
    std::thread::scope(|scope| {
        let start = |(agent, ends): (usize, _)| {
            let (ledger, heard) = (Ledger::default(), Arc::default());
            let tap = Tap {
                ends,
                ledger: ledger.clone(),
                counted: HashMap::new(),
                heard: Arc::clone(&heard),
            };
            let mut network =
                Network::with_transport(graph.clone(), agent..agent + 1, tap).unwrap();
            network.record_in(ledger);
            if let Some(seed) = masks {
                let pair = |other: usize| (agent.min(other) * agents + agent.max(other)) as u64;
                let secret = |other| ChaCha8Rng::seed_from_u64(seed << 32 | pair(other)).random();
                network.mask((0..agents).map(secret).collect()).unwrap();
            }
            scope.spawn(move || (work(network), heard.lock().unwrap().clone()))
        };
        let threads: Vec<_> = ends.into_iter().enumerate().map(start).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Guards {
    Off,
    /// As under a federation file of version 1.
    OfNames,
    MasksAlone,
    All,
}

impl Guards {
    fn policy(self) -> Option<Policy> {
        let mut policy = Policy::default();
        if self != Self::All {
            (policy.min_rows, policy.min_count) = (1, 1);
            policy.allowed.push(if self == Self::OfNames {
                Allow::WarnOnly
            } else {
                Allow::SmallTotals
            });
        }
        (self != Self::Off).then_some(policy)
    }
}

pub(super) struct Learned {
    pub(super) model: LinearModel,
    pub(super) outcome: Outcome,
    pub(super) notices: Vec<String>,
}

pub(super) struct Site {
    pub(super) result: Result<Learned, String>,
    pub(super) messages: Vec<Message>,
}

impl Site {
    pub(super) fn first(&self, kind: &str, masking: Masking) -> Option<&Message> {
        self.messages
            .iter()
            .find(|message| message.sent.kind == kind && message.sent.masking == masking)
    }
}

#[derive(Default)]
pub(super) struct Study {
    pub(super) files: Vec<String>,
    pub(super) data: DataSettings,
    pub(super) settings: RegularizationSettings,
}

impl Study {
    pub(super) fn of(files: impl IntoIterator<Item = String>) -> Self {
        Self { files: files.into_iter().collect(), ..Self::default() }
    }

    /// The sites lie on a path, so the first sends nothing but its own.
    pub(super) fn run(&self, guards: Guards) -> Vec<Site> {
        let (folder, mut data) = (tempfile::tempdir().unwrap(), self.data.clone());
        let paths = self.files.iter().enumerate().map(|(site, text)| {
            let path = folder.path().join(format!("{site}.csv"));
            std::fs::write(&path, text).unwrap();
            path.into()
        });
        (data.source, data.policy) = (Source::Files(paths.collect()), guards.policy());
        let learn = |mut network: Network| -> bilevel::Result<Learned> {
            let (shards, notices) = data.deal_with_notices(0, &mut network)?;
            let mut problem = Regularization::new(shards, &self.settings, &mut network)?;
            let outcome =
                Run::new(&mut problem, network, &"newton".parse()?, &RunSettings::default())?
                    .advance_to(2_000)?;
            let model = LinearModel::new(problem.linear().schema().clone(), outcome.y.clone())?;
            Ok(Learned {
                model,
                outcome,
                notices: notices.iter().map(ToString::to_string).collect(),
            })
        };
        let masks =
            matches!(guards, Guards::MasksAlone | Guards::All).then(|| self.files[0].len() as u64);
        let sites = overheard(&graph("path", self.files.len()), masks, learn).into_iter();
        sites
            .map(|(result, messages)| Site {
                result: result.map_err(|error| error.to_string()),
                messages,
            })
            .collect()
    }
}

pub(super) type Row = (usize, usize, [f64; 2], bool);

/// Three sites of 150 rows. `line` gets the site, the row, two measurements and an outcome.
pub(super) fn files(
    header: impl Fn(usize) -> &'static str,
    line: impl Fn(Row) -> String,
) -> Vec<String> {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    let file = |site: usize| {
        let row = |row: usize| {
            let [a, b, noise] = [(); 3].map(|()| rng.random_range(-1.0..1.0));
            line((site, row, [a, b], a - b / 2.0 > noise)) + "\n"
        };
        header(site).to_owned() + &(0..150).map(row).collect::<String>()
    };
    (0..3).map(file).collect()
}
