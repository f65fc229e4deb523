//! What the inner step needs to know of H: a diagonal D, and the range of H's eigenvalues in D's
//! metric. From those follow the step and the momentum.

use rand::RngExt;
use serde::{Deserialize, Serialize};

use super::check::Check;
use crate::network::AllReduce;
use crate::problem::Wanted;
use crate::random::{Purpose, stream};
use crate::solver::centred::Centred;
use crate::solver::{Context, Oracle, Triple};
use crate::vector::dot;
use crate::{Result, Stack};

/// From a random start, k products find L to a factor of about n^(1/4k) for n numbers in y. With
/// eight, that is within the step's margin up to a billion.
const FIRST_PRODUCTS: usize = 8;
/// Momentum is stable up to a step of 4/3 over L. Half of that is the margin for L being low.
const STEP: f64 = 2.0 / 3.0;
/// That margin also covers D falling to this share. Only a step of x may lower it faster: where y
/// overshoots into a flat part of the loss, the curvature there would send it ever further.
const SAFE_FALL: f64 = 0.5;
/// After a greater fall, each agent measures its bound anew.
pub(super) const RENEWING_PRODUCTS: usize = 3;
/// With batches, momentum multiplies their noise by 1 / (1 - beta).
const MOST_NOISY_MOMENTUM: f64 = 0.95;
/// Without, it only has to forget a step of x in some hundreds of rounds.
const MOST_MOMENTUM: f64 = 0.99;
/// What is kept of a batch's estimate from one check to the next. The largest of the last ten or so
/// then counts, because a few rows hold most of the curvature and most batches miss them.
pub(super) const REMEMBERED_SHARE: f64 = 0.9;
/// Smaller batches than this are remembered for longer, so that as many rows count.
const AMPLE_ROWS: f64 = 100.0;

pub(super) fn remembered(batch_rows: usize) -> f64 {
    REMEMBERED_SHARE.powf((batch_rows as f64 / AMPLE_ROWS).min(1.0))
}

#[derive(Serialize, Deserialize)]
pub(super) struct Curvature {
    /// The sum of the agents' diagonals, and its reciprocal.
    diagonal: Vec<f64>,
    inverse: Vec<f64>,
    /// Those of the features, if the diagonal is for features less their means.
    #[serde(default)]
    means: Vec<f64>,
    /// Each agent's vector of the power iteration on H_i / D, and the bound that it has found.
    vectors: Stack,
    own_bounds: Vec<f64>,
    /// v at the last check, and each agent's p.H p and p.D p for its motion p since the one before.
    anchor: Stack,
    motions: Vec<[f64; 2]>,
    products: Stack,
    /// L, the largest of all agents' bounds.
    bound: f64,
    /// The curvature along v, which is the one that matters to f.
    along_v: f64,
    /// The least along v's motion, which is the one that keeps x waiting: in this wait and the last.
    along_motion: [f64; 2],
    /// With batches, how far one's H v strays for the curvature along v.
    noise: Option<f64>,
    /// The share of the usual step that is taken. It halves when the steps prove unstable.
    care: f64,
    /// Since the last check.
    has_x_moved: bool,
}

impl Curvature {
    pub(super) fn new(y: &Stack, context: &Context<'_>) -> Self {
        let (first_agent, seed) = (context.network.hosted().start, context.seed);
        let mut vectors = y.zeros_like("");
        vectors.for_each_row(&|index, row| {
            let mut rng = stream(seed, Purpose::Probe, first_agent + index, 0);
            row.fill_with(|| rng.random_range(-1.0..1.0));
        });
        let (agents, ones) = (y.rows().len(), vec![1.0; y.row(0).len()]);
        Self {
            diagonal: ones.clone(),
            inverse: ones,
            means: context.problem.ridge().map(|ridge| ridge.means.clone()).unwrap_or_default(),
            vectors,
            own_bounds: vec![0.0; agents],
            anchor: y.zeros_like(""),
            motions: vec![[0.0; 2]; agents],
            products: y.zeros_like("H v"),
            bound: 0.0,
            along_v: f64::INFINITY,
            along_motion: [f64::INFINITY; 2],
            noise: None,
            care: 1.0,
            has_x_moved: false,
        }
    }

