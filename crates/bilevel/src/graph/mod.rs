//! Who talks to whom, and with what weights.

mod error;
mod file;
mod schedule;
mod search;
mod spectrum;
mod topology;
mod tree;

pub use error::GraphError;
pub(crate) use schedule::ChangingGraph;
pub use schedule::Schedule;
pub use spectrum::Spectrum;
pub use topology::Topology;
pub(crate) use tree::SpanningTree;

use crate::limits::{MAX_AGENTS, MAX_EDGES};

/// How far weights may be from symmetric and stochastic: enough for six typed decimals.
const WEIGHT_TOLERANCE: f64 = 1e-5;

/// A connected graph with its mixing matrix W, which is symmetric and doubly stochastic.
///
/// Every constructor checks these properties, so repeated mixing always leads to the mean.
///
/// ```
/// use bilevel::graph::{Graph, Topology};
///
/// let ring = Graph::from_topology(&Topology::Ring, 5, 0)?;
/// assert_eq!(ring.neighbours(0).collect::<Vec<_>>(), [1, 4]);
/// assert_eq!(ring.diameter(), 2);
/// assert!(Graph::from_edges(4, &[(0, 1), (2, 3)]).is_err());
/// # Ok::<(), bilevel::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Graph {
    /// Row i of W as (j, w_ij) in order of j: the neighbours, and the agent itself.
    rows: Vec<Vec<(usize, f64)>>,
}

impl Graph {
    /// The graph with these undirected edges, and Metropolis weights 1 / (1 + larger degree).
    pub fn from_edges(agents: usize, edges: &[(usize, usize)]) -> Result<Self, GraphError> {
        let unweighted: Vec<_> = edges.iter().map(|&(from, to)| (from, to, 1.0)).collect();
        let mut rows = adjacency(agents, &unweighted)?;
        let degrees: Vec<usize> = rows.iter().map(Vec::len).collect();
        for (row, &degree) in rows.iter_mut().zip(&degrees) {
            for (neighbour, weight) in row {
                *weight = metropolis_weight(degree, degrees[*neighbour]);
            }
        }
        Self::complete_diagonal(rows)
    }

    /// The graph with these weights on its undirected edges. Each agent keeps what is left of 1
    /// for itself; an edge from an agent to itself must agree with that.
    pub fn from_weighted_edges(
        agents: usize,
        edges: &[(usize, usize, f64)],
    ) -> Result<Self, GraphError> {
        let rows = adjacency(agents, edges)?;
        for &(agent, _, kept) in edges.iter().filter(|(from, to, _)| from == to) {
            let sum = kept + given_away(&rows[agent]);
            if (sum - 1.0).abs() > WEIGHT_TOLERANCE {
                return Err(GraphError::NotStochastic { agent, sum });
            }
        }
        Self::complete_diagonal(rows)
    }

    /// The graph whose mixing matrix has these rows.
    pub fn from_matrix(matrix: &[Vec<f64>]) -> Result<Self, GraphError> {
        let agents = matrix.len();
        let mut edges = Vec::new();
        if let Some(agent) = matrix.iter().position(|row| row.len() != agents) {
            return Err(GraphError::NotSquare { agents, agent, length: matrix[agent].len() });
        }
        for (from, row) in matrix.iter().enumerate() {
            for (to, &weight) in row.iter().enumerate() {
                if weight != 0.0 || matrix[to][from] != 0.0 || from == to {
                    edges.push((from, to, weight));
                }
            }
        }
        Self::from_weighted_edges(agents, &edges)
    }

    /// Adds each agent's own weight, and checks what only the whole graph shows.
    fn complete_diagonal(mut rows: Vec<Vec<(usize, f64)>>) -> Result<Self, GraphError> {
        let mut keeps_weight = false;
        for (agent, row) in rows.iter_mut().enumerate() {
            let sum = given_away(row);
            if sum > 1.0 + WEIGHT_TOLERANCE {
                return Err(GraphError::NotStochastic { agent, sum });
            }
            keeps_weight |= sum < 1.0 - WEIGHT_TOLERANCE;
            row.insert(row.partition_point(|&(other, _)| other < agent), (agent, 1.0 - sum));
        }
        let graph = Self { rows };
        let parts = search::parts(&graph.rows);
        if parts.len() > 1 {
            return Err(GraphError::Disconnected { parts });
        }
        if !keeps_weight && graph.is_bipartite() {
            return Err(GraphError::Periodic);
        }
        Ok(graph)
    }

