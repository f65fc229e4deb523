//! Vectors over the features, laid out for the tiles, and their conversion from and to `f64`.

use std::ops::Range;
use std::sync::Arc;

use aligned_vec::AVec;
use itertools::izip;

use crate::cache::CACHE_LINE;
use crate::loss::{Labels, Loss};
use crate::real::{MAX_LANES, Real};
use crate::schema::Schema;
use crate::vector::{add_scaled, dot};

/// The model sees feature j as `stored * factor[j] - offset[j]`.
///
/// Bytes and sparse rows cannot be scaled in place, so the kernel scales the weights instead.
#[derive(Clone)]
pub(super) struct Affine {
    pub(super) factor: Arc<[f64]>,
    pub(super) offset: Option<Arc<[f64]>>,
    /// The feature that is stored in each place, unless all are there in order. The others are zero.
    pub(super) stored: Option<Vec<u32>>,
    /// Further features, which are in [panels](Columns::panels).
    pub(super) rare: Vec<u32>,
}

impl Affine {
    /// For features that are stored as `unit` times their value.
    pub(super) fn new(schema: &Schema, unit: f64) -> Self {
        let Some(scaling) = &schema.scaling else {
            return Self::whole(vec![1.0 / unit; schema.features].into(), None);
        };
        let factor = scaling.deviation.iter().map(|deviation| 1.0 / (unit * deviation)).collect();
        let offset =
            scaling.mean.iter().zip(&scaling.deviation).map(|(mean, deviation)| mean / deviation);
        Self::whole(factor, Some(offset.collect()))
    }

    /// For features that are stored as the model sees them, but for any offset.
    pub(super) fn unscaled(features: usize, offset: Option<Vec<f64>>) -> Self {
        Self::whole(vec![1.0; features].into(), offset.map(Arc::from))
    }

    /// What a model's row adds to the output of every stored row.
    pub(super) fn constant(&self, row: &[f64]) -> f64 {
        let (weights, intercept) = row.split_at(self.factor.len().min(row.len()));
        intercept.iter().sum::<f64>() - self.offset.as_ref().map_or(0.0, |by| dot(weights, by))
    }

    fn whole(factor: Arc<[f64]>, offset: Option<Arc<[f64]>>) -> Self {
        Self { factor, offset, stored: None, rare: Vec::new() }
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
    pub(super) inputs: usize,
}

impl Layout {
    pub(super) fn new(schema: &Schema) -> Self {
        Self { loss: schema.loss, outputs: schema.free_outputs(), inputs: schema.inputs() }
    }

    /// The numbers at the start of a model that have no column.
    pub(super) fn reference_length(self) -> usize {
        if self.loss.labels() == Labels::Classes { self.inputs } else { 0 }
    }
}

/// The columns in a panel: the first if they all fit.
pub(super) const NARROW_PANEL: usize = MAX_LANES;
pub(super) const WIDE_PANEL: usize = 2 * MAX_LANES;

/// Columns of weights, or of sums over rows: one for each output of y, then of v.
pub(super) struct Columns<T> {
    /// Column by column, each padded to `stride`. The padding of weights is zero.
    pub(super) values: AVec<T>,
    /// For so many `rare` features, panels of a few columns, each feature by feature.
    pub(super) panels: AVec<T>,
    pub(super) rare: usize,
    /// For each column, what belongs to a constant feature of 1.
    pub(super) constants: Vec<f64>,
    pub(super) stride: usize,
}

pub(super) fn stride(features: usize) -> usize {
    features.max(1).next_multiple_of(MAX_LANES)
}

impl<T: Real> Columns<T> {
    pub(super) fn new(features: usize) -> Self {
        let stride = stride(features);
        let [values, panels] = [(); 2].map(|()| AVec::new(CACHE_LINE));
        Self { values, panels, rare: 0, constants: Vec::new(), stride }
    }

    pub(super) fn len(&self) -> usize {
        self.constants.len()
    }

    #[inline(always)]
    pub(super) fn panel_width(&self) -> usize {
        if self.len() <= NARROW_PANEL { NARROW_PANEL } else { WIDE_PANEL }
    }

    /// Cuts some columns where a panel ends. Each part is where that panel starts, and the part's lanes in its lines.
    #[inline(always)]
    fn in_panels(
        &self,
        columns: Range<usize>,
    ) -> impl Iterator<Item = (usize, Range<usize>)> + use<T> {
        let (width, rare) = (self.panel_width(), self.rare);
        let firsts = (columns.start - columns.start % width..columns.end).step_by(width);
        firsts.map(move |first| {
            (first * rare, columns.start.saturating_sub(first)..(columns.end - first).min(width))
        })
    }

