//! How many columns a model may have: by its size, by the time of a pass, and by what its totals would tell.

use super::basis::Basis;
use crate::data::{DataError, Notice, Shard, needed_for};
use crate::limits::MAX_NEWTON_PARAMETERS;
use crate::schema::Schema;
use crate::{Network, Result};

/// The columns that products may add, from the least to the most.
const MORE: [usize; 5] = [0, 30, 60, 150, 360];
/// With products, the squared number of weights times the rows stays below this.
const MOST_WORK: f64 = 8e10;

/// Refuses what is too wide even without curves, before any work is spent on it.
pub(super) fn check_features(schema: &Schema) -> Result<(), DataError> {
    let columns = schema.table.iter().flat_map(|table| table.columns());
    let of_two_categories = columns.filter(|column| column.categories().len() == 2).count();
    check_width(schema.classes.len().max(2) - 1, schema.features.saturating_sub(of_two_categories))
}

fn check_width(outputs: usize, inputs: usize) -> Result<(), DataError> {
    let least = outputs.saturating_mul(inputs);
    if least > MAX_NEWTON_PARAMETERS { Err(DataError::TooWide { least }) } else { Ok(()) }
}

/// The most columns with products. If a site objects to the totals over its curves, the basis loses those.
pub(super) fn agree(
    basis: &mut Basis,
    shards: &[Shard],
    [outputs, rows]: [usize; 2],
    network: &mut Network,
    notices: &mut Vec<Notice>,
) -> Result<usize> {
    let widths = MORE.map(|more| basis.inputs() + more.min(MORE[4] / outputs));
    let mut allowed = widths.len();
    if shards[0].guard.is_some() && network.graph().agents() > 1 {
        // As for any total, each agent checks what it would itself learn, and any may object.
        let flags = |shard: &Shard| {
            let is_small = widths
                .map(|inputs| rows - shard.train.len() < needed_for(inputs.saturating_sub(1)));
            let objects = shard.guard.is_some_and(|guard| guard.objects_to_small_totals);
            std::array::from_fn(|at| f64::from(*is_small.get(at).unwrap_or(&objects)))
        };
        let [small @ .., objections]: [f64; MORE.len() + 1] =
            network.largest("whether a total is small", shards.iter().map(flags))?;
        allowed = small.iter().take_while(|&&flag| flag * objections == 0.0).count();
    }
    if allowed == 0 && basis.variables.iter().any(|own| own.curve.is_some()) {
        notices.push(Notice::NoCurves { needed: needed_for(widths[0] - 1) });
        basis.variables.iter_mut().for_each(|own| own.curve = None);
    }
    check_width(outputs, basis.inputs())?;
    let affordable =
        ((MOST_WORK / rows as f64).sqrt() as usize).min(MAX_NEWTON_PARAMETERS) / outputs;
    Ok(widths[..allowed].last().map_or(0, |&most| most.min(affordable)).max(basis.inputs()))
}
