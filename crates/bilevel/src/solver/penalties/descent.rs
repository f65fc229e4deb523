//! Projected L-BFGS on the logarithms of penalties. The caller evaluates, and accepts or retreats.
//!
//! Where a function goes like exp(x), its curvature is as large as its gradient. That is the first guess
//! for each coordinate, but for those that a prior holds, whose curvature it gives.

use itertools::izip;
use serde::{Deserialize, Serialize};

use super::{Region, level};
use crate::solver::secants::{Secants, pairs_for};
use crate::vector::{dot, largest};

/// No coordinate moves by more than this in one step.
const STRIDE: f64 = 4.0;
/// Where Phi curves downwards, a step is this many times as long as the last.
const GROWTH: f64 = 3.0;
/// The share of an entry's recent gradient that is remembered, so that one that passes through zero
/// does not get a huge step.
const REMEMBERED_SHARE: f64 = 0.5;
/// Entries whose gradients are below this share of the mean are not sped up any further.
const SLOWEST_SHARE: f64 = 1e-3;

#[derive(Serialize, Deserialize)]
pub(in crate::solver) struct Descent {
    pub(in crate::solver) region: Region,
    /// The accepted point in the region's coordinates, empty at first, and Phi's derivatives by them.
    point: Vec<f64>,
    derivatives: Vec<f64>,
    /// The recent size of each derivative.
    sizes: Vec<f64>,
    secants: Secants,
    /// The least length of the next step.
    least_length: f64,
}

impl Descent {
    pub(in crate::solver) fn new(region: Region) -> Self {
        let length = region.bounds.len();
        let (sizes, secants) = (vec![0.0; length], Secants::new(length, pairs_for(length), 1));
        Self {
            region,
            point: Vec::new(),
            derivatives: Vec::new(),
            sizes,
            secants,
            least_length: 0.0,
        }
    }

    pub(in crate::solver) fn accept(&mut self, x: &[f64], gradient: &[f64]) {
        let (point, derivatives) = (self.region.coordinates(x), self.region.derivatives(gradient));
        if !self.point.is_empty() && self.point != point {
            self.point.iter_mut().zip(&point).for_each(|(last, now)| *last = now - *last);
            self.derivatives
                .iter_mut()
                .zip(&derivatives)
                .for_each(|(last, now)| *last = now - *last);
            self.secants.push(&self.point, &self.derivatives);
            let [step, change] =
                [&self.point, &self.derivatives].map(|all| &all[self.held_by_prior()..]);
            self.least_length = if dot(step, change) > 0.0 { 0.0 } else { GROWTH * largest(step) };
        }
        for (size, g) in self.sizes.iter_mut().zip(self.region.project(&point, &derivatives)) {
            *size = g.abs().max(REMEMBERED_SHARE * *size);
        }
        (self.point, self.derivatives) = (point, derivatives);
    }

