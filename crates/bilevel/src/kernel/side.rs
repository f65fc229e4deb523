//! One agent's rows for one of its two losses, as they are kept on the processor.

use pulp::Arch;

use super::Encoder;
use super::batch::Batches;
use super::columns::Layout;
use super::matrix::Matrix;
use super::pass::Pass;
use super::request::Request;
use super::scratch::Scratch;
use crate::data::{DataError, Dataset};
use crate::query::Sample;
use crate::real::Real;

pub(super) struct Side<T> {
    pub(super) matrix: Matrix<T>,
    pub(super) targets: Vec<T>,
    pub(super) row_weights: Option<Vec<f64>>,
    pub(super) batches: Batches,
}

impl<T: Real> Side<T> {
    pub(super) fn new(
        rows: &Dataset,
        batches: Batches,
        encoder: &Encoder<'_>,
    ) -> Result<Self, DataError> {
        Ok(Self {
            matrix: encoder.matrix(rows)?,
            targets: encoder.targets(rows)?,
            row_weights: rows.has_weights().then(|| rows.weights().collect()),
            batches,
        })
    }

    /// Returns the number of rows read.
    pub(super) fn evaluate(
        &mut self,
        arch: Arch,
        layout: Layout,
        sample: Sample,
        request: Request<'_>,
        Scratch { weights, chunks }: &mut Scratch<T>,
    ) -> usize {
        let (Self { matrix, targets, row_weights, batches }, wanted) = (self, request.wanted());
        if wanted.is_nothing() {
            return 0;
        }
        matrix.shape(weights);
        request.load(weights, arch, layout, &matrix.affine);
        let pass = Pass {
            arch,
            matrix,
            targets,
            layout,
            weights,
            row_odds: request.row_odds,
            row_weights: row_weights.as_deref(),
            wanted,
        };
        let batch = batches.draw(sample);
        let parts = pass.run(batch.rows, chunks).iter().map(|chunk| &chunk.sums);
        request.answer(parts, batch, arch, layout, &matrix.affine);
        batch.rows.len()
    }
}
