//! The numbers that the agents pool to see where they stand. No row of data and no private x is
//! among them.

use serde::{Deserialize, Serialize};

use super::check::Check;
use super::curvature::Curvature;
use super::inner::Inner;
use crate::Stack;
use crate::network::AllReduce;
use crate::problem::Terms;
use crate::solver::Triple;
use crate::vector::{dot, largest};

const MAXIMA: usize = 2;
/// The maxima, seven pairs of sums, and f.
const SCALARS: usize = MAXIMA + 7 * 2 + 1;
/// A direction is a sum of terms that cancel, so it has a few times their rounding error.
const ROUNDINGS: f64 = 8.0;

/// What each agent gathers between checks, and the layout of a check's numbers.
#[derive(Serialize, Deserialize)]
pub(super) struct Checker {
    /// The mean of gx over the batches since the last check; without batches, the latest.
    running: Stack,
    batches: usize,
    is_sampling: bool,
    /// That mean as it went into the latest check.
    reported: Stack,
    pub(super) extremes: Extremes,
    agents: f64,
    epsilon: f64,
    gap: f64,
}

/// The largest that each agent's gx, and all agents' residuals, have been.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Extremes {
    scales: Vec<f64>,
    records: [f64; 2],
}

impl Extremes {
    pub(super) fn copy_from(&mut self, other: &Self) {
        self.scales.copy_from_slice(&other.scales);
        self.records = other.records;
    }
}

impl Checker {
    pub(super) fn new(at: &Triple, agents: usize, epsilon: f64, gap: f64) -> Self {
        Self {
            running: at.x.zeros_like(""),
            batches: 0,
            is_sampling: false,
            reported: at.x.zeros_like(""),
            extremes: Extremes { scales: vec![0.0; at.y.rows().len()], records: [0.0; 2] },
            agents: agents as f64,
            epsilon,
            gap,
        }
    }

    pub(super) fn note_hypergradient(&mut self, gx: &Stack, is_sampling: bool) {
        (self.batches, self.is_sampling) =
            (if is_sampling { self.batches + 1 } else { 1 }, is_sampling);
        self.running.blend(gx, 1.0 / self.batches as f64);
        for (scale, row) in self.extremes.scales.iter_mut().zip(gx.rows()) {
            *scale = scale.max(largest(row));
        }
    }

    pub(super) fn forget_hypergradients(&mut self) {
        self.batches = 0;
    }

    pub(super) fn hypergradient(&self) -> &Stack {
        &self.reported
    }

    pub(super) fn launch(
        &mut self,
        reduction: &mut AllReduce,
        at: &Triple,
        inner: &Inner,
        curvature: &Curvature,
        terms: &[Terms],
    ) {
        self.reported.copy_from(&self.running);
        self.forget_hypergradients();
        reduction.launch(MAXIMA, |index, row| {
            let (y, v) = (at.y.row(index), at.v.row(index));
            let Terms { hessian_product, outer_loss, diagonal, .. } = &terms[index];
            row.extend([curvature.own_bound(index), self.extremes.scales[index]]);
            row.extend(inner.squares(index, curvature).as_flattened());
            row.extend([y, v].map(|row| curvature.metric().square(row)));
            row.extend([
                dot(v, hessian_product),
                curvature.metric().inverse_square(hessian_product),
            ]);
            row.extend(curvature.own_motion(index));
            // With batches the correction would be mostly noise.
            row.push(
                outer_loss + if self.is_sampling { 0.0 } else { inner.loss_correction(index, at) },
            );
            row.extend(diagonal);
            if !at.x.is_private() {
                row.extend(self.reported.row(index));
            }
        });
    }

    pub(super) fn read<'a>(&mut self, result: &'a [f64], at: &Triple) -> Check<'a> {
        let [
            [bound, hypergradient_scale],
            residuals,
            peaks,
            jumps,
            apart,
            sizes,
            [v_form, product_size],
            motion,
        ] = std::array::from_fn(|pair| [result[2 * pair], result[2 * pair + 1]]);
        let (diagonal, hypergradient) = result[SCALARS..].split_at(at.y.row(0).len());
        let quotient = |[above, below]: [f64; 2]| {
            Some(above / below).filter(|ratio| *ratio > 0.0 && ratio.is_finite())
        };
        let records = [0, 1].map(|level| self.extremes.records[level].max(peaks[level].sqrt()));
        self.extremes.records = records;
        // Rounding y moves a residual by L times as much, and mixing evens that out only slowly.
        let floor = |level: usize| {
            let of_rounding =
                (self.epsilon + f64::EPSILON / self.gap) * bound * sizes[level].sqrt();
            of_rounding.max(ROUNDINGS * self.epsilon * records[level])
        };
        Check {
            agents: self.agents,
            is_sampling: self.is_sampling,
            bound,
            hypergradient_scale,
            residuals: residuals.map(f64::sqrt),
            peaks: peaks.map(f64::sqrt),
            records,
            jumps: jumps.map(f64::sqrt),
            disagreements: apart.map(|squares| bound * squares.sqrt()),
            floors: [0, 1].map(floor),
            curvature_along_v: quotient([v_form, sizes[1]]),
            curvature_along_motion: quotient(motion),
            product_noise: quotient([product_size, v_form]),
            loss: result[SCALARS - 1] / self.agents,
            diagonal,
            hypergradient,
        }
    }
}
