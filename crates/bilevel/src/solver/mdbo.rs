//! MDBO: Gao, Gu and Thai, AISTATS 2023.
//!
//! Each agent inverts its own H by a Neumann series, so the method is biased where agents differ;
//! its paper assumes that they do not. Momentum and tracking follow, for x and for y.
//!
//! ```text
//! v = (1/L) sum_{k<Q} (I - H/L)^k grad_y f;                h = grad_x f - J v
//! U = (1 - a1 eta) U + a1 eta h;                           V = (1 - a2 eta) V + a2 eta gy
//! x = x - eta (x - W x) - step_x (tracker of U);           y likewise, with V
//! ```
//!
//! With mini-batches v is Q times one random term of the series, each factor on a fresh batch.

use rand::RngExt;
use serde::{Deserialize, Serialize};

use super::tracker::Tracker;
use super::{Context, Method, Oracle, Recursion, Size, Triple};
use crate::random::{Purpose, stream};
use crate::setting::{Positive, Steps, Weight};
use crate::{Network, Result, Stack};

/// The settings of MDBO. The steps are those of the AdaSDBO paper's experiments.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Mdbo {
    /// The step of x: 0.01.
    pub step_x: Positive,
    /// The step of y: 0.01.
    pub step_y: Positive,
    /// How far a round moves an agent towards its neighbours: 0.1.
    pub eta: Weight,
    /// Times `eta`, the weight of the newest h in its average: 1.
    pub a1: Positive,
    /// Times `eta`, the weight of the newest gy in its average: 1.
    pub a2: Positive,
    /// Q, the terms of the series: 10.
    pub terms: Steps,
    /// L, a bound on the eigenvalues of every agent's H: 10.
    pub lipschitz: Positive,
}

impl Default for Mdbo {
    fn default() -> Self {
        Self {
            step_x: Positive(0.01),
            step_y: Positive(0.01),
            eta: Weight(0.1),
            a1: Positive(1.0),
            a2: Positive(1.0),
            terms: Steps(10),
            lipschitz: Positive(10.0),
        }
    }
}

#[derive(Serialize, Deserialize)]
struct State {
    settings: Mdbo,
    seed: u64,
    iterations: u64,
    at: Triple,
    /// h, gy, and the latest term of the series.
    g: Triple,
    product: Stack,
    averages: [Stack; 2],
    trackers: [Tracker; 2],
}

impl Method for Mdbo {
    fn start(&self, at: Triple, context: &Context<'_>) -> Result<Box<dyn Recursion>> {
        let averages = [at.x.zeros_like("U"), at.y.zeros_like("V")];
        Ok(Box::new(State {
            settings: self.clone(),
            seed: context.seed,
            iterations: 0,
            g: at.zeros_like("g"),
            product: at.v.zeros_like("H v"),
            trackers: averages.each_ref().map(Tracker::new),
            averages,
            at,
        }))
    }

    fn numbers(&self, Size { x, y, .. }: Size) -> usize {
        7 * x + 10 * y
    }
}

impl State {
    /// Sets v from the gradient of f, which the series' first term holds.
    fn sum_series(&mut self, oracle: &mut Oracle<'_>) -> Result<()> {
        let Self { settings, at, g: Triple { v: term, .. }, product, .. } = self;
        let (terms, bound) = (settings.terms.get(), settings.lipschitz.get());
        // All agents draw the same term, so their calls stay in step.
        let wanted = if oracle.is_sampling() {
            let mut rng = stream(self.seed, Purpose::Series, 0, self.iterations);
            let drawn = rng.random_range(0..terms as u32) as usize;
            drawn..drawn + 1
        } else {
            0..terms
        };
        let weight = terms as f64 / (wanted.len() as f64 * bound);
        at.v.fill(0.0);
        for power in 0..wanted.end {
            if power > 0 {
                oracle.hessian_product([&at.x, &at.y, term], product)?;
                term.descend(product, |_| 1.0 / bound);
            }
            if wanted.contains(&power) {
                at.v.descend(term, |_| -weight);
            }
        }
        Ok(())
    }
}

impl Recursion for State {
    fn step(&mut self, oracle: &mut Oracle<'_>, network: &mut Network) -> Result<()> {
        oracle.outer_gradients([&self.at.x, &self.at.y], &mut self.g.x, &mut self.g.v)?;
        self.sum_series(oracle)?;
        let Self { settings, at, g, averages, trackers, iterations, .. } = self;
        oracle.subtract_mixed_product(at.each(), &mut g.x)?;
        oracle.inner_gradient([&at.x, &at.y], &mut g.y)?;

        let eta = settings.eta.get();
        let levels = [(&mut g.x, settings.a1), (&mut g.y, settings.a2)];
        for (((g, a), average), tracker) in levels.into_iter().zip(averages).zip(&mut *trackers) {
            average.blend(g, if *iterations == 0 { 1.0 } else { a.get() * eta });
            g.copy_from(average);
            tracker.absorb(g);
        }
        *iterations += 1;

        // g now holds all of the next x and y but their share of W x and W y.
        let [tx, ty] = trackers.each_mut().map(|tracker| &mut tracker.value);
        let (step_x, step_y) = (settings.step_x.get(), settings.step_y.get());
        g.x.update([&at.x, tx], |_, [x, t]| (1.0 - eta) * x - step_x * t);
        g.y.update([&at.y, ty], |_, [y, t]| (1.0 - eta) * y - step_y * t);
        network.mix(&mut [&mut at.x, &mut at.y, tx, ty])?;
        at.x.update([&g.x], |mixed, [rest]| eta * mixed + rest);
        at.y.update([&g.y], |mixed, [rest]| eta * mixed + rest);
        Ok(())
    }

    fn iterate(&self) -> &Triple {
        &self.at
    }
}
