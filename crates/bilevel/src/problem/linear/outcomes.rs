//! What counts and events need of the rows, beyond being numbers.

use super::Schema;
use crate::data::{DataError, Dataset, Encoding, Shard};
use crate::loss::Loss;
use crate::{Result, SettingError};

/// Labels whose indices, in the order of their names, say whether the event happened.
const NO_AND_YES: [[&str; 2]; 2] = [["false", "true"], ["no", "yes"]];
const OF_EVENTS: &str = "the Cox loss needs 1 for an event and 0 for a censored row; map others by ‹merge = 1=LABEL› and ‹merge = 0=LABEL›";

/// The loss that was given, or that a column of times or exposures stands for.
pub(super) fn loss(
    given: Option<Loss>,
    table: Option<&Encoding>,
) -> Result<Option<Loss>, SettingError> {
    let (needed, column) = match table {
        Some(Encoding { time: Some(_), .. }) => (Loss::Cox, "‹time›"),
        Some(Encoding { exposure: Some(_), .. }) => (Loss::Poisson, "‹exposure›"),
        _ if given == Some(Loss::Cox) => {
            return Err(SettingError::conflict(
                "‹loss = cox›",
                "without ‹time›, the column of each row's time",
            ));
        }
        _ => return Ok(given),
    };
    match given.filter(|&loss| loss != needed) {
        Some(loss) => Err(SettingError::conflict(
            column,
            format!("with ‹loss = {loss}›; it is for ‹loss = {needed}›"),
        )),
        None => Ok(Some(needed)),
    }
}

/// Refuses a label that is no count, or that does not say whether the event happened.
pub(super) fn check_labels(shards: &[Shard], schema: &Schema) -> Result<(), DataError> {
    let name = |class: f64| schema.label(class).to_lowercase();
    // An index that has no name is its own label.
    let are_words_known =
        NO_AND_YES.iter().any(|[no, yes]| name(0.0) == *no && [yes, "1"].contains(&&name(1.0)[..]));
    let has_bad_words = schema.has_text_labels() && !are_words_known;
    let (is_sound, need): (&dyn Fn(f64) -> bool, _) = match schema.loss {
        Loss::Poisson => (&|count| count >= 0.0, "a count cannot be negative"),
        Loss::Cox => (&|event| !has_bad_words && (event == 0.0 || event == 1.0), OF_EVENTS),
        _ => return Ok(()),
    };
    let refusal = |rows: &Dataset| {
        let (row, label) = rows.targets().enumerate().find(|&(_, label)| !is_sound(label))?;
        Some(DataError::BadLabel { origin: rows.origin(row), value: schema.label(label), need })
    };
    shards.iter().flat_map(Shard::parts).find_map(refusal).map_or(Ok(()), Err)
}

/// Brings rows into the form in which the loss reads them.
pub(in crate::problem) fn prepare(rows: &mut Dataset, schema: &Schema) {
    match schema.loss {
        Loss::Poisson => rows.turn_into_rates(),
        Loss::Cox => rows.sort_by_time(),
        _ => {}
    }
}

/// A row's curvature under the model that reads no feature, given the mean label.
pub(in crate::problem) fn curvature(schema: &Schema, mean: f64) -> Result<f64, DataError> {
    match schema.loss {
        Loss::Poisson | Loss::Cox if mean > 0.0 => Ok(mean),
        Loss::Poisson => Err(DataError::NothingHappens { what: "a count above 0" }),
        Loss::Cox => Err(DataError::NothingHappens { what: "an event" }),
        _ => Ok(schema.starting_curvature()),
    }
}
