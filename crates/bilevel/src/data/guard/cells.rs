//! Withholding the cells by which a total would single out rows. If one row alone has some feature,
//! that feature's line of the Hessian is the row.

use std::collections::HashMap;
use std::sync::Arc;

use itertools::Itertools;

use super::rows::ROLES;
use crate::Result;
use crate::data::dataset::{Store, Values};
use crate::data::files::store_of;
use crate::data::table::{Changes, Input};
use crate::data::{Dataset, Notice, Policy, Shard, Withheld};

/// The shards' rows are still cells. Two totals may differ by any one of a shard's folds, so each of those is
/// guarded by itself.
pub(in crate::data) fn withhold(
    shards: &mut [Shard],
    folds: Vec<Vec<Dataset>>,
    inputs: &[Input],
    policy: &Policy,
    notices: &mut Vec<Notice>,
) -> Result<()> {
    let (least, mut all) = (policy.min_count, HashMap::<*const Store, Changes>::new());
    for (shard, folds) in shards.iter().zip(&folds).filter(|_| least > 1) {
        let train = if folds.is_empty() { std::slice::from_ref(&shard.train) } else { folds };
        for (side, part) in train.iter().map(|part| (0, part)).chain([(1, &shard.validation)]) {
            let role = if side == 0 && !folds.is_empty() { "of one fold's" } else { ROLES[side] };
            let Some(table) = part.table() else { continue };
            let (rows, file) = (part.stored_rows().collect_vec(), shard.name());
            let rare = table.rare_cells(&rows, inputs, policy);
            if rare.counts.is_empty() {
                continue;
            }
            let is_too_much = rare.leaves_nothing || rows.len() < 2 * least;
            notices.push(Notice::Withheld(if is_too_much && policy.only_warns() {
                Withheld::Nothing {
                    file,
                    what: ["rare training values", "rare validation values"][side],
                }
            } else {
                all.entry(part.store()).or_default().extend(rare.changes);
                Withheld::Cells { file, role, counts: rare.counts, least }
            }));
        }
    }
    Shard::replace_stores(shards, |part| {
        let Some((table, changes)) =
            part.table().zip(all.remove(&std::ptr::from_ref(part.store())))
        else {
            return Ok(None);
        };
        let cells = Values::Cells(Arc::new(table.with_changes(changes)?));
        Dataset::new(store_of(table, (cells, 0), part.store().targets.clone())).map(Some)
    })
}
