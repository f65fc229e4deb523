//! The processes of an MPI job, each of which hosts a block of agents.

use std::ops::Range;
use std::time::{Duration, Instant};

use bilevel::network::{Link, NetworkError, Transport};
use bilevel::{Graph, Network};
use mpi::environment::{Threading, Universe};
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, Destination, MatchedReceiveVec, Source};

/// Where launchers say how many processes they have started.
const SIZE_VARIABLES: [&str; 3] = ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"];
/// A wait spins for this long, which covers a round, and then frees the core.
const SPIN: Duration = Duration::from_millis(50);
const NAP: Duration = Duration::from_micros(200);

/// A cluster that cannot be used, or a process that does not answer.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the messages document the variants")]
pub enum ClusterError {
    #[error("MPI has been started before in this process")]
    StartedBefore,
    #[error("this MPI lets only the main thread call it")]
    NoThreads,
    #[error(
        "{variable} says that {size} processes were started, but MPI sees only this one; use the mpirun of the MPI that bilevel was built with"
    )]
    ForeignLauncher { variable: &'static str, size: usize },
    #[error("{ranks} ranks need at least as many agents, but there are {agents}")]
    TooFewAgents { ranks: usize, agents: usize },
    #[error("a message of {bytes} bytes is past the limit of {}", i32::MAX)]
    TooLarge { bytes: usize },
    #[error("rank {rank} did not answer within {timeout:?}")]
    TimedOut { rank: usize, timeout: Duration },
}

/// This process's part in an MPI job. Create it, and drop it, on the main thread.
///
/// ```no_run
/// use std::time::Duration;
///
/// use bilevel::{Graph, Topology};
/// use bilevel_net::Cluster;
///
/// let cluster = Cluster::join(Duration::from_secs(600), |error| eprintln!("{error}"))?;
/// let mut network = cluster.network(Graph::from_topology(&Topology::Ring, 7, 0)?)?;
/// let ones = vec![1; network.hosted().len()];
/// assert_eq!(network.agree(ones, |sum, more| *sum += more)?, 7);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Cluster {
    post: Post,
    rank: usize,
    ranks: usize,
    _universe: Universe,
}

impl Cluster {
    /// Starts MPI. It cannot take a message back, so when a wait outlasts `timeout`, `report` is told
    /// and the whole job ends with status 1.
    pub fn join(timeout: Duration, report: fn(&ClusterError)) -> Result<Self, ClusterError> {
        let (universe, threading) = mpi::initialize_with_threading(Threading::Serialized)
            .ok_or(ClusterError::StartedBefore)?;
        if threading < Threading::Serialized {
            return Err(ClusterError::NoThreads);
        }
        let [rank, ranks] =
            [universe.world().rank(), universe.world().size()].map(|number| number as usize);
        let promised = |variable| Some((variable, std::env::var(variable).ok()?.parse().ok()?));
        if let (1, Some((variable, size @ 2..))) =
            (ranks, SIZE_VARIABLES.into_iter().find_map(promised))
        {
            return Err(ClusterError::ForeignLauncher { variable, size });
        }
        Ok(Self { post: Post { timeout, report }, rank, ranks, _universe: universe })
    }

    /// This process's number, from 0.
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// The number of processes.
    pub fn ranks(&self) -> usize {
        self.ranks
    }

    /// The network that hosts this rank's agents. Blocks follow the ids, and differ by at most one.
    pub fn network(&self, graph: Graph) -> Result<Network, ClusterError> {
        let (ranks, agents) = (self.ranks, graph.agents());
        let too_few = ClusterError::TooFewAgents { ranks, agents };
        if ranks > agents {
            return Err(too_few);
        }
        let blocks = Blocks { ranks, agents };
        Network::with_transport(graph, blocks.of(self.rank), Ranks { post: self.post, blocks })
            .map_err(|_| too_few)
    }

    /// On rank 0 every rank's bytes in order, and elsewhere none. All must make this call together.
    pub fn gather(&self, bytes: Vec<u8>) -> Result<Vec<Vec<u8>>, ClusterError> {
        if self.rank > 0 {
            return self.post.exchange(&[(0, &bytes)], []);
        }
        let others = self.post.exchange(&[], 1..self.ranks)?;
        Ok([bytes].into_iter().chain(others).collect())
    }

