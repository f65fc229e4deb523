//! Limited-memory BFGS in terms of inner products alone, so that the vectors may be spread over
//! the agents. With steps s_i, changes of gradient y_i and a diagonal first guess h:
//!
//! ```text
//! direction = gamma h (g - sum alpha_i y_i) + sum (alpha_i - beta_i) s_i
//! ```

use serde::{Deserialize, Serialize};

use crate::vector::{add_scaled, dot};

/// The pairs that are kept. They cost little beside a round, and each took many rounds to get.
const MEMORY: usize = 30;
/// The most inner products that [`Pairs::products`] writes.
pub(super) const MOST_PRODUCTS: usize = MEMORY * (2 * MEMORY + 2);

/// The latest pairs, oldest first, for some entries of x.
#[derive(Serialize, Deserialize)]
pub(super) struct Pairs {
    pairs: Vec<[Vec<f64>; 2]>,
    count: usize,
    scratch: Vec<f64>,
}

/// What the direction is made of.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Recipe {
    gamma: f64,
    alphas: [f64; MEMORY],
    betas: [f64; MEMORY],
    /// Whether the newest pair has positive curvature.
    pub(super) is_current: bool,
}

impl Pairs {
    pub(super) fn new(length: usize) -> Self {
        let zeros = || vec![0.0; length];
        let pairs = (0..MEMORY).map(|_| [zeros(), zeros()]).collect();
        Self { pairs, count: 0, scratch: zeros() }
    }

    /// Makes room for a new step and change of gradient, for the caller to fill in.
    pub(super) fn push(&mut self) -> &mut [Vec<f64>; 2] {
        if self.count == MEMORY {
            self.pairs.rotate_left(1);
        }
        self.count = MEMORY.min(self.count + 1);
        &mut self.pairs[self.count - 1]
    }

    pub(super) fn newest(&self) -> Option<&[Vec<f64>; 2]> {
        self.pairs[..self.count].last()
    }

    /// For each pair, s_i and then h y_i times g and each y_j. Entries with h = 0 are left out.
    pub(super) fn products(&mut self, g: &[f64], h: &[f64], products: &mut Vec<f64>) {
        let Self { pairs, count, scratch } = self;
        let pairs = &pairs[..*count];
        for [s, y] in pairs {
            for (vector, is_step) in [(s, true), (y, false)] {
                for ((slot, entry), &h) in scratch.iter_mut().zip(vector).zip(h) {
                    *slot = entry * if is_step { f64::from(h > 0.0) } else { h };
                }
                products.push(dot(scratch, g));
                products.extend(pairs.iter().map(|[_, y]| dot(scratch, y)));
            }
        }
    }

    /// The estimate of the inverse Hessian times g. With no recipe it is h g.
    pub(super) fn direction(
        &self,
        recipe: Option<&Recipe>,
        g: &[f64],
        h: &[f64],
        direction: &mut [f64],
    ) {
        let terms = || {
            recipe.into_iter().flat_map(|known| {
                self.pairs[..self.count].iter().zip(known.alphas).zip(known.betas)
            })
        };
        direction.copy_from_slice(g);
        terms().for_each(|(([_, y], alpha), _)| add_scaled(direction, -alpha, y));
        let gamma = recipe.map_or(1.0, |recipe| recipe.gamma);
        direction.iter_mut().zip(h).for_each(|(entry, h)| *entry *= gamma * h);
        terms().for_each(|(([s, _], alpha), beta)| add_scaled(direction, alpha - beta, s));
        direction.iter_mut().zip(h).for_each(|(entry, &h)| *entry *= f64::from(h > 0.0));
    }
}

impl Recipe {
    /// The two-loop recursion, over the pairs of positive curvature. `None` if there are none.
    pub(super) fn new(products: &[f64]) -> Option<Self> {
        let count = (0..=MEMORY).find(|count| count * (2 * count + 2) == products.len())?;
        // Of a row, entry 0 is the product with g, and entry 1 + j that with y_j.
        let row = |number: usize| &products[number * (count + 1)..][..count + 1];
        let (with_s, with_hy) = (|i: usize| row(2 * i), |i: usize| row(2 * i + 1));
        let curvature = |i: usize| with_s(i)[1 + i];
        let used = || (0..count).filter(|&i| curvature(i) > 0.0);
        let newest = used().next_back()?;

        let (mut alphas, mut betas) = ([0.0; MEMORY], [0.0; MEMORY]);
        // A vector's product with g - sum alpha_j y_j.
        let with_rest = |row: &[f64], alphas: &[f64]| row[0] - dot(&row[1..], &alphas[..count]);
        for i in used().rev() {
            alphas[i] = with_rest(with_s(i), &alphas) / curvature(i);
        }
        let gamma = curvature(newest) / with_hy(newest)[1 + newest];
        for i in used() {
            let earlier: f64 = (0..i).map(|j| (alphas[j] - betas[j]) * with_s(j)[1 + i]).sum();
            betas[i] = (gamma * with_rest(with_hy(i), &alphas) + earlier) / curvature(i);
        }
        Some(Self { gamma, alphas, betas, is_current: newest + 1 == count })
    }
}
