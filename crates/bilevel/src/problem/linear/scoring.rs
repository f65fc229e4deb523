//! Scores on held-out rows. Each agent scores its own, and only the sums travel.

use itertools::Itertools;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{Ranking, Schema};
use crate::data::{DataError, Dataset, Shard};
use crate::kernel::{Encoder, Predictor};
use crate::loss::{Loss, Scores, Stratum, Tally};
use crate::moments::Moments;
use crate::study::Case;
use crate::{Network, Result};

/// What a model makes of one row.
pub(in crate::problem) struct Fit {
    pub(in crate::problem) prediction: f64,
    /// `None` for a label that is not among the classes.
    pub(in crate::problem) loss: Option<f64>,
    /// With two classes, the log-odds of the second.
    first_output: f64,
    target: f64,
    /// Its time or its exposure, or else 1.
    span: f64,
}

impl Fit {
    pub(in crate::problem) fn new(
        schema: &Schema,
        outputs: &[f64],
        target: f64,
        span: Option<f64>,
    ) -> Self {
        let offset = span.filter(|_| schema.loss == Loss::Poisson).map_or(0.0, f64::ln);
        let loss = |target| schema.loss.value(outputs.iter().map(|output| output + offset), target);
        let (prediction, loss) = (schema.predicted(outputs), schema.encode(target).map(loss));
        Self { prediction, loss, first_output: outputs[0], target, span: span.unwrap_or(1.0) }
    }
}

/// The fits of one agent's rows, of which so many at the end belong to no site.
#[derive(Default)]
pub(in crate::problem) struct Judged {
    pub(in crate::problem) fits: Vec<Fit>,
    pub(in crate::problem) foreign: usize,
}

impl Judged {
    fn tally(&self, schema: &Schema) -> Tally {
        let mut tally =
            Tally { classes: vec![[0.0; 2]; schema.classes.len() + 1], ..Tally::default() };
        for fit in &self.fits {
            let class = schema.classes.binary_search_by(|class| class.total_cmp(&fit.target));
            let [rows, correct] = &mut tally.classes[class.unwrap_or(schema.classes.len())];
            (*rows, *correct) = (*rows + 1.0, *correct + f64::from(fit.prediction == fit.target));
            tally.losses.extend(fit.loss.filter(|_| schema.loss != Loss::Cox));
            tally.targets.extend([fit.target]);
            tally.outputs.extend([fit.first_output]);
        }
        let strata = <[_; 2]>::from(self.fits.split_at(self.fits.len() - self.foreign));
        for fits in strata.into_iter().filter(|_| schema.loss == Loss::Cox) {
            let rows = fits.iter().sorted_by(|a, b| b.span.total_cmp(&a.span));
            let (times, events, outputs): (Vec<_>, _, Vec<_>) =
                rows.map(|fit| (fit.span, fit.target, fit.first_output)).multiunzip();
            let (loss, count) = (Stratum::new(&times, events).at(&outputs).loss, fits.len() as f64);
            tally.losses.merge(Moments::of_constant(loss / count, count));
            tally.count_pairs(fits.iter().map(|fit| [fit.span, fit.target, fit.first_output]));
        }
        tally
    }

    /// Those of the agent's own rows, and their number.
    pub(super) fn own_scores(mut self, schema: &Schema) -> (Scores, usize) {
        self.fits.truncate(self.fits.len() - std::mem::take(&mut self.foreign));
        (schema.loss.scores(&self.tally(schema)), self.fits.len())
    }
}

/// Rows that a linear model is applied to.
pub(in crate::problem) struct Rows {
    predictor: Predictor,
    targets: Vec<f64>,
    spans: Option<Vec<f64>>,
    foreign: usize,
}

impl Rows {
    pub(in crate::problem) fn new(
        rows: &Dataset,
        encoder: &Encoder<'_>,
    ) -> Result<Self, DataError> {
        let (targets, spans) = (rows.targets().collect(), rows.spans());
        Ok(Self { predictor: Predictor::new(rows, encoder)?, targets, spans, foreign: 0 })
    }

    pub(in crate::problem) fn fits(&self, schema: &Schema, y: &[f64]) -> Vec<Fit> {
        let mut fits = Vec::with_capacity(self.targets.len());
        self.predictor.for_each_row(y, |row, outputs| {
            let span = self.spans.as_ref().map(|spans| spans[row]);
            fits.push(Fit::new(schema, outputs, self.targets[row], span));
        });
        fits
    }

