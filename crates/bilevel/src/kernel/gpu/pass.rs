//! One agent's share of a call, for one of its losses.

use std::ops::Range;

use super::plan::{Quad, Shape};
use crate::kernel::batch::Drawn;
use crate::kernel::columns::Columns;
use crate::kernel::request::Request;
use crate::loss::sigmoid;

pub(super) struct Pass<'a> {
    pub(super) request: Request<'a>,
    pub(super) batch: Drawn<'a>,
    pub(super) weights: &'a Columns<f32>,
    /// How many of those it applies, and which of their results it sums.
    pub(super) columns: usize,
    pub(super) summed: Range<usize>,
}

impl Pass<'_> {
    pub(super) fn row_weight(&self, row: u32) -> f64 {
        self.request.row_odds.map_or(1.0, |odds| sigmoid(odds[row as usize]))
    }

    pub(super) fn append_weights(&self, shape: Shape, quads: &mut Vec<Quad>) {
        let columns = self.weights.values.chunks(self.weights.stride).zip(&self.weights.constants);
        for (values, &constant) in columns {
            quads.extend(&values.as_chunks().0[..shape.quads()]);
            quads.push([constant as f32, 0.0, 0.0, 0.0]);
        }
    }
}
