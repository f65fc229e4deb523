//! Where x may go: a box in the coordinates of the search.
//!
//! Those are x's own entries, unless a prior holds them together. They are then each entry's distance from
//! the level, which the prior keeps small, and last the level, which alone has bounds.

use itertools::izip;
use serde::{Deserialize, Serialize};

use super::level;
use crate::problem::ridge::{self, Ridge};
use crate::solver::start::Start;
use crate::vector::largest;

#[derive(Clone, Serialize, Deserialize)]
pub(in crate::solver) struct Region {
    pub(super) bounds: Vec<[f64; 2]>,
    pub(super) is_split: bool,
}

impl Region {
    pub(in crate::solver) fn new(start: &Start, ridge: &Ridge) -> Self {
        let mut bounds = Vec::from_iter(start.bounds.iter().copied().map(ridge::widened));
        let is_split =
            ridge.prior.stiffness(1.0) > 0.0 && bounds.iter().all(|[low, high]| low < high);
        if is_split {
            let of_level =
                [0, 1].map(|side| level(&Vec::from_iter(bounds.iter().map(|both| both[side]))));
            bounds.fill([f64::NEG_INFINITY, f64::INFINITY]);
            bounds.push(of_level);
        }
        Self { bounds, is_split }
    }

    /// The part that is within a radius of x.
    pub(in crate::solver) fn near(&self, x: &[f64], radius: f64) -> Self {
        let within = |(at, [low, high]): (f64, &[f64; 2])| {
            [at - radius, at + radius].map(|end| end.clamp(*low, *high))
        };
        Self {
            bounds: self.coordinates(x).into_iter().zip(&self.bounds).map(within).collect(),
            ..*self
        }
    }

    /// The most that two points differ in any coordinate.
    pub(in crate::solver) fn distance(&self, from: &[f64], to: &[f64]) -> f64 {
        largest(&self.coordinates(&Vec::from_iter(from.iter().zip(to).map(|(from, to)| to - from))))
    }

    /// x with the same added to every entry, as far as the bounds allow. `None` if none is left within them.
    pub(in crate::solver) fn shifted(&self, x: &[f64], shift: f64) -> Option<Vec<f64>> {
        let mut point = self.coordinates(x);
        let first = if self.is_split { x.len() } else { 0 };
        let mut is_within = false;
        for (entry, &[low, high]) in point.iter_mut().zip(&self.bounds).skip(first) {
            *entry = (*entry + shift).clamp(low, high);
            is_within |= low < *entry && *entry < high;
        }
        is_within.then(|| self.x(&point))
    }

    /// The most that Phi changes, to first order, if one penalty or all of them change by a factor of e.
    pub(in crate::solver) fn steepness(&self, x: &[f64], gradient: &[f64]) -> f64 {
        let free = self.project(&self.coordinates(x), &self.derivatives(gradient));
        largest(&free).max(free.iter().sum::<f64>().abs())
    }

    pub(super) fn coordinates(&self, x: &[f64]) -> Vec<f64> {
        self.split(x, 1.0)
    }

    /// Those by the coordinates, from the gradient by x.
    pub(super) fn derivatives(&self, gradient: &[f64]) -> Vec<f64> {
        self.split(gradient, gradient.len() as f64)
    }

    fn split(&self, vector: &[f64], factor: f64) -> Vec<f64> {
        let mean = self.is_split.then(|| level(vector));
        vector
            .iter()
            .map(|entry| entry - mean.unwrap_or(0.0))
            .chain(mean.map(|mean| factor * mean))
            .collect()
    }

    pub(super) fn x(&self, point: &[f64]) -> Vec<f64> {
        match point.split_last().filter(|_| self.is_split) {
            Some((wanted, distances)) => {
                let shift = wanted - level(distances);
                distances.iter().map(|distance| distance + shift).collect()
            }
            None => point.to_vec(),
        }
    }

    /// The derivatives without those that push against a bound.
    pub(super) fn project(&self, point: &[f64], derivatives: &[f64]) -> Vec<f64> {
        // A level comes back from x with some rounding.
        const REACH: f64 = 1e-10;
        let is_held = |at: f64, g: f64, [low, high]: [f64; 2]| {
            if g > 0.0 { at <= low + REACH } else { at >= high - REACH }
        };
        izip!(point, derivatives, &self.bounds)
            .map(|(&at, &g, &bounds)| if is_held(at, g, bounds) { 0.0 } else { g })
            .collect()
    }
}