    /// Makes this many columns of zeros. It allocates only to grow.
    pub(super) fn reset(&mut self, columns: usize) {
        let [values, panels] = self.resize(columns);
        self.values[..values].fill(T::zero());
        self.panels[..panels].fill(T::zero());
        self.constants.fill(0.0);
    }

    /// Returns how much of the values and of the panels is in use.
    fn resize(&mut self, columns: usize) -> [usize; 2] {
        self.constants.resize(columns, 0.0);
        let used =
            [columns * self.stride, columns.next_multiple_of(self.panel_width()) * self.rare];
        for (all, used) in [&mut self.values, &mut self.panels].into_iter().zip(used) {
            all.resize(all.len().max(used), T::zero());
        }
        used
    }

    /// Holds the rows of these models, with the features' scaling folded into them:
    /// y . (a * factor - offset) + b = (y * factor) . a + (b - y . offset).
    #[inline(always)]
    pub(super) fn load<'a>(
        &mut self,
        models: impl Iterator<Item = &'a [f64]> + Clone,
        layout: Layout,
        affine @ Affine { factor, stored, rare, .. }: &Affine,
    ) {
        self.resize(models.clone().count() * layout.outputs);
        for (first, model) in (0..).step_by(layout.outputs).zip(models) {
            let (reference, rows) = model.split_at(layout.reference_length());
            let (of_reference, base) =
                (affine.constant(reference), |at: usize| reference.get(at).copied().unwrap_or(0.0));
            for (column, row) in (first..).zip(rows.chunks(layout.inputs)) {
                self.constants[column] = affine.constant(row) - of_reference;
                let own = &mut self.values[column * self.stride..][..self.stride];
                own[self.stride - MAX_LANES..].fill(T::zero());
                if let Some(stored) = stored {
                    for (weight, at) in own.iter_mut().zip(stored.iter().map(|&at| at as usize)) {
                        *weight = T::from_f64((row[at] - base(at)) * factor[at]);
                    }
                } else if reference.is_empty() {
                    for (weight, factor, entry) in izip!(own, &**factor, row) {
                        *weight = T::from_f64(entry * factor);
                    }
                } else {
                    for (weight, factor, entry, base) in izip!(own, &**factor, row, reference) {
                        *weight = T::from_f64((entry - base) * factor);
                    }
                }
            }
            // Line by line, a panel is swept once and not for each column.
            let (width, mut rest) = (self.panel_width(), rows);
            for (start, lanes) in self.in_panels(first..first + layout.outputs) {
                let rows = rest.split_off(..lanes.len() * layout.inputs).unwrap_or_default();
                for (line, &at) in self.panels[start..].chunks_exact_mut(width).zip(rare) {
                    let mut at = at as usize;
                    let (base, factor) = (base(at), factor[at]);
                    for weight in &mut line[lanes.clone()] {
                        *weight = T::from_f64((rows[at] - base) * factor);
                        at += layout.inputs;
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
        Affine { factor, offset, stored, rare }: &Affine,
        model: &mut [f64],
    ) {
        model.fill(0.0);
        let (reference, rows) = model.split_at_mut(layout.reference_length());
        for part in parts.clone() {
            let mut rest = &mut *rows;
            for (start, lanes) in part.in_panels(first..first + layout.outputs) {
                let rows = rest.split_off_mut(..lanes.len() * layout.inputs).unwrap_or_default();
                for (line, &at) in part.panels[start..].chunks_exact(part.panel_width()).zip(rare) {
                    let mut at = at as usize;
                    for sum in &line[lanes.clone()] {
                        rows[at] += sum.as_f64();
                        at += layout.inputs;
                    }
                }
            }
        }
        for (column, row) in (first..).zip(rows.chunks_mut(layout.inputs)) {
            let (weights, intercept) = row.split_at_mut(factor.len());
            let mut constant = 0.0;
            for part in parts.clone() {
                let sums = part.values[column * part.stride..].iter().map(|sum| sum.as_f64());
                match stored {
                    Some(stored) => {
                        sums.zip(stored).for_each(|(sum, &at)| weights[at as usize] += sum)
                    }
                    None => sums.zip(&mut *weights).for_each(|(sum, total)| *total += sum),
                }
                constant += scale * part.constants[column];
            }
            for (total, factor) in weights.iter_mut().zip(&**factor) {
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
