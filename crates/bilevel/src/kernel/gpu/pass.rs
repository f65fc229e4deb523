//! One agent's share of a call, for one of its losses.

use std::ops::Range;

use wgpu::WriteOnly;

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

    pub(super) fn write_weights(&self, shape: Shape, mut target: WriteOnly<'_, [u8]>) {
        let columns = self.weights.values.chunks(self.weights.stride).zip(&self.weights.constants);
        for (values, &constant) in columns {
            let last: Quad = [constant as f32, 0.0, 0.0, 0.0];
            for quads in [&values.as_chunks().0[..shape.quads()], &[last]] {
                take(&mut target, size_of_val(quads)).copy_from_slice(bytemuck::cast_slice(quads));
            }
        }
    }
}

/// Splits off the first bytes.
pub(super) fn take<'a>(target: &mut WriteOnly<'a, [u8]>, bytes: usize) -> WriteOnly<'a, [u8]> {
    let first;
    (first, *target) = std::mem::take(target).split_at(bytes);
    first
}