    /// The number of agents. Their ids run from 0.
    pub fn agents(&self) -> usize {
        self.rows.len()
    }

    /// The neighbours of `agent`, in order of id.
    pub fn neighbours(&self, agent: usize) -> impl Iterator<Item = usize> + '_ {
        self.rows[agent].iter().map(|&(other, _)| other).filter(move |&other| other != agent)
    }

    /// The number of neighbours of `agent`.
    pub fn degree(&self, agent: usize) -> usize {
        self.rows[agent].len() - 1
    }

    /// Each undirected edge once, the smaller id first.
    pub fn edges(&self) -> impl Iterator<Item = (usize, usize)> + '_ {
        self.weighted_edges().map(|(from, to, _)| (from, to))
    }

    /// Like [`edges`](Self::edges), each with its weight.
    pub fn weighted_edges(&self) -> impl Iterator<Item = (usize, usize, f64)> + '_ {
        self.rows.iter().enumerate().flat_map(|(from, row)| {
            row.iter()
                .filter(move |(to, _)| from < *to)
                .map(move |&(to, weight)| (from, to, weight))
        })
    }

    /// Row `agent` of W as (j, w_ij), in order of j and with the agent's own weight.
    pub fn weights(&self, agent: usize) -> &[(usize, f64)] {
        &self.rows[agent]
    }

    /// The most hops that any two agents are apart.
    pub fn diameter(&self) -> usize {
        search::eccentricities(&self.rows).into_iter().max().unwrap_or(0)
    }

    /// A hash of the edges and their weights, to tell whether two parties have the same graph.
    pub fn fingerprint(&self) -> u64 {
        crate::fingerprint::fingerprint(&self.rows)
    }

    fn is_bipartite(&self) -> bool {
        let hops = search::hops_from(&self.rows, 0);
        self.edges().all(|(from, to)| hops[from] != hops[to])
    }
}

fn metropolis_weight(degree: usize, other_degree: usize) -> f64 {
    1.0 / (1 + degree.max(other_degree)) as f64
}

fn given_away(neighbours: &[(usize, f64)]) -> f64 {
    neighbours.iter().map(|&(_, weight)| weight).sum()
}

fn check_size(agents: usize, edges: usize) -> Result<(), GraphError> {
    if !(1..=MAX_AGENTS).contains(&agents) {
        return Err(GraphError::AgentCount { agents });
    }
    if edges > MAX_EDGES {
        return Err(GraphError::TooManyEdges { agents });
    }
    Ok(())
}

/// Each agent's neighbours in order of id. An edge may be listed again, either way round.
fn adjacency(
    agents: usize,
    edges: &[(usize, usize, f64)],
) -> Result<Vec<Vec<(usize, f64)>>, GraphError> {
    check_size(agents, 0)?;
    let mut rows = vec![Vec::new(); agents];
    for &(from, to, weight) in edges {
        if from.max(to) >= agents {
            return Err(GraphError::UnknownAgent { agent: from.max(to), agents });
        }
        if !(weight >= 0.0 && weight.is_finite()) {
            return Err(GraphError::BadWeight { from, to, weight });
        }
        if from != to {
            rows[from].push((to, weight));
            rows[to].push((from, weight));
        }
    }
    for (from, row) in rows.iter_mut().enumerate() {
        // The sort is stable, so both ends of a repeated edge keep the weight listed first.
        row.sort_by_key(|&(to, _)| to);
        for &[(to, weight), (next, reverse)] in row.array_windows() {
            if to == next && (weight - reverse).abs() > WEIGHT_TOLERANCE {
                return Err(GraphError::Asymmetric { from, to, weight, reverse });
            }
        }
        row.dedup_by_key(|&mut (to, _)| to);
        row.retain(|&(_, weight)| weight > 0.0);
    }
    check_size(agents, rows.iter().map(Vec::len).sum::<usize>() / 2)?;
    Ok(rows)
}
