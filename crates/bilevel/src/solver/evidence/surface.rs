//! Minus the log evidence V, as one sum tells it: the loss is quadratic in the weights, and its Hessian fixed.
//!
//! With F the least penalized loss, s the dispersion, and H and P the Hessian and penalties of all weights w:
//!
//! ```text
//! V = F / s + log det(H + P) / 2 - log det(P) / 2
//! ```
//!
//! Scale w by the roots of P, and let E = I - (H + P)^-1 in those units. For the groups g and h:
//!
//! ```text
//! dV / dx_g = (|w_g|^2 / s - trace E_gg) / 2          information = |E_gh|^2 / 2
//! ```
//!
//! By relative changes of the variances exp(-x), V curves by `w_g . E_gh w_h / s` less that information. For the
//! squared loss all this is exact, and s is the best one, so V is REML. For others it leaves out how H moves with
//! the weights, as Wood and Fasiolo (2017) do.

use itertools::Itertools;
use rayon::prelude::*;

use crate::dense::{self, triangle};
use crate::problem::additive::layout::{Group, Layout};
use crate::problem::additive::{Rules, Share, gaussian_loss};
use crate::vector::{add_scaled, dot, weighted_square};

/// The share by which the diagonal is raised at first, which is too little to change it.
const FIRST_DAMPING: f64 = 1e-17;
/// What is left of a difference of two losses is rounding below this share of them.
pub(super) const ROUNDING: f64 = 1e-13;

#[derive(Clone, Copy)]
pub(super) struct Surface<'a> {
    pub(super) rules: Rules,
    pub(super) layout: &'a Layout,
    /// The sum, and the weights that it was taken at. The penalties of sites are part of it.
    pub(super) total: &'a Share,
    pub(super) y: &'a [f64],
    /// Unless the loss is squared.
    pub(super) dispersion: f64,
}

/// The surface at one x. Lists have an entry for each of the layout's groups.
pub(super) struct Fit {
    pub(super) x: Vec<f64>,
    pub(super) value: f64,
    pub(super) dispersion: f64,
    /// Twice the fall of the penalized loss that Newton's step promises, and that loss before it.
    pub(super) decrement: f64,
    pub(super) inner_loss: f64,
    pub(super) covariance: Vec<Vec<f64>>,
    /// |w_g|^2 / s and trace E_gg, which are equal at the best x.
    pub(super) sizes: Vec<f64>,
    pub(super) freedoms: Vec<f64>,
    /// The derivatives by x of the penalized loss's gradient.
    pub(super) pulls: Vec<Vec<f64>>,
}

/// Two matrices over the groups.
pub(super) struct Curvatures {
    pub(super) expected: Vec<Vec<f64>>,
    pub(super) observed: Vec<Vec<f64>>,
}

impl Fit {
    pub(super) fn slope(&self, group: usize) -> f64 {
        (self.sizes[group] - self.freedoms[group]) / 2.0
    }

    /// From -1 to 1. A plain slope would also vanish wherever a penalty is far too great.
    pub(super) fn relative_slope(&self, group: usize) -> f64 {
        const NEXT_TO_NOTHING: f64 = 1e-3;
        2.0 * self.slope(group)
            / (self.sizes[group].abs() + self.freedoms[group].abs() + NEXT_TO_NOTHING)
    }
}

