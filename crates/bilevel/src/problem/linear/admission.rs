//! What a linear model asks of the rows that it is given, and their count.

use super::{Loss, Precision, RowCounts, Schema, Weighting};
use crate::data::{DataError, Dataset, Shard};
use crate::kernel::{Device, encoded_bytes};
use crate::{Network, Result, SettingError, limits};

/// Refuses weights and spans where there is no room for them.
pub(in crate::problem) fn admit(
    shards: &[Shard],
    schema: &Schema,
    device: Device,
    weighting: Weighting,
) -> Result<(), SettingError> {
    let has_weights = shards.iter().flat_map(Shard::learned_from).any(Dataset::has_weights);
    let has_exposure = schema.table.as_ref().is_some_and(|table| table.exposure.is_some());
    let given = [
        (schema.loss == Loss::Cox, "‹loss = cox›"),
        (has_exposure, "‹exposure›"),
        (has_weights, "a weight for each row"),
    ];
    match given.into_iter().find(|own| own.0) {
        Some((_, what)) if weighting == Weighting::ByX || device == Device::Gpu => {
            Err(SettingError::conflict(what, "with cleaning, or with ‹device = gpu›"))
        }
        _ if has_weights && schema.loss == Loss::Cox => {
            Err(SettingError::conflict("a weight for each row", "with ‹loss = cox›"))
        }
        _ => Ok(()),
    }
}

/// Refuses rows whose copies for the kernel and for scoring would not fit.
pub(super) fn check_memory(
    shards: &[Shard],
    schema: &Schema,
    precision: Precision,
    weighting: Weighting,
) -> Result<(), SettingError> {
    /// An agent's sums, mean square and penalty for one feature.
    const BYTES_PER_FEATURE: usize = 40;
    let (features, exact) = (schema.features, size_of::<f64>());
    let size = if precision == Precision::F32 { size_of::<f32>() } else { exact };
    let of_shard = |Shard { train, validation, test, .. }: &Shard| {
        let ranked = (weighting == Weighting::ByX).then_some((train, exact));
        let copies = [(train, size), (validation, size), (validation, exact), (test, exact)];
        let copies = copies.into_iter().chain(ranked);
        let rows = copies.map(|(rows, size)| encoded_bytes(rows, features, size));
        rows.sum::<usize>() + BYTES_PER_FEATURE * features + exact * schema.parameters()
    };
    limits::check_memory(shards.iter().map(of_shard).sum(), || {
        let rows: usize = shards.iter().flat_map(Shard::parts).map(Dataset::len).sum();
        format!("{rows} rows of {features} features on {} agents", shards.len())
    })
}

/// With what the training and the validation rows count for.
pub(in crate::problem) fn count_rows(
    shards: &[Shard],
    schema: &Schema,
    network: &mut Network,
) -> Result<(RowCounts, [f64; 2])> {
    let counts = shards.iter().map(|Shard { train, validation, test, .. }| {
        let unknown = test.targets().filter(|&target| schema.encode(target).is_none()).count();
        let [train_weight, validation_weight] =
            [train, validation].map(|part| part.weights().sum());
        [
            train.len() as f64,
            validation.len() as f64,
            test.len() as f64,
            unknown as f64,
            train_weight,
            validation_weight,
        ]
    });
    let [counts @ .., train_weight, validation_weight] = network.sum("counts of rows", counts)?;
    let [train, validation, test, test_of_unknown_class] = counts.map(|count| count as usize);
    if train == 0 {
        return Err(DataError::NoRows { role: "training" }.into());
    }
    Ok((
        RowCounts { train, validation, test, test_of_unknown_class },
        [train_weight, validation_weight],
    ))
}
