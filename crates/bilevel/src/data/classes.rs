//! Labels that look as if they were not meant: lacking classes, stray fractions, a far mean.

use super::{Dataset, Moments, Notice, Shard, keep_distinct};
use crate::{Network, Result};

/// Integer targets with more distinct values than this are taken for amounts, not classes.
pub(crate) const MOST_GUESSED_CLASSES: usize = 20;
/// With more files than this that lack a class, it is how the data is, and not how one is spelled.
const MOST_NAMED_FILES: usize = 3;

/// Targets this many deviations from zero leave single precision three digits of their spread.
const FAR: f64 = 1e4;

fn distinct(rows: &Dataset) -> Vec<f64> {
    let mut targets = rows.targets().collect();
    keep_distinct(&mut targets);
    targets
}

/// Those of all agents' training rows.
pub(crate) fn target_moments(shards: &[Shard], network: &mut Network) -> Result<Moments> {
    let of = |shard: &Shard| {
        let mut moments = Moments::default();
        moments.extend(shard.train.targets());
        moments
    };
    Ok(network.agree(shards.iter().map(of).collect(), Moments::merge)?)
}

/// `files` are the whole training files, if each agent has its own.
pub(super) fn review(
    shards: &[Shard],
    files: Vec<Dataset>,
    name: impl Fn(f64) -> String,
    network: &mut Network,
) -> Result<Vec<Notice>> {
    let own = shards.iter().map(|shard| [&shard.train, &shard.validation].map(distinct));
    let [train, validation] = network.agree(own.collect(), |all, more| {
        for (all, more) in all.iter_mut().zip(more) {
            all.extend(more);
            keep_distinct(all);
        }
    })?;
    let mut all = [&train[..], &validation].concat();
    keep_distinct(&mut all);
    if all.len() > MOST_GUESSED_CLASSES {
        let Moments { count, mean, squares } = target_moments(shards, network)?;
        let is_far = mean.abs() > FAR * (squares / count).sqrt();
        return Ok(Vec::from_iter(is_far.then_some(Notice::FarTargets { mean })));
    }
    if let Some(&fraction) =
        all.iter().find(|target| target.fract() != 0.0).filter(|_| all.len() > 2)
    {
        return Ok(vec![Notice::FewAmounts { count: all.len(), fraction }]);
    }
    let lacking = |rows: &str, held: &[f64]| {
        let classes: Vec<_> =
            all.iter().filter(|class| !held.contains(class)).map(|&class| name(class)).collect();
        (!classes.is_empty() && !held.is_empty())
            .then(|| Notice::LackingClasses { rows: rows.to_owned(), classes })
    };
    let mut notices: Vec<_> =
        files.iter().filter_map(|file| lacking(&file.store().name, &distinct(file))).collect();
    if notices.len() > MOST_NAMED_FILES {
        notices.clear();
    }
    notices.extend(lacking("the training data", &train));
    notices.extend(lacking("the validation data", &validation));
    Ok(notices)
}
