//! Vectors over the features, laid out for the tiles, and their conversion from and to `f64`.

use aligned_vec::AVec;

use super::CACHE_LINE;
use crate::loss::{Labels, Loss};
use crate::real::{MAX_LANES, Real};
use crate::schema::Schema;
use crate::stack::{add_scaled, dot};

/// The model sees stored feature j as `stored * factor[j] - offset[j]`.
///
/// Bytes and sparse rows cannot be scaled in place, so the kernel scales the weights instead.
pub(super) struct Affine {
    pub(super) factor: Vec<f64>,
    pub(super) offset: Option<Vec<f64>>,
}

impl Affine {
    /// For features that are stored as `unit` times their value.
    pub(super) fn new(schema: &Schema, unit: f64) -> Self {
        let Some(scaling) = &schema.scaling else {
            return Self { factor: vec![1.0 / unit; schema.features], offset: None };
        };
        let factor = scaling.deviation.iter().map(|deviation| 1.0 / (unit * deviation)).collect();
        let offset =
            scaling.mean.iter().zip(&scaling.deviation).map(|(mean, deviation)| mean / deviation);
        Self { factor, offset: Some(offset.collect()) }
    }
}

/// How the rows of a model become columns.
///
/// Softmax ignores a shift that all classes share. So the first class is subtracted from the others
/// and needs no column, and its derivatives are minus the sum of theirs. That also keeps rounding
/// from piling up along a common shift of the intercepts, where H is singular.
#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub(super) loss: Loss,
    /// The columns for one model.
    pub(super) outputs: usize,
    /// The length of a model's row.
    inputs: usize,
}

impl Layout {
    pub(super) fn new(schema: &Schema) -> Self {
        Self { loss: schema.loss, outputs: schema.free_outputs(), inputs: schema.inputs() }
    }

    /// The numbers at the start of a model that have no column.
    fn reference_length(self) -> usize {
        if self.loss.labels() == Labels::Classes { self.inputs } else { 0 }
    }
}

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
        let stride = Self::stride_for(features);
        Self { values: AVec::new(CACHE_LINE), constants: Vec::new(), stride }
    }

    pub(super) fn stride_for(features: usize) -> usize {
        features.next_multiple_of(MAX_LANES)
    }

    pub(super) fn len(&self) -> usize {
        self.constants.len()
    }

    /// Makes this many columns of zeros. It allocates only to grow.
    pub(super) fn reset(&mut self, columns: usize) {
        self.resize(columns);
        self.values[..columns * self.stride].fill(T::zero());
        self.constants.fill(0.0);
    }

    fn resize(&mut self, columns: usize) {
        self.values.resize(self.values.len().max(columns * self.stride), T::zero());
        self.constants.resize(columns, 0.0);
    }

    /// Holds the rows of these models, with the features' scaling folded into them:
    /// y . (a * factor - offset) + b = (y * factor) . a + (b - y . offset).
    #[inline(always)]
    pub(super) fn load<'a>(
        &mut self,
        models: impl IntoIterator<Item = &'a [f64]>,
        layout: Layout,
        Affine { factor, offset }: &Affine,
    ) {
        let constant = |row: &[f64]| {
            let (weights, intercept) = row.split_at(factor.len().min(row.len()));
            intercept.iter().sum::<f64>() - offset.as_ref().map_or(0.0, |by| dot(weights, by))
        };
        self.resize(0);
        for model in models {
            let (reference, rows) = model.split_at(layout.reference_length());
            for row in rows.chunks(layout.inputs) {
                let column = self.len();
                self.resize(column + 1);
                self.constants[column] = constant(row) - constant(reference);
                let weights = self.values[column * self.stride..].iter_mut().zip(factor).zip(row);
                if reference.is_empty() {
                    for ((weight, factor), entry) in weights {
                        *weight = T::from_f64(entry * factor);
                    }
                } else {
                    for (((weight, factor), entry), base) in weights.zip(reference) {
                        *weight = T::from_f64((entry - base) * factor);
                    }
                }
            }
        }
    }

    /// Writes `scale` times the total of some parts' sums, from column `first` on, as a model. This
    /// is the transpose of [`load`](Self::load).
    #[inline(always)]
    pub(super) fn total<'a>(
        parts: impl Iterator<Item = &'a Self> + Clone,
        first: usize,
        scale: f64,
        layout: Layout,
        Affine { factor, offset }: &Affine,
        model: &mut [f64],
    ) {
        model.fill(0.0);
        let (reference, rows) = model.split_at_mut(layout.reference_length());
        for (column, row) in (first..).zip(rows.chunks_mut(layout.inputs)) {
            let (weights, intercept) = row.split_at_mut(factor.len());
            let mut constant = 0.0;
            for part in parts.clone() {
                for (total, sum) in weights.iter_mut().zip(&part.values[column * part.stride..]) {
                    *total += sum.as_f64();
                }
                constant += scale * part.constants[column];
            }
            for (total, factor) in weights.iter_mut().zip(factor) {
                *total *= scale * factor;
            }
            if let Some(offset) = offset {
                add_scaled(weights, -constant, offset);
            }
            intercept.fill(constant);
            add_scaled(reference, -1.0, row);
        }
    }
}
