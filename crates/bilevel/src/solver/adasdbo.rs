//! AdaSDBO: Zhai, Yan and Zhang, "Problem-Parameter-Free Decentralized Bilevel Optimization",
//! NeurIPS 2025, Algorithm 1.
//!
//! Each step is divided by the accumulated norm of its own directions, and those of v and x also by
//! the accumulators of the levels that they depend on. So no step needs a constant of the problem.
//!
//! ```text
//! mx = sqrt(mx^2 + |gx|^2), likewise my and mv;        u = max(mv, my)
//! y -= gamma_y gy / my;     v -= gamma_v gv / u;       x -= gamma_x gx / (mx u)
//! x, y, v, mx, my, mv = W applied to each;             v = P_radius(v)
//! ```

use serde::{Deserialize, Serialize};

use super::{Context, Method, Oracle, Recursion, Size, Triple};
use crate::setting::{Positive, Radius};
use crate::{Network, Result, Stack};

/// The settings of AdaSDBO. The defaults are the paper's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct AdaSdbo {
    /// The scale of all three steps: 1.
    pub gamma: Positive,
    /// The scale of x's step, in place of `gamma`.
    pub gamma_x: Option<Positive>,
    /// The scale of y's step, in place of `gamma`.
    pub gamma_y: Option<Positive>,
    /// The scale of v's step, in place of `gamma`.
    pub gamma_v: Option<Positive>,
    /// Where the accumulators start: 10.
    pub m0: Positive,
    /// The ball that v is kept in: infinite.
    pub radius: Radius,
}

impl Default for AdaSdbo {
    fn default() -> Self {
        Self {
            gamma: Positive(1.0),
            gamma_x: None,
            gamma_y: None,
            gamma_v: None,
            m0: Positive(10.0),
            radius: Radius(f64::INFINITY),
        }
    }
}

impl AdaSdbo {
    /// mx, my and mv at the start.
    pub(super) fn accumulators(&self, at: &Triple) -> Triple {
        let agents = at.y.agents();
        let [x, y, v] = ["mx", "my", "mv"].map(|name| Stack::scalars(name, agents, self.m0.get()));
        Triple { x, y, v }
    }

    /// Each agent's own step, before the round.
    pub(super) fn descend(&self, at: &mut Triple, m: &mut Triple, [gx, gy, gv]: [&Stack; 3]) {
        for (m, g) in m.each_mut().into_iter().zip([gx, gy, gv]) {
            m.accumulate(g);
        }
        let gamma = |given: Option<Positive>| given.unwrap_or(self.gamma).get();
        at.y.descend_adaptively(gy, gamma(self.gamma_y), None, [&m.y, &m.y]);
        at.v.descend_adaptively(gv, gamma(self.gamma_v), None, [&m.v, &m.y]);
        at.x.descend_adaptively(gx, gamma(self.gamma_x), Some(&m.x), [&m.v, &m.y]);
    }
}

#[derive(Serialize, Deserialize)]
struct State {
    settings: AdaSdbo,
    at: Triple,
    g: Triple,
    m: Triple,
}

impl Method for AdaSdbo {
    fn start(&self, at: Triple, _: &Context<'_>) -> Result<Box<dyn Recursion>> {
        let (g, m) = (at.zeros_like("g"), self.accumulators(&at));
        Ok(Box::new(State { settings: self.clone(), at, g, m }))
    }

    fn numbers(&self, Size { x, y, .. }: Size) -> usize {
        3 * x + 6 * y
    }

    fn suits_a_card(&self) -> bool {
        true
    }
}

impl Recursion for State {
    fn step(&mut self, oracle: &mut Oracle<'_>, network: &mut Network) -> Result<()> {
        let Self { settings, at, g, m } = self;
        oracle.directions(at, g)?;
        settings.descend(at, m, g.each());
        network.mix(&mut [&mut at.x, &mut at.y, &mut at.v, &mut m.x, &mut m.y, &mut m.v])?;
        at.v.project(settings.radius.get());
        Ok(())
    }

    fn iterate(&self) -> &Triple {
        &self.at
    }
}