    pub(super) fn judged(&self, schema: &Schema, y: &[f64]) -> Judged {
        Judged { fits: self.fits(schema, y), foreign: self.foreign }
    }
}

/// How the model does on one agent's own rows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the names say it all")]
pub struct SiteScore {
    pub agent: usize,
    /// Its file, or its name in the column of sites.
    pub site: Option<String>,
    pub train_rows: usize,
    pub validation_rows: usize,
    /// 0 if the test rows belong to no site.
    pub test_rows: usize,
    pub validation_accuracy: Option<f64>,
    pub validation_rmse: Option<f64>,
    pub test_accuracy: Option<f64>,
    pub test_rmse: Option<f64>,
    pub validation_deviance: Option<f64>,
    pub validation_concordance: Option<f64>,
    pub test_deviance: Option<f64>,
    pub test_concordance: Option<f64>,
}

impl SiteScore {
    pub(in crate::problem) fn new(
        agent: usize,
        site: Option<String>,
        train_rows: usize,
        held_out: [Judged; 2],
        schema: &Schema,
    ) -> Self {
        let [(validation, validation_rows), (test, test_rows)] =
            held_out.map(|rows| rows.own_scores(schema));
        Self {
            agent,
            site,
            train_rows,
            validation_rows,
            test_rows,
            validation_accuracy: validation.test_accuracy,
            validation_rmse: validation.test_rmse,
            validation_deviance: validation.test_deviance,
            validation_concordance: validation.test_concordance,
            test_accuracy: test.test_accuracy,
            test_rmse: test.test_rmse,
            test_deviance: test.test_deviance,
            test_concordance: test.test_concordance,
        }
    }
}

/// The rows that one agent scores.
pub(super) struct HeldOut {
    site: Option<String>,
    train_rows: usize,
    pub(super) validation: Option<Rows>,
    pub(super) test: Rows,
    test_groups: Option<Vec<u64>>,
}

impl HeldOut {
    pub(super) fn new(shard: &Shard, encoder: &Encoder<'_>) -> Result<Self, DataError> {
        Ok(Self {
            site: shard.site.clone(),
            train_rows: shard.train.len(),
            validation: Some(Rows::new(&shard.validation, encoder)?),
            test_groups: shard.test.groups(),
            test: Rows { foreign: shard.foreign_test_rows, ..Rows::new(&shard.test, encoder)? },
        })
    }

    pub(super) fn cases(&self, schema: &Schema, y: &[f64]) -> Vec<Case> {
        let Rows { predictor, targets, spans, foreign } = &self.test;
        Case::of_rows((targets, spans, &self.test_groups), *foreign, schema, |visit| {
            predictor.for_each_row(y, visit)
        })
    }

    pub(super) fn site_score(&self, agent: usize, schema: &Schema, y: &[f64]) -> SiteScore {
        let judged =
            |rows: Option<&Rows>| rows.map(|rows| rows.judged(schema, y)).unwrap_or_default();
        let held_out = [self.validation.as_ref(), Some(&self.test)].map(judged);
        SiteScore::new(agent, self.site.clone(), self.train_rows, held_out, schema)
    }
}

/// Over all agents, from the hosted ones' test rows.
pub(in crate::problem) fn score(
    agents: Vec<Judged>,
    schema: &Schema,
    ranking: Option<Ranking>,
    network: &mut Network,
) -> Result<Scores> {
    let all = Tally::agree(agents.par_iter().map(|own| own.tally(schema)).collect(), network)?;
    let mut scores = schema.loss.scores(&all);
    if let (&[_, positive], Some(ranking)) = (&schema.classes[..], ranking) {
        // The bins are finest near zero, and a strong penalty leaves all outputs near their mean.
        let ranked = |own: Judged| {
            let rows = own.fits.into_iter().filter(|fit| fit.loss.is_some());
            rows.map(|fit| (fit.first_output - all.outputs.mean, fit.target == positive)).collect()
        };
        scores.test_auc =
            ranking.area_under_roc(agents.into_iter().map(ranked).collect(), network)?;
    }
    Ok(scores)
}
