//! Reading rows, and dealing them to the agents.

mod classes;
mod corrupt;
mod dataset;
mod deal;
mod digits;
mod error;
mod files;
mod idx;
mod moments;
mod notice;
mod partition;
mod read;
mod settings;
mod sites;
mod sparse;
mod stream;
mod synthetic;
mod table;
mod targets;

pub use dataset::{Dataset, Origin};
pub(crate) use dataset::{Kind, PIXEL_RANGE};
pub use error::DataError;
pub(crate) use moments::Moments;
pub use notice::Notice;
pub use partition::Partition;
pub use read::{Arrays, CompressedRows, Input};
pub use settings::{DataSettings, Source};
pub(crate) use sparse::SparseRows;
pub(crate) use stream::Stream;
pub use synthetic::Synthetic;
pub(crate) use table::Table;
pub use table::{Column, Decimal, Delimiter, Encoding, Format, Header, Merge, TableSettings};
pub(crate) use targets::{MOST_GUESSED_CLASSES, agree_on_classes, target_moments};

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
    /// The name of its site or file, if it has one of its own.
    pub site: Option<String>,
    /// Not so if one file's test rows were only dealt in turn.
    pub(crate) is_test_own: bool,
}

impl Shard {
    /// A shard with no test rows.
    pub fn new(train: Dataset, validation: Dataset) -> Self {
        Self { test: train.select([]), train, validation, site: None, is_test_own: true }
    }

    /// The rows of the two losses.
    pub(crate) fn learned_from(&self) -> [&Dataset; 2] {
        [&self.train, &self.validation]
    }

    pub(crate) fn fingerprint(&self) -> u64 {
        crate::checkpoint::fingerprint(
            &[&self.train, &self.validation, &self.test].map(Dataset::fingerprint),
        )
    }
}
