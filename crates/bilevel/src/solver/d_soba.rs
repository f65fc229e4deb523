//! D-SOBA, reconstructed after Kong et al., JMLR 2025.
//!
//! Plain diffusion of all three variables, with the outer direction smoothed. It sends the least of
//! all, and keeps a bias in proportion to its steps where agents differ.
//!
//! ```text
//! r = (1 - theta) r + theta gx
//! x = W (x - step_x r);    y = W (y - step_y gy);    v = W (v - step_v gv)
//! ```

use serde::{Deserialize, Serialize};

use super::{Context, Method, Oracle, Recursion, Size, Sldbo, Triple};
use crate::setting::{Positive, Weight};
use crate::{Network, Result, Stack};

/// The settings of D-SOBA.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct DSoba {
    /// The step of x: 0.01.
    pub step_x: Positive,
    /// The step of y: 0.02.
    pub step_y: Positive,
    /// The step of v: 0.01.
    pub step_v: Positive,
    /// The weight of the newest gx in its moving average: 0.1.
    pub theta: Weight,
}

impl Default for DSoba {
    fn default() -> Self {
        let Sldbo { step_x, step_y, step_v, .. } = Sldbo::default();
        Self { step_x, step_y, step_v, theta: Weight(0.1) }
    }
}

#[derive(Serialize, Deserialize)]
struct State {
    settings: DSoba,
    at: Triple,
    g: Triple,
    r: Stack,
}

impl Method for DSoba {
    fn start(&self, at: Triple, _: &Context<'_>) -> Result<Box<dyn Recursion>> {
        let (g, r) = (at.zeros_like("g"), at.x.zeros_like("r"));
        Ok(Box::new(State { settings: self.clone(), at, g, r }))
    }

    fn numbers(&self, Size { x, y, .. }: Size) -> usize {
        4 * x + 6 * y
    }

    fn suits_a_card(&self) -> bool {
        true
    }
}

impl Recursion for State {
    fn step(&mut self, oracle: &mut Oracle<'_>, network: &mut Network) -> Result<()> {
        let Self { settings, at, g, r } = self;
        oracle.directions(at, g)?;
        r.blend(&g.x, settings.theta.get());
        at.x.descend_by(r, settings.step_x.get());
        at.y.descend_by(&g.y, settings.step_y.get());
        at.v.descend_by(&g.v, settings.step_v.get());
        Ok(network.mix(&mut at.each_mut())?)
    }

    fn iterate(&self) -> &Triple {
        &self.at
    }
}
