//! Labels that look as if they were not meant: lacking classes, stray fractions, a far mean.

use crate::data::{Dataset, MOST_GUESSED_CLASSES, Notice, Shard, agree_on_classes, target_moments};
use crate::moments::Moments;
use crate::{Network, Result};

/// With more files than this that lack a class, it is how the data is, and not how one is spelled.
const MOST_NAMED_FILES: usize = 3;

/// Targets this many deviations from zero leave single precision three digits of their spread.
const FAR: f64 = 1e4;

/// `files` are the whole training files, if each agent has its own.
pub(super) fn review(
    shards: &[Shard],
    files: Vec<Dataset>,
    name: impl Fn(f64) -> String,
    network: &mut Network,
) -> Result<Vec<Notice>> {
    let most = MOST_GUESSED_CLASSES;
    let Some(all) = agree_on_classes(shards, Shard::learned_from, most, network)? else {
        let Moments { count, mean, squares } = target_moments(shards, network)?;
        let is_far = mean.abs() > FAR * (squares / count).sqrt();
        return Ok(Vec::from_iter(is_far.then_some(Notice::FarTargets { mean })));
    };
    if let Some(&fraction) =
        all.iter().find(|target| target.fract() != 0.0).filter(|_| all.len() > 2)
    {
        return Ok(vec![Notice::FewAmounts { count: all.len(), fraction }]);
    }
    let train = agree_on_classes(shards, |shard| [&shard.train], most, network)?;
    let validation = agree_on_classes(shards, |shard| [&shard.validation], most, network)?;
    let lacking = |rows: &str, held: &[f64]| {
        let classes: Vec<_> =
            all.iter().filter(|class| !held.contains(class)).map(|&class| name(class)).collect();
        (!classes.is_empty() && !held.is_empty())
            .then(|| Notice::LackingClasses { rows: rows.to_owned(), classes })
    };
    let of_file = |file: &Dataset| lacking(&file.store().name, &Vec::from_iter(file.targets()));
    let mut notices: Vec<_> = files.iter().filter_map(of_file).collect();
    if notices.len() > MOST_NAMED_FILES {
        notices.clear();
    }
    notices.extend(lacking("the training data", &train.unwrap_or_default()));
    notices.extend(lacking("the validation data", &validation.unwrap_or_default()));
    Ok(notices)
}
