//! Vectors over the features, laid out for the tiles, and their conversion from and to `f64`.

use aligned_vec::AVec;

use super::MAX_LANES;
use super::encode::Affine;
use super::real::Real;
use crate::stack::dot;

const CACHE_LINE: usize = 64;

/// Columns of weights, or of sums over rows: one for each output of y, then of v.
pub(super) struct Columns<T> {
    /// Column by column, each padded to `stride`. The padding of weights is zero.
    pub(super) values: AVec<T>,
    /// For each column, what belongs to a constant feature of 1.
    pub(super) constants: Vec<f64>,
    pub(super) stride: usize,
}

impl<T: Real> Columns<T> {
    pub(super) fn new(features: usize) -> Self {
        let stride = features.next_multiple_of(MAX_LANES);
        Self { values: AVec::new(CACHE_LINE), constants: Vec::new(), stride }
    }

    pub(super) fn len(&self) -> usize {
        self.constants.len()
    }

    /// Makes this many columns of zeros. It allocates only to grow.
    pub(super) fn reset(&mut self, columns: usize) {
        self.values.clear();
        self.values.resize(columns * self.stride, T::zero());
        self.constants.clear();
        self.constants.resize(columns, 0.0);
    }

    /// Appends the rows of a model, with the features' scaling folded into them:
    /// y . ((a - shift) * factor) + b = (y * factor) . a + (b - y . (shift * factor)).
    pub(super) fn push_weights(&mut self, model: &[f64], inputs: usize, affine: &Affine) {
        let features = affine.factor.len();
        for row in model.chunks(inputs) {
            let start = self.values.len();
            self.values.resize(start + self.stride, T::zero());
            for ((weight, y), factor) in
                self.values[start..].iter_mut().zip(row).zip(&affine.factor)
            {
                *weight = T::from_f64(y * factor);
            }
            let intercept = row.get(features).copied().unwrap_or(0.0);
            let offset = affine.offset.as_ref().map_or(0.0, |offset| dot(&row[..features], offset));
            self.constants.push(intercept - offset);
        }
    }

    /// Writes `scale` times the total of some parts' sums, from column `first` on, as rows of a
    /// model. This is the transpose of [`push_weights`](Self::push_weights).
    pub(super) fn total<'a>(
        parts: impl Iterator<Item = &'a Self> + Clone,
        first: usize,
        scale: f64,
        affine: &Affine,
        inputs: usize,
        model: &mut [f64],
    ) {
        for (column, row) in (first..).zip(model.chunks_mut(inputs)) {
            let (row, intercept) = row.split_at_mut(affine.factor.len());
            row.fill(0.0);
            let mut constant = 0.0;
            for part in parts.clone() {
                let sums = &part.values[column * part.stride..];
                row.iter_mut().zip(sums).for_each(|(total, sum)| *total += sum.as_f64());
                constant += scale * part.constants[column];
            }
            row.iter_mut().zip(&affine.factor).for_each(|(total, factor)| *total *= scale * factor);
            if let Some(offset) = &affine.offset {
                crate::stack::add_scaled(row, -constant, offset);
            }
            intercept.fill(constant);
        }
    }
}
