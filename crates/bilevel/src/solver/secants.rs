//! The inverse Hessian that a few steps s and their changes of gradient t imply: limited-memory BFGS,
//! by the two-loop recursion (Nocedal and Wright, Numerical Optimization, 2006, algorithm 7.4).

use serde::{Deserialize, Serialize};

use crate::vector::{add_scaled, assign, copy, dot};

/// With 10, badly conditioned text takes twice the sums. With more than this, little is gained.
pub(super) const MEMORY: usize = 30;
/// A vector so long that a memory would hold more numbers than this gets fewer pairs, down to the least.
const MOST_NUMBERS: usize = 40_000_000;
const LEAST_PAIRS: usize = 5;

pub(super) fn pairs_for(length: usize) -> usize {
    (MOST_NUMBERS / (2 * length).max(1)).clamp(LEAST_PAIRS, MEMORY)
}

#[derive(Serialize, Deserialize)]
struct Pair {
    s: Vec<f64>,
    t: Vec<f64>,
    curvature: f64,
    /// The logarithm of the factor that makes the first guess fit this pair, once that is known.
    scale: Option<f64>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Secants {
    /// Oldest first.
    pairs: Vec<Pair>,
    /// The pairs that it keeps, and the newest of them that set the first guess's scale.
    kept: usize,
    for_scale: usize,
    scratch: Vec<f64>,
}

impl Secants {
    pub(super) fn new(length: usize, kept: usize, for_scale: usize) -> Self {
        Self {
            pairs: Vec::with_capacity(kept),
            kept: kept.min(MEMORY),
            for_scale,
            scratch: vec![0.0; length],
        }
    }

    /// Keeps a pair in place of the oldest, and returns true, if its curvature is positive.
    pub(super) fn push(&mut self, s: &[f64], t: &[f64]) -> bool {
        let curvature = dot(s, t);
        if !is_sound(curvature) {
            return false;
        }
        let oldest = (self.pairs.len() == self.kept).then(|| self.pairs.remove(0));
        let (mut own_s, mut own_t) = oldest.map_or_else(Default::default, |pair| (pair.s, pair.t));
        assign(&mut own_s, s);
        assign(&mut own_t, t);
        self.pairs.push(Pair { s: own_s, t: own_t, curvature, scale: None });
        true
    }

    /// Lets the caller alter each s and t, as when the function has changed in a known way.
    pub(super) fn revise(&mut self, change: impl Fn(&mut [f64], &mut [f64])) {
        for Pair { s, t, curvature, scale } in &mut self.pairs {
            change(s, t);
            (*curvature, *scale) = (dot(s, t), None);
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.sound().next().is_none()
    }

    fn sound(&self) -> impl DoubleEndedIterator<Item = &Pair> {
        self.pairs.iter().filter(|pair| is_sound(pair.curvature))
    }

    /// Multiplies the vector by the inverse. `guess` multiplies by a first guess of it, which is scaled
    /// to fit the newest pairs.
    pub(super) fn apply(&mut self, vector: &mut [f64], guess: impl Fn(&mut [f64])) {
        let (mut alphas, gamma) = ([0.0; MEMORY], self.gamma(&guess));
        for (pair, alpha) in self.sound().rev().zip(&mut alphas) {
            *alpha = dot(&pair.s, vector) / pair.curvature;
            add_scaled(vector, -*alpha, &pair.t);
        }
        guess(vector);
        vector.iter_mut().for_each(|entry| *entry *= gamma);
        for (pair, alpha) in self.sound().zip(alphas[..self.sound().count()].iter().rev()) {
            add_scaled(vector, alpha - dot(&pair.t, vector) / pair.curvature, &pair.s);
        }
    }

    fn gamma(&mut self, guess: impl Fn(&mut [f64])) -> f64 {
        let Self { pairs, for_scale, scratch, .. } = self;
        let scale = |Pair { t, curvature, scale, .. }: &mut Pair| {
            *scale.get_or_insert_with(|| {
                copy(scratch, t);
                guess(scratch);
                libm::log(*curvature / dot(t, scratch))
            })
        };
        let scales =
            pairs.iter_mut().rev().map(scale).filter(|scale| scale.is_finite()).take(*for_scale);
        let (sum, count) =
            scales.fold((0.0, 0.0), |(sum, count), scale| (sum + scale, count + 1.0));
        libm::exp(sum / f64::max(count, 1.0))
    }
}

fn is_sound(curvature: f64) -> bool {
    curvature > 0.0 && curvature.is_normal()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn conjugate_pairs_give_the_exact_inverse() {
        // The Hessian has the eigenvalues 1e6, 2 and 1e-3, along these.
        let axes = [[1.0, 1.0, 0.0], [1.0, -1.0, 1.0], [-1.0, 1.0, 2.0]];
        let mut secants = Secants::new(3, MEMORY, 1);
        for (s, value) in axes.iter().zip([1e6, 2.0, 1e-3]).cycle().take(2 * MEMORY + 1) {
            assert!(secants.push(s, &s.map(|entry| value * entry)));
        }
        assert!(!secants.push(&axes[0], &axes[0].map(|entry| -entry)));
        let mut vector = [1e6 + 2.0 - 1e-3, 1e6 - 2.0 + 1e-3, 2.0 + 2e-3];
        secants.apply(&mut vector, |_| ());
        let errors = vector.iter().zip([1.0, 1.0, 3.0]).map(|(got, right)| (got - right).abs());
        assert!(errors.fold(0.0, f64::max) < 1e-6, "{vector:?}");
    }
}
