//! A selection of rows. Selections share their storage, so dealing rows to agents copies none.

use std::fmt;
use std::sync::Arc;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

use super::{DataError, Encoding, Origin, SparseRows, Table};
use crate::Result;
use crate::cache::prefetch_all;
use crate::limits::{self, MAX_FEATURES, MAX_ROWS};
use crate::real::MAX_LANES;

/// An image's features are its bytes divided by this.
pub(crate) const PIXEL_RANGE: f64 = 255.0;

/// What rows are, which decides how they are stored and whether they are scaled by default.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Kind {
    Sparse,
    Table,
    Generated,
    /// Of this height and width.
    Image([usize; 2]),
}

impl Kind {
    pub(crate) fn describe(self, features: usize) -> String {
        match self {
            Self::Sparse => format!("sparse with {features} features"),
            Self::Table => format!("a table of {features} features"),
            Self::Generated => format!("synthetic with {features} features"),
            Self::Image([height, width]) => format!("images of {height} x {width} pixels"),
        }
    }
}

pub(super) enum Values {
    Bytes(Vec<u8>),
    Dense(Vec<f64>),
    Sparse(Arc<SparseRows<f64>>),
    /// Not features yet: these rows can be dealt, and no more.
    Cells(Arc<Table>),
}

/// All the rows of one file or array.
pub(super) struct Store {
    pub(super) name: String,
    pub(super) kind: Kind,
    pub(super) width: usize,
    pub(super) values: Values,
    pub(super) targets: Vec<f64>,
    /// The line of each row, if they come from a text file.
    pub(super) lines: Option<Vec<usize>>,
    /// What each row counts for, unless all count once.
    pub(super) weights: Option<Vec<f64>>,
    /// How long each row was observed: its time or its exposure.
    pub(super) spans: Option<Vec<f64>>,
    /// The group of each row.
    pub(super) groups: Option<Vec<u64>>,
    /// How its file's cells became features and targets.
    pub(super) encoding: Option<Arc<Encoding>>,
}

impl Store {
    /// Of rows that have features and a target, and no more.
    pub(super) fn plain(
        name: &str,
        kind: Kind,
        width: usize,
        values: Values,
        targets: Vec<f64>,
    ) -> Self {
        let (lines, weights, spans, groups, encoding) = Default::default();
        let name = name.to_owned();
        Self { name, kind, width, values, targets, lines, weights, spans, groups, encoding }
    }
}

/// Rows of features, each with a target. Cloning it does not copy the rows.
///
/// ```
/// use bilevel::data::Dataset;
///
/// let rows = Dataset::from_table(vec![1.0, 2.0, 3.0, 4.0, 5.0, 6.0], 2, vec![0.0, 1.0, 1.0])?;
/// assert_eq!((rows.len(), rows.width()), (3, 2));
/// # Ok::<(), bilevel::Error>(())
/// ```
#[derive(Clone)]
pub struct Dataset {
    store: Arc<Store>,
    rows: Vec<u32>,
    /// Labels in place of the stored ones, one for each of `rows`.
    labels: Option<Vec<f64>>,
    /// Whether each row counts for its exposure, with its count per exposure as its label.
    has_rates: bool,
}

impl Dataset {
    /// A dense table from its values, row by row, and one target for each row.
    pub fn from_table(values: Vec<f64>, features: usize, targets: Vec<f64>) -> Result<Self> {
        Self::dense("the table", Kind::Table, values, features, targets)
    }

    pub(super) fn dense(
        name: &str,
        kind: Kind,
        values: Vec<f64>,
        width: usize,
        targets: Vec<f64>,
    ) -> Result<Self> {
        if Some(values.len()) != targets.len().checked_mul(width) {
            let (values, rows) = (values.len(), targets.len());
            return Err(DataError::Shape { values, rows, features: width }.into());
        }
        for (numbers, per_row) in [(&values, width), (&targets, 1)] {
            if let Some(at) = numbers.iter().position(|value| !value.is_finite()) {
                let origin = Origin { source: name.to_owned(), row: at / per_row, line: None };
                return Err(DataError::NotFinite { value: numbers[at], origin }.into());
            }
        }
        Self::new(Store::plain(name, kind, width, Values::Dense(values), targets))
    }

