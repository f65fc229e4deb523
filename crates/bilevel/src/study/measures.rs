//! Each measure of a model on held-out rows, with every row's influence on it.
//!
//! Most are ratios r = sum(a) / sum(b), in which a row's influence is (a - r b) / sum(b). In one over pairs of rows
//! it is twice that, which for the area under the ROC curve is DeLong's. The variance is the sum of the squared
//! influences, once those of each group are added up.

use std::collections::BTreeMap;

use itertools::Itertools;
use rayon::prelude::*;

use super::bins::{self, Bin};
use super::{Case, interval, ranks, slope};
use crate::loss::{Loss, concordance};
use crate::moments::Moments;
use crate::schema::Schema;
use crate::stack::rows_per_task;
use crate::{Network, Result};

const KIND: &str = "held-out scores";

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Measure {
    Auc,
    Concordance,
    Brier,
    LogLoss,
    Rmse,
    MeanAbsoluteError,
    R2,
    Deviance,
    CalibrationSlope,
    ObservedOverExpected,
    Sensitivity,
    Specificity,
    PositivePredictiveValue,
    Accuracy,
}

/// A measure's value, and what each hosted agent's rows add to its error.
pub(super) struct Measured {
    pub(super) measure: Measure,
    pub(super) value: f64,
    pub(super) influences: Vec<Vec<f64>>,
    /// The sum of b.
    base: f64,
}

impl Measure {
    /// Those that suit a model, the most telling first.
    pub(super) fn of(schema: &Schema) -> &'static [Self] {
        use Measure::*;
        match (schema.loss, schema.classes.len()) {
            (Loss::Squared, _) => &[Rmse, MeanAbsoluteError, R2, CalibrationSlope],
            (Loss::Poisson, _) => &[Deviance, CalibrationSlope, ObservedOverExpected],
            (Loss::Cox, _) => &[Concordance],
            (_, 2) => &[
                Auc,
                Brier,
                LogLoss,
                CalibrationSlope,
                ObservedOverExpected,
                Sensitivity,
                Specificity,
                PositivePredictiveValue,
                Accuracy,
            ],
            _ => &[Brier, LogLoss, Accuracy],
        }
    }

    pub(super) fn is_over_pairs(self) -> bool {
        matches!(self, Self::Auc | Self::Concordance)
    }

    /// A row's a and b.
    fn terms(self, case: &Case, mean_label: f64) -> [f64; 2] {
        let (is_right, is_second) = (f64::from(case.guess == case.label), case.observed);
        match self {
            Self::Brier | Self::Rmse => [case.squared_error, 1.0],
            Self::LogLoss => case.loss.map_or([0.0; 2], |loss| [loss, 1.0]),
            Self::Deviance => case.loss.map_or([0.0; 2], |loss| [2.0 * loss, 1.0]),
            Self::MeanAbsoluteError => [case.squared_error.sqrt(), 1.0],
            Self::R2 => [case.squared_error, (case.observed - mean_label).powi(2)],
            Self::ObservedOverExpected => [case.observed, case.expected],
            Self::Sensitivity => [is_right * is_second, is_second],
            Self::Specificity => [is_right * (1.0 - is_second), 1.0 - is_second],
            Self::PositivePredictiveValue => {
                [is_right * is_second, f64::from(is_right == is_second)]
            }
            _ => [is_right, 1.0],
        }
    }

    /// What an influence is divided by before it is squared, which keeps totals moderate whatever the labels' units.
    fn unit(self, value: f64) -> f64 {
        let has_units = matches!(self, Self::Rmse | Self::MeanAbsoluteError | Self::Deviance);
        if has_units && value > 0.0 { value } else { 1.0 }
    }
}

/// The held-out rows of the hosted agents, each agent's in the order of their folds.
pub(super) struct HeldOut<'a> {
    pub(super) each: &'a [Vec<Case>],
    pub(super) schema: &'a Schema,
    /// The fewest rows whose scores may be counted together, if single ones may not be sent.
    least: Option<usize>,
    folds: u32,
    /// These are of all agents.
    pub(super) scores: Moments,
    mean_label: f64,
    pub(super) bins: Vec<Bin>,
}

