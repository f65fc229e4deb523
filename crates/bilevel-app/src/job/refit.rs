//! Tuning the penalties on several splits of the rows, and then fitting the weights on all rows.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;

use bilevel::Status;

use super::{Finished, solve_quietly};
use crate::error::Result;
use crate::plan::Plan;

/// Splits are repeated until this many rows have validated, as in 5-fold cross-validation at most.
const ENOUGH_VALIDATION_ROWS: f64 = 1_000.0;
const MOST_SPLITS: u32 = 5;

/// For regularization without a folder. Returns the last run that tuned, and then the one that fitted,
/// unless the former has diverged or was interrupted. Each feature gets its median x over the splits.
pub fn tune_and_refit(plan: &Plan, stop: &AtomicBool) -> Result<Vec<Finished>> {
    let (mut found, mut split) = (BTreeMap::<String, Vec<f64>>::new(), plan.clone());
    let mut splits = 0;
    let tuned = loop {
        split.settings.seed = Some(plan.settings.seed() + u64::from(splits));
        let run = solve_quietly(&split, stop)?;
        if matches!(run.outcome.status, Status::Diverged | Status::Interrupted) {
            return Ok(vec![run]);
        }
        let facts = &run.setup.facts;
        let (train, validation) = (facts.rows.train as f64, facts.rows.validation as f64);
        let names = facts.schema.iter().flat_map(|schema| schema.feature_names());
        for (name, x) in names.zip(run.outcome.x.iter().cycle()) {
            // Against a mean loss, the same belief is a smaller penalty for more rows.
            found.entry(name).or_default().push(x - (validation / train).ln_1p());
        }
        splits += 1;
        if splits == MOST_SPLITS || f64::from(splits) * validation >= ENOUGH_VALIDATION_ROWS {
            break run;
        }
    };
    let mut whole = plan.clone();
    whole.settings.penalty = tuned.setup.settings.penalty;
    whole.settings.validation = plan.settings.train.clone();
    whole.supplied.arrays[1] = plan.supplied.arrays[0].clone();
    whole.supplied.held_x = Some(found.into_iter().map(|(name, x)| (name, median(x))).collect());
    Ok(vec![tuned, solve_quietly(&whole, stop)?])
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0
}
