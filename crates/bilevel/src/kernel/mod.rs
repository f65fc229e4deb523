//! The passes over the data, where nearly all of a run's time goes.
//!
//! A pass takes a batch in blocks of rows. For each block it multiplies the rows by y and v
//! (forward), turns the outputs into the loss's derivatives (link), and adds up the rows weighted by
//! those (backward), all while the block is in cache. So the gradient and H v cost one read of the
//! batch. A batch is cut into fixed chunks whose sums are added in order, so the result does not
//! depend on the threads.

mod batch;
mod columns;
mod cpu;
mod encode;
mod link;
mod matrix;
mod pass;
mod predictor;
mod real;
mod sparse;
#[cfg(test)]
mod tests;
mod tiles;

pub(crate) use batch::Sampler;
pub(crate) use cpu::on_cpu;
pub(crate) use encode::Encoder;
pub(crate) use link::{row_loss, sigmoid};
pub(crate) use predictor::Predictor;

use crate::problem::{ProblemError, Query, Terms};

/// Rows in a block: enough to spread the cost of storing a tile, few enough to stay in cache.
const BLOCK_ROWS: usize = 64;

const CACHE_LINE: usize = 64;

/// One number for each row of a block.
type Block<T> = [T; BLOCK_ROWS];

/// The lanes of the widest vector. Dense rows are read in whole vectors, past their ends and into
/// the next row, so this many numbers must follow the last one.
pub(crate) const MAX_LANES: usize = 16;

/// What each training row counts for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Weighting {
    Equal,
    /// Row e has the weight sigmoid(x_e). The kernel then writes J v too.
    ByX,
}

/// The data terms of a linear model, for all hosted agents at once.
pub(crate) trait Kernel: Send + Sync {
    /// Writes the wanted losses, gradients by y and H v, without any penalty. A row of v may hold
    /// several vectors, and H v then holds as many. The diagonal is filled with that of a feature
    /// that is always 1.
    fn evaluate(&mut self, query: &Query<'_>, terms: &mut [Terms]) -> Result<(), ProblemError>;
}
