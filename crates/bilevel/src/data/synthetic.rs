//! Generated two-class data, in which each agent's features have a spread of their own.

use rand::RngExt;
use rand_distr::StandardNormal;

use super::{Dataset, Kind};
use crate::Result;
use crate::random::{Purpose, stream};
use crate::setting::Positive;
use crate::vector::dot;

const LABEL_NOISE: f64 = 0.1;

/// With a truth w ~ N(0, I), agent i = 1, 2, ... draws rows a ~ N(0, (i r)^2 I) and labels them
/// sign(w.a + 0.1 z), where z ~ N(0, 1).
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Synthetic {
    /// 50 by default.
    pub features: usize,
    /// r, which is 1 by default.
    pub heterogeneity: Positive,
}

impl Default for Synthetic {
    fn default() -> Self {
        Self { features: 50, heterogeneity: Positive(1.0) }
    }
}

impl Synthetic {
    /// The rows that an agent has in each role, unless told otherwise.
    pub(super) const ROWS: usize = 2_000;

    /// The agent's rows for one of its roles, which `role` tells apart.
    pub(super) fn generate(
        &self,
        seed: u64,
        agent: usize,
        role: u64,
        rows: usize,
    ) -> Result<Dataset> {
        let truth = stream(seed, Purpose::SyntheticTruth, 0, 0).sample_iter(StandardNormal);
        let truth: Vec<f64> = truth.take(self.features).collect();
        let mut rng = stream(seed, Purpose::SyntheticRows, agent, role);
        let mut normal = || rng.sample::<f64, _>(StandardNormal);
        let spread = (agent + 1) as f64 * self.heterogeneity.get();
        let (mut values, mut targets) = (Vec::with_capacity(rows * self.features), Vec::new());
        for row in 0..rows {
            values.extend((0..self.features).map(|_| spread * normal()));
            let margin = dot(&truth, &values[row * self.features..]);
            targets.push((margin + LABEL_NOISE * normal()).signum());
        }
        Dataset::dense("synthetic", Kind::Generated, values, self.features, targets)
    }
}
