//! From a table's cells to features. Training, testing and prediction all go this one way.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::cell::is_marker;
use super::checks::stray_word;
use super::labels::Labels;
use super::layout::{Layout, wrong_width};
use super::{Cell, Header, Purpose, Table, TableSettings};
use crate::data::{DataError, Notice, SparseRows};

/// A column of a table, as the model reads it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Column {
    /// One feature.
    #[non_exhaustive]
    Number {
        /// Its header, or else its position from 1.
        name: String,
        /// The mean of the training rows, which stands in for a missing value.
        mean: f64,
    },
    /// A feature for each category, which is 1 for the row's own. Any other category has none.
    #[non_exhaustive]
    Categories {
        /// Its header, or else its position from 1.
        name: String,
        /// Those of the training rows.
        categories: Vec<String>,
        /// The one that stands in for a missing value.
        commonest: String,
    },
}

impl Column {
    /// Its header, or else its position from 1.
    pub fn name(&self) -> &str {
        let (Self::Number { name, .. } | Self::Categories { name, .. }) = self;
        name
    }

    /// None for a column of numbers.
    pub fn categories(&self) -> &[String] {
        if let Self::Categories { categories, .. } = self { categories } else { &[] }
    }

    pub(crate) fn features(&self) -> usize {
        self.categories().len().max(1)
    }
}

pub(in crate::data) enum Features {
    Dense(Vec<f64>),
    Sparse(Arc<SparseRows<f64>>),
}

/// How the rows of the users' files become features and targets.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Encoding {
    pub(in crate::data) layout: Layout,
    /// The columns of a file without a header.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(in crate::data) width: Option<usize>,
    #[serde(flatten)]
    pub(in crate::data) labels: Labels,
    pub(in crate::data) columns: Vec<Column>,
    /// The columns that a file may lack, because a training file did.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(in crate::data) optional: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(in crate::data) missing: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(in crate::data) same: Vec<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(in crate::data) zero_based: bool,
    /// Where a sparse matrix has its label, if not last.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(in crate::data) matrix_label: Option<String>,
    /// The columns of times and of exposures, and that of sites if the model has a use for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) time: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) exposure: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) site: Option<String>,
    /// Whether a missing value becomes NaN in its column's first feature, and is not imputed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) keeps_gaps: bool,
}

/// For each column, the cells that were missing and those of a category that training never saw.
#[derive(Clone, Default)]
pub(in crate::data) struct Gaps(Vec<[u64; 2]>);

impl Encoding {
    /// For a model that was not learned from files: numbers in all columns, and then a label.
    pub(in crate::data) fn plain(features: usize) -> Self {
        let number =
            |position: usize| Column::Number { name: position.to_string(), mean: f64::NAN };
        Self {
            layout: Layout::Numbered,
            width: Some(features + 1),
            labels: Labels { label: (features + 1).to_string(), ..Labels::default() },
            columns: (1..=features).map(number).collect(),
            optional: Vec::new(),
            missing: Vec::new(),
            same: Vec::new(),
            zero_based: false,
            matrix_label: None,
            time: None,
            exposure: None,
            site: None,
            keeps_gaps: false,
        }
    }

    pub(in crate::data) fn with_classes_of(self, other: &Self) -> Self {
        Self { labels: Labels { label: self.labels.label, ..other.labels.clone() }, ..self }
    }

    /// Refuses a file of another form than the training files had.
    pub(in crate::data) fn admit(&self, table: &Table) -> Result<(), DataError> {
        self.layout.admit(table)
    }

    /// The columns that give features, in their order. Sparse rows have none.
    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    /// The name of the label's column. Sparse rows have none.
    pub fn label(&self) -> Option<&str> {
        Some(&self.labels.label[..]).filter(|_| self.layout != Layout::Sparse)
    }

    /// The name of a class, if the labels are text.
    pub(crate) fn class_name(&self, target: f64) -> Option<&str> {
        self.labels.name(target)
    }

