//! Scores on held-out rows. Each agent scores its own, and only the sums travel.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{Ranking, Schema};
use crate::data::{DataError, Dataset, Shard};
use crate::kernel::{Encoder, Predictor};
use crate::loss::{Scores, Tally};
use crate::{Network, Result};

/// Rows that a model is applied to.
pub(in crate::problem) struct Rows {
    predictor: Predictor,
    targets: Vec<f64>,
}

/// What a model makes of one row.
pub(in crate::problem) struct Fit {
    pub(in crate::problem) prediction: f64,
    /// `None` for a label that is not among the classes.
    pub(in crate::problem) loss: Option<f64>,
    /// With two classes, the log-odds of the second.
    first_output: f64,
}

impl Rows {
    pub(in crate::problem) fn new(
        rows: &Dataset,
        encoder: &Encoder<'_>,
    ) -> Result<Self, DataError> {
        Ok(Self { predictor: Predictor::new(rows, encoder)?, targets: rows.targets().collect() })
    }

    pub(in crate::problem) fn fits(&self, schema: &Schema, y: &[f64]) -> Vec<Fit> {
        let mut fits = Vec::with_capacity(self.targets.len());
        self.predictor.for_each_row(y, |row, outputs| {
            let target = schema.encode(self.targets[row]);
            let loss = target.map(|target| schema.loss.value(outputs.iter().copied(), target));
            let (prediction, first_output) = (schema.predicted(outputs), outputs[0]);
            fits.push(Fit { prediction, loss, first_output });
        });
        fits
    }

    fn tally(&self, schema: &Schema, fits: &[Fit]) -> Tally {
        let mut tally =
            Tally { classes: vec![[0.0; 2]; schema.classes.len() + 1], ..Tally::default() };
        for (fit, &target) in fits.iter().zip(&self.targets) {
            let class = schema.classes.binary_search_by(|class| class.total_cmp(&target));
            let [rows, correct] = &mut tally.classes[class.unwrap_or(schema.classes.len())];
            (*rows, *correct) = (*rows + 1.0, *correct + f64::from(fit.prediction == target));
            tally.losses.extend(fit.loss);
            tally.targets.extend([target]);
            tally.outputs.extend([fit.first_output]);
        }
        tally
    }
}

/// How the common model does on one agent's own rows.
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
}

/// The rows that one agent scores.
pub(super) struct HeldOut {
    site: Option<String>,
    train_rows: usize,
    validation: Rows,
    test: Rows,
    is_test_own: bool,
}

impl HeldOut {
    pub(super) fn new(shard: &Shard, encoder: &Encoder<'_>) -> Result<Self, DataError> {
        Ok(Self {
            site: shard.site.clone(),
            train_rows: shard.train.len(),
            validation: Rows::new(&shard.validation, encoder)?,
            test: Rows::new(&shard.test, encoder)?,
            is_test_own: shard.is_test_own,
        })
    }

    pub(super) fn site_score(&self, agent: usize, schema: &Schema, y: &[f64]) -> SiteScore {
        let score = |rows: &Rows| schema.loss.scores(&rows.tally(schema, &rows.fits(schema, y)));
        let validation = score(&self.validation);
        let test = if self.is_test_own { score(&self.test) } else { Scores::default() };
        SiteScore {
            agent,
            site: self.site.clone(),
            train_rows: self.train_rows,
            validation_rows: self.validation.targets.len(),
            test_rows: if self.is_test_own { self.test.targets.len() } else { 0 },
            validation_accuracy: validation.test_accuracy,
            validation_rmse: validation.test_rmse,
            test_accuracy: test.test_accuracy,
            test_rmse: test.test_rmse,
        }
    }
}

pub(super) fn score(
    agents: &[HeldOut],
    schema: &Schema,
    y: &[Vec<f64>],
    ranking: Option<Ranking>,
    network: &mut Network,
) -> Result<Scores> {
    let fit = |(held_out, y): (&HeldOut, &Vec<f64>)| {
        let fits = held_out.test.fits(schema, y);
        (held_out.test.tally(schema, &fits), fits)
    };
    let (tallies, fits): (_, Vec<_>) = agents.par_iter().zip(y).map(fit).unzip();
    let all = Tally::agree(tallies, network)?;
    let mut scores = schema.loss.scores(&all);
    if let (&[_, positive], Some(ranking)) = (&schema.classes[..], ranking) {
        // The bins are finest near zero, and a strong penalty leaves all outputs near their mean.
        let ranked = |(held_out, fits): (&HeldOut, &Vec<Fit>)| {
            let rows =
                fits.iter().zip(&held_out.test.targets).filter(|(fit, _)| fit.loss.is_some());
            rows.map(|(fit, &target)| (fit.first_output - all.outputs.mean, target == positive))
                .collect()
        };
        scores.test_auc =
            ranking.area_under_roc(agents.iter().zip(&fits).map(ranked).collect(), network)?;
    }
    Ok(scores)
}
