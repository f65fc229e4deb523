//! Which method suits a problem, from sizes that all agents know.
//!
//! Costs are in multiply-adds. Only their orders of magnitude matter.

use serde::{Deserialize, Serialize};

use crate::dense::triangle;
use crate::limits::MAX_NEWTON_PARAMETERS;
use crate::solver::Shape;

/// What a round and a number sent cost: 3 ms and 2 Gbit/s, beside 1e10 multiply-adds a second.
const ROUND: f64 = 3e7;
const NUMBER: f64 = 300.0;
/// The sums that `newton` and `lbfgs` usually take to tune penalties, and the factorings for each sum.
const NEWTON_SUMS: f64 = 15.0;
const LBFGS_SUMS: f64 = 300.0;
const FACTORINGS: f64 = 12.0;
/// Where a Hessian takes a call for each number of y, this many make it as dear as a run of `lbfgs`.
const MOST_PROBED: usize = 200;
/// Batches pay once an agent has this many times the rows of the first one.
const MANY_ROWS: usize = 4_000;
/// Over sparse rows they do not if that batch costs less than an agent's passes over its own y in a round.
const FIRST_BATCH: f64 = 1_000.0;
const STATE_PASSES: f64 = 70.0;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Choice {
    Newton,
    Lbfgs,
    Diffusion,
    Tasks,
    Nonconvex,
    Personal,
}

pub(super) fn first(shape: Shape) -> Choice {
    let (exact, pass) = (exact(shape), shape.rows as f64 * shape.row_work());
    let is_wide = shape.is_sparse && FIRST_BATCH * shape.row_work() < STATE_PASSES * shape.y as f64;
    let batches_pay =
        shape.rows >= MANY_ROWS && (pass >= ROUND || shape.row_size.is_none()) && !is_wide;
    match exact {
        _ if shape.has_tasks => Choice::Tasks,
        _ if shape.has_private_y => Choice::Personal,
        _ if shape.is_concave => Choice::Nonconvex,
        _ if shape.has_given_batch => Choice::Diffusion,
        Choice::Lbfgs if batches_pay => Choice::Diffusion,
        _ => exact,
    }
}

/// The cheaper of the methods on exact sums.
pub(super) fn exact(shape: Shape) -> Choice {
    let is_newton = match (shape.blocks, shape.row_size) {
        (Some(blocks), Some(row_size)) => {
            // A lone agent is priced like a pair, or it would forgo the more reliable method for a trifle.
            let sum =
                |numbers: usize| shape.round_trip.max(2) as f64 * (ROUND + NUMBER * numbers as f64);
            // Two triangles for each pair of outputs.
            let squares = triangle(blocks.outputs) as f64 * row_size * row_size;
            let order = blocks.order() as f64;
            let newton = sum(2 * blocks.numbers())
                + shape.rows as f64 * squares
                + FACTORINGS * order * order * order / 6.0;
            let lbfgs = sum(3 * shape.y) + shape.rows as f64 * shape.row_work();
            NEWTON_SUMS * newton <= LBFGS_SUMS * lbfgs
        }
        (None, Some(_)) => false,
        _ => shape.y <= MOST_PROBED,
    };
    if is_newton { Choice::Newton } else { Choice::Lbfgs }
}

/// Whether `newton` can take over from `lbfgs`, at whatever cost.
pub(super) fn allows_newton(shape: Shape) -> bool {
    shape.blocks.is_some() || shape.y <= MAX_NEWTON_PARAMETERS
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::problem::ridge::Blocks;

    fn table(rows: usize, inputs: usize, outputs: usize, row_size: usize) -> Shape {
        let blocks = Some(Blocks { outputs, inputs })
            .filter(|blocks| blocks.order() <= MAX_NEWTON_PARAMETERS);
        let (y, row_size) = (inputs * outputs, Some(row_size as f64));
        Shape { rows, y, outputs, blocks, row_size, round_trip: 4, ..Shape::default() }
    }

    #[test]
    fn tables_get_newton_wide_rows_lbfgs_and_many_images_diffusion() {
        let own = |rows, y| Shape { rows, y, ..Shape::default() };
        for (shape, expected) in [
            (table(1_000_000, 30, 1, 30), Choice::Newton),
            (table(230, 65, 9, 64), Choice::Newton),
            (table(20, 2_000, 1, 2_000), Choice::Lbfgs),
            (table(6_000, 8_000, 1, 50), Choice::Lbfgs),
            (table(10_000, 785, 9, 150), Choice::Diffusion),
            (Shape { is_sparse: true, ..table(10_000, 50_000, 99, 150) }, Choice::Lbfgs),
            (Shape { has_given_batch: true, ..table(500, 10, 1, 10) }, Choice::Diffusion),
            (own(0, 50), Choice::Newton),
            (own(300, 5_000), Choice::Lbfgs),
            (own(10_000, 5_000), Choice::Diffusion),
            (Shape { has_tasks: true, ..own(0, 50) }, Choice::Tasks),
        ] {
            assert_eq!(first(shape), expected, "{} rows, {} in y", shape.rows, shape.y);
        }
    }
}
