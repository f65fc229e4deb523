//! Scores on the test rows. Each agent scores its own, and only the sums travel.

use rayon::prelude::*;

use super::{Loss, RowCounts, Schema};
use crate::data::{DataError, Dataset};
use crate::kernel::{Encoder, Predictor, row_loss};
use crate::problem::Scores;
use crate::{Network, Result, Stack};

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
            let loss = target.map(|target| row_loss(schema.loss, outputs.iter().copied(), target));
            let prediction = match schema.loss {
                Loss::Squared => outputs[0],
                _ => schema.classes[predicted_class(outputs)],
            };
            fits.push(Fit { prediction, loss });
        });
        fits
    }

    /// The sum of the rows' losses, and the number classified correctly.
    fn tally(&self, schema: &Schema, y: &[f64]) -> [f64; 2] {
        let fits = self.fits(schema, y);
        let correct =
            fits.iter().zip(&self.targets).filter(|(fit, target)| fit.prediction == **target);
        [fits.iter().filter_map(|fit| fit.loss).sum(), correct.count() as f64]
    }
}

/// The index of the likeliest class; the first, if several are equally likely.
fn predicted_class(log_odds: &[f64]) -> usize {
    let others = (1..).zip(log_odds.iter().copied());
    others.fold((0, 0.0), |best, other| if other.1 > best.1 { other } else { best }).0
}

pub(super) fn score(
    tests: &[Rows],
    schema: &Schema,
    rows: RowCounts,
    y: &Stack,
    network: &mut Network,
) -> Result<Scores> {
    if rows.test == 0 {
        return Ok(Scores::default());
    }
    let own = tests.par_iter().zip(y.rows()).map(|(test, y)| test.tally(schema, y));
    let [total_loss, correct] = network.sum(own.collect::<Vec<_>>())?;
    let mean_loss = total_loss / (rows.test - rows.test_of_unknown_class) as f64;
    let is_regression = schema.loss == Loss::Squared;
    Ok(Scores {
        test_loss: Some(mean_loss),
        test_accuracy: (!is_regression).then(|| correct / rows.test as f64),
        test_rmse: is_regression.then(|| (2.0 * mean_loss).sqrt()),
        ..Scores::default()
    })
}
