//! Solving for y and v together, at a fixed x. With M the metric's inverse of H, each sum takes one step:
//!
//! ```text
//! y -= M gy,   shortened until it meets the approximate Wolfe conditions
//! v -= a d,    d = M gv of the sum before,   a = gv.d / d.H d
//! ```
//!
//! Those conditions (Hager and Zhang, 2005) go by the slope where rounding hides the change of l. No step
//! raises l, and none the quadratic that v minimizes, so neither can diverge on a convex problem.

mod shares;

use serde::{Deserialize, Serialize};

use super::{Level, Metric};
use crate::Stack;
use crate::problem::ridge::Ridge;
use crate::solver::Triple;
use crate::solver::account::share;
use crate::vector::{add_scaled, copy, dot, largest, norm, weighted_square};
use shares::SCALARS;

/// A step may end on an upward slope of this share of the downward one at its start.
const OVERSHOOT: f64 = 0.8;
/// The relative error of a loss, in roundings of its arithmetic.
pub(super) const LOSS_ROUNDINGS: f64 = 100.0;
/// And that of a gradient's entry, beside the terms that cancel in it.
const GRADIENT_ROUNDINGS: f64 = 2.0;
/// Rounding does not turn H d this far against d, as a cosine.
const CONCAVE: f64 = 0.01;

/// What a sum has shown of the accepted y and v.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Reading {
    pub(super) inner_loss: f64,
    /// f, corrected to first order for y's residual, and the size of that correction.
    pub(super) phi: f64,
    pub(super) correction: f64,
    pub(super) residuals: [f64; 2],
    /// The largest entry of the terms that cancel in the hypergradient.
    pub(super) terms: f64,
}

pub(super) enum News {
    Stepped(Reading),
    Shortened,
    /// Something is not finite, and no shorter step of y can help.
    Overflowed,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Inner<M> {
    pub(super) metric: M,
    /// What the oracle is asked about: x, and each hosted agent's copy of the trial's y, and of v or d.
    pub(super) at: Triple,
    pub(super) y: Vec<f64>,
    pub(super) v: Vec<f64>,
    /// The next sum is at y - step.
    step: Vec<f64>,
    direction: Vec<f64>,
    /// l and gy at y, once they are known for this x.
    loss: Option<f64>,
    gradient: Vec<f64>,
    /// gx and J d. They have one row if x is shared.
    pub(super) hypergradient: Stack,
    turn: Stack,
    scratch: Vec<f64>,
    /// The sizes that y and v count as having at least, for when their solution is zero.
    floors: [f64; 2],
    epsilon: f64,
    agents: f64,
    overflows: usize,
    pub(super) is_convex: bool,
}

impl<M: Metric> Inner<M> {
    pub(super) fn new(at: Triple, epsilon: f64, agents: usize) -> Self {
        let length = at.y.row(0).len();
        let [y, v, step, direction, gradient, scratch] = [(); 6].map(|()| vec![0.0; length]);
        let rows = at.x.rows().iter().take(if at.x.is_private() { usize::MAX } else { 1 });
        let hypergradient =
            Stack::new("gx", rows.cloned().collect()).with_privacy(at.x.is_private());
        Self {
            metric: M::new(length, epsilon),
            turn: hypergradient.clone(),
            loss: None,
            floors: [0.0; 2],
            agents: agents as f64,
            overflows: 0,
            is_convex: true,
            at,
            y,
            v,
            step,
            direction,
            gradient,
            hypergradient,
            scratch,
            epsilon,
        }
    }

    /// Starts from the present y and v, for the x that the caller has written.
    pub(super) fn restart(&mut self) {
        self.step.fill(0.0);
        self.loss = None;
        self.floors = [&self.y, &self.v]
            .map(|own| self.epsilon * weighted_square(own, self.metric.diagonal()));
        self.metric.note_move();
    }

    /// Leaves y where it is, so that v has a fixed aim.
    pub(super) fn hold_y(&mut self) {
        self.step.fill(0.0);
    }

