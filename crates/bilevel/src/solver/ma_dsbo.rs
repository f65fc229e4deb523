//! MA-DSBO, reconstructed after Chen, Huang, Ma and Balasubramanian, ICML 2023.
//!
//! Two inner loops find y and then v, and x follows a moving average of the hypergradients. v is
//! carried over between iterations: restarted at zero, it never gets far enough.
//!
//! ```text
//! inner_steps times:   y = W y - step_y gy
//! solve_steps times:   tracked descent of v along H v - grad_y f
//! x = W x - step_x r;        r = (1 - step_x) r + step_x (grad_x f - J v)
//! ```

use serde::{Deserialize, Serialize};

use super::tracker::TrackedDescent;
use super::{Context, Method, Oracle, Recursion, Size, Sldbo, Triple};
use crate::setting::{Positive, Steps};
use crate::{Network, Result, Stack};

/// The settings of MA-DSBO. The steps' sizes are those of the AdaSDBO paper's experiments.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct MaDsbo {
    /// The step of x, and the weight of the newest hypergradient in its average: 0.01.
    pub step_x: Positive,
    /// The step of y: 0.02.
    pub step_y: Positive,
    /// The step of v: 0.01.
    pub step_v: Positive,
    /// T, the rounds for y in each iteration: 10.
    pub inner_steps: Steps,
    /// N, the rounds for v in each iteration: 10.
    pub solve_steps: Steps,
    /// Whether v starts from its last value, and not from zero: true.
    pub warm_start: bool,
}

impl Default for MaDsbo {
    fn default() -> Self {
        let Sldbo { step_x, step_y, step_v, .. } = Sldbo::default();
        let (inner_steps, solve_steps) = (Steps(10), Steps(10));
        Self { step_x, step_y, step_v, inner_steps, solve_steps, warm_start: true }
    }
}

#[derive(Serialize, Deserialize)]
struct State {
    settings: MaDsbo,
    at: Triple,
    gx: Stack,
    gy: Stack,
    /// The gradient of f by y.
    target: Stack,
    solve: TrackedDescent,
    mixed_x: Stack,
    r: Stack,
}

impl Method for MaDsbo {
    fn start(&self, at: Triple, _: &Context<'_>) -> Result<Box<dyn Recursion>> {
        let Triple { x: gx, y: gy, v: target } = at.zeros_like("g");
        let solve = TrackedDescent::new(&at.v, self.step_v.get(), self.solve_steps.get());
        let (mixed_x, r) = (at.x.clone(), at.x.zeros_like("r"));
        Ok(Box::new(State { settings: self.clone(), at, gx, gy, target, solve, mixed_x, r }))
    }

    fn numbers(&self, Size { x, y, shape, .. }: Size) -> usize {
        5 * x + 10 * y + if shape.is_private { 0 } else { x }
    }
}

impl Recursion for State {
    fn step(&mut self, oracle: &mut Oracle<'_>, network: &mut Network) -> Result<()> {
        let Self { settings, at, gx, gy, target, solve, mixed_x, r } = self;
        for _ in 0..settings.inner_steps.get() {
            oracle.inner_gradient([&at.x, &at.y], gy)?;
            network.inspect(gy, network.rounds() + 1);
            network.mix(&mut [&mut at.y])?;
            at.y.descend(gy, |_| settings.step_y.get());
        }

        oracle.outer_gradients([&at.x, &at.y], gx, target)?;
        if !settings.warm_start {
            at.v.fill(0.0);
        }
        // x stands still meanwhile, so it needs no round of its own.
        mixed_x.copy_from(&at.x);
        solve.run(&mut at.v, Some(mixed_x), network, |v, gv| {
            oracle.hessian_product([&at.x, &at.y, v], gv)?;
            gv.descend(target, |_| 1.0);
            Ok(())
        })?;
        oracle.subtract_mixed_product(at.each(), gx)?;

        at.x.swap(mixed_x);
        at.x.descend(r, |_| settings.step_x.get());
        r.blend(gx, settings.step_x.get());
        Ok(())
    }

    fn iterate(&self) -> &Triple {
        &self.at
    }
}
