//! One agent per thread, joined only by channels along the graph's edges.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::time::Duration;

use super::{Layout, Link, Network, NetworkError, Transport};
use crate::graph::Graph;

/// The way to one neighbour, and the way back.
type End = (Sender<Vec<u8>>, Receiver<Vec<u8>>);

struct Channels {
    ends: HashMap<usize, End>,
    deadline: Duration,
}

impl Transport for Channels {
    fn exchange(&mut self, links: &mut [Link]) -> Result<(), NetworkError> {
        for link in links.iter_mut() {
            // The buffer that came in last time is the next to go out, so none is allocated.
            let spare = std::mem::take(&mut link.incoming);
            let message = std::mem::replace(&mut link.outgoing, spare);
            let peer = link.remote;
            self.ends[&peer].0.send(message).map_err(|_| NetworkError::Disconnected { peer })?;
        }
        for link in links {
            let (peer, deadline) = (link.remote, self.deadline);
            link.incoming =
                self.ends[&peer].1.recv_timeout(deadline).map_err(|error| match error {
                    RecvTimeoutError::Timeout => NetworkError::TimedOut { peer, deadline },
                    RecvTimeoutError::Disconnected => NetworkError::Disconnected { peer },
                })?;
        }
        Ok(())
    }
}

impl Network {
    /// One network for each agent, to be moved to a thread of its own. No wait for a neighbour
    /// lasts longer than `deadline`.
    pub fn per_thread(graph: Graph, deadline: Duration) -> Vec<Self> {
        let mut ends: Vec<HashMap<_, _>> = (0..graph.agents()).map(|_| HashMap::new()).collect();
        for (from, to) in graph.edges() {
            let (there, back) = (channel(), channel());
            ends[from].insert(to, (there.0, back.1));
            ends[to].insert(from, (back.0, there.1));
        }
        let layout = Layout::new(graph);
        let network = |(agent, ends)| {
            let transport = Box::new(Channels { ends, deadline });
            Self::assemble(Arc::clone(&layout), agent..agent + 1, Some(transport))
        };
        ends.into_iter().enumerate().map(network).collect()
    }
}