    pub(super) fn new(mut store: Store) -> Result<Self> {
        limits::check("rows", store.targets.len(), MAX_ROWS)?;
        limits::check("features", store.width, MAX_FEATURES)?;
        // Adding zero turns -0 into 0, so that the two are one class.
        store.targets.iter_mut().for_each(|target| *target += 0.0);
        if let Values::Bytes(bytes) = &mut store.values {
            bytes.extend([0; MAX_LANES]);
        }
        Ok(Self::all_of(Arc::new(store)))
    }

    fn all_of(store: Arc<Store>) -> Self {
        Self {
            rows: (0..store.targets.len() as u32).collect(),
            store,
            labels: None,
            has_rates: false,
        }
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// The number of features.
    pub fn width(&self) -> usize {
        self.store.width
    }

    /// The height and width, if the rows are images.
    pub fn image_shape(&self) -> Option<[usize; 2]> {
        if let Kind::Image(shape) = self.kind() { Some(shape) } else { None }
    }

    /// The features of each row. An image's are from 0 to 1.
    pub fn features(&self) -> impl Iterator<Item = Vec<f64>> + '_ {
        (0..self.len()).map(|row| {
            let mut features = vec![0.0; self.width()];
            self.for_each_nonzero(row, |column, value| features[column] = value);
            features
        })
    }