    /// The next x to try. `stiffness` is the prior's curvature.
    pub(in crate::solver) fn advance(&mut self, stiffness: f64) -> Vec<f64> {
        let (free, held) =
            (self.region.project(&self.point, &self.derivatives), self.held_by_prior());
        let mask = |vector: &mut [f64]| {
            vector.iter_mut().zip(&free).for_each(|(entry, &g)| *entry *= f64::from(g != 0.0));
        };
        self.secants.revise(|s, t| [s, t].into_iter().for_each(mask));
        let (of_held, sizes) = self.sizes.split_at(held);
        // A level that is at its best while the others are not would get a step out of all proportion.
        let floor = if held > 0 { level(of_held) } else { SLOWEST_SHARE * level(sizes) };
        let floor = floor.max(f64::MIN_POSITIVE.sqrt());
        let curvatures = of_held
            .iter()
            .map(|size| size + stiffness)
            .chain(sizes.iter().map(|size| size + floor));
        let mut step = free.clone();
        self.secants.apply(&mut step, |vector| {
            vector
                .iter_mut()
                .zip(curvatures.clone())
                .for_each(|(entry, curvature)| *entry /= curvature);
            mask(vector);
        });
        if let ([level], Some([low, high])) =
            (&step[held..], self.region.bounds.last().filter(|_| held > 0))
        {
            // The others' steps count on the level's, so they are cut as much as it is.
            let room = if *level > 0.0 { self.point[held] - low } else { high - self.point[held] };
            let share =
                if *level == 0.0 { 1.0 } else { (room.min(STRIDE) / level.abs()).clamp(0.0, 1.0) };
            step.iter_mut().for_each(|entry| *entry *= share);
        }
        // Only a step that leads downhill by itself may be stretched.
        if dot(&step[held..], &free[held..]) > 0.0 {
            let stretch = (self.least_length / largest(&step[held..])).max(1.0);
            step[held..].iter_mut().for_each(|entry| *entry *= stretch);
        }
        let moved =
            izip!(&self.point, step, &self.region.bounds).map(|(from, step, [low, high])| {
                (from - step.clamp(-STRIDE, STRIDE)).clamp(*low, *high)
            });
        self.region.x(&Vec::from_iter(moved))
    }

    /// Keeps this share of the step to x.
    pub(in crate::solver) fn retreat(&self, share: f64, x: &mut [f64]) {
        x.iter_mut()
            .zip(self.region.x(&self.point))
            .for_each(|(entry, from)| *entry = from + share * (*entry - from));
    }

    /// The coordinates that the prior holds come first, and are this many.
    fn held_by_prior(&self) -> usize {
        if self.region.is_split { self.sizes.len() - 1 } else { 0 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn descend(
        region: Region,
        stiffness: f64,
        phi: impl Fn(&[f64]) -> (f64, Vec<f64>),
    ) -> Vec<f64> {
        let (mut descent, mut x, mut least) = (Descent::new(region), vec![0.0; 4], f64::INFINITY);
        for _ in 0..40 {
            let (value, gradient) = phi(&x);
            if value <= least {
                least = value;
                descent.accept(&x, &gradient);
                x = descent.advance(stiffness);
            } else {
                descent.retreat(0.3, &mut x);
            }
        }
        assert!(descent.region.steepness(&x, &phi(&x).1) < 1e-6, "{x:?}");
        x
    }

    fn is_near(x: &[f64], right: [f64; 4]) -> bool {
        x.iter().zip(right).all(|(x, right)| (x - right).abs() < 1e-4)
    }

    #[test]
    fn each_entry_finds_its_minimum_or_the_nearest_bound() {
        let terms = |x: &[f64], of: fn(f64) -> f64| {
            let terms = izip!(x, [3.0, -2.0, 0.5, 9.0], [1.0, 0.1, 1e-3, 0.01]);
            Vec::from_iter(terms.map(|(x, minimum, weight)| weight * of(x - minimum)))
        };
        let region = Region { bounds: vec![[-5.0, 5.0]; 4], is_split: false };
        let x = descend(region, 0.0, |x| (terms(x, f64::cosh).iter().sum(), terms(x, f64::sinh)));
        assert!(is_near(&x, [3.0, -2.0, 0.5, 5.0]), "{x:?}");
    }

    #[test]
    fn under_a_prior_only_the_level_is_bounded() {
        const PULLS: [f64; 4] = [1.0, 2.0, -2.0, -0.96];
        let mut bounds = vec![[f64::NEG_INFINITY, f64::INFINITY]; 4];
        bounds.push([-7.0, 7.0]);
        let x = descend(Region { bounds, is_split: true }, 1.0, |x| {
            let apart = Vec::from_iter(x.iter().map(|entry| entry - level(x)));
            let gradient = apart.iter().zip(PULLS).map(|(apart, pull)| apart + pull).collect();
            (dot(&apart, &apart) / 2.0 + dot(x, &PULLS), gradient)
        });
        assert!(is_near(&x, PULLS.map(|pull| -7.0 - (pull - 0.01))), "{x:?}");
    }
}