    pub(super) fn read(&mut self, sum: &[f64], ridge: Option<&Ridge>) -> News {
        let [has_overflowed, terms, loss, outer_loss, row_curvature, q_v, q_d] =
            std::array::from_fn(|at| sum[at]);
        self.overflows = if has_overflowed > 0.0 { self.overflows + 1 } else { 0 };
        if self.overflows > 0 {
            self.direction.fill(0.0);
            return if self.loss.is_some() { self.shorten(0.01) } else { News::Overflowed };
        }
        let shared = if self.at.x.is_private() { 0 } else { self.at.x.row(0).len() };
        let mut rest = &sum[SCALARS..];
        let [gy, gv, gx, product, turn] =
            [self.y.len(), self.y.len(), shared, self.y.len(), shared]
                .map(|length| rest.split_off(..length).unwrap_or_default());
        self.metric.read(rest, self.at.x.row(0), row_curvature, ridge);
        if let Some(shortened) = self.search_line(loss, gy) {
            return shortened;
        }
        ridge.iter().for_each(|ridge| self.metric.note_row_curvature(row_curvature, ridge));

        let curvature = dot(&self.direction, product);
        let lengths = norm(&self.direction) * norm(product);
        self.is_convex &=
            ridge.is_some() || (curvature >= -CONCAVE * lengths && self.metric.is_convex());
        let length = if curvature > 0.0 && curvature.is_normal() {
            dot(gv, &self.direction) / curvature
        } else {
            0.0
        };
        self.metric.note_pair(Level::V, &self.direction, product);
        add_scaled(&mut self.v, -length, &self.direction);
        copy(&mut self.scratch, gv);
        add_scaled(&mut self.scratch, -length, product);
        if shared > 0 {
            self.hypergradient.fill_rows(gx);
            self.turn.fill_rows(turn);
        }
        self.hypergradient.descend(&self.turn, |_| -length);

        copy(&mut self.step, gy);
        copy(&mut self.direction, &self.scratch);
        self.metric.apply([&mut self.step, &mut self.direction], ridge);
        let correction = dot(&self.v, gy);
        let mut residuals = self.residuals([2.0 * loss, q_v - length * q_d], ridge);
        if let Some(ridge) = ridge {
            // Under a tiny penalty, what hardly changes l can still change f.
            residuals[0] = residuals[0].max(share(
                correction.abs(),
                outer_loss.abs() + self.epsilon.sqrt() * ridge.empty_loss,
            ));
        }
        if !self.metric.has_scale() && self.is_convex && largest(&self.step) > 0.0 {
            // A blind step can carry y far into where the loss is flat. The next sum measures it first.
            copy(&mut self.direction, &self.step);
            self.hold_y();
        }
        News::Stepped(Reading {
            inner_loss: loss,
            phi: outer_loss - correction,
            correction: correction.abs(),
            residuals,
            terms,
        })
    }

    /// Moves y to the trial, unless the step was too long.
    fn search_line(&mut self, loss: f64, gradient: &[f64]) -> Option<News> {
        if let Some(before) = self.loss {
            copy(&mut self.scratch, &self.gradient);
            add_scaled(&mut self.scratch, -1.0, gradient);
            self.metric.note_pair(Level::Y, &self.step, &self.scratch);
            let [fall, rise] = [dot(&self.gradient, &self.step), -dot(gradient, &self.step)];
            // A loss may be the difference of far greater terms, so one that falls all along is believed.
            let is_lower =
                rise <= 0.0 || loss <= before + LOSS_ROUNDINGS * self.epsilon * before.abs();
            if fall > 0.0 && !(is_lower && rise <= OVERSHOOT * fall) {
                self.metric.note_contraction(1.0);
                return Some(self.shorten((fall / (fall + rise)).clamp(1e-3, 0.7)));
            }
        }
        add_scaled(&mut self.y, -1.0, &self.step);
        copy(&mut self.gradient, gradient);
        self.loss = Some(loss);
        None
    }

    fn shorten(&mut self, share: f64) -> News {
        self.step.iter_mut().for_each(|entry| *entry *= share);
        News::Shortened
    }

    /// The steps that y and v still need, relative to their sizes. Under ridge penalties that is in H's
    /// norm, where y.H y and v.H v are about the `energies`.
    fn residuals(&self, energies: [f64; 2], ridge: Option<&Ridge>) -> [f64; 2] {
        let levels =
            [(&self.y, &self.step, &self.gradient), (&self.v, &self.direction, &self.scratch)];
        std::array::from_fn(|level| {
            let ((own, step, gradient), diagonal) = (levels[level], self.metric.diagonal());
            match ridge {
                _ if !self.metric.has_scale() => f64::from(largest(gradient) > 0.0),
                None => share(
                    weighted_square(step, diagonal),
                    weighted_square(own, diagonal) + self.floors[level],
                )
                .sqrt(),
                Some(ridge) => {
                    let energy = energies[level].max(0.0) + 10.0 * self.epsilon * ridge.empty_loss;
                    let noise = (GRADIENT_ROUNDINGS * self.epsilon).powi(2)
                        * (energy + if ridge.loss.is_quadratic() { ridge.empty_loss } else { 0.0 });
                    // The metric may miss flat directions. The bound cannot, but is far too high, so it
                    // has to meet the tolerance only as a share of the energy, and not as its root.
                    share(dot(step, gradient), energy)
                        .sqrt()
                        .max(share(self.metric.bound(gradient, noise, ridge), energy))
                }
            }
        })
    }
}
