//! Reading rows, and dealing them to the agents.

mod corrupt;
mod dataset;
mod deal;
mod digits;
mod error;
mod files;
#[cfg(test)]
mod fixture;
mod guard;
mod idx;
mod listed;
mod notice;
mod origin;
mod partition;
mod policy;
mod read;
mod rehearsal;
mod review;
mod settings;
mod sites;
mod sparse;
mod splits;
mod statistics;
mod stream;
mod synthetic;
mod table;
mod targets;
mod withheld;

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use itertools::Itertools;

pub use dataset::Dataset;
pub(crate) use dataset::{Kind, PIXEL_RANGE};
pub use error::DataError;
pub(crate) use guard::rows::needed_for;
pub use notice::Notice;
pub use origin::Origin;
pub use partition::Partition;
pub use policy::{Allow, Policy};
pub use read::{Arrays, CompressedRows, Input};
pub use rehearsal::Rehearsal;
pub use settings::{DataSettings, Source};
pub(crate) use sparse::SparseRows;
#[doc(hidden)]
pub use splits::{Folds, Splits};
pub(crate) use stream::{Part, Stream};
pub use synthetic::Synthetic;
pub(crate) use table::Table;
pub use table::{Column, Decimal, Delimiter, Encoding, Format, Header, Merge, TableSettings};
pub(crate) use targets::{MOST_GUESSED_CLASSES, agree_on_classes, are_classes, target_moments};
pub use withheld::{GuardError, Withheld};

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
    /// So many at the end of its test rows belong to no site, and were only dealt in turn.
    pub(crate) foreign_test_rows: usize,
    pub(crate) guard: Option<guard::Guard>,
}

impl Shard {
    /// A shard with no test rows.
    pub fn new(train: Dataset, validation: Dataset) -> Self {
        Self {
            test: train.select([]),
            train,
            validation,
            site: None,
            foreign_test_rows: 0,
            guard: None,
        }
    }

    /// For its owner's messages.
    fn name(&self) -> String {
        self.site.clone().unwrap_or_else(|| format!("a share of {}", self.train.store().name))
    }

    /// What its agent would learn from by itself, where there is nobody to guard against.
    #[doc(hidden)]
    pub fn alone(&self) -> Self {
        let test = self.test.select(0..self.test.len() - self.foreign_test_rows);
        Self { test, foreign_test_rows: 0, guard: None, ..self.clone() }
    }

    /// The rows of the two losses.
    pub(crate) fn learned_from(&self) -> [&Dataset; 2] {
        [&self.train, &self.validation]
    }

    pub(crate) fn parts(&self) -> [&Dataset; 3] {
        [&self.train, &self.validation, &self.test]
    }

    pub(crate) fn parts_mut(&mut self) -> [&mut Dataset; 3] {
        [&mut self.train, &mut self.validation, &mut self.test]
    }

    pub(crate) fn fingerprint(&self) -> u64 {
        crate::fingerprint::fingerprint(&self.parts().map(Dataset::fingerprint))
    }

    /// Gives all rows of one store the store that `convert` makes of it, if it makes any.
    pub(crate) fn replace_stores(
        shards: &mut [Self],
        mut convert: impl FnMut(&Dataset) -> crate::Result<Option<Dataset>>,
    ) -> crate::Result<()> {
        let parts = shards.iter_mut().flat_map(Self::parts_mut);
        // The keys are taken first, since a new store may get the address of one that has gone.
        let parts = parts.map(|part| (std::ptr::from_ref(part.store()), part)).collect_vec();
        let mut stores = HashMap::new();
        for (key, part) in parts {
            if let Entry::Vacant(entry) = stores.entry(key) {
                entry.insert(convert(part)?);
            }
            stores[&key].iter().for_each(|new| part.use_store_of(new));
        }
        Ok(())
    }
}
