//! Reading rows, and dealing them to the agents.

mod corrupt;
mod dataset;
mod deal;
mod digits;
mod error;
mod idx;
mod libsvm;
mod partition;
mod sparse;
mod synthetic;

pub(crate) use corrupt::keep_distinct;
pub use dataset::{Dataset, Origin};
pub(crate) use dataset::{Kind, PIXEL_RANGE};
pub use deal::{DataSettings, Source};
pub use error::DataError;
pub use partition::Partition;
pub(crate) use sparse::SparseRows;
pub use synthetic::Synthetic;

/// One agent's rows.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Shard {
    /// The rows of the inner loss.
    pub train: Dataset,
    /// The rows of the outer loss.
    pub validation: Dataset,
    /// Rows that are only scored. There may be none.
    pub test: Dataset,
}

impl Shard {
    /// A shard with no test rows.
    pub fn new(train: Dataset, validation: Dataset) -> Self {
        Self { test: train.select([]), train, validation }
    }
}
