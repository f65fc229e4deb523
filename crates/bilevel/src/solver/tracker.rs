//! Gradient tracking: `t = W t + g - g-`.
//!
//! Mixing keeps a mean, so the mean of t is always that of the latest g, while the agents' t draw
//! together. A step along t therefore vanishes at the solution, even where each agent's g does not.

use serde::{Deserialize, Serialize};

use super::Triple;
use crate::{Network, Result, Stack};

#[derive(Serialize, Deserialize)]
pub(super) struct Tracker {
    /// Whoever steps along it must also mix it, once for each [`absorb`](Self::absorb).
    pub(super) value: Stack,
    previous: Stack,
}

impl Tracker {
    /// A tracker of this direction. It starts at zero, so its first value is the first direction.
    pub(super) fn new(direction: &Stack) -> Self {
        let value = direction.zeros_like(&format!("the tracker of {}", direction.name()));
        Self { previous: value.clone(), value }
    }

    /// One for each of gx, gy and gv.
    pub(super) fn for_each(directions: &Triple) -> [Self; 3] {
        directions.each().map(Self::new)
    }

    /// `t += g - g-`. It leaves stale numbers in `direction`, to save a copy.
    pub(super) fn absorb(&mut self, direction: &mut Stack) {
        self.value.combine([direction, &self.previous], |t, [g, previous]| t + (g - previous));
        self.previous.swap(direction);
    }
}

/// An inner loop of descent along a tracked gradient, from `t = g`:
///
/// ```text
/// z+ = W z - step t;        t+ = W t + g(z+) - g(z)
/// ```
#[derive(Serialize, Deserialize)]
pub(super) struct TrackedDescent {
    tracker: Tracker,
    direction: Stack,
    step: f64,
    rounds: usize,
}

impl TrackedDescent {
    pub(super) fn new(point: &Stack, step: f64, rounds: usize) -> Self {
        let direction = point.zeros_like(&format!("g{}", point.name()));
        Self { tracker: Tracker::new(&direction), direction, step, rounds }
    }

    /// `gradient` writes g at the point. The last round has no use for the tracker, and mixes
    /// `passenger` in its place.
    pub(super) fn run(
        &mut self,
        point: &mut Stack,
        mut passenger: Option<&mut Stack>,
        network: &mut Network,
        mut gradient: impl FnMut(&Stack, &mut Stack) -> Result<()>,
    ) -> Result<()> {
        let Self { tracker, direction, step, rounds } = self;
        tracker.value.fill(0.0);
        tracker.previous.fill(0.0);
        for round in 1..=*rounds {
            gradient(point, direction)?;
            tracker.absorb(direction);
            direction.copy_from(&tracker.value);
            network.inspect(direction, network.rounds() + 1);
            match if round < *rounds { Some(&mut tracker.value) } else { passenger.take() } {
                Some(other) => network.mix(&mut [point, other])?,
                None => network.mix(&mut [point])?,
            }
            point.descend(direction, |_| *step);
        }
        Ok(())
    }
}
