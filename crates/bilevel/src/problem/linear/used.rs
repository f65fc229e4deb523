//! Learning only from the features that some row has. The weight of any other is zero.

use std::collections::BTreeSet;

use super::{Scaling, Schema};
use crate::data::{Kind, Shard};
use crate::network::Topic;
use crate::setting::named_choices;
use crate::{Network, Result};

/// Fewer weights than this cost too little to be worth leaving out.
const MANY_WEIGHTS: usize = 1 << 16;

named_choices! {
    /// What becomes of the features of sparse rows that no training or validation row has.
    UnusedFeatures, "choice for unused features" {
        /// They are part of x and y like any other.
        Keep = "keep",
        /// They are left out, if they are most of the features and have 65,536 weights or more.
        Skip = "skip",
    }
}

/// The features that a problem has kept of its rows'. Its schema, x and y have only these.
///
/// ```
/// # use bilevel::data::{DataSettings, Source};
/// # use bilevel::problem::{LinearModel, Regularization, RegularizationSettings, UnusedFeatures};
/// # use bilevel::{Graph, Network, Run, Topology};
/// # let file = tempfile::NamedTempFile::new()?;
/// # std::fs::write(&file, "1 1:2 9000000:1\n0 1:-1\n".repeat(9))?;
/// # let mut network = Network::local(Graph::from_topology(&Topology::Ring, 2, 0)?);
/// # let mut data = DataSettings::default();
/// # data.source = Source::Files(vec![file.path().into()]);
/// let mut settings = RegularizationSettings::default();
/// settings.model.unused_features = UnusedFeatures::Skip;
/// let mut problem = Regularization::new(data.deal(0, &mut network)?, &settings, &mut network)?;
/// # let (solver, run) = Default::default();
/// let outcome = Run::new(&mut problem, network, &solver, &run)?.advance_to(50)?;
///
/// let (used, schema) = (problem.linear().used_features().unwrap(), problem.linear().schema());
/// assert_eq!(used.indices(), [0, 8_999_999]);
/// let model = LinearModel::new(used.whole_schema(schema), used.whole_y(schema, &outcome.y))?;
/// assert_eq!(model.schema().features, 9_000_000);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UsedFeatures {
    indices: Vec<usize>,
    all: usize,
}

impl UsedFeatures {
    /// `None` if too few could be left out.
    pub(super) fn agree(
        shards: &[Shard],
        schema: &Schema,
        network: &mut Network,
    ) -> Result<Option<Self>> {
        if !schema.is_sparse || schema.parameters() < MANY_WEIGHTS {
            return Ok(None);
        }
        let of_shard = |shard: &Shard| {
            let mut is_used = vec![0_u64; schema.features.div_ceil(64)];
            for rows in shard.learned_from() {
                for row in 0..rows.len() {
                    rows.for_each_nonzero(row, |at, _| is_used[at / 64] |= 1 << (at % 64));
                }
            }
            let words = is_used.into_iter().enumerate().filter(|&(_, word)| word != 0);
            let indices = |(at, word): (usize, u64)| {
                (0..64).filter(move |bit| word >> bit & 1 == 1).map(move |bit| 64 * at + bit)
            };
            words.flat_map(indices).collect()
        };
        let used: BTreeSet<usize> = network.announce(
            Topic::Features,
            "indices from 0",
            shards.iter().map(of_shard).collect(),
            BTreeSet::extend,
        )?;
        let indices: Vec<usize> = used.range(..schema.features).copied().collect();
        let unused = schema.features - indices.len();
        let is_worthwhile =
            (1..unused).contains(&indices.len()) && unused * schema.outputs() >= MANY_WEIGHTS;
        Ok(is_worthwhile.then_some(Self { indices, all: schema.features }))
    }

    pub(super) fn narrow(&self, shards: &mut [Shard], schema: &mut Schema) -> Result<()> {
        schema.features = self.indices.len();
        Shard::replace_stores(shards, |rows| {
            (rows.kind() == Kind::Sparse).then(|| rows.with_features(&self.indices)).transpose()
        })
    }

    /// Their positions from 0, in ascending order.
    pub fn indices(&self) -> &[usize] {
        &self.indices
    }

    /// The number of features, with the unused ones.
    pub fn all(&self) -> usize {
        self.all
    }

    /// One value for each of all features, from one for each used feature.
    pub fn spread(&self, values: &[f64], unused: f64) -> Vec<f64> {
        let mut all = vec![unused; self.all];
        self.indices.iter().zip(values).for_each(|(&at, &value)| all[at] = value);
        all
    }

    /// The schema for rows that have all features, from the problem's.
    pub fn whole_schema(&self, schema: &Schema) -> Schema {
        let scaling = schema.scaling.as_ref().map(|scaling| Scaling {
            mean: self.spread(&scaling.mean, 0.0),
            deviation: self.spread(&scaling.deviation, 1.0),
        });
        Schema { features: self.all, scaling, ..schema.clone() }
    }

    /// The y that goes with that, from the problem's schema and y.
    pub fn whole_y(&self, schema: &Schema, y: &[f64]) -> Vec<f64> {
        let inputs = self.all + usize::from(schema.intercept);
        let mut whole = vec![0.0; schema.outputs() * inputs];
        for (whole, row) in whole.chunks_mut(inputs).zip(y.chunks(schema.inputs())) {
            let places = self.indices.iter().copied().chain(self.all..inputs);
            places.zip(row).for_each(|(at, &weight)| whole[at] = weight);
        }
        whole
    }
}
