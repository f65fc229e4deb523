//! The sizes of a problem, from which a solver is chosen and its memory is known.

use super::Triple;
use crate::problem::ridge::Blocks;
use crate::problem::{Hints, Problem};
use crate::{Batch, Network, Stack};

/// What all agents know alike.
#[derive(Clone, Copy, Default)]
pub(crate) struct Shape {
    /// The numbers in y.
    pub(super) y: usize,
    pub(super) is_private: bool,
    pub(super) has_private_y: bool,
    pub(super) has_tasks: bool,
    /// Whether the inner loss has been found to curve downwards at the start.
    pub(crate) is_concave: bool,
    /// The most rows of any agent, and whether the user has asked for batches of fewer.
    pub(super) rows: usize,
    pub(super) has_given_batch: bool,
    /// The rounds of one sum.
    pub(super) round_trip: usize,
    /// Under ridge penalties: the rows of y, the non-zeros in a row of data, and the Hessian's layout if
    /// the problem offers that.
    pub(super) outputs: usize,
    pub(super) row_size: Option<f64>,
    pub(super) blocks: Option<Blocks>,
    /// Whether the problem offers sums over sparse rows at a common point, and one process may merge them.
    pub(super) is_sparse: bool,
    pub(super) is_merged: bool,
}

impl Shape {
    pub(crate) fn of(
        at: &Triple,
        problem: &dyn Problem,
        hints: Hints,
        batch: Option<Batch>,
        network: &Network,
    ) -> Self {
        let (y, ridge) = (at.y.row(0).len(), problem.ridge());
        Self {
            y,
            is_private: at.x.is_private(),
            has_private_y: at.y.is_private(),
            is_concave: false,
            has_tasks: hints.tasks > 0,
            rows: hints.rows,
            has_given_batch: batch.is_some_and(|batch| batch.of(hints.rows) < hints.rows),
            round_trip: network.round_trip(),
            outputs: ridge.map_or(1, |ridge| y / ridge.inputs),
            row_size: ridge.map(|ridge| ridge.row_size),
            is_sparse: ridge.is_some_and(|ridge| ridge.is_sparse),
            is_merged: network.merges().is_some(),
            blocks: ridge.and_then(|ridge| Some(ridge.tables.as_ref()?.blocks)),
        }
    }

    /// The multiply-adds that one row costs in a sum of `lbfgs`: seven products with it.
    pub(super) fn row_work(self) -> f64 {
        7.0 * self.row_size.map_or(self.y as f64, |size| size * self.outputs as f64)
    }
}

/// The numbers in one stack of x and in one of y, over the hosted agents.
#[derive(Clone, Copy)]
pub(crate) struct Size {
    pub(crate) x: usize,
    pub(crate) y: usize,
    /// Those of one agent's x if it is shared, and else all.
    pub(crate) distinct_x: usize,
    pub(crate) agents: usize,
    pub(crate) shape: Shape,
}

impl Size {
    pub(crate) fn of(x: &Stack, y: &Stack, shape: Shape) -> Self {
        let [all_x, all_y] = [x, y].map(|stack| stack.iter().map(<[f64]>::len).sum());
        let distinct_x = if x.is_private() { all_x } else { x.row(0).len() };
        Self { x: all_x, y: all_y, distinct_x, agents: y.agents(), shape }
    }
}
