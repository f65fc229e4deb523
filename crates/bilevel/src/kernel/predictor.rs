//! The forward product alone, for scoring. It always computes in `f64`.

use pulp::{Arch, Simd, WithSimd};

use super::columns::{Columns, Layout};
use super::encode::Encoder;
use super::matrix::Matrix;
use crate::data::{DataError, Dataset};
use crate::real::{BLOCK_ROWS, Block};

pub(crate) struct Predictor {
    matrix: Matrix<f64>,
    layout: Layout,
}

impl Predictor {
    pub(crate) fn new(rows: &Dataset, encoder: &Encoder<'_>) -> Result<Self, DataError> {
        Ok(Self { matrix: encoder.matrix(rows)?, layout: Layout::new(encoder.schema) })
    }

    /// Calls `visit` with each row's index and its outputs, as a [loss](crate::loss) takes them.
    pub(crate) fn for_each_row(&self, y: &[f64], mut visit: impl FnMut(usize, &[f64])) {
        let mut weights = self.matrix.columns();
        weights.load([y].into_iter(), self.layout, &self.matrix.affine);
        let mut outputs = vec![[0.0; BLOCK_ROWS]; weights.len()];
        let mut row_outputs = Vec::new();
        let rows: Vec<u32> = (0..self.matrix.rows as u32).collect();
        for block in rows.chunks(BLOCK_ROWS) {
            let (matrix, weights) = (&self.matrix, &weights);
            Arch::new().dispatch(Forward { matrix, block, weights, outputs: &mut outputs });
            for (at, &row) in block.iter().enumerate() {
                row_outputs.clear();
                row_outputs.extend(outputs.iter().map(|output| output[at]));
                visit(row as usize, &row_outputs);
            }
        }
    }
}

struct Forward<'a> {
    matrix: &'a Matrix<f64>,
    block: &'a [u32],
    weights: &'a Columns<f64>,
    outputs: &'a mut [Block<f64>],
}

impl WithSimd for Forward<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        self.matrix.block(self.block, &[]).forward(simd, self.weights, self.outputs);
    }
}