impl<'a> HeldOut<'a> {
    /// `None` if no agent has a row.
    pub(super) fn agree(
        each: &'a [Vec<Case>],
        schema: &'a Schema,
        (folds, least): (u32, Option<usize>),
        wants_bins: bool,
        network: &mut Network,
    ) -> Result<Option<Self>> {
        let moments = |own: &Vec<Case>| {
            let [mut scores, mut labels] = [Moments::default(); 2];
            scores.extend(own.iter().map(|case| case.score));
            labels.extend(own.iter().map(|case| case.observed));
            vec![scores, labels]
        };
        let moments = Moments::agree(KIND, each.iter().map(moments).collect(), network)?;
        let (scores, mean_label) = (moments[0], moments[1].mean);
        let bins = match least {
            _ if scores.count == 0.0 => return Ok(None),
            _ if schema.loss == Loss::Cox || !wants_bins => Vec::new(),
            Some(least) => bins::coarse(each, scores, least, network)?,
            None => bins::exact(each, |_| true, network)?,
        };
        Ok(Some(Self { each, schema, least, folds, scores, mean_label, bins }))
    }

    /// The fewest agents whose rows are worth another thread.
    fn least_agents(&self) -> usize {
        rows_per_task(self.each.iter().map(Vec::len).sum::<usize>() / self.each.len().max(1))
    }

    /// `None` where the rows leave it undefined.
    pub(super) fn measure(
        &self,
        measure: Measure,
        network: &mut Network,
    ) -> Result<Option<Measured>> {
        let of_rows =
            |own: &Vec<Case>| own.iter().map(|case| measure.terms(case, self.mean_label)).collect();
        let terms: Vec<Vec<[f64; 2]>> = match measure {
            Measure::CalibrationSlope => {
                let fitted = slope::fit(self.each, self.schema.loss, self.scores, network)?;
                return Ok(fitted.map(|(value, influences)| Measured {
                    measure,
                    value,
                    influences,
                    base: 0.0,
                }));
            }
            Measure::Auc => self.placements(network)?,
            Measure::Concordance => self.each.iter().map(|own| pairs_in_strata(own)).collect(),
            _ => self.each.par_iter().with_min_len(self.least_agents()).map(of_rows).collect(),
        };
        let sums = terms.iter().map(|own| [0, 1].map(|part| own.iter().map(|row| row[part]).sum()));
        let [sum, base] = network.sum(KIND, sums)?;
        let ratio = sum / base;
        if !ratio.is_finite() {
            return Ok(None);
        }
        let (value, factor) = match (measure, self.least) {
            (Measure::Auc, Some(least)) => match self.area_from_groups(least, network)? {
                Some(area) => (area, 2.0),
                None => return Ok(None),
            },
            (Measure::Auc | Measure::Concordance, _) => (ratio, 2.0),
            (Measure::Rmse, _) => (ratio.sqrt(), 0.5 / ratio.sqrt().max(f64::MIN_POSITIVE)),
            (Measure::R2, _) => (1.0 - ratio, -1.0),
            _ => (ratio, 1.0),
        };
        let influence = |[a, b]: &[f64; 2]| factor * (a - ratio * b) / base;
        let influences = terms
            .par_iter()
            .with_min_len(self.least_agents())
            .map(|own| own.iter().map(influence).collect())
            .collect();
        Ok(Some(Measured { measure, value, influences, base }))
    }

    /// Models of other folds have other intercepts, so ranking across folds would understate the area. Coarse
    /// bins serve only for its error.
    fn placements(&self, network: &mut Network) -> Result<Vec<Vec<[f64; 2]>>> {
        let of_folds = match self.least.is_none() && self.folds > 1 {
            true => {
                let of_fold = |fold| bins::exact(self.each, |case| case.fold == fold, network);
                (0..self.folds).map(of_fold).map_ok(|bins| bins::placements(&bins)).try_collect()?
            }
            false => vec![bins::placements(&self.bins)],
        };
        let place = |case: &Case| of_folds[(case.fold as usize).min(of_folds.len() - 1)](case);
        Ok(self.each.par_iter().map(|own| own.iter().map(place).collect()).collect())
    }

