//! How agents exchange values with their neighbours. It knows nothing of what the values mean.
//!
//! The order of every sum is fixed by the graph alone, so a result does not depend on which process
//! hosts which agents.

mod agree;
mod all_reduce;
mod channels;
mod fault;
mod ledger;
mod masked;
mod remote;
mod round;
mod topic;
mod totals;
mod transport;

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub(crate) use all_reduce::AllReduce;
pub use fault::Divergence;
pub use ledger::{Ledger, Masking, Sent};
pub use topic::Topic;
pub use transport::{Link, NetworkError, Transport};

use crate::graph::{ChangingGraph, Graph, GraphError, SpanningTree};
use crate::stack::Stack;
use fault::{Fault, Pending};
use masked::Masks;
use remote::Remote;

/// The kinds of message in solvers' rounds.
const ITERATES: &str = "iterates";
const SOLVER_SUMS: &str = "the solver's sums";

/// The graph, the agents that this process hosts, and the way to their neighbours.
///
/// ```
/// use bilevel::{Graph, Network, Topology};
///
/// let mut network = Network::local(Graph::from_topology(&Topology::Ring, 4, 0)?);
/// let own_values = vec![1.0, 2.0, 3.0, 4.0];
/// assert_eq!(network.agree(own_values, |sum, more| *sum += more)?, 10.0);
/// # Ok::<(), bilevel::Error>(())
/// ```
pub struct Network {
    layout: Arc<Layout>,
    hosted: Range<usize>,
    remote: Remote,
    masks: Option<Masks>,
    changing: Option<ChangingGraph>,
    /// For each stack of a round, where its mixed rows are built.
    mixed: Vec<Stack>,
    pub(crate) log: Log,
    pending: Option<Pending>,
    /// The earliest round at which anyone has asked all agents to stop.
    halt_at: u64,
}

/// What the solvers' rounds have come to so far.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Log {
    rounds: u64,
    bytes_sent: u64,
    fault: Option<Fault>,
}

/// What all processes know alike.
struct Layout {
    graph: Graph,
    tree: SpanningTree,
}

impl Layout {
    fn new(graph: Graph) -> Arc<Self> {
        Arc::new(Self { tree: SpanningTree::new(&graph), graph })
    }
}

impl Network {
    /// A network whose agents are all hosted by this process.
    pub fn local(graph: Graph) -> Self {
        let hosted = 0..graph.agents();
        Self::assemble(Layout::new(graph), hosted, None)
    }

    /// A network that hosts some agents, and reaches the others through `transport`.
    pub fn with_transport(
        graph: Graph,
        hosted: Range<usize>,
        transport: impl Transport + 'static,
    ) -> Result<Self, GraphError> {
        if hosted.is_empty() {
            return Err(GraphError::AgentCount { agents: 0 });
        }
        if hosted.end > graph.agents() {
            return Err(GraphError::UnknownAgent { agent: hosted.end - 1, agents: graph.agents() });
        }
        Ok(Self::assemble(Layout::new(graph), hosted, Some(Box::new(transport))))
    }

    fn assemble(
        layout: Arc<Layout>,
        hosted: Range<usize>,
        transport: Option<Box<dyn Transport>>,
    ) -> Self {
        let remote = Remote::new(&layout.graph, &hosted, transport);
        let (masks, changing, mixed, log) = Default::default();
        Self {
            layout,
            hosted,
            remote,
            masks,
            changing,
            mixed,
            log,
            pending: None,
            halt_at: u64::MAX,
        }
    }

    /// The whole graph.
    pub fn graph(&self) -> &Graph {
        &self.layout.graph
    }

    /// The ids of the agents that this process hosts.
    pub fn hosted(&self) -> Range<usize> {
        self.hosted.clone()
    }

    /// Records every message that leaves this process from now on.
    pub fn record_in(&mut self, ledger: Ledger) {
        self.remote.ledger = Some(ledger);
    }

    /// Whether this process hosts all agents, so that nothing ever leaves it.
    pub(crate) fn is_local(&self) -> bool {
        self.remote.is_empty()
    }

    /// Makes the weights of solvers' rounds change. Set-up, scoring and masked sums keep the whole
    /// graph.
    pub(crate) fn set_changes(&mut self, changing: Option<ChangingGraph>) {
        self.changing = changing.filter(|_| !self.is_masked());
    }

    /// Readies it for another run. Masks go on where they are, so that none is used twice.
    pub(crate) fn forget_run(&mut self) {
        (self.changing, self.mixed, self.log, self.pending) = Default::default();
        self.halt_at = u64::MAX;
    }

    pub(crate) fn is_fixed(&self) -> bool {
        self.changing.is_none()
    }

    /// The smallest and the second largest eigenvalue of the weights that solvers mix by, if known.
    pub(crate) fn eigenvalues(&self) -> Option<[f64; 2]> {
        let of_graph = || self.graph().spectrum().map(|all| [all.smallest, all.second]);
        if self.is_masked() { Some([0.0; 2]) } else { of_graph() }
    }

    /// The share of the whole graph's mixing that a round does on average, if the graph changes.
    pub(crate) fn mixing_share(&self) -> Option<f64> {
        self.changing.as_ref().map(ChangingGraph::share)
    }

    /// The rounds that one sum takes on the whole graph.
    pub(crate) fn round_trip(&self) -> usize {
        self.layout.tree.round_trip()
    }

    /// The rounds that solvers have made.
    pub(crate) fn rounds(&self) -> u64 {
        self.log.rounds
    }

    /// The bytes of numbers that the hosted agents have sent in those rounds.
    pub(crate) fn bytes_sent(&self) -> u64 {
        self.log.bytes_sent
    }

    /// Asks all agents to stop in one and the same round. The request rides on ordinary messages,
    /// so that round leaves it time to reach every process.
    pub(crate) fn request_halt(&mut self) {
        let delay = if self.is_local() { 0 } else { self.layout.tree.round_trip() };
        self.halt_at = self.halt_at.min(self.log.rounds + delay as u64);
    }

    /// Whether the round for stopping has come. Asking uses the request up.
    pub(crate) fn take_halt(&mut self) -> bool {
        let due = self.log.rounds >= self.halt_at;
        if due {
            self.halt_at = u64::MAX;
        }
        due
    }
}
