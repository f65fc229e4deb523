//! SPARKLE in its exact-diffusion form, reconstructed after Zhu et al., NeurIPS 2024.
//!
//! Each agent adds back what the last mixing took from it. That removes D-SOBA's bias, and sends
//! nothing more. For each variable s, with r in place of gx:
//!
//! ```text
//! r = (1 - theta) r + theta gx
//! p = s - step g;        s = W (p + s - p-),  which is  W (2 s - s- - step (g - g-))
//! ```

use serde::{Deserialize, Serialize};

use super::{Context, DSoba, Method, Oracle, Recursion, Size, Triple};
use crate::setting::{Positive, Weight};
use crate::{Network, Result, Stack};

/// The recursion is unstable from an eigenvalue of -1/3 down, and rings for long just above that.
const SMALLEST_SAFE_EIGENVALUE: f64 = -0.3;

/// The settings of SPARKLE.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Sparkle {
    /// The step of x: 0.01.
    pub step_x: Positive,
    /// The step of y: 0.02.
    pub step_y: Positive,
    /// The step of v: 0.01.
    pub step_v: Positive,
    /// The weight of the newest gx in its moving average: 0.1.
    pub theta: Weight,
    /// Whether to mix by (I + W) / 2. By default it does unless W's eigenvalues are all above -0.3.
    pub lazy: Option<bool>,
}

impl Default for Sparkle {
    fn default() -> Self {
        let DSoba { step_x, step_y, step_v, theta } = DSoba::default();
        Self { step_x, step_y, step_v, theta, lazy: None }
    }
}

#[derive(Serialize, Deserialize)]
struct State {
    settings: Sparkle,
    is_lazy: bool,
    at: Triple,
    g: Triple,
    r: Stack,
    /// p of the last iteration. It starts as s, so that the first step is plain diffusion.
    stepped: Triple,
}

impl Method for Sparkle {
    fn start(&self, at: Triple, context: &Context<'_>) -> Result<Box<dyn Recursion>> {
        context.require_fixed_graph("sparkle")?;
        let is_lazy = self.lazy.unwrap_or_else(|| {
            context
                .network
                .eigenvalues()
                .is_none_or(|[smallest, _]| smallest <= SMALLEST_SAFE_EIGENVALUE)
        });
        let (g, r, stepped) = (at.zeros_like("g"), at.x.zeros_like("r"), at.clone());
        Ok(Box::new(State { settings: self.clone(), is_lazy, at, g, r, stepped }))
    }

    fn numbers(&self, Size { x, y, .. }: Size) -> usize {
        5 * x + 8 * y
    }

    fn suits_a_card(&self) -> bool {
        true
    }
}

impl Recursion for State {
    fn step(&mut self, oracle: &mut Oracle<'_>, network: &mut Network) -> Result<()> {
        let Self { settings, is_lazy, at, g, r, stepped } = self;
        oracle.directions(at, g)?;
        r.blend(&g.x, settings.theta.get());

        let steps = [settings.step_x, settings.step_y, settings.step_v].map(Positive::get);
        let variables = at.each_mut().into_iter().zip(stepped.each_mut());
        for (((s, p), g), step) in variables.zip([&*r, &g.y, &g.v]).zip(steps) {
            s.combine_with(p, [g], |s, p, [g]| {
                let next = *s - step * g;
                (*s, *p) = (next + (*s - *p), next);
            });
        }
        let own_weight = if *is_lazy { 0.5 } else { 0.0 };
        Ok(network.mix_lazily(&mut at.each_mut(), own_weight)?)
    }

    fn iterate(&self) -> &Triple {
        &self.at
    }
}