    pub(crate) fn is_sparse(&self) -> bool {
        self.layout == Layout::Sparse
    }

    /// For each feature, its column and its category.
    pub(crate) fn features(&self) -> impl Iterator<Item = (&str, Option<&String>)> {
        self.columns.iter().flat_map(|column| {
            (0..column.features()).map(|at| (column.name(), column.categories().get(at)))
        })
    }

    /// The settings that read a new file as the training files were read.
    pub(in crate::data) fn settings(&self, given: &TableSettings) -> TableSettings {
        TableSettings {
            label: self.matrix_label.clone().or(self.width.map(|_| self.labels.label.clone())),
            header: given.header.or((self.layout == Layout::Named).then_some(Header::Yes)),
            missing: [&self.missing[..], &given.missing].concat(),
            same: [&self.same[..], &given.same].concat(),
            zero_based: self.zero_based || given.zero_based,
            ..given.clone()
        }
    }

    /// Readies a new file's columns, which may lack the label, and leaves unread those of no use.
    pub(in crate::data) fn mark(&self, table: &mut Table) -> Result<(), DataError> {
        self.layout.admit(table)?;
        if let (Some(width), Ok(label)) = (self.width, self.labels.label.parse::<usize>()) {
            match table.fields.len() + 1 {
                with_label if with_label < width => return Err(wrong_width(table, width)),
                with_label if with_label == width => {
                    let later = (2_usize..).zip(&mut table.fields).skip(label.saturating_sub(1));
                    later.for_each(|(position, field)| field.name = position.to_string());
                }
                _ => {}
            }
        }
        let others = [&self.time, &self.exposure, &self.site].into_iter().flatten();
        let others = others.chain([&self.labels.label]).map(String::as_str);
        table.rename(table.respellings(self.columns.iter().map(Column::name).chain(others)));
        let columns = self.columns.iter().map(|column| (column.name(), column.categories()));
        let used: HashMap<&str, &[String]> =
            columns.chain([(&self.labels.label[..], &self.labels.class_names[..])]).collect();
        for field in table.fields.iter_mut().take(self.width.unwrap_or(usize::MAX)) {
            field.purpose = match used.get(&field.name[..]) {
                Some(names) if names.iter().any(|name| is_marker(name)) => Purpose::Categories,
                Some(_) => Purpose::Open,
                None if [&self.time, &self.exposure]
                    .into_iter()
                    .flatten()
                    .any(|name| *name == field.name) =>
                {
                    Purpose::Span
                }
                None if self.site.as_ref() == Some(&field.name) => Purpose::Site,
                None => Purpose::Ignored,
            };
        }
        table.check_names()
    }

    /// With many categories, most features are zeros.
    fn is_mostly_zero(&self) -> bool {
        self.features().count() > 2 * self.columns.len()
    }

    /// What [`encode`](Self::encode) takes for a row's features, with its target and its line.
    pub(in crate::data) fn bytes_per_row(&self) -> usize {
        let (sparse, dense) = (12 * self.columns.len(), 8 * self.features().count());
        16 + if self.is_mostly_zero() { sparse } else { dense }
    }

    /// Each row's features, and their number.
    pub(in crate::data) fn encode(
        &self,
        table: &Table,
        gaps: &mut Gaps,
    ) -> Result<(Features, usize), DataError> {
        if let Some(block) = &table.sparse {
            return Ok((Features::Sparse(Arc::clone(&block.rows)), block.width));
        }
        let sources = self.sources(table)?;
        gaps.0.resize(self.columns.len(), [0, 0]);
        let features = self.columns.iter().map(Column::features).sum();
        let is_sparse = self.is_mostly_zero();
        let mut dense = vec![0.0; if is_sparse { 0 } else { table.len() * features }];
        let mut sparse =
            SparseRows::with_capacity(if is_sparse { table.len() * self.columns.len() } else { 0 });
        for row in 0..table.len() {
            for (source, [missing, unknown]) in sources.iter().zip(&mut gaps.0) {
                let cell = source.column.map_or(Cell::MISSING, |column| table.row(row)[column]);
                *missing += u64::from(cell == Cell::MISSING);
                let column = source.column.unwrap_or(0);
                let read = match self.keeps_gaps && cell == Cell::MISSING {
                    true => Some((source.first, f64::NAN)),
                    false => source.read(cell).map_err(|fault| fault(table, row, column))?,
                };
                match read {
                    None => *unknown += 1,
                    Some((_, 0.0)) => {}
                    Some((feature, value)) if is_sparse => sparse.push(feature, value),
                    Some((feature, value)) => dense[row * features + feature] = value,
                }
            }
            if is_sparse {
                sparse.end_row();
            }
        }
        let rows = if is_sparse { Features::Sparse(sparse.into()) } else { Features::Dense(dense) };
        Ok((rows, features))
    }

