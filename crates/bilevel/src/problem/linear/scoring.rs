//! Scores on the test rows. Each agent scores its own, and only the sums travel.

use rayon::prelude::*;

use super::{Loss, RowCounts, Schema};
use crate::data::{DataError, Dataset};
use crate::kernel::{Encoder, Predictor, row_loss};
use crate::problem::Scores;
use crate::{Network, Result, Stack};

pub(super) struct TestSet {
    predictor: Predictor,
    /// `None` for a label that is not among the classes.
    targets: Vec<Option<f64>>,
}

impl TestSet {
    pub(super) fn new(rows: &Dataset, encoder: &Encoder<'_>) -> Result<Self, DataError> {
        let targets = rows.targets().map(|target| encoder.schema.encode(target)).collect();
        Ok(Self { predictor: Predictor::new(rows, encoder)?, targets })
    }

    /// The sum of the rows' losses, and the number classified correctly.
    fn tally(&mut self, loss: Loss, y: &[f64]) -> [f64; 2] {
        let (mut total_loss, mut correct) = (0.0, 0.0);
        self.predictor.for_each_row(y, |row, outputs| {
            if let Some(target) = self.targets[row] {
                total_loss += row_loss(loss, outputs.iter().copied(), target);
                correct += f64::from(predicted_class(outputs) as f64 == target);
            }
        });
        [total_loss, correct]
    }
}

/// The index of the likeliest class; the first, if several are equally likely.
fn predicted_class(log_odds: &[f64]) -> usize {
    let others = (1..).zip(log_odds.iter().copied());
    others.fold((0, 0.0), |best, other| if other.1 > best.1 { other } else { best }).0
}

pub(super) fn score(
    tests: &mut [TestSet],
    schema: &Schema,
    rows: RowCounts,
    y: &Stack,
    network: &mut Network,
) -> Result<Scores> {
    if rows.test == 0 {
        return Ok(Scores::default());
    }
    let own = tests.par_iter_mut().zip(y.rows()).map(|(test, y)| test.tally(schema.loss, y));
    let [total_loss, correct] = network.sum(own.collect::<Vec<_>>())?;
    let mean_loss = total_loss / (rows.test - rows.test_of_unknown_class) as f64;
    let is_regression = schema.loss == Loss::Squared;
    Ok(Scores {
        test_loss: Some(mean_loss),
        test_accuracy: (!is_regression).then(|| correct / rows.test as f64),
        test_rmse: is_regression.then(|| (2.0 * mean_loss).sqrt()),
    })
}