impl Surface<'_> {
    /// The penalized loss at the sum's weights, if the sites' penalties were so many times as great.
    pub(super) fn inner_loss(self, x: &[f64], factor: impl Fn(&Group) -> f64) -> f64 {
        let of_sites = self
            .layout
            .of_sites
            .iter()
            .zip(&self.total.of_sites)
            .map(|(group, term)| factor(group) * term.size);
        self.total.loss
            + (of_sites.sum::<f64>() + weighted_square(self.y, &self.layout.penalties(x))) / 2.0
    }

    /// That of the penalized Hessian, with so much more on its diagonal.
    pub(super) fn factor(self, x: &[f64], damping: f64) -> Vec<f64> {
        let penalties = self.layout.penalties(x);
        let write = |matrix: &mut Vec<f64>| {
            matrix.clone_from(&self.total.hessian);
            penalties
                .iter()
                .enumerate()
                .for_each(|(at, penalty)| matrix[triangle(at + 1) - 1] += penalty + damping);
        };
        dense::damped_factor(penalties.len(), FIRST_DAMPING, write).0
    }

    /// Minus the gradient of the penalized loss.
    pub(super) fn descent(self, x: &[f64]) -> Vec<f64> {
        let terms = itertools::izip!(&self.total.gradient, self.layout.penalties(x), self.y);
        terms.map(|(slope, penalty, y)| -slope - penalty * y).collect()
    }

    /// The rows that tell of the dispersion: all but one for each intercept.
    fn spare_rows(self) -> f64 {
        (self.rules.rows - self.layout.outputs as f64).max(1.0)
    }

    pub(super) fn fit(self, x: Vec<f64>) -> Fit {
        let (Self { rules, layout, total, .. }, order) = (self, self.y.len());
        let (factor, descent) = (self.factor(&x, 0.0), self.descent(&x));
        let mut step = descent.clone();
        dense::solve(&factor, &mut step);
        let (decrement, inner_loss) = (dot(&descent, &step), self.inner_loss(&x, |_| 1.0));
        let least = (inner_loss - decrement / 2.0).max(ROUNDING * inner_loss) + rules.rounding;
        let (dispersion, mut value) = match rules.loss.is_quadratic() {
            true => (
                2.0 * least / self.spare_rows(),
                self.spare_rows() * gaussian_loss(2.0 * least / self.spare_rows()),
            ),
            false => (
                self.dispersion,
                (inner_loss - decrement / 2.0) / self.dispersion
                    + rules.rows * libm::log(self.dispersion) / 2.0,
            ),
        };
        value += (dense::log_determinant(&factor, order) + total.log_determinant) / 2.0;

        let covariance = dense::inverse(&factor, order);
        let (mut sizes, mut freedoms, mut pulls) = (Vec::new(), Vec::new(), Vec::new());
        for group in &layout.common {
            let (penalty, mut pull) = (libm::exp(x[group.entry]), vec![0.0; order]);
            layout.members(group).for_each(|at| pull[at] = penalty * (self.y[at] + step[at]));
            value -= layout.members(group).count() as f64 * x[group.entry] / 2.0;
            sizes.push(dot(&pull, &pull) / penalty / dispersion);
            freedoms.push(layout.members(group).map(|at| 1.0 - penalty * covariance[at][at]).sum());
            pulls.push(pull);
        }
        for term in &total.of_sites {
            let mut pull = term.pull.iter().map(|entry| -entry).collect_vec();
            dense::add_product(&term.squares, &step, &mut pull);
            sizes.push(
                (term.size - dot(&step, &term.pull) + dot(&step, &pull)).max(0.0) / dispersion,
            );
            let of_row = |(at, full): (usize, &Vec<f64>)| {
                let row = dense::row(&term.squares, at);
                2.0 * dot(&row[..at], &full[..at]) + row[at] * full[at]
            };
            freedoms.push(term.freedom - covariance.iter().enumerate().map(of_row).sum::<f64>());
            pulls.push(pull);
        }
        Fit { x, value, dispersion, decrement, inner_loss, covariance, sizes, freedoms, pulls }
    }

    /// Over the common groups, and `with_sites` over all.
    pub(super) fn curvatures(self, fit: &Fit, with_sites: bool) -> Curvatures {
        let (Self { layout, total, .. }, covariance) = (self, &fit.covariance);
        let common = layout
            .common
            .iter()
            .map(|group| (libm::exp(fit.x[group.entry]), layout.members(group).collect_vec()))
            .collect_vec();
        let sites = if with_sites { &total.of_sites[..] } else { &[] };
        let count = common.len() + sites.len();
        // C_s^T C_s times the covariance.
        let products = sites.iter().map(|term| {
            dense::full_rows(&term.squares, covariance.len())
                .par_iter()
                .map(|row| dense::times(covariance, row))
                .collect::<Vec<_>>()
        });
        let products = products.collect_vec();
        // The sites have used the last sum's covariance, and the trace of Z shows how far off that is.
        let growth = |site: usize| {
            let (term, freedom) = (&sites[site], fit.freedoms[common.len() + site]);
            if term.spread > 0.0 { (term.freedom - freedom).max(0.0) / term.spread } else { 0.0 }
        };
        let squared_block = |one: usize, other: usize| match (
            one.checked_sub(common.len()),
            other.checked_sub(common.len()),
        ) {
            (Some(one), Some(other)) => {
                let entries = (0..covariance.len()).cartesian_product(0..covariance.len());
                let of_common: f64 =
                    entries.map(|(i, j)| products[one][i][j] * products[other][j][i]).sum();
                let overlap = sites[one].overlaps[other] * (growth(one) * growth(other)).sqrt();
                // That may cancel, but E is positive semidefinite with no eigenvalue over 1, which bounds it.
                let [first, second] =
                    [one, other].map(|site| fit.freedoms[common.len() + site].max(0.0));
                let weights = self.rules.agents * layout.members(&layout.of_sites[one]).count();
                let least = if one == other { first * first / weights as f64 } else { 0.0 };
                (sites[one].informations[other] - 2.0 * overlap + of_common)
                    .min(first * second)
                    .min(first.min(second))
                    .max(least)
            }
            (Some(site), None) => {
                let (penalty, members) = &common[other];
                let diagonal = |&at: &usize| {
                    covariance[at]
                        .iter()
                        .zip(&products[site])
                        .map(|(entry, row)| entry * row[at])
                        .sum::<f64>()
                };
                penalty * members.iter().map(diagonal).sum::<f64>()
            }
            _ => {
                let ((first, rows), (second, columns)) = (&common[one], &common[other]);
                let root = (first * second).sqrt();
                let entries = rows
                    .iter()
                    .cartesian_product(columns)
                    .map(|(&i, &j)| f64::from(i == j) - root * covariance[i][j]);
                entries.map(|entry| entry * entry).sum()
            }
        };
        let mut all = Curvatures {
            expected: vec![vec![0.0; count]; count],
            observed: vec![vec![0.0; count]; count],
        };
        for one in 0..count {
            let mut moved = vec![0.0; covariance.len()];
            let rows = fit.pulls[one].iter().zip(covariance).filter(|own| *own.0 != 0.0);
            rows.for_each(|(&pull, row)| add_scaled(&mut moved, pull, row));
            for other in 0..=one {
                let direct = match other.checked_sub(common.len()) {
                    Some(site) => sites[one - common.len()].stiffnesses[site] / fit.dispersion,
                    None => f64::from(one == other) * fit.sizes[one],
                };
                let expected = squared_block(one, other) / 2.0;
                let mut observed =
                    direct - dot(&moved, &fit.pulls[other]) / fit.dispersion - expected;
                if self.rules.loss.is_quadratic() {
                    observed -= fit.sizes[one] * fit.sizes[other] / (2.0 * self.spare_rows());
                }
                (all.expected[one][other], all.expected[other][one]) = (expected, expected);
                (all.observed[one][other], all.observed[other][one]) = (observed, observed);
            }
        }
        all
    }
}
