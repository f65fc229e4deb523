//! SLDBO: Dong, Ma, Yang and Yin, arXiv 2311.08945.
//!
//! A single loop of fixed steps along tracked directions, so it is exact however the agents differ.
//!
//! ```text
//! t = W t + g - g-,  for each of x, y and v
//! x = W (x - step_x tx);    y = W (y - step_y ty);    v = P_radius(W (v - step_v tv))
//! ```

use serde::{Deserialize, Serialize};

use super::tracker::Tracker;
use super::{Context, Method, Oracle, Recursion, Size, Triple};
use crate::setting::{Positive, Radius};
use crate::{Network, Result};

/// The settings of SLDBO. The steps are those of the AdaSDBO paper's experiments.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Sldbo {
    /// The step of x: 0.01.
    pub step_x: Positive,
    /// The step of y: 0.02.
    pub step_y: Positive,
    /// The step of v: 0.01.
    pub step_v: Positive,
    /// The ball that v is kept in: infinite.
    pub radius: Radius,
}

impl Default for Sldbo {
    fn default() -> Self {
        Self {
            step_x: Positive(0.01),
            step_y: Positive(0.02),
            step_v: Positive(0.01),
            radius: Radius(f64::INFINITY),
        }
    }
}

#[derive(Serialize, Deserialize)]
struct State {
    settings: Sldbo,
    at: Triple,
    g: Triple,
    trackers: [Tracker; 3],
}

impl Method for Sldbo {
    fn start(&self, at: Triple, _: &Context<'_>) -> Result<Box<dyn Recursion>> {
        let g = at.zeros_like("g");
        Ok(Box::new(State { settings: self.clone(), trackers: Tracker::for_each(&g), g, at }))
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
        let Self { settings, at, g, trackers } = self;
        oracle.directions(at, g)?;
        trackers.iter_mut().zip(g.each_mut()).for_each(|(tracker, g)| tracker.absorb(g));

        let [tx, ty, tv] = trackers.each_mut().map(|tracker| &mut tracker.value);
        at.x.descend_by(tx, settings.step_x.get());
        at.y.descend_by(ty, settings.step_y.get());
        at.v.descend_by(tv, settings.step_v.get());
        // Sent now, the trackers give the next iteration its W t, so one round serves both.
        network.mix(&mut [&mut at.x, &mut at.y, &mut at.v, tx, ty, tv])?;
        at.v.project(settings.radius.get());
        Ok(())
    }

    fn iterate(&self) -> &Triple {
        &self.at
    }
}
