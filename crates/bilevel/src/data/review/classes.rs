//! Labels that look as if they were not meant: lacking classes, stray fractions, a far mean.

use itertools::Itertools;

use crate::data::table::Agreement;
use crate::data::{
    DataSettings, Dataset, MOST_GUESSED_CLASSES, Notice, Shard, agree_on_classes, are_classes,
    target_moments,
};
use crate::limits::MAX_CLASSES;
use crate::moments::Moments;
use crate::{Network, Result};

/// With more files than this that lack a class, it is how the data is, and not how one is spelled.
const MOST_NAMED_FILES: usize = 3;

/// Targets this many deviations from zero leave single precision three digits of their spread.
const FAR: f64 = 1e4;

/// The distinct labels of all agents, unless they are too many for classes.
fn distinct(
    shards: &[Shard],
    agreement: &Agreement,
    settings: &DataSettings,
    network: &mut Network,
) -> Result<Option<Vec<f64>>> {
    let are_known = agreement.time.is_none() && are_known_classes(agreement, settings);
    let most = if are_known { MAX_CLASSES } else { MOST_GUESSED_CLASSES };
    agree_on_classes(shards, Shard::learned_from, most, network)
}

fn are_known_classes(agreement: &Agreement, settings: &DataSettings) -> bool {
    settings.has_classes == Some(true) || !agreement.labels.class_names.is_empty()
}

/// Those of the classes that any agent's training rows have, and those that any validation rows have.
fn held(shards: &[Shard], classes: &[f64], network: &mut Network) -> Result<[Vec<f64>; 2]> {
    let of_part = |part: &Dataset| {
        let mut counts = vec![0.0; classes.len()];
        let places =
            part.targets().map(|label| classes.binary_search_by(|own| own.total_cmp(&label)));
        places.flatten().for_each(|at| counts[at] += 1.0);
        counts
    };
    let each = shards.iter().map(|shard| shard.learned_from().map(of_part).concat()).collect();
    let totals = network.total("counts of classes", each)?;
    Ok([0, classes.len()].map(|start| {
        classes.iter().zip(&totals[start..]).filter(|own| *own.1 > 0.0).map(|own| *own.0).collect()
    }))
}

/// Leaves out the rows of validation files whose class no training row has. No model can predict those, so
/// their loss would drive the penalty to whatever makes the model least sure.
pub(in crate::data) fn leave_out_untrained(
    shards: &mut [Shard],
    agreement: &Agreement,
    settings: &DataSettings,
    network: &mut Network,
) -> Result<Option<Notice>> {
    let are_amounts = settings.has_classes == Some(false) || agreement.time.is_some();
    if are_amounts || settings.all_rows_train() {
        return Ok(None);
    }
    let all = distinct(shards, agreement, settings, network)?;
    let Some(all) = all.filter(|all| are_known_classes(agreement, settings) || are_classes(all))
    else {
        return Ok(None);
    };
    let [trained, validated] = held(shards, &all, network)?;
    let is_trained = |label: f64| trained.binary_search_by(|own| own.total_cmp(&label)).is_ok();
    // Both may differ from site to site, so they decide nothing until all has been sent.
    let is_inherited = settings.policy.as_ref().is_some_and(|policy| policy.is_inherited);
    let would_leave_too_little = trained.len() < 2 || !validated.into_iter().any(is_trained);
    if is_inherited || settings.validation.is_empty() || would_leave_too_little {
        return Ok(None);
    }
    let (mut rows, mut origins) = (0, Vec::new());
    for Shard { validation, .. } in shards {
        let kept = validation.select(validation.targets().positions(is_trained));
        let first = validation.targets().position(|label| !is_trained(label));
        origins.extend(first.map(|row| validation.origin(row)));
        rows += validation.len() - kept.len();
        *validation = kept;
    }
    let untrained = all.iter().filter(|&&class| !is_trained(class));
    let classes = untrained.map(|&class| agreement.labels.describe(class)).collect();
    let first = origins.into_iter().min_by_key(|origin| origin.row);
    Ok(first.map(|first| Notice::UntrainedClasses { classes, rows, first }))
}

/// `files` are the whole training files, if each agent has its own.
pub(super) fn review(
    shards: &[Shard],
    files: Vec<Dataset>,
    agreement: &Agreement,
    settings: &DataSettings,
    network: &mut Network,
) -> Result<Vec<Notice>> {
    let name = |class: f64| agreement.labels.describe(class);
    let Some(all) = distinct(shards, agreement, settings, network)? else {
        let Moments { count, mean, squares } = target_moments(shards, network)?;
        let is_far = mean.abs() > FAR * (squares / count).sqrt();
        return Ok(Vec::from_iter(is_far.then_some(Notice::FarTargets { mean })));
    };
    if let Some(&fraction) =
        all.iter().find(|target| target.fract() != 0.0).filter(|_| all.len() > 2)
    {
        return Ok(vec![Notice::FewAmounts { count: all.len(), fraction }]);
    }
    let [train, validation] = held(shards, &all, network)?;
    let lacking = |rows: &str, held: &[f64]| {
        let classes: Vec<_> =
            all.iter().filter(|class| !held.contains(class)).map(|&class| name(class)).collect();
        (!classes.is_empty() && !held.is_empty())
            .then(|| Notice::LackingClasses { rows: rows.to_owned(), classes })
    };
    let of_file = |file: &Dataset| {
        let labels = file.targets().sorted_unstable_by(f64::total_cmp).dedup();
        lacking(&file.store().name, &labels.collect_vec())
    };
    let mut notices: Vec<_> = files.iter().filter_map(of_file).collect();
    if notices.len() > MOST_NAMED_FILES {
        notices.clear();
    }
    notices.extend(lacking("the training data", &train));
    notices.extend(lacking("the validation data", &validation));
    Ok(notices)
}
