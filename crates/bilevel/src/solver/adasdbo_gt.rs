//! AdaSDBO with gradient tracking. It is this project's own, and unproved.
//!
//! Where agents differ, their own directions do not vanish at the solution, so AdaSDBO's
//! accumulators grow without end and its steps die. Trackers do vanish there.
//!
//! ```text
//! t = W t + g - g-,  for each of x, y and v;  then AdaSDBO's step with t in place of g
//! ```

use serde::{Deserialize, Serialize};

use super::tracker::Tracker;
use super::{AdaSdbo, Context, Method, Oracle, Recursion, Size, Triple};
use crate::{Network, Result};

/// The settings of AdaSDBO with gradient tracking.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct AdaSdboGt {
    /// The same as without tracking.
    #[serde(flatten)]
    pub base: AdaSdbo,
}

#[derive(Serialize, Deserialize)]
struct State {
    steps: AdaSdbo,
    at: Triple,
    g: Triple,
    m: Triple,
    trackers: [Tracker; 3],
}

impl Method for AdaSdboGt {
    fn start(&self, at: Triple, _: &Context<'_>) -> Result<Box<dyn Recursion>> {
        let (g, m) = (at.zeros_like("g"), self.base.accumulators(&at));
        Ok(Box::new(State { steps: self.base.clone(), trackers: Tracker::for_each(&g), at, g, m }))
    }

    fn numbers(&self, Size { x, y, .. }: Size) -> usize {
        6 * x + 12 * y
    }

    fn suits_a_card(&self) -> bool {
        true
    }
}

impl Recursion for State {
    fn step(&mut self, oracle: &mut Oracle<'_>, network: &mut Network) -> Result<()> {
        let Self { steps, at, g, m, trackers } = self;
        oracle.directions(at, g)?;
        trackers.iter_mut().zip(g.each_mut()).for_each(|(tracker, g)| tracker.absorb(g));

        let [tx, ty, tv] = trackers.each_mut().map(|tracker| &mut tracker.value);
        steps.descend(at, m, [tx, ty, tv]);
        let ([x, y, v], [mx, my, mv]) = (at.each_mut(), m.each_mut());
        network.mix(&mut [x, y, v, mx, my, mv, tx, ty, tv])?;
        at.v.project(steps.radius.get());
        Ok(())
    }

    fn iterate(&self) -> &Triple {
        &self.at
    }
}
