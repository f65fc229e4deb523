//! Turns an agent's rows into the form that the kernel reads fastest.

use itertools::izip;

use super::columns::Affine;
use super::matrix::{Matrix, Storage};
use super::packed::{self, Packed};
use crate::cache::{self, Aligned};
use crate::data::{DataError, Dataset, Kind, PIXEL_RANGE, SparseRows};
use crate::loss::Loss;
use crate::real::{MAX_LANES, Real};
use crate::schema::Schema;
use crate::vector::add_scaled;

/// Sparse rows are stored densely from this share of non-zeros on, where the tiles are faster and
/// take at most twice the memory.
pub(super) const DENSE_SHARE: f64 = 0.25;

pub(crate) struct Encoder<'a> {
    pub(crate) schema: &'a Schema,
    pub(super) for_pixels: Affine,
    for_sparse: Affine,
    pub(super) for_dense: Affine,
    /// The features whose mean exceeds their deviation, with that mean. More than half their values
    /// are non-zero, so sparse rows store them centred, and lose no digits to the offset.
    centred: Vec<(usize, f64)>,
    /// Whether all agents' rows stay sparse, however full some are.
    is_sparse: bool,
}

impl<'a> Encoder<'a> {
    pub(crate) fn new(schema: &'a Schema) -> Self {
        let moments =
            schema.scaling.iter().flat_map(|by| by.mean.iter().zip(&by.deviation).enumerate());
        let far = moments.filter(|(_, (mean, deviation))| mean.abs() > **deviation);
        let centred: Vec<_> = far.map(|(column, (&mean, _))| (column, mean)).collect();
        let mut for_sparse = Affine::new(schema, 1.0);
        if let Some(offset) = for_sparse.offset.as_mut().map(std::sync::Arc::make_mut) {
            centred.iter().for_each(|&(column, _)| offset[column] = 0.0);
        }
        Self {
            schema,
            centred,
            is_sparse: false,
            for_pixels: Affine::new(schema, PIXEL_RANGE),
            for_sparse,
            for_dense: Affine::unscaled(schema.features, None),
        }
    }

    /// For a model without scaling, stores these features less their means, which would otherwise take
    /// most of their digits.
    pub(crate) fn centring(schema: &'a Schema, centred: Vec<(usize, f64)>) -> Self {
        if schema.scaling.is_some() || centred.is_empty() {
            return Self::new(schema);
        }
        let mut offset = vec![0.0; schema.features];
        centred.iter().for_each(|&(column, mean)| offset[column] = -mean);
        let affine = Affine::unscaled(schema.features, Some(offset));
        Self { centred, for_sparse: affine.clone(), for_dense: affine, ..Self::new(schema) }
    }

    /// Takes the mean number of non-zeros in all agents' rows, and returns whether those all stay sparse.
    pub(crate) fn choose_sparse(&mut self, row_size: f64) -> bool {
        let Schema { is_sparse, features, loss, .. } = *self.schema;
        self.is_sparse = is_sparse && loss != Loss::Cox && row_size < DENSE_SHARE * features as f64;
        self.is_sparse
    }

    pub(super) fn matrix<T: Real>(&self, rows: &Dataset) -> Result<Matrix<T>, DataError> {
        let features = self.schema.features;
        let (storage, affine) = match rows.kind() {
            Kind::Image(_) => match Packed::new(rows) {
                Some((packed, mut dense)) => {
                    let rare = dense.split_off(packed.width);
                    let affine = Affine { stored: Some(dense), rare, ..self.for_pixels.clone() };
                    (Storage::Packed(packed), affine)
                }
                None => (Storage::Pixels(rows.clone()), self.for_pixels.clone()),
            },
            _ if self.is_sparse || stays_sparse(rows, features) => {
                let mut sparse = self.sparse(rows)?;
                // With more of them, putting the weights in their places would cost more than it saves.
                let stored = sparse.drop_unused_columns(features, features / 2);
                (Storage::Sparse(sparse), Affine { stored, ..self.for_sparse.clone() })
            }
            _ => (Storage::Dense(self.dense(rows)?), self.for_dense.clone()),
        };
        let features = affine.stored.as_ref().map_or(features, Vec::len);
        Ok(Matrix { storage, rows: rows.len(), features, affine })
    }