    /// The mean of the folds' areas, each counting for its pairs.
    fn area_from_groups(&self, least: usize, network: &mut Network) -> Result<Option<f64>> {
        let (mut sum, mut pairs) = (0.0, 0.0);
        for fold in 0..self.folds {
            let of_agent = |own: &Vec<Case>| {
                let cases = own.iter().filter(|case| case.fold == fold);
                cases.map(|case| (case.score - self.scores.mean, case.observed > 0.0)).collect_vec()
            };
            let each = self.each.iter().map(of_agent).collect_vec();
            if let Some((area, count)) = ranks::area_and_pairs(&each, least, network)? {
                (sum, pairs) = (sum + area * count, pairs + count);
            }
        }
        Ok((pairs > 0.0).then(|| sum / pairs))
    }

    /// The standard error that goes with each set of influences, and the reach of a 95% interval in those.
    pub(super) fn errors(
        &self,
        all: &[Measured],
        network: &mut Network,
    ) -> Result<Option<(Vec<f64>, f64)>> {
        let of_agent = |(agent, own): (usize, &Vec<Case>)| {
            let (count, numbers) = numbered(own.iter().map(|case| case.group));
            let squares = all.iter().map(|Measured { measure, value, influences, .. }| {
                let mut sums = vec![0.0; count];
                numbers.iter().zip(&influences[agent]).for_each(|(&group, own)| sums[group] += own);
                sums.iter().map(|sum| (sum / measure.unit(*value)).powi(2)).sum()
            });
            squares.chain([count as f64]).collect()
        };
        let mut squares = network.total(
            KIND,
            self.each
                .par_iter()
                .enumerate()
                .with_min_len(self.least_agents())
                .map(of_agent)
                .collect(),
        )?;
        let groups = squares.pop().unwrap_or_default();
        let error = |(squares, own): (&f64, &Measured)| {
            (squares * groups / (groups - 1.0)).sqrt() * own.measure.unit(own.value)
        };
        Ok(interval::reach(groups - 1.0)
            .map(|reach| (squares.iter().zip(all).map(error).collect(), reach)))
    }
}

impl Measured {
    /// It keeps to the values that the measure can have.
    pub(super) fn interval(&self, error: f64, reach: f64) -> Option<[f64; 2]> {
        use Measure::*;
        let Self { measure, value, base, .. } = *self;
        let by_factors =
            |value: f64| [-reach, reach].map(|side| value * (side * error / value).exp());
        let has_spread = error > 1e-12 * value.abs();
        let ends = match measure {
            Sensitivity | Specificity | PositivePredictiveValue | Accuracy if !has_spread => {
                interval::of_share(value, base, reach)
            }
            _ if !has_spread => return None,
            Auc | Concordance | Sensitivity | Specificity | PositivePredictiveValue | Accuracy => {
                interval::of_share(value, value * (1.0 - value) / (error * error), reach)
            }
            CalibrationSlope => [-reach, reach].map(|side| value + side * error),
            R2 => [1, 0].map(|end| 1.0 - by_factors(1.0 - value)[end]),
            _ => by_factors(value),
        };
        crate::vector::is_finite(&ends).then_some(ends)
    }

    /// The same measure of two models on the same rows, as the first's advantage.
    pub(super) fn against(mut self, other: &Self) -> Self {
        let sign = if self.measure.is_over_pairs() { 1.0 } else { -1.0 };
        for (own, other) in
            self.influences.iter_mut().flatten().zip(other.influences.iter().flatten())
        {
            *own = sign * (*own - other);
        }
        Self { value: sign * (self.value - other.value), ..self }
    }
}

/// The number of groups, and each row's. A row without one is a group by itself.
pub(crate) fn numbered(groups: impl Iterator<Item = Option<u64>>) -> (usize, Vec<usize>) {
    let (mut known, mut count) = (BTreeMap::new(), 0);
    let number = |group: Option<u64>| {
        let number = group.map_or(count, |group| *known.entry(group).or_insert(count));
        count += usize::from(number == count);
        number
    };
    let numbers = groups.map(number).collect();
    (count, numbers)
}

/// Rows are compared only where they share a model and a baseline hazard.
fn pairs_in_strata(own: &[Case]) -> Vec<[f64; 2]> {
    let strata =
        own.chunk_by(|one, other| (one.fold, one.is_foreign) == (other.fold, other.is_foreign));
    let of_stratum = |cases: &[Case]| {
        concordance::of_each_row(
            &cases.iter().map(|case| [case.time, case.label, case.score]).collect_vec(),
        )
    };
    strata.flat_map(of_stratum).map(|[comparable, concordant]| [concordant, comparable]).collect()
}
