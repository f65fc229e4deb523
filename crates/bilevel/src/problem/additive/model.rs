//! A learned additive model, applied to new rows.

use std::collections::HashMap;
use std::path::Path;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::basis::Basis;
use super::cells::{self, Cells};
use super::room::check_features;
use crate::Result;
use crate::data::{Input, Part, TableSettings};
use crate::problem::linear::{Predict, Reading};
use crate::problem::{LinearModel, PredictionStream, Predictions, Schema, check_length};

/// All that is needed to predict. It can be saved with `serde`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AdditiveModel {
    #[serde(flatten)]
    pub(super) schema: Schema,
    pub(super) basis: Basis,
    /// A row for each output.
    pub(super) weights: Vec<f64>,
    /// Those of the sites that this process hosts, if the model has site effects.
    pub sites: Vec<OwnWeights>,
}

/// What one site adds to the common model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OwnWeights {
    pub(super) site: String,
    /// For each output, those of the intercept and of any lines.
    pub(super) weights: Vec<f64>,
}

impl AdditiveModel {
    /// Its loss, its classes, and how it reads files. It has no [`scaling`](Schema::scaling).
    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    /// The common weights: a row for each output, or under softmax for each class but one.
    pub fn weights(&self) -> impl Iterator<Item = &[f64]> {
        self.weights.chunks(self.weights.len().div_ceil(self.schema.outputs().max(2) - 1).max(1))
    }

    /// As [`LinearModel::predict_input`]. A row gets the effects of `site`, or else of the site that the
    /// [column of sites](TableSettings::site) names, which is by default that of training. A site with a file of its
    /// own is also known by that file's stem. A model with just one site's effects takes all other rows for its own.
    pub fn predict_input(
        &self,
        input: &Input,
        settings: &TableSettings,
        keep: &[String],
        site: Option<&str>,
    ) -> Result<PredictionStream<'_>> {
        self.check()?;
        let out_of_range =
            cells::columns(&self.schema).into_iter().map(|(name, _)| (name, 0)).collect();
        let reading = Reading { site: site.map(str::to_owned), out_of_range, ..Reading::default() };
        PredictionStream::open(self, input, settings, keep, reading)
    }

    /// Its parts may have come from any file.
    fn check(&self) -> Result<()> {
        let (Self { schema, basis, weights, .. }, variables) = (self, self.basis.variables.len());
        check_features(schema)?;
        LinearModel::new(schema.clone(), vec![0.0; schema.parameters()])?;
        check_length(0, "the list of columns", variables, cells::columns(schema).len())?;
        let needed = basis
            .products
            .as_flattened()
            .iter()
            .fold(variables, |most, at| most.max(at.saturating_add(1)));
        check_length(0, "the list of columns", variables, needed)?;
        Ok(check_length(0, "y", weights.len(), schema.free_outputs() * basis.inputs().max(1))?)
    }

    fn by_name(&self) -> HashMap<&str, &[f64]> {
        let has_files = self.schema.table.iter().all(|table| table.site.is_none());
        let stems = self
            .sites
            .iter()
            .filter(|_| has_files)
            .filter_map(|own| Some((Path::new(&own.site).file_prefix()?.to_str()?, own)));
        let stems = stems
            .into_group_map()
            .into_iter()
            .filter_map(|(stem, all)| Some((stem, all.into_iter().exactly_one().ok()?)));
        let named = stems.chain(self.sites.iter().map(|own| (&own.site[..], own)));
        named.map(|(name, own)| (name, &own.weights[..])).collect()
    }
}

impl Predict for AdditiveModel {
    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn predict(
        &self,
        Part { rows, sites, .. }: &Part,
        reading: &mut Reading,
    ) -> Result<Predictions> {
        let (mut all, known) = (Predictions::awaiting(rows, &self.schema)?, self.by_name());
        let only = self.sites.iter().exactly_one().ok().map(|own| &own.site);
        let own = |row: usize| {
            let named = reading.site.as_ref().or(sites.as_ref().map(|all| &all[row]));
            let name = named.or(only)?;
            // Another path may lead to the same training file.
            let stem = || {
                Path::new(name)
                    .file_prefix()?
                    .to_str()
                    .filter(|_| name.contains(std::path::is_separator))
            };
            known
                .get(&name[..])
                .or_else(|| known.get(stem().filter(|_| reading.site.is_some())?))
                .copied()
        };
        let unknown = (0..rows.len()).filter(|&row| !known.is_empty() && own(row).is_none());
        reading.of_unknown_sites += unknown.count() as u64;
        let weights = |row| own(row).unwrap_or_default();
        let reader = Cells::new(&self.schema);
        self.basis.apply((rows, &reader), &self.weights, weights, |_, outputs| {
            all.push(&self.schema, outputs)
        });
        for block in cells::blocks(rows.len()) {
            let columns = reader.read(rows, block.clone());
            for (variable, cells, (_, count)) in
                itertools::izip!(&self.basis.variables, columns, &mut reading.out_of_range)
            {
                let [low, high] = variable.line.map_or([f64::MIN, f64::MAX], |line| line.limits);
                let known = cells[..block.len()].iter().filter(|cell| cell.is_finite());
                *count += known.filter(|cell| !(low..=high).contains(cell)).count() as u64;
            }
        }
        Ok(all)
    }
}