    pub(super) fn targets<T: Real>(&self, rows: &Dataset) -> Result<Vec<T>, DataError> {
        let encoded = rows.targets().map(|target| self.schema.encode(target).unwrap_or(f64::NAN));
        encoded.enumerate().map(|(row, target)| narrow(target, rows, row)).collect()
    }

    /// Scales in `f64` before rounding, so a feature far from zero keeps its digits.
    pub(super) fn dense<T: Real>(&self, rows: &Dataset) -> Result<Aligned<T>, DataError> {
        let features = self.schema.features;
        let mut values = cache::aligned(rows.len() * features + MAX_LANES);
        values.resize(rows.len() * features + MAX_LANES, T::zero());
        let mut unscaled = vec![0.0; features];
        for row in 0..rows.len() {
            match rows.dense_row(row).filter(|all| all.len() == features) {
                Some(all) => unscaled.copy_from_slice(all),
                None => {
                    unscaled.fill(0.0);
                    // A test row may have features that no training row has; their weights would be zero.
                    rows.for_each_nonzero(row, |column, value| {
                        unscaled.get_mut(column).into_iter().for_each(|own| *own = value)
                    });
                }
            }
            if let Some(offset) = &self.for_dense.offset {
                add_scaled(&mut unscaled, 1.0, offset);
            }
            if let Some(by) = &self.schema.scaling {
                for (value, mean, deviation) in izip!(&mut unscaled, &by.mean, &by.deviation) {
                    *value = (*value - mean) / deviation;
                }
            }
            let own = &mut values[row * features..][..features];
            own.iter_mut().zip(&unscaled).for_each(|(own, &value)| *own = T::from_f64(value));
            if !own.iter().fold(true, |all, value| all & value.is_finite()) {
                unscaled.iter().try_for_each(|&value| narrow::<T>(value, rows, row).map(drop))?;
            }
        }
        Ok(values)
    }

    fn sparse<T: Real>(&self, rows: &Dataset) -> Result<SparseRows<T>, DataError> {
        let mut sparse = SparseRows::with_capacity(rows.nonzeros());
        let mut entries = Vec::new();
        for row in 0..rows.len() {
            entries.extend(self.centred.iter().map(|&(column, mean)| (column, -mean)));
            rows.for_each_nonzero(row, |column, value| {
                match self.centred.binary_search_by_key(&column, |&(at, _)| at) {
                    Ok(at) => entries[at].1 += value,
                    Err(_) if column < self.schema.features => entries.push((column, value)),
                    Err(_) => {}
                }
            });
            for (column, value) in entries.drain(..) {
                sparse.push(column, narrow(value, rows, row)?);
            }
            sparse.end_row();
        }
        Ok(sparse)
    }
}

fn stays_sparse(rows: &Dataset, features: usize) -> bool {
    matches!(rows.kind(), Kind::Sparse | Kind::Table)
        && (rows.nonzeros() as f64) < DENSE_SHARE * (rows.len() * features) as f64
}

/// The memory of these rows' matrix and targets, with numbers of `size` bytes.
pub(crate) fn encoded_bytes(rows: &Dataset, features: usize, size: usize) -> usize {
    let values = match rows.kind() {
        Kind::Image(_) => packed::bytes(rows),
        _ if stays_sparse(rows, features) => (size + size_of::<u32>()) * rows.nonzeros(),
        _ => size * rows.len() * features,
    };
    values + size * rows.len()
}

fn narrow<T: Real>(value: f64, rows: &Dataset, row: usize) -> Result<T, DataError> {
    let narrowed = T::from_f64(value);
    if narrowed.is_finite() {
        Ok(narrowed)
    } else {
        Err(DataError::TooLarge { value, origin: rows.origin(row) })
    }
}