    fn sources(&self, table: &Table) -> Result<Vec<Source>, DataError> {
        self.layout.admit(table)?;
        if let Some(width) = self.width.filter(|&width| table.filled_width() > width) {
            return Err(wrong_width(table, width));
        }
        let (positions, mut next_feature) = (table.positions(), 0);
        let source = |wanted: &Column| {
            let is_read = |&column: &usize| table.fields[column].purpose != Purpose::Ignored;
            let column = positions.get(wanted.name()).copied().filter(is_read);
            if column.is_none() && !self.optional.iter().any(|name| name == wanted.name()) {
                return Err(table.lacks(wanted.name()));
            }
            let first = next_feature;
            next_feature += wanted.features();
            Ok(match wanted {
                Column::Number { mean, .. } => {
                    Source { column, first, fill: (first, *mean), categories: None }
                }
                Column::Categories { categories, commonest, .. } => {
                    let cells = categories
                        .iter()
                        .zip(first..)
                        .filter_map(|(name, feature)| Some((table.cell(column?, name)?, feature)));
                    let fill =
                        first + categories.iter().position(|name| name == commonest).unwrap_or(0);
                    Source { column, first, fill: (fill, 1.0), categories: Some(cells.collect()) }
                }
            })
        };
        self.columns.iter().map(source).collect()
    }

    pub(in crate::data) fn notices(&self, gaps: &Gaps) -> Vec<Notice> {
        let [missing, unknown] = [0, 1].map(|kind| {
            let counts = self.columns.iter().zip(&gaps.0).filter(|(_, gaps)| gaps[kind] > 0);
            let counts: Vec<_> =
                counts.map(|(column, gaps)| (column.name().to_owned(), gaps[kind])).collect();
            Some(counts).filter(|counts| !counts.is_empty())
        });
        let imputed = missing.map(|counts| match self.keeps_gaps {
            true => Notice::Gaps { counts },
            false => Notice::Imputed { counts },
        });
        let unknown = unknown.map(|counts| Notice::UnknownCategories { counts });
        imputed.into_iter().chain(unknown).collect()
    }
}

/// Where one table holds a column, and what its cells stand for.
struct Source {
    column: Option<usize>,
    first: usize,
    /// The feature and the value of a missing cell.
    fill: (usize, f64),
    categories: Option<BTreeMap<Cell, usize>>,
}

type Fault = fn(&Table, usize, usize) -> DataError;

impl Source {
    /// The feature and its value, or `None` for an unknown category.
    fn read(&self, cell: Cell) -> Result<Option<(usize, f64)>, Fault> {
        match (&self.categories, cell.number()) {
            _ if cell == Cell::MISSING && self.fill.1.is_nan() => Err(|table, row, column| {
                let reason = "is missing, and only a model that was learned from tables can impute";
                table.refuse(row, column, reason)
            }),
            _ if cell == Cell::MISSING => Ok(Some(self.fill)),
            (Some(categories), _) => Ok(categories.get(&cell).map(|&feature| (feature, 1.0))),
            (None, Some(value)) => Ok(Some((self.fill.0, value))),
            (None, None) => Err(stray_word),
        }
    }
}
