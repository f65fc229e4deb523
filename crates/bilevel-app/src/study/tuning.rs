//! Tuning the penalties on several splits of the rows, for a fit to all of them.

use std::collections::BTreeMap;

use bilevel::data::DataSettings;
use bilevel::problem::{Penalty, Regularization, RegularizationSettings, Schema, UsedFeatures};
use bilevel::{Network, Outcome};
use itertools::Either;

use super::{Recipe, Rows};
use crate::error::Result;

/// Splits are repeated until this many rows have validated, as in 5-fold cross-validation at most.
const ENOUGH_VALIDATION_ROWS: usize = 1_000;
const MOST_SPLITS: usize = 5;

pub(crate) struct Tuning {
    /// Those of the last split.
    pub(crate) problem: Regularization,
    pub(crate) outcome: Outcome,
    pub(crate) splits: usize,
    /// Each feature's x in each split, by its name.
    found: BTreeMap<String, Vec<f64>>,
}

/// Each feature's column of y, and its name. Sparse rows name theirs by position.
pub(crate) fn feature_names(
    schema: &Schema,
    used: Option<&UsedFeatures>,
) -> impl Iterator<Item = (usize, String)> {
    match used {
        Some(used) => Either::Left(used.indices().iter().map(|at| (at + 1).to_string())),
        None => Either::Right(schema.feature_names()),
    }
    .enumerate()
}

fn names_in(problem: &Regularization) -> impl Iterator<Item = String> {
    feature_names(problem.linear().schema(), problem.linear().used_features()).map(|own| own.1)
}

impl Recipe {
    /// The problem of a linear model. For a refit, its penalties have been tuned and are held.
    pub(crate) fn prepare(
        &self,
        settings: &RegularizationSettings,
        rows: &mut Rows,
        data: Option<&DataSettings>,
        mut network: Network,
    ) -> Result<(Regularization, Option<Tuning>, Network)> {
        if !self.settings.refit || self.is_plain() {
            return Ok((
                Regularization::new(rows.shards.clone(), settings, &mut network)?,
                None,
                network,
            ));
        }
        let (tuning, mut network) = self.tune(settings, rows, data, network)?;
        let mut settings = settings.clone();
        (settings.penalty, settings.all_rows_train) = (Some(tuning.problem.penalty()), true);
        let mut problem = Regularization::new(rows.shards.clone(), &settings, &mut network)?;
        problem.hold_x(tuning.x_for(&problem)).map_err(bilevel::Error::from)?;
        Ok((problem, Some(tuning), network))
    }

    /// Rows that were dealt with none for validation are dealt again. Any others make the only split.
    fn tune(
        &self,
        settings: &RegularizationSettings,
        rows: &mut Rows,
        data: Option<&DataSettings>,
        mut network: Network,
    ) -> Result<(Tuning, Network)> {
        let mut data = data.filter(|data| data.splits.all_rows_train).cloned();
        let (mut found, mut splits) = (BTreeMap::<String, Vec<f64>>::new(), 0);
        loop {
            if let Some(data) = &mut data {
                (data.splits.all_rows_train, data.splits.validation_draw) = (false, splits as u64);
                rows.for_tuning = Some(data.deal(self.settings.seed(), &mut network)?);
            }
            let shards = rows.for_tuning.as_ref().unwrap_or(&rows.shards).clone();
            let mut problem = Regularization::new(shards, settings, &mut network)?;
            let (outcome, freed) = self.solve(&mut problem, network)?;
            let counts = problem.linear().rows();
            for (name, x) in names_in(&problem).zip(outcome.x.iter().cycle()) {
                // Against a mean loss, the same belief is a smaller penalty for more rows.
                found
                    .entry(name)
                    .or_default()
                    .push(x - libm::log1p(counts.validation as f64 / counts.train as f64));
            }
            (network, splits) = (freed, splits + 1);
            if data.is_none()
                || splits == MOST_SPLITS
                || splits * counts.validation >= ENOUGH_VALIDATION_ROWS
            {
                return Ok((Tuning { problem, outcome, splits, found }, network));
            }
        }
    }
}

impl Tuning {
    /// Each feature's median over the splits. One that they lacked, and a shared penalty, gets the mean of those.
    fn x_for(&self, problem: &Regularization) -> Vec<f64> {
        let medians: BTreeMap<_, _> =
            self.found.iter().map(|(name, x)| (name, median(x.clone()))).collect();
        let mean = medians.values().sum::<f64>() / medians.len() as f64;
        match problem.penalty() {
            Penalty::Shared => vec![mean],
            _ => {
                names_in(problem).map(|name| medians.get(&name).copied().unwrap_or(mean)).collect()
            }
        }
    }
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[(values.len() - 1) / 2].midpoint(values[values.len() / 2])
}