    /// The target of each row.
    pub fn targets(&self) -> impl Iterator<Item = f64> + '_ {
        (0..self.len())
            .map(|row| self.labels.as_ref().map_or(self.stored_target(row), |labels| labels[row]))
    }

    fn stored_target(&self, row: usize) -> f64 {
        self.store.targets[self.rows[row] as usize]
    }

    pub(crate) fn has_weights(&self) -> bool {
        self.store.weights.is_some() || self.has_rates
    }

    /// What each row counts for.
    pub(crate) fn weights(&self) -> impl Iterator<Item = f64> + '_ {
        let factors = [&self.store.weights, if self.has_rates { &self.store.spans } else { &None }];
        self.stored_rows()
            .map(move |row| factors.into_iter().flatten().map(|all| all[row]).product())
    }

    /// Each row's time or exposure, if rows have any.
    pub(crate) fn spans(&self) -> Option<Vec<f64>> {
        self.store.spans.as_ref().map(|all| self.stored_rows().map(|row| all[row]).collect())
    }

    pub(crate) fn has_groups(&self) -> bool {
        self.store.groups.is_some()
    }

    /// Each row's group, if rows have any.
    pub(crate) fn groups(&self) -> Option<Vec<u64>> {
        self.store.groups.as_ref().map(|all| self.stored_rows().map(|row| all[row]).collect())
    }

    pub(super) fn shares_store_with(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.store, &other.store)
    }

    /// A count b over an exposure e has the Poisson loss of e rows with the count b / e.
    pub(crate) fn turn_into_rates(&mut self) {
        if let Some(exposures) = self.spans() {
            self.relabel(
                self.targets().zip(exposures).map(|(count, exposure)| count / exposure).collect(),
            );
            self.has_rates = true;
        }
    }

    /// From the latest time to the earliest, as a [`Stratum`](crate::loss::Stratum) needs its rows.
    pub(crate) fn sort_by_time(&mut self) {
        if let Some(times) = self.spans() {
            *self = self.select((0..self.len()).sorted_by(|&a, &b| times[b].total_cmp(&times[a])));
        }
    }

    /// Its rows, and then those of another with the same features.
    pub(crate) fn joined(&self, other: &Self) -> Result<Self> {
        if other.is_empty() {
            return Ok(self.clone());
        } else if self.shares_store_with(other) {
            let is_relabelled = self.labels.is_some() || other.labels.is_some();
            let labels = is_relabelled.then(|| self.targets().chain(other.targets()).collect());
            let (store, rows) = (Arc::clone(&self.store), [&self.rows[..], &other.rows].concat());
            return Ok(Self { store, rows, labels, has_rates: self.has_rates });
        }
        let (parts, nonzeros) = ([self, other], self.nonzeros() + other.nonzeros());
        let Store { name, kind, encoding, .. } = self.store();
        limits::check_memory(12 * nonzeros, || format!("the non-zeros of {name}"))?;
        let mut sparse = SparseRows::with_capacity(nonzeros);
        for (part, row) in parts.iter().flat_map(|part| (0..part.len()).map(move |row| (part, row)))
        {
            part.for_each_nonzero(row, |column, value| sparse.push(column, value));
            sparse.end_row();
        }
        let kind = if *kind == Kind::Table { Kind::Table } else { Kind::Sparse };
        let (width, values) = (self.width().max(other.width()), Values::Sparse(Arc::new(sparse)));
        let targets = parts.into_iter().flat_map(Self::targets).collect();
        Self::new(Store {
            weights: parts
                .into_iter()
                .any(Self::has_weights)
                .then(|| parts.into_iter().flat_map(Self::weights).collect()),
            spans: self.spans().zip(other.spans()).map(|both| [both.0, both.1].concat()),
            groups: self.groups().zip(other.groups()).map(|both| [both.0, both.1].concat()),
            encoding: encoding.clone(),
            ..Store::plain(name, kind, width, values, targets)
        })
    }

    pub(super) fn relabel(&mut self, labels: Vec<f64>) {
        self.labels = Some(labels);
    }

    /// For each row, the label that it had before, if that was changed.
    pub(crate) fn changed_labels(&self) -> impl Iterator<Item = Option<f64>> + '_ {
        self.targets()
            .enumerate()
            .map(|(row, now)| Some(self.stored_target(row)).filter(|&was| was != now))
    }

    pub(super) fn store(&self) -> &Store {
        &self.store
    }

    /// The position of each row in the store.
    pub(super) fn stored_rows(&self) -> impl Iterator<Item = usize> + '_ {
        self.rows.iter().map(|&row| row as usize)
    }

    pub(super) fn use_store_of(&mut self, other: &Self) {
        self.store = Arc::clone(&other.store);
    }

    /// All the rows of its store, sparse, with only these features, which are in ascending order.
    pub(crate) fn with_features(&self, indices: &[usize]) -> Result<Self> {
        let Store { name, targets, lines, weights, spans, groups, encoding, .. } = &*self.store;
        let all = Self::all_of(Arc::clone(&self.store));
        limits::check_memory(12 * all.nonzeros(), || format!("the non-zeros of {name}"))?;
        let mut sparse = SparseRows::with_capacity(all.nonzeros());
        for row in 0..all.len() {
            all.for_each_nonzero(row, |column, value| {
                indices.binary_search(&column).into_iter().for_each(|at| sparse.push(at, value));
            });
            sparse.end_row();
        }
        Self::new(Store {
            name: name.clone(),
            kind: Kind::Sparse,
            width: indices.len(),
            values: Values::Sparse(Arc::new(sparse)),
            targets: targets.clone(),
            lines: lines.clone(),
            weights: weights.clone(),
            spans: spans.clone(),
            groups: groups.clone(),
            encoding: encoding.clone(),
        })
    }

    pub(super) fn table(&self) -> Option<&Table> {
        if let Values::Cells(table) = &self.store.values { Some(table) } else { None }
    }

    pub(crate) fn encoding(&self) -> Option<&Encoding> {
        self.store.encoding.as_deref()
    }

    pub(crate) fn kind(&self) -> Kind {
        self.store.kind
    }

    pub(crate) fn origin(&self, row: usize) -> Origin {
        let row = self.rows[row] as usize;
        let line = self.store.lines.as_ref().map(|lines| lines[row]);
        Origin { source: self.store.name.clone(), row, line }
    }

    pub(crate) fn select(&self, rows: impl IntoIterator<Item = usize>) -> Self {
        let chosen: Vec<usize> = rows.into_iter().collect();
        let rows = chosen.iter().map(|&row| self.rows[row]).collect();
        let labels = self.labels.as_ref().map(|all| chosen.iter().map(|&row| all[row]).collect());
        Self { store: Arc::clone(&self.store), rows, labels, has_rates: self.has_rates }
    }

    /// The number of stored values.
    pub(crate) fn nonzeros(&self) -> usize {
        match &self.store.values {
            Values::Sparse(sparse) => {
                self.rows.iter().map(|&row| sparse.row(row as usize).len()).sum()
            }
            _ => self.len() * self.width(),
        }
    }

    /// Rows are mostly read in turn, so this fetches one that comes a little later.
    #[inline]
    fn look_past(&self, row: usize) {
        const AHEAD: usize = 4;
        /// Fewer rows than this are likely in cache.
        const MANY: usize = 1 << 15;
        if self.store.targets.len() < MANY {
            return;
        }
        let Some(&later) = self.rows.get(row + AHEAD) else { return };
        let (later, width) = (later as usize, self.width());
        match &self.store.values {
            Values::Bytes(bytes) => prefetch_all(&bytes[later * width..][..width]),
            Values::Dense(values) => prefetch_all(&values[later * width..][..width]),
            Values::Sparse(sparse) => sparse.prefetch(later),
            Values::Cells(_) => {}
        }
    }

    pub(crate) fn for_each_nonzero(&self, row: usize, mut visit: impl FnMut(usize, f64)) {
        self.look_past(row);
        let (row, width) = (self.rows[row] as usize, self.width());
        let visit = |(column, value): (usize, f64)| {
            if value != 0.0 {
                visit(column, value);
            }
        };
        match &self.store.values {
            Values::Bytes(bytes) => {
                let pixels = bytes[row * width..][..width].iter();
                pixels.map(|&byte| f64::from(byte) / PIXEL_RANGE).enumerate().for_each(visit);
            }
            Values::Dense(values) => {
                values[row * width..][..width].iter().copied().enumerate().for_each(visit)
            }
            Values::Sparse(sparse) => sparse.row(row).for_each(visit),
            Values::Cells(_) => {}
        }
    }

    /// All of a row's features, if they are stored so.
    pub(crate) fn dense_row(&self, row: usize) -> Option<&[f64]> {
        let Values::Dense(values) = &self.store.values else { return None };
        self.look_past(row);
        Some(&values[self.rows[row] as usize * self.width()..][..self.width()])
    }

    /// A hash of the features and targets, wherever they are stored.
    pub(crate) fn fingerprint(&self) -> u64 {
        let (mut hash, mut words) = (Xxh3::new(), Vec::<[u8; 8]>::new());
        for (row, target) in self.targets().enumerate() {
            // The hash is quicker on many rows at a time.
            if words.len() >= 512 || self.image_shape().is_some() {
                hash.update(words.as_flattened());
                words.clear();
            }
            match self.kind() {
                Kind::Image(_) => hash.update(&self.pixels_from(row)[..self.width()]),
                _ => self.for_each_nonzero(row, |column, value| {
                    words.extend([(column as u64).to_le_bytes(), value.to_le_bytes()]);
                }),
            }
            words.extend([u64::MAX.to_le_bytes(), target.to_le_bytes()]);
        }
        hash.update(words.as_flattened());
        self.weights()
            .filter(|_| self.has_weights())
            .for_each(|weight| hash.update(&weight.to_le_bytes()));
        self.spans().into_iter().flatten().for_each(|span| hash.update(&span.to_le_bytes()));
        self.groups().into_iter().flatten().for_each(|group| hash.update(&group.to_le_bytes()));
        hash.digest()
    }

    /// The bytes of an image and all that follows it. Empty for other kinds of rows.
    #[inline(always)]
    pub(crate) fn pixels_from(&self, row: usize) -> &[u8] {
        match &self.store.values {
            Values::Bytes(bytes) => &bytes[self.rows[row] as usize * self.store.width..],
            _ => &[],
        }
    }
}

impl fmt::Debug for Dataset {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = self.kind().describe(self.width());
        write!(formatter, "{} rows of {}: {kind}", self.len(), self.store.name)
    }
}
