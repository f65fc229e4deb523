//! `lbfgs`: the [`nested`](super::nested) method for a large y, whose metric is limited-memory BFGS
//! (Liu and Nocedal, 1989).
//!
//! Each sum yields a pair from the step of y and one from the direction of v. Both outlast the steps of x.
//! They are kept apart although H is the same: with more features than rows, v lies mostly where the rows
//! do not, and its pairs would lead y there.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::centred::solve_row;
use super::nested::{self, Level, Metric, Nested};
use super::secants::{MEMORY, Secants, pairs_for};
use super::summing::Summing;
use super::{Context, Method, Oracle, Recursion, Shape, Size, Triple};
use crate::Result;
use crate::problem::Wanted;
use crate::problem::ridge::Ridge;
use crate::stack::rows_per_task;

/// The least curvature of a row that is believed. Separable classes have next to none.
const LEAST_ROW_CURVATURE: f64 = 1e-18;

/// A quasi-Newton method on sums over all agents and all rows. There is nothing to set.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Lbfgs {}

impl Method for Lbfgs {
    fn start(&self, at: Triple, context: &Context<'_>) -> Result<Box<dyn Recursion>> {
        context.refuse_tasks(Memory::NAME)?;
        Ok(Box::new(Summing::new(Nested::<Memory>::new(&at, context), at, context)))
    }

    fn numbers(&self, size: Size) -> usize {
        nested::numbers(size) + (4 * pairs_for(size.shape.y) + 3) * size.shape.y
    }

    fn keeps_one_y(&self, shape: Shape) -> bool {
        shape.is_sparse && shape.is_merged
    }

    fn stops_by_itself(&self) -> bool {
        true
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Memory {
    /// Those of y and of v.
    secants: [Secants; 2],
    /// The first guess of H: its diagonal, or under ridge penalties that of the centred features, for one row of y.
    diagonal: Vec<f64>,
    /// Those that the pairs include, for one row of y.
    penalties: Vec<f64>,
    has_x_moved: bool,
    /// That of the latest y, or 0 before there is one.
    #[serde(default)]
    row_curvature: f64,
}

impl Metric for Memory {
    const NAME: &'static str = "lbfgs";

    fn new(length: usize, _: f64) -> Self {
        // The newest pair alone would swing between the penalty's scale and the data's.
        let secants = [(); 2].map(|()| Secants::new(length, pairs_for(length), MEMORY));
        Self {
            secants,
            diagonal: vec![1.0; length],
            penalties: Vec::new(),
            has_x_moved: true,
            row_curvature: 0.0,
        }
    }

    fn ask(&self, at: &mut Triple, oracle: &mut Oracle<'_>, shares: &mut [Vec<f64>]) -> Result<()> {
        if self.has_x_moved && oracle.problem.ridge().is_none() {
            let terms = oracle.on_all_rows(at, Wanted { diagonal: true, ..Wanted::NOTHING })?;
            shares.iter_mut().zip(terms).for_each(|(share, terms)| share.extend(&terms.diagonal));
        }
        Ok(())
    }

    fn read(&mut self, sum: &[f64], x: &[f64], row_curvature: f64, ridge: Option<&Ridge>) {
        if !std::mem::take(&mut self.has_x_moved) {
            return;
        }
        let Some(ridge) = ridge else {
            // An entry with no curvature gets the largest, which makes its step the most careful.
            let is_usable = |entry: &f64| entry.is_normal() && *entry > 0.0;
            let largest = sum.iter().copied().filter(is_usable).reduce(f64::max).unwrap_or(1.0);
            let entries = self.diagonal.iter_mut().zip(sum);
            return entries
                .for_each(|(own, entry)| *own = if is_usable(entry) { *entry } else { largest });
        };
        // The pairs follow the penalties exactly, and the rest of H by the rows' mean curvature.
        let before = std::mem::replace(&mut self.penalties, vec![0.0; ridge.inputs]);
        ridge.write_penalties(x, &mut self.penalties);
        let row_curvature = row_curvature.max(LEAST_ROW_CURVATURE);
        let fall = if self.row_curvature > 0.0 { row_curvature / self.row_curvature } else { 1.0 };
        let revise = |s: &mut [f64], t: &mut [f64]| {
            for (s, t) in s.chunks(ridge.inputs).zip(t.chunks_mut(ridge.inputs)) {
                for (t, s, now, before) in itertools::izip!(t, s, &self.penalties, &before) {
                    *t = fall * (*t - before * s) + now * s;
                }
            }
        };
        self.secants.par_iter_mut().for_each(|secants| secants.revise(revise));
    }

    fn note_row_curvature(&mut self, curvature: f64, ridge: &Ridge) {
        let curvature = curvature.max(LEAST_ROW_CURVATURE);
        self.row_curvature = curvature;
        let entries = ridge.squares.iter().chain(&[1.0]).zip(&self.penalties);
        self.diagonal.clear();
        self.diagonal.shrink_to(ridge.inputs);
        self.diagonal.extend(entries.map(|(square, penalty)| curvature * square + penalty));
    }

    fn note_move(&mut self) {
        self.has_x_moved = true;
    }

    fn note_pair(&mut self, level: Level, s: &[f64], t: &[f64]) {
        // The first pair gives both their scale.
        for (own, secants) in [Level::Y, Level::V].into_iter().zip(&mut self.secants) {
            if own == level || secants.is_empty() {
                secants.push(s, t);
            }
        }
    }

    fn apply(&mut self, vectors: [&mut [f64]; 2], ridge: Option<&Ridge>) {
        let (inputs, means) =
            ridge.map_or((self.diagonal.len(), &[][..]), |ridge| (ridge.inputs, &ridge.means));
        let guess = |vector: &mut [f64]| {
            let rows = vector.par_chunks_mut(inputs.max(1)).with_min_len(rows_per_task(inputs));
            rows.for_each(|row| solve_row(row, means, &self.diagonal, |entry, own| entry / own));
        };
        let least = rows_per_task(MEMORY * vectors[0].len());
        let levels = self.secants.par_iter_mut().zip(vectors).with_min_len(least);
        levels.for_each(|(secants, vector)| secants.apply(vector, guess));
    }

    fn diagonal(&self) -> &[f64] {
        &self.diagonal
    }

    fn has_scale(&self) -> bool {
        !self.secants.iter().any(Secants::is_empty)
    }

    /// H is at least the penalties. An intercept has none, and gets its own curvature.
    fn bound(&self, residual: &[f64], noise: f64, ridge: &Ridge) -> f64 {
        let features = ridge.squares.len();
        let of_row = |row: &[f64]| {
            let intercept = row.get(features).copied().unwrap_or(0.0);
            let means = ridge.means.iter().chain(std::iter::repeat(&0.0));
            let entries =
                itertools::izip!(&row[..features], means, &self.penalties, &self.diagonal);
            let weights = entries.map(|(entry, mean, penalty, diagonal)| {
                ((entry - mean * intercept).powi(2) - noise * diagonal).max(0.0) / penalty
            });
            weights.sum::<f64>() + intercept * intercept / self.diagonal[ridge.inputs - 1]
        };
        let rows = residual.par_chunks(ridge.inputs).with_min_len(rows_per_task(ridge.inputs));
        rows.map(of_row).collect::<Vec<_>>().iter().sum()
    }
}
