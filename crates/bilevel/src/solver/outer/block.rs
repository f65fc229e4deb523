//! The entries of x that are in one place: all of a shared x, or one agent's of a private one.

use serde::{Deserialize, Serialize};

use super::pairs::{Pairs, Recipe};
use crate::solver::start::Start;
use crate::vector::{dot, largest};

/// The share of an entry's recent gradient that is remembered, so that one that passes through zero
/// does not get a huge step.
const REMEMBERED_SHARE: f64 = 0.5;
/// Entries whose gradients are below this share of the mean are not sped up any further.
const SLOWEST_SHARE: f64 = 1e-3;

#[derive(Serialize, Deserialize)]
pub(super) struct Block {
    pub(super) x: Vec<f64>,
    bounds: Vec<[f64; 2]>,
    g: Vec<f64>,
    last_x: Vec<f64>,
    /// The recent size of each entry of g.
    sizes: Vec<f64>,
    /// The diagonal first guess of the inverse Hessian, and zero where g pushes against a bound.
    h: Vec<f64>,
    pairs: Pairs,
    direction: Vec<f64>,
}

impl Block {
    pub(super) fn new(Start { x, bounds }: Start) -> Self {
        let [g, last_x, sizes, h, direction] = [(); 5].map(|()| vec![0.0; x.len()]);
        Self { pairs: Pairs::new(x.len()), x, bounds, g, last_x, sizes, h, direction }
    }

    /// Takes `weight * gradient` as g. After a step, that makes a new pair.
    pub(super) fn note_gradient(&mut self, gradient: &[f64], weight: f64, has_stepped: bool) {
        if has_stepped {
            let [s, y] = self.pairs.push();
            for at in 0..gradient.len() {
                (s[at], y[at]) = (self.x[at] - self.last_x[at], weight * gradient[at] - self.g[at]);
            }
        }
        self.g.iter_mut().zip(gradient).for_each(|(weighted, entry)| *weighted = weight * entry);
        self.h.fill(1.0);
    }

    /// Where x is a logarithm, an entry's curvature is about as large as its gradient.
    pub(super) fn scale_by_gradient(&mut self, stiffness: f64) {
        for (size, g) in self.sizes.iter_mut().zip(&self.g) {
            *size = g.abs().max(REMEMBERED_SHARE * *size);
        }
        let mean = self.sizes.iter().sum::<f64>() / self.sizes.len() as f64;
        for (h, size) in self.h.iter_mut().zip(&self.sizes).filter(|_| mean > 0.0) {
            *h = ((size + stiffness) / mean + SLOWEST_SHARE).recip();
        }
    }

    pub(super) fn freeze_at_bounds(&mut self) {
        for (at, [low, high]) in self.bounds.iter().enumerate() {
            let (x, g) = (self.x[at], self.g[at]);
            if (x <= *low && g > 0.0) || (x >= *high && g < 0.0) || low == high {
                self.h[at] = 0.0;
            }
        }
    }

    /// The newest step s's length, s.g and s.y, and then the pairs' inner products.
    pub(super) fn products(&mut self, row: &mut Vec<f64>) {
        let Self { g, h, pairs, .. } = self;
        row.extend(pairs.newest().map_or([0.0; 3], |[s, y]| [largest(s), dot(s, g), dot(s, y)]));
        pairs.products(g, h, row);
    }

    pub(super) fn aim(&mut self, recipe: Option<&Recipe>) {
        self.pairs.direction(recipe, &self.g, &self.h, &mut self.direction);
    }

    /// The lengths of the direction, of x, of g's free entries, and of the direction in widths.
    pub(super) fn lengths(&self) -> [f64; 4] {
        let Self { x, bounds, g, h, direction, .. } = self;
        let free = g.iter().zip(h).filter(|(_, h)| **h > 0.0).map(|(g, _)| g.abs());
        let in_widths =
            direction.iter().zip(bounds).map(|(move_by, [low, high])| move_by.abs() / (high - low));
        // Only the order of x's size matters, and the size itself would be an entry of a private x.
        let x_size = largest(x).log2().floor().exp2();
        [largest(direction), x_size, free.fold(0.0, f64::max), in_widths.fold(0.0, f64::max)]
    }

    pub(super) fn retreat(&mut self, share: f64) {
        self.x.iter_mut().zip(&self.last_x).for_each(|(x, last)| *x = last + share * (*x - last));
    }

    pub(super) fn advance(&mut self, factor: f64) {
        self.last_x.copy_from_slice(&self.x);
        for ((x, direction), [low, high]) in
            self.x.iter_mut().zip(&self.direction).zip(&self.bounds)
        {
            *x = (*x - factor * direction).clamp(*low, *high);
        }
    }
}
