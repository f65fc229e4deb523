//! The step of x where every hypergradient is a fresh sample: Adam (Kingma and Ba, ICLR 2015).
//!
//! Quasi-Newton steps would take the difference between two samples for curvature. Adam only needs
//! the length of its step, which starts from x's own size and is then doubled or halved as it goes.

use serde::{Deserialize, Serialize};

use crate::solver::start::Start;
use crate::vector::norm;

/// The steps that Adam's second moment remembers. Progress is judged over as many.
pub(super) const WINDOW: usize = 100;
const FIRST_MEMORY: f64 = 0.9;
const SECOND_MEMORY: f64 = 1.0 - 1.0 / WINDOW as f64;
/// The first step, in root mean squares of x. Noise then takes about a window to move x by its size.
const FIRST_SHARE: f64 = 0.1;
/// The size that is assumed of an x that starts at zero, as a logarithm does.
const ASSUMED_SIZE: f64 = 0.3;
/// Noise takes x a tenth of a window's steps far. One that gets five times as far is on its way.
const TRAVELLING_SHARE: f64 = 0.5;
/// The running mean of x weighs step k by k to this power, so it covers about the last tenth.
const MEAN_POWER: f64 = 9.0;

/// For all of a shared x, or one agent's entries of a private one.
#[derive(Serialize, Deserialize)]
pub(super) struct Adam {
    pub(super) x: Vec<f64>,
    /// It has most of x's progress and little of its noise, as if the step had been let decay.
    pub(super) mean_x: Vec<f64>,
    bounds: Vec<[f64; 2]>,
    moments: Vec<[f64; 2]>,
    window_start: Vec<f64>,
    length: f64,
    steps: f64,
}

impl Adam {
    pub(super) fn new(Start { x, bounds }: Start) -> Self {
        let size = Some(root_mean_square(&x)).filter(|&size| size > 0.0).unwrap_or(ASSUMED_SIZE);
        Self {
            mean_x: x.clone(),
            moments: vec![[0.0; 2]; x.len()],
            window_start: x.clone(),
            length: FIRST_SHARE * size,
            steps: 0.0,
            bounds,
            x,
        }
    }

    /// The gradient may have any constant factor.
    pub(super) fn step(&mut self, gradient: &[f64]) {
        self.steps += 1.0;
        let [first_weight, second_weight] =
            [FIRST_MEMORY, SECOND_MEMORY].map(|memory| 1.0 - memory.powf(self.steps));
        let length = self.length * second_weight.sqrt() / first_weight;
        let newest = (MEAN_POWER + 1.0) / (MEAN_POWER + self.steps);
        for (at, (g, [first, second])) in gradient.iter().zip(&mut self.moments).enumerate() {
            *first = FIRST_MEMORY * *first + (1.0 - FIRST_MEMORY) * g;
            *second = SECOND_MEMORY * *second + (1.0 - SECOND_MEMORY) * g * g;
            if *second > 0.0 {
                let [low, high] = self.bounds[at];
                self.x[at] = (self.x[at] - length * *first / second.sqrt()).clamp(low, high);
            }
            self.mean_x[at] += newest * (self.x[at] - self.mean_x[at]);
        }
    }

    /// Ends a window, in which Phi has reached a new low or not.
    pub(super) fn adapt(&mut self, has_descended: bool) {
        self.window_start.iter_mut().zip(&self.x).for_each(|(start, x)| *start -= x);
        let steps_travelled = root_mean_square(&self.window_start) / self.length;
        if steps_travelled > TRAVELLING_SHARE * WINDOW as f64 {
            self.length *= 2.0;
        } else if !has_descended {
            self.length /= 2.0;
        }
        self.window_start.copy_from_slice(&self.x);
    }
}

fn root_mean_square(values: &[f64]) -> f64 {
    norm(values) / (values.len() as f64).sqrt()
}
