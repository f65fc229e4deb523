//! Rows for tests.

use std::sync::Arc;

use rand::RngExt;

use super::dataset::{Store, Values};
use super::{Dataset, Kind, SparseRows};
use crate::random::Rng;

impl Dataset {
    /// Random features, stored as this kind of rows is.
    pub(crate) fn random(kind: Kind, width: usize, targets: Vec<f64>, rng: &mut Rng) -> Self {
        let cells = 0..targets.len() * width;
        let values = match kind {
            // A flat image is inked all over, and another mostly in its first third.
            Kind::Image([height, _]) => {
                let is_inked =
                    |at: usize| height == 1 || at % width < width / 3 || at.is_multiple_of(101);
                Values::Bytes(cells.map(|at| u8::from(is_inked(at)) * rng.random::<u8>()).collect())
            }
            Kind::Sparse => {
                let mut sparse = SparseRows::with_capacity(0);
                for _ in &targets {
                    for column in (rng.random_range(0..7)..width).step_by(7) {
                        sparse.push(column, rng.random_range(-2.0..2.0));
                    }
                    sparse.end_row();
                }
                Values::Sparse(Arc::new(sparse))
            }
            _ => Values::Dense(cells.map(|_| rng.random_range(-1.0..1.0)).collect()),
        };
        Self::new(Store::plain("random", kind, width, values, targets)).unwrap()
    }
}
