//! What the problems on a linear model share: its schema, its data terms and its scoring.

mod scaling;
mod schema;
mod scoring;

pub use scaling::Scaling;
pub use schema::Schema;

use serde::{Deserialize, Serialize};

use super::{Hints, ProblemError, Scores};
use crate::data::{DataError, Shard};
use crate::kernel::{self, Encoder, Kernel};
use crate::limits::{self, MAX_PARAMETERS};
use crate::setting::named_choices;
use crate::{Network, Result, Stack};
use scoring::TestSet;

named_choices! {
    /// The loss of one row a with target b.
    Loss, "loss" {
        /// log(1 + exp(-b y.a)), where b is +1 for the greater of two labels and -1 for the other.
        Logistic = "logistic",
        /// The cross-entropy of softmax(y a).
        Softmax = "softmax",
        /// (y.a - b)^2 / 2.
        Squared = "squared",
    }
}

named_choices! {
    /// How features are scaled before learning.
    Scale, "scale" {
        /// To mean 0 and standard deviation 1 over the training rows of all agents.
        Standard = "standard",
        /// Not at all.
        None = "none",
    }
}

named_choices! {
    /// The arithmetic of the passes over the data. A solver's state is always `f64`.
    Precision, "precision" {
        /// Single precision, about twice as fast.
        F32 = "f32",
        /// Double precision.
        F64 = "f64",
    }
}

/// The settings of a linear model.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct LinearSettings {
    /// By default logistic for two distinct targets, softmax for up to 20 integers, else squared.
    pub loss: Option<Loss>,
    /// By default standard for dense tables, and none for images, sparse and synthetic rows.
    pub scale: Option<Scale>,
    /// Whether each output has an intercept, which is never penalized. On by default.
    pub intercept: bool,
    /// `f32` by default.
    pub precision: Precision,
}

impl Default for LinearSettings {
    fn default() -> Self {
        Self { loss: None, scale: None, intercept: true, precision: Precision::F32 }
    }
}

/// The number of rows in each role, over all agents.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RowCounts {
    /// Rows of the inner loss.
    pub train: usize,
    /// Rows of the outer loss.
    pub validation: usize,
    /// Rows for scoring.
    pub test: usize,
    /// Test rows whose label no other row has. They count as wrong.
    pub test_of_unknown_class: usize,
}

pub(super) struct Linear {
    pub(super) schema: Schema,
    pub(super) rows: RowCounts,
    pub(super) hints: Hints,
    pub(super) kernel: Box<dyn Kernel>,
    tests: Vec<TestSet>,
}

impl Linear {
    pub(super) fn new(
        shards: Vec<Shard>,
        settings: &LinearSettings,
        network: &mut Network,
    ) -> Result<Self> {
        let hosted = network.hosted();
        if shards.len() != hosted.len() {
            return Err(
                ProblemError::AgentCount { found: shards.len(), expected: hosted.len() }.into()
            );
        }
        let mut schema = Schema::agree(&shards, settings, network)?;
        limits::check(
            "parameters over all agents",
            hosted.len() * schema.parameters(),
            MAX_PARAMETERS,
        )?;
        let rows = count_rows(&shards, &schema, network)?;
        if settings.scale.map_or(schema.is_table, |scale| scale == Scale::Standard) {
            schema.scaling = Some(Scaling::agree(&shards, schema.features, network)?);
        }

        let encoder = Encoder::new(&schema);
        let tests = shards
            .iter()
            .map(|shard| TestSet::new(&shard.test, &encoder))
            .collect::<Result<_, _>>()?;
        // With n / N in place of 1 / N_i, the mean over agents is the loss of the pooled rows.
        let agents = network.graph().agents() as f64;
        let row_weights = [rows.train, rows.validation].map(|total| agents / total as f64);
        let kernel =
            kernel::on_cpu(settings.precision, &shards, hosted.start, &encoder, row_weights)?;
        let largest =
            shards.iter().map(|shard| shard.train.len().max(shard.validation.len())).max();
        let hints = Hints { rows: largest.unwrap_or(0) };
        Ok(Self { schema, rows, hints, kernel, tests })
    }

    pub(super) fn score(&mut self, y: &Stack, network: &mut Network) -> Result<Scores> {
        scoring::score(&mut self.tests, &self.schema, self.rows, y, network)
    }
}

fn count_rows(shards: &[Shard], schema: &Schema, network: &mut Network) -> Result<RowCounts> {
    let own = shards.iter().map(|Shard { train, validation, test }| {
        let unknown = test.targets().filter(|&target| schema.encode(target).is_none()).count();
        [train.len(), validation.len(), test.len(), unknown].map(|count| count as f64)
    });
    let [train, validation, test, test_of_unknown_class] =
        network.sum(own)?.map(|count| count as usize);
    for (role, count) in [("training", train), ("validation", validation)] {
        if count == 0 {
            return Err(DataError::NoRows { role }.into());
        }
    }
    Ok(RowCounts { train, validation, test, test_of_unknown_class })
}
