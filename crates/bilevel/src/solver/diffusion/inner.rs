//! The step of every round, for y and likewise for v. It is exact diffusion with momentum:
//!
//! ```text
//! t = g + c;        z = y - step t / D;        s = z + beta (z - z-)
//! d = (I - W) s;    y = s - d;                 c += gain d D / step
//! ```
//!
//! The corrections c sum to zero over the agents, so the mean of t is that of g. They change until
//! the agents agree, and then cancel what sets each one's g apart from the mean. A tracker would do
//! the same, but sends twice as much, and on a sparse graph takes 1 / gap^2 rounds to this 1 / gap.

use itertools::izip;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::curvature::Curvature;
use crate::network::AllReduce;
use crate::problem::{Terms, Wanted};
use crate::solver::{Oracle, Triple};
use crate::stack::rows_per_task;
use crate::vector::{add_scaled, dot, widely};
use crate::{Network, Result, Stack};

/// For alike agents the corrections are stable up to a gain of 1 - beta + gap, by the Routh-Hurwitz
/// test. Unlike agents need a margin.
const GAIN_MARGIN: f64 = 0.4;

/// The terms that a check needs, beside the diagonal.
pub(super) const CHECK: Wanted = Wanted { outer_loss: true, ..Wanted::DIRECTIONS };

#[derive(Serialize, Deserialize)]
pub(super) struct Inner {
    /// gx, and t in place of gy and gv. A step uses those two up.
    pub(super) g: Triple,
    /// Those of y and of v.
    levels: [Level; 2],
    /// What I - W is multiplied by, so that W has no negative eigenvalue: momentum would make that
    /// mode swing.
    shrink: f64,
    /// The spectral gap of W after that.
    gap: f64,
}

#[derive(Serialize, Deserialize)]
struct Level {
    correction: Stack,
    /// z and d of the last round.
    stepped: Stack,
    differences: Stack,
    /// Each agent's t.t / D, its peak since x last moved, and its first value since then.
    residuals: Stack,
}

impl Inner {
    pub(super) fn new(at: &Triple, network: &Network) -> Self {
        let levels = [&at.y, &at.v].map(|start| Level {
            correction: start.zeros_like(""),
            stepped: start.clone(),
            differences: start.zeros_like(""),
            residuals: Stack::new("", vec![vec![0.0; 3]; start.rows().len()]),
        });
        // A graph too large for its spectrum is taken to be as bad as a path of its diameter.
        let [smallest, second] = network
            .eigenvalues()
            .unwrap_or_else(|| [-1.0, 1.0 - (1.0 + network.graph().diameter() as f64).powi(-2)]);
        // The weights of a graph that changes may have any eigenvalue above -1.
        let (smallest, share) =
            network.mixing_share().map_or((smallest, 1.0), |share| (-1.0, share));
        let shrink = (1.0 - smallest.min(0.0)).recip();
        Self {
            g: at.zeros_like("g"),
            levels,
            shrink,
            gap: (share * shrink * (1.0 - second)).clamp(f64::EPSILON, 1.0),
        }
    }

    pub(super) fn gap(&self) -> f64 {
        self.gap
    }

    /// Gets the corrected directions.
    pub(super) fn measure<'o>(
        &mut self,
        at: &Triple,
        curvature: &Curvature,
        oracle: &'o mut Oracle<'_>,
        wanted: Wanted,
    ) -> Result<&'o [Terms]> {
        let terms = oracle.directions_among(wanted, at, &mut self.g)?;
        for (level, g) in self.levels.iter_mut().zip([&mut self.g.y, &mut self.g.v]) {
            g.for_each_row_with(&mut level.residuals, &|index, t, residuals| {
                add_scaled(t, 1.0, level.correction.row(index));
                residuals[0] = curvature.metric().inverse_square(t);
                if residuals[1] == 0.0 {
                    residuals[2] = residuals[0];
                }
                residuals[1] = residuals[1].max(residuals[0]);
            });
        }
        Ok(terms)
    }

    pub(super) fn step(
        &mut self,
        at: &mut Triple,
        curvature: &Curvature,
        reduction: &mut AllReduce,
        network: &mut Network,
    ) -> Result<()> {
        let Self { g, levels, shrink, gap } = self;
        let (beta, shrink) = (curvature.momentum(), *shrink);
        for ((level, variable), t) in
            levels.iter_mut().zip([&mut at.y, &mut at.v]).zip([&mut g.y, &mut g.v])
        {
            let least = rows_per_task(t.width());
            let agents =
                (variable.rows_mut(), level.stepped.rows_mut(), t.rows_mut()).into_par_iter();
            agents.enumerate().with_min_len(least).for_each(|(index, (row, stepped, t))| {
                let step = curvature.own_step(index);
                curvature.metric().solve(t);
                let entries = izip!(row, stepped, &*t);
                widely(
                    #[inline(always)]
                    move || {
                        for (value, last, t) in entries {
                            let z = *value - step * t;
                            (*value, *last) = (z + beta * (z - *last), z);
                        }
                    },
                );
            });
        }

        let differences = levels.each_mut().map(|level| &mut level.differences);
        network.differences([&at.y, &at.v], differences, reduction)?;
        let gain = GAIN_MARGIN * curvature.care() * (1.0 - beta + *gap).min(1.0) / curvature.step();
        for (level, variable) in levels.iter_mut().zip([&mut at.y, &mut at.v]) {
            variable.for_each_row_with(&mut level.correction, &|index, row, correction| {
                let d = level.differences.row(index);
                add_scaled(row, -shrink, d);
                curvature.metric().add_product(correction, gain * shrink, d);
            });
        }
        Ok(())
    }

    /// An agent's squares in D's metric, each for y and then v: of its residual, of that one's peak
    /// and first value, and of a bound on its distance from the agents' mean.
    pub(super) fn squares(&self, index: usize, curvature: &Curvature) -> [[f64; 2]; 4] {
        let of = |measure: &dyn Fn(&Level) -> f64| self.levels.each_ref().map(measure);
        let reach = (self.shrink / self.gap).powi(2);
        [
            of(&|level| level.residuals.row(index)[0]),
            of(&|level| level.residuals.row(index)[1]),
            of(&|level| level.residuals.row(index)[2]),
            of(&|level| reach * curvature.metric().square(level.differences.row(index))),
        ]
    }

    /// An agent's share of Phi(x) - f, to first order in y's residual and the agents' disagreement.
    pub(super) fn loss_correction(&self, index: usize, at: &Triple) -> f64 {
        -dot(at.v.row(index), self.g.y.row(index))
            - dot(self.levels[1].correction.row(index), at.y.row(index))
    }

    pub(super) fn corrections(&mut self) -> [&mut Stack; 2] {
        self.levels.each_mut().map(|level| &mut level.correction)
    }

    /// Starts at rest from another y and v.
    pub(super) fn restart(&mut self, at: &Triple) {
        for (level, start) in self.levels.iter_mut().zip([&at.y, &at.v]) {
            level.stepped.copy_from(start);
        }
        self.forget_peaks();
    }

    pub(super) fn forget_peaks(&mut self) {
        self.levels.iter_mut().for_each(|level| level.residuals.fill(0.0));
    }
}