    pub(super) fn metric(&self) -> Centred<'_> {
        Centred { diagonal: &self.diagonal, inverse: &self.inverse, means: &self.means }
    }

    /// The same terms with the diagonal that it takes.
    pub(super) fn with_diagonal(&self, wanted: Wanted) -> Wanted {
        Wanted { diagonal: true, is_centred: !self.means.is_empty(), ..wanted }
    }

    /// Sends off the agents' diagonals, whose sum is for [`set_diagonal`](Self::set_diagonal).
    pub(super) fn launch_first_diagonal(
        &self,
        at: &Triple,
        oracle: &mut Oracle<'_>,
        reduction: &mut AllReduce,
    ) -> Result<()> {
        let terms = oracle.evaluate(at.each(), self.with_diagonal(Wanted::NOTHING))?;
        reduction.launch(0, |index, row| row.extend(&terms[index].diagonal));
        Ok(())
    }

    /// Sends off the agents' bounds, whose maximum is for [`set_bound`](Self::set_bound).
    pub(super) fn launch_first_bound(
        &mut self,
        at: &Triple,
        oracle: &mut Oracle<'_>,
        reduction: &mut AllReduce,
    ) -> Result<()> {
        self.probe_bound(at, oracle, FIRST_PRODUCTS)?;
        reduction.launch(1, |index, row| row.push(self.own_bound(index)));
        Ok(())
    }

    /// An entry with no curvature gets the largest, which makes its step the most careful.
    pub(super) fn set_diagonal(&mut self, sum: &[f64], kept: f64) {
        let is_usable = |entry: &f64| entry.is_normal() && *entry > 0.0;
        let largest = sum.iter().copied().filter(is_usable).reduce(f64::max).unwrap_or(1.0);
        for ((held, inverse), entry) in self.diagonal.iter_mut().zip(&mut self.inverse).zip(sum) {
            *held = if is_usable(entry) { entry.max(kept * *held) } else { largest };
            *inverse = held.recip();
        }
    }

    /// Improves each agent's own bound by some steps of the power iteration.
    pub(super) fn probe_bound(
        &mut self,
        at: &Triple,
        oracle: &mut Oracle<'_>,
        steps: usize,
    ) -> Result<()> {
        let Self { diagonal, inverse, means, vectors, own_bounds, products, .. } = self;
        let metric = Centred { diagonal, inverse, means };
        for _ in 0..steps {
            oracle.hessian_product([&at.x, &at.y, vectors], products)?;
            let rows = vectors.rows_mut().iter_mut().zip(products.rows());
            for ((vector, product), bound) in rows.zip(own_bounds.iter_mut()) {
                let length = metric.inverse_square(product).sqrt();
                *bound = length / metric.square(vector).sqrt();
                // An agent with no curvature keeps its vector for when it has some.
                if length > 0.0 {
                    vector.iter_mut().zip(product).for_each(|(entry, own)| *entry = own / length);
                    metric.solve(vector);
                }
            }
        }
        Ok(())
    }

    pub(super) fn probe_motion(&mut self, at: &Triple, oracle: &mut Oracle<'_>) -> Result<()> {
        let Self { diagonal, inverse, means, products, anchor, motions, .. } = self;
        let metric = Centred { diagonal, inverse, means };
        anchor.descend(&at.v, |_| 1.0);
        oracle.hessian_product([&at.x, &at.y, anchor], products)?;
        for (pair, (motion, product)) in
            motions.iter_mut().zip(anchor.rows().iter().zip(products.rows()))
        {
            *pair = [dot(motion, product), metric.square(motion)];
        }
        anchor.copy_from(&at.v);
        Ok(())
    }

    pub(super) fn own_bound(&self, index: usize) -> f64 {
        self.own_bounds[index]
    }

    pub(super) fn own_motion(&self, index: usize) -> [f64; 2] {
        self.motions[index]
    }

    /// With no curvature at all, any step is as good as another.
    pub(super) fn set_bound(&mut self, bound: f64) {
        self.bound = [bound, self.bound].into_iter().find(|&bound| bound > 0.0).unwrap_or(1.0);
    }

    /// No estimate falls below the share `kept` of the last. Returns whether D has fallen so far that
    /// the bound, which was measured against the old D, no longer holds.
    pub(super) fn update(&mut self, check: &Check<'_>, kept: f64) -> bool {
        self.set_bound(check.bound.max(kept * self.bound));
        let noise = check.product_noise.unwrap_or(0.0).max(kept * self.noise.unwrap_or(0.0));
        self.noise = check.is_sampling.then_some(noise);
        self.along_v = check.curvature_along_v.unwrap_or(self.along_v);
        self.along_motion[0] =
            self.along_motion[0].min(check.curvature_along_motion.unwrap_or(f64::INFINITY));
        let kept = if std::mem::take(&mut self.has_x_moved) { kept } else { kept.max(SAFE_FALL) };
        let mut entries = check.diagonal.iter().zip(&self.diagonal);
        let has_fallen =
            kept < SAFE_FALL && entries.any(|(&new, old)| new > 0.0 && new < SAFE_FALL * old);
        self.set_diagonal(check.diagonal, kept);
        has_fallen
    }

    pub(super) fn start_wait(&mut self) {
        self.along_motion = [f64::INFINITY, self.along_motion[0]];
        self.has_x_moved = true;
    }

    pub(super) fn take_more_care(&mut self) {
        self.care /= 2.0;
    }

    pub(super) fn care(&self) -> f64 {
        self.care
    }

    pub(super) fn step(&self) -> f64 {
        self.care * STEP / self.bound
    }

    /// An agent that has seen more curvature than the network knows of yet takes a shorter step.
    pub(super) fn own_step(&self, index: usize) -> f64 {
        self.step() * (self.bound / self.own_bounds[index]).min(1.0)
    }

    /// The rounds in which momentum shrinks an error by a factor of e: sqrt(1 / (step mu)).
    pub(super) fn time_constant(&self) -> f64 {
        let mu = self.along_motion.into_iter().fold(self.along_v, f64::min);
        (self.bound / (STEP * mu)).max(1.0).sqrt()
    }

    /// Nesterov's momentum for that time constant. With batches, the friction 1 - beta must also
    /// outweigh what their noise feeds back into v.
    pub(super) fn momentum(&self) -> f64 {
        let most = self.noise.map_or(MOST_MOMENTUM, |noise| {
            (1.0 - STEP / self.bound * noise).clamp(0.0, MOST_NOISY_MOMENTUM)
        });
        (1.0 - 2.0 / (self.time_constant() + 1.0)).min(most)
    }
}
