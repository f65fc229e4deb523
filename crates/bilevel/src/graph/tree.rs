//! The spanning tree along which network-wide values travel.

use super::{Graph, search};

/// A breadth-first tree from the graph's centre, which makes it as shallow as any.
#[derive(Clone, Debug)]
pub(crate) struct SpanningTree {
    /// The root is its own parent.
    parents: Vec<usize>,
    /// The agents at each depth, in order of id.
    levels: Vec<Vec<usize>>,
}

impl SpanningTree {
    pub(crate) fn new(graph: &Graph) -> Self {
        let eccentricities = search::eccentricities(&graph.rows);
        let root = (0..graph.agents()).min_by_key(|&agent| eccentricities[agent]).unwrap_or(0);
        let depths = search::hops_from(&graph.rows, root);
        let mut levels = vec![Vec::new(); eccentricities[root] + 1];
        let mut parents = Vec::new();
        for (agent, &depth) in depths.iter().enumerate() {
            levels[depth].push(agent);
            parents
                .push(graph.neighbours(agent).find(|&other| depths[other] < depth).unwrap_or(root));
        }
        Self { parents, levels }
    }

    pub(crate) fn root(&self) -> usize {
        self.levels[0][0]
    }

    /// The hops that a value needs to go up to the root and back down to every agent.
    pub(crate) fn round_trip(&self) -> usize {
        2 * (self.levels.len() - 1)
    }

    /// Whether this hop of a round trip leads towards the root.
    pub(crate) fn ascends(&self, hop: usize) -> bool {
        hop < self.round_trip() / 2
    }

    /// The moves of all hops towards the root.
    pub(crate) fn ascent(&self) -> impl Iterator<Item = (usize, usize)> + '_ {
        (0..self.round_trip() / 2).flat_map(|hop| self.moves(hop))
    }

    /// The (sender, receiver) pairs of one hop, in order of the child's id.
    pub(crate) fn moves(&self, hop: usize) -> impl Iterator<Item = (usize, usize)> + '_ {
        let (depth, ascends) = (self.round_trip() / 2, self.ascends(hop));
        let level = if ascends { depth - hop } else { hop - depth + 1 };
        self.levels[level].iter().map(move |&child| {
            if ascends { (child, self.parents[child]) } else { (self.parents[child], child) }
        })
    }
}
