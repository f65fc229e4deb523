//! What a run of a linear model has to say beyond its scores: of each site, feature and row.

use std::io::{self, Write};

use bilevel::problem::{Loss, Schema, SiteScore, Suspect, UsedFeatures};
use itertools::{Either, Itertools};
use serde_json::{Map, Value};

use super::numbers::{percent, significant};
use super::table;

/// With more classes than this, a report shows each feature's largest weight alone.
const MOST_SHOWN_CLASSES: usize = 10;
/// With more unused features than this, the file of weights lists none of them.
const MOST_LISTED_UNUSED: usize = 1 << 20;

#[derive(Clone, Copy)]
pub(crate) struct Findings<'a> {
    pub(crate) schema: &'a Schema,
    pub(crate) used: Option<&'a UsedFeatures>,
    pub(crate) y: &'a [f64],
    pub(crate) details: &'a Details,
}

#[derive(Default)]
pub(crate) struct Details {
    pub(crate) sites: Vec<SiteScore>,
    /// One for each feature that was not skipped, and that of the others.
    pub(crate) penalties: Vec<f64>,
    pub(crate) unused_penalty: f64,
    /// Each agent's training rows, most suspect first. Only cleaning has any.
    pub(crate) suspects: Vec<Suspect>,
}

impl Findings<'_> {
    pub(super) fn write_sites(&self, file: &mut dyn Write) -> io::Result<()> {
        let rows = self.details.sites.iter().map(table::fields).collect_vec();
        let is_used = |key: &&String| rows.iter().any(|row| !row[*key].is_null());
        let columns =
            rows.iter().take(1).flat_map(|row| row.keys()).filter(is_used).cloned().collect_vec();
        table::write(file, &columns, rows.into_iter())
    }

    /// A header, and a row for each agent.
    pub(crate) fn sites(&self) -> Vec<Vec<String>> {
        let sites = &self.details.sites;
        let measure = if self.schema.loss == Loss::Squared { "RMSE" } else { "accuracy" };
        let score = |accuracy: Option<f64>, error: Option<f64>| {
            accuracy
                .map(percent)
                .or(error.map(|error| significant(error, 4)))
                .unwrap_or("-".to_owned())
        };
        let row = |own: &SiteScore| {
            let [agent, train, validation, test] =
                [own.agent, own.train_rows, own.validation_rows, own.test_rows]
                    .map(|own| own.to_string());
            let site = own.site.clone().unwrap_or("-".to_owned());
            vec![
                agent,
                site,
                train,
                validation,
                score(own.validation_accuracy, own.validation_rmse),
                test,
                score(own.test_accuracy, own.test_rmse),
            ]
        };
        let header =
            format!("agent,site,training rows,validation rows,{measure},test rows,{measure}");
        let header = header.split(',').map(str::to_owned).collect();
        let mut table = std::iter::once(header).chain(sites.iter().map(row)).collect_vec();
        if sites.iter().all(|own| own.test_rows == 0) {
            table.iter_mut().for_each(|row| row.truncate(5));
        }
        table
    }

    fn weights(&self, feature: usize) -> impl Iterator<Item = f64> + Clone {
        self.y[feature..].iter().step_by(self.schema.inputs()).copied()
    }

    fn weight_names(&self, separator: char) -> Vec<String> {
        let name = |&class: &f64| format!("weight{separator}{}", self.schema.label(class));
        match self.schema.loss {
            Loss::Softmax => self.schema.classes.iter().map(name).collect(),
            _ => vec!["weight".to_owned()],
        }
    }

    fn penalty(&self, feature: usize) -> f64 {
        let at = self.used.map_or(Ok(feature), |used| used.indices().binary_search(&feature));
        at.map_or(self.details.unused_penalty, |at| self.details.penalties[at])
    }

    /// Each feature's position and name, with or without those that were skipped.
    fn named(&self, with_unused: bool) -> impl Iterator<Item = (usize, String)> {
        match self.used.filter(|_| !with_unused) {
            Some(used) => Either::Left(used.indices().iter().map(|&at| (at, (at + 1).to_string()))),
            None => Either::Right(self.schema.feature_names().enumerate()),
        }
    }

    pub(super) fn write_features(&self, file: &mut dyn Write) -> io::Result<()> {
        let unused = self.used.map_or(0, |used| used.all() - used.indices().len());
        table::write_alike(file, self.feature_rows(unused <= MOST_LISTED_UNUSED))
    }

    /// A row for each feature, and one for the intercept.
    pub(crate) fn feature_rows(
        &self,
        with_unused: bool,
    ) -> impl Iterator<Item = Map<String, Value>> {
        let columns =
            [vec!["feature".to_owned(), "penalty".to_owned()], self.weight_names('_')].concat();
        let features = self.named(with_unused).map(|(at, name)| (at, name, self.penalty(at)));
        let intercept =
            self.schema.intercept.then(|| (self.schema.features, "(intercept)".to_owned(), 0.0));
        features.chain(intercept).map(move |(feature, name, penalty)| {
            let numbers = [penalty].into_iter().chain(self.weights(feature)).map(Value::from);
            columns.iter().cloned().zip([name.into()].into_iter().chain(numbers)).collect()
        })
    }

    /// A header, and a row for each of the features with the largest weights.
    pub(crate) fn features(&self, most: usize) -> Vec<Vec<String>> {
        let largest = |feature: usize| self.weights(feature).map(f64::abs).fold(0.0, f64::max);
        let named = self.named(false).map(|(feature, name)| (largest(feature), feature, name));
        let shown = named.k_largest_by(most, |a, b| a.0.total_cmp(&b.0).then(b.1.cmp(&a.1)));
        let is_brief = self.schema.outputs() > MOST_SHOWN_CLASSES;
        let row = |(rank, (largest, feature, name)): (usize, (f64, usize, String))| {
            let weights = if is_brief { vec![largest] } else { self.weights(feature).collect() };
            let numbers = weights.into_iter().chain([self.penalty(feature)]);
            [rank.to_string(), name]
                .into_iter()
                .chain(numbers.map(|own| significant(own, 3)))
                .collect()
        };
        let weights =
            if is_brief { vec!["largest weight".to_owned()] } else { self.weight_names(' ') };
        let header =
            [vec!["rank".to_owned(), "feature".to_owned()], weights, vec!["penalty".to_owned()]];
        std::iter::once(header.concat()).chain((1..).zip(shown).map(row)).collect()
    }
}
