//! What a query wants of one agent's rows, and how a pass's sums become that, on any device.

use std::ops::Range;

use pulp::Arch;

use super::Weighting;
use super::batch::Drawn;
use super::columns::{Affine, Columns, Layout};
use crate::query::{Query, Terms};
use crate::real::Real;

/// Where a pass over one loss's rows puts its results. What is `None` is not computed.
#[derive(Default)]
pub(super) struct Request<'a> {
    y: &'a [f64],
    v: &'a [f64],
    /// For each row, the log-odds of its weight.
    pub(super) row_odds: Option<&'a [f64]>,
    loss: Option<&'a mut f64>,
    gradient: Option<&'a mut [f64]>,
    products: Option<&'a mut [f64]>,
    diagonal: Option<&'a mut [f64]>,
    influences: Option<&'a mut [f64]>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct PassWanted {
    pub(super) loss: bool,
    pub(super) gradient: bool,
    pub(super) products: bool,
    pub(super) curvature: bool,
    pub(super) influences: bool,
}

/// The sums over some rows of a batch.
pub(super) struct Sums<T> {
    /// The gradient if it is wanted, and then the product with each tangent.
    pub(super) columns: Columns<T>,
    pub(super) loss: f64,
    pub(super) curvature: f64,
    /// For each row, the derivative of (its weighted gradient . v) by the log-odds of its weight.
    pub(super) influences: Vec<f64>,
}

impl PassWanted {
    pub(super) fn is_nothing(self) -> bool {
        self == Self::default()
    }

    /// The columns that the backward product takes, of those of y and then the tangents.
    pub(super) fn summed(self, outputs: usize, columns: usize) -> Range<usize> {
        let first = if self.gradient { 0 } else { outputs };
        first..if self.products { columns } else { outputs }
    }
}

impl<T: Real> Sums<T> {
    pub(super) fn new(columns: Columns<T>) -> Self {
        Self { columns, loss: 0.0, curvature: 0.0, influences: Vec::new() }
    }

    pub(super) fn reset(&mut self, columns: usize) {
        self.columns.reset(columns);
        self.influences.clear();
        (self.loss, self.curvature) = (0.0, 0.0);
    }
}

impl<'a> Request<'a> {
    /// Those on the training and the validation rows of the `index`-th hosted agent.
    pub(super) fn both(
        query: &Query<'a>,
        index: usize,
        weighting: Weighting,
        terms: &'a mut Terms,
    ) -> [Self; 2] {
        let (y, v, wanted) = (query.y.row(index), query.v.row(index), query.wanted);
        let row_odds = (weighting == Weighting::ByX).then(|| query.x.row(index));
        let inner = Self {
            y,
            v,
            row_odds,
            loss: wanted.inner_loss.then_some(&mut terms.inner_loss),
            gradient: wanted.inner_gradient.then_some(&mut terms.inner_gradient),
            products: wanted.hessian_product.then_some(&mut terms.hessian_product),
            diagonal: wanted.diagonal.then_some(&mut terms.diagonal),
            influences: (wanted.mixed_product && row_odds.is_some())
                .then_some(&mut terms.mixed_product),
        };
        let outer = Self {
            y,
            loss: wanted.outer_loss.then_some(&mut terms.outer_loss),
            gradient: wanted.outer_gradient_y.then_some(&mut terms.outer_gradient_y),
            ..Self::default()
        };
        [inner, outer]
    }

    /// Keeps only these of v's vectors, and their products. J v is that of the first vector.
    #[cfg(feature = "gpu")]
    pub(super) fn with_tangents(self, tangents: &Range<usize>) -> Self {
        let entries = tangents.start * self.y.len()..tangents.end * self.y.len();
        Self {
            v: self.v.get(entries.clone()).unwrap_or_default(),
            products: self.products.and_then(|all| all.get_mut(entries)),
            influences: self.influences.filter(|_| tangents.start == 0),
            ..self
        }
    }

    pub(super) fn wanted(&self) -> PassWanted {
        PassWanted {
            loss: self.loss.is_some(),
            gradient: self.gradient.is_some(),
            products: self.products.is_some(),
            curvature: self.diagonal.is_some(),
            influences: self.influences.is_some(),
        }
    }

    /// Fills `weights` with the columns of y, and of the tangents if they are needed.
    pub(super) fn load<T: Real>(
        &self,
        weights: &mut Columns<T>,
        arch: Arch,
        layout: Layout,
        affine: &Affine,
    ) {
        let tangents =
            if self.products.is_some() || self.influences.is_some() { self.v } else { &[] };
        let models = std::iter::once(self.y).chain(tangents.chunks(self.y.len()));
        arch.dispatch(
            #[inline(always)]
            || weights.load(models, layout, affine),
        );
    }

    /// Adds up the parts of a batch in their order.
    pub(super) fn answer<'s, T: Real>(
        self,
        parts: impl Iterator<Item = &'s Sums<T>> + Clone,
        Drawn { rows, scale }: Drawn<'_>,
        arch: Arch,
        layout: Layout,
        affine: &Affine,
    ) {
        let Self { y, loss, gradient, products, diagonal, influences, .. } = self;
        if let Some(loss) = loss {
            *loss = scale * parts.clone().map(|part| part.loss).sum::<f64>();
        }
        if let Some(diagonal) = diagonal {
            diagonal.fill(scale * parts.clone().map(|part| part.curvature).sum::<f64>());
        }
        if let Some(influences) = influences {
            influences.fill(0.0);
            for (&row, influence) in
                rows.iter().zip(parts.clone().flat_map(|part| &part.influences))
            {
                influences[row as usize] = scale * influence;
            }
        }
        let products = products.into_iter().flat_map(|results| results.chunks_mut(y.len()));
        for (first, result) in
            (0..).step_by(layout.outputs).zip(gradient.into_iter().chain(products))
        {
            let columns = parts.clone().map(|part| &part.columns);
            arch.dispatch(
                #[inline(always)]
                || Columns::total(columns, first, scale, layout, affine, result),
            );
        }
    }
}