    /// Ends all processes of the job with this exit status.
    pub fn abort(&self, status: u8) -> ! {
        SimpleCommunicator::world().abort(status.into())
    }
}

#[derive(Clone, Copy)]
struct Blocks {
    ranks: usize,
    agents: usize,
}

impl Blocks {
    fn of(self, rank: usize) -> Range<usize> {
        let start = |rank: usize| (rank * self.agents).div_ceil(self.ranks);
        start(rank)..start(rank + 1)
    }

    fn host(self, agent: usize) -> usize {
        agent * self.ranks / self.agents
    }
}

struct Ranks {
    post: Post,
    blocks: Blocks,
}

impl Transport for Ranks {
    fn exchange(&mut self, links: &mut [Link]) -> Result<(), NetworkError> {
        // MPI keeps the order between two ranks, and links are sent in order of their senders.
        let mut order: Vec<usize> = (0..links.len()).collect();
        order.sort_unstable_by_key(|&at| (links[at].remote, links[at].local));
        let host = |link: &Link| self.blocks.host(link.remote);
        let outgoing: Vec<_> = links.iter().map(|link| (host(link), &link.outgoing[..])).collect();
        let incoming = self.post.exchange(&outgoing, order.iter().map(|&at| host(&links[at])));
        let incoming = incoming.map_err(|cause| NetworkError::Transport(cause.into()))?;
        order.into_iter().zip(incoming).for_each(|(at, message)| links[at].incoming = message);
        Ok(())
    }
}

/// Messages between ranks, under a deadline.
#[derive(Clone, Copy)]
struct Post {
    timeout: Duration,
    report: fn(&ClusterError),
}

impl Post {
    /// Sends each message to its rank, and meanwhile receives one from each of `sources` in turn.
    fn exchange(
        self,
        outgoing: &[(usize, &[u8])],
        sources: impl IntoIterator<Item = usize>,
    ) -> Result<Vec<Vec<u8>>, ClusterError> {
        let mut lengths = outgoing.iter().map(|(_, message)| message.len());
        if let Some(bytes) = lengths.find(|&bytes| bytes > i32::MAX as usize) {
            return Err(ClusterError::TooLarge { bytes });
        }
        let world = SimpleCommunicator::world();
        let process = |rank: usize| world.process_at_rank(rank as i32);
        Ok(mpi::request::scope(|scope| {
            let send = |&(rank, bytes)| (rank, Some(process(rank).immediate_send(scope, bytes)));
            let sends: Vec<_> = outgoing.iter().map(send).collect();
            let receive = |rank| {
                self.wait(rank, || process(rank).immediate_matched_probe()).matched_receive_vec().0
            };
            let incoming = sources.into_iter().map(receive).collect();
            for (rank, mut pending) in sends {
                self.wait(rank, || {
                    pending = pending.take().and_then(|request| request.test().err());
                    pending.is_none().then_some(())
                });
            }
            incoming
        }))
    }

    fn wait<T>(self, rank: usize, mut poll: impl FnMut() -> Option<T>) -> T {
        let started = Instant::now();
        loop {
            match (poll(), started.elapsed()) {
                (Some(value), _) => return value,
                (None, waited) if waited > self.timeout => {
                    (self.report)(&ClusterError::TimedOut { rank, timeout: self.timeout });
                    SimpleCommunicator::world().abort(1)
                }
                (None, waited) if waited > SPIN => std::thread::sleep(NAP),
                (None, _) => std::thread::yield_now(),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Blocks;

    #[test]
    fn every_agent_is_in_the_block_of_its_host() {
        for (ranks, agents) in
            (1..20).flat_map(|ranks| (ranks..40).map(move |agents| (ranks, agents)))
        {
            let blocks = Blocks { ranks, agents };
            assert!((0..ranks).flat_map(|rank| blocks.of(rank)).eq(0..agents));
            assert!((0..ranks).all(|rank| blocks.of(rank).len() >= agents / ranks));
            assert!((0..agents).all(|agent| blocks.of(blocks.host(agent)).contains(&agent)));
        }
    }
}
