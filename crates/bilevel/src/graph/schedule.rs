//! Graphs that change every round, and links that drop.

use std::fmt;
use std::str::FromStr;

use rand::RngExt;
use rand::seq::SliceRandom;

use super::{Graph, metropolis_weight};
use crate::SettingError;
use crate::random::{Purpose, stream};
use crate::setting::{Fraction, Weight, serde_as_text};

/// Which of the graph's edges a round uses.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Schedule {
    /// `fixed`: all of them, with the graph's own weights.
    #[default]
    Fixed,
    /// `matching`: agents pair off along random edges, and each pair takes its mean.
    Matching,
    /// `random:P`: each edge with probability P, with the Metropolis weights of those chosen.
    Random(Weight),
}

/// Each round's mixing matrix. It is a function of the seed and the round, so all processes know it.
///
/// A link that drops is lost both ways, and both ends keep its weight for themselves. So the matrix
/// is symmetric and doubly stochastic in every round.
pub(crate) struct ChangingGraph {
    schedule: Schedule,
    drop: f64,
    seed: u64,
    edges: Vec<(usize, usize, f64)>,
    chosen: Vec<(usize, usize, f64)>,
    degrees: Vec<usize>,
    /// Like the graph's own rows, with zeros for the edges that carry nothing.
    rows: Vec<Vec<(usize, f64)>>,
}

impl ChangingGraph {
    /// `None` if nothing changes.
    pub(crate) fn new(
        graph: &Graph,
        schedule: Schedule,
        drop: Fraction,
        seed: u64,
    ) -> Result<Option<Self>, SettingError> {
        if drop.get() == 1.0 {
            return Err(SettingError::out_of_range(drop, "a probability of dropping below 1"));
        }
        Ok((schedule != Schedule::Fixed || drop.get() > 0.0).then(|| {
            let edges: Vec<_> = graph.weighted_edges().collect();
            let (chosen, degrees) = (edges.clone(), vec![0; graph.agents()]);
            let rows = graph.rows.clone();
            Self { schedule, drop: drop.get(), seed, edges, chosen, degrees, rows }
        }))
    }

    pub(crate) fn draw(&mut self, round: u64) {
        let Self { schedule, drop, seed, edges, chosen, degrees, rows } = self;
        let mut rng = stream(*seed, Purpose::Links, 0, round);
        chosen.clone_from(edges);
        if *schedule == Schedule::Matching {
            chosen.shuffle(&mut rng);
        }
        degrees.fill(0);
        chosen.retain(|&(from, to, _)| {
            let is_used = match schedule {
                Schedule::Fixed => true,
                Schedule::Matching => degrees[from] + degrees[to] == 0,
                Schedule::Random(probability) => rng.random_bool(probability.get()),
            };
            degrees[from] += usize::from(is_used);
            degrees[to] += usize::from(is_used);
            is_used
        });

        for (agent, row) in rows.iter_mut().enumerate() {
            row.iter_mut().for_each(|(other, weight)| *weight = f64::from(*other == agent));
        }
        for &(from, to, weight) in chosen.iter().filter(|_| !rng.random_bool(*drop)) {
            let weight = match schedule {
                Schedule::Fixed => weight,
                _ => metropolis_weight(degrees[from], degrees[to]),
            };
            for (agent, neighbour) in [(from, to), (to, from)] {
                for (other, change) in [(neighbour, weight), (agent, -weight)] {
                    let at = rows[agent].partition_point(|&(id, _)| id < other);
                    rows[agent][at].1 += change;
                }
            }
        }
        chosen.sort_unstable_by_key(|&(from, to, _)| (from.min(to), from.max(to)));
    }

    /// Whether the latest round used this edge, whether or not its messages arrived.
    pub(crate) fn is_tried(&self, one: usize, other: usize) -> bool {
        let ends = |one: usize, other: usize| (one.min(other), one.max(other));
        self.chosen.binary_search_by_key(&ends(one, other), |edge| ends(edge.0, edge.1)).is_ok()
    }

    /// Whether they arrived.
    pub(crate) fn has_carried(&self, one: usize, other: usize) -> bool {
        let row = &self.rows[one];
        row[row.partition_point(|&(id, _)| id < other)].1 != 0.0
    }

    /// Roughly how much a round mixes on average, as a share of what the whole graph would.
    pub(crate) fn share(&self) -> f64 {
        let scheduled = match self.schedule {
            Schedule::Fixed => 1.0,
            // An edge of a d-regular graph is matched once in 2 d rounds or so, at a weight of 1/2.
            Schedule::Matching => 0.25,
            Schedule::Random(probability) => probability.get(),
        };
        scheduled * (1.0 - self.drop)
    }

    /// Row `agent` of the latest round's matrix.
    pub(crate) fn weights(&self, agent: usize) -> &[(usize, f64)] {
        &self.rows[agent]
    }

    /// The messages that `agent` sent in the latest round, whether or not they arrived.
    pub(crate) fn degree(&self, agent: usize) -> usize {
        self.degrees[agent]
    }
}

impl FromStr for Schedule {
    type Err = SettingError;

    fn from_str(text: &str) -> Result<Self, SettingError> {
        match (text, text.split_once(':')) {
            ("fixed", _) => Ok(Self::Fixed),
            ("matching", _) => Ok(Self::Matching),
            (_, Some(("random", probability))) => probability.parse().map(Self::Random),
            _ => Err(SettingError::unknown("schedule", text, &["fixed", "matching", "random:P"])),
        }
    }
}

impl fmt::Display for Schedule {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fixed => write!(formatter, "fixed"),
            Self::Matching => write!(formatter, "matching"),
            Self::Random(probability) => write!(formatter, "random:{probability}"),
        }
    }
}

serde_as_text!(Schedule);

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Topology;

    #[test]
    fn every_round_is_symmetric_and_doubly_stochastic() {
        let graph = Graph::from_topology(&Topology::Random(Fraction(0.4)), 9, 1).unwrap();
        for schedule in ["fixed", "matching", "random:0.5"].map(|text| text.parse().unwrap()) {
            let mut changing =
                ChangingGraph::new(&graph, schedule, Fraction(0.25), 7).unwrap().unwrap();
            let (mut sent, mut arrived) = (0, 0);
            for round in 0..500 {
                changing.draw(round);
                for agent in 0..graph.agents() {
                    let row = changing.weights(agent);
                    assert!((row.iter().map(|entry| entry.1).sum::<f64>() - 1.0).abs() < 1e-14);
                    for &(other, weight) in row {
                        assert!(
                            weight >= 0.0 && changing.weights(other).contains(&(agent, weight))
                        );
                        arrived += usize::from(other != agent && weight > 0.0);
                    }
                    assert!(schedule != Schedule::Matching || changing.degree(agent) <= 1);
                    sent += changing.degree(agent);
                }
            }
            assert!((arrived as f64 / sent as f64 - 0.75).abs() < 0.03, "{arrived} of {sent}");
        }
    }
}
