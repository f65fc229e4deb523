//! The named families of graphs.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use itertools::Itertools;
use rand::RngExt;
use rand::seq::{IndexedRandom, SliceRandom};

use super::{Graph, GraphError, adjacency, check_size, file, search};
use crate::random::{Purpose, stream};
use crate::setting::{Fraction, serde_as_text};
use crate::{Result, SettingError};

/// A family of graphs, or a file that describes one. Weights are Metropolis unless stated.
///
/// ```
/// use bilevel::{Graph, Topology};
///
/// let topology: Topology = "edges:0-1,1-2,1-3".parse()?;
/// assert_eq!(Graph::from_topology(&topology, 4, 0)?.degree(1), 3);
/// # Ok::<(), bilevel::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Topology {
    /// `ring`: agent i talks to i - 1 and i + 1, around the ends.
    #[default]
    Ring,
    /// `ring:W`: a ring in which each agent keeps weight W, and its neighbours share the rest.
    WeightedRing(Fraction),
    /// `path`: a ring with one edge cut.
    Path,
    /// `star`: agent 0 talks to all.
    Star,
    /// `torus`: the squarest grid that holds the agents exactly, wrapped both ways.
    Torus,
    /// `complete`: all talk to all.
    Complete,
    /// `exponential`: agent i talks to i ± 1, i ± 2, i ± 4, ...
    Exponential,
    /// `random:P`: each edge has probability P; parts left over are joined by random edges.
    Random(Fraction),
    /// `edges:0-1,1-2`: just these edges.
    Edges(Vec<(usize, usize)>),
    /// A text file of edges, weighted edges or a matrix of weights.
    File(PathBuf),
}

impl Graph {
    /// The member of a family with this many agents. Only `random:P` reads the seed.
    pub fn from_topology(topology: &Topology, agents: usize, seed: u64) -> Result<Self> {
        check_size(agents, 0)?;
        let shifted = |by: usize| (0..agents).map(move |agent| (agent, (agent + by) % agents));
        let edges: Vec<(usize, usize)> = match topology {
            Topology::Ring => shifted(1).collect(),
            Topology::WeightedRing(kept) => {
                // In a ring of two, both neighbours are the same agent.
                let weight = (1.0 - kept.get()) / if agents == 2 { 1.0 } else { 2.0 };
                let edges = shifted(1).filter(|(from, to)| from != to);
                let edges: Vec<_> = edges.map(|(from, to)| (from, to, weight)).collect();
                return Ok(Self::from_weighted_edges(agents, &edges)?);
            }
            Topology::Path => shifted(1).take(agents - 1).collect(),
            Topology::Star => (1..agents).map(|leaf| (0, leaf)).collect(),
            Topology::Torus => torus(agents),
            Topology::Complete => {
                check_size(agents, agents * (agents - 1) / 2)?;
                pairs(agents).collect()
            }
            Topology::Exponential => {
                let powers = (0..).map(|power| 1 << power).take_while(|&by| by < agents);
                powers.flat_map(shifted).collect()
            }
            Topology::Random(probability) => random(agents, probability.get(), seed)?,
            Topology::Edges(edges) => edges.clone(),
            Topology::File(path) => {
                let graph = Self::from_file(path)?;
                if graph.agents() != agents {
                    let found = graph.agents();
                    return Err(GraphError::WrongSize { found, expected: agents }.into());
                }
                return Ok(graph);
            }
        };
        Ok(Self::from_edges(agents, &edges)?)
    }

    /// Reads lines of `i j`, lines of `i j weight`, or a square matrix of weights.
    pub fn from_file(path: &Path) -> Result<Self> {
        file::read(path)
    }
}

fn pairs(agents: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..agents).flat_map(move |from| (from + 1..agents).map(move |to| (from, to)))
}

fn torus(agents: usize) -> Vec<(usize, usize)> {
    let height = (1..=agents.isqrt()).rfind(|&height| agents.is_multiple_of(height)).unwrap_or(1);
    let width = agents / height;
    let right = |agent: usize| agent / width * width + (agent + 1) % width;
    (0..agents)
        .flat_map(|agent| [(agent, right(agent)), (agent, (agent + width) % agents)])
        .collect()
}

fn random(agents: usize, probability: f64, seed: u64) -> Result<Vec<(usize, usize)>, GraphError> {
    check_size(agents, (probability * (agents * (agents - 1) / 2) as f64) as usize)?;
    let mut rng = stream(seed, Purpose::Graph, 0, 0);
    let mut edges: Vec<_> = pairs(agents).filter(|_| rng.random_bool(probability)).collect();
    let weighted: Vec<_> = edges.iter().map(|&(from, to)| (from, to, 1.0)).collect();
    let mut parts = search::parts(&adjacency(agents, &weighted)?);
    parts.shuffle(&mut rng);
    let mut joined: Vec<usize> = Vec::new();
    for part in parts {
        if let (Some(&from), Some(&to)) = (joined.choose(&mut rng), part.choose(&mut rng)) {
            edges.push((from, to));
        }
        joined.extend(part);
    }
    Ok(edges)
}

impl FromStr for Topology {
    type Err = SettingError;

    fn from_str(text: &str) -> Result<Self, SettingError> {
        let fixed = ["ring", "ring:W", "path", "star", "torus", "complete", "exponential"];
        let choices = [&fixed[..], &["random:P", "edges:I-J,...", "a file"]].concat();
        Ok(match (text, text.split_once(':')) {
            ("ring", _) => Self::Ring,
            ("path", _) => Self::Path,
            ("star", _) => Self::Star,
            ("torus", _) => Self::Torus,
            ("complete", _) => Self::Complete,
            ("exponential", _) => Self::Exponential,
            (_, Some(("ring", kept))) => Self::WeightedRing(kept.parse()?),
            (_, Some(("random", probability))) => Self::Random(probability.parse()?),
            (_, Some(("edges", list))) => {
                Self::Edges(list.split(',').map(parse_edge).collect::<Result<_, _>>()?)
            }
            _ if text.contains(['.', '/', '\\']) || Path::new(text).exists() => {
                Self::File(text.into())
            }
            _ => {
                return Err(SettingError::unknown("topology", text, &choices));
            }
        })
    }
}

fn parse_edge(text: &str) -> Result<(usize, usize), SettingError> {
    let ends = text.split_once('-');
    ends.and_then(|(from, to)| from.trim().parse().ok().zip(to.trim().parse().ok()))
        .ok_or_else(|| SettingError::out_of_range(format!("{text:?}"), "an edge such as 0-1"))
}

impl fmt::Display for Topology {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ring => write!(formatter, "ring"),
            Self::WeightedRing(kept) => write!(formatter, "ring:{kept}"),
            Self::Path => write!(formatter, "path"),
            Self::Star => write!(formatter, "star"),
            Self::Torus => write!(formatter, "torus"),
            Self::Complete => write!(formatter, "complete"),
            Self::Exponential => write!(formatter, "exponential"),
            Self::Random(probability) => write!(formatter, "random:{probability}"),
            Self::Edges(edges) => {
                let pairs = edges.iter().map(|(from, to)| format!("{from}-{to}"));
                write!(formatter, "edges:{}", pairs.format(","))
            }
            Self::File(path) => path.display().fmt(formatter),
        }
    }
}

serde_as_text!(Topology);
