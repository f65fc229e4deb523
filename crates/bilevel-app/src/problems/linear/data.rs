//! From settings to the rows that each agent gets.

use std::num::NonZeroUsize;
use std::path::Path;

use bilevel::Network;
use bilevel::data::{DataSettings, Folds, Input, Rehearsal, Shard, Source, Synthetic};
use bilevel::problem::Loss;

use crate::download::DataSet;
use crate::error::{Error, Result};
use crate::problems::Loader;

pub(in crate::problems) fn deal(loader: &mut Loader<'_>) -> Result<(Vec<Shard>, Network)> {
    deal_and_keep(loader).map(|(shards, _, network)| (shards, network))
}

/// The same, with what deals the rows again.
pub(in crate::problems) fn deal_and_keep(
    loader: &mut Loader<'_>,
) -> Result<(Vec<Shard>, DataSettings, Network)> {
    let (given, mut data) = (loader.given, settings(loader)?);
    // A site finds its own faults before it makes contact.
    let rehearsal = rehearse_with(&mut data, loader)?;
    // Each agent is a stratum, so a table is split only where its owner says.
    let is_one_stratum = given.known_loss() == Some(Loss::Cox) && given.agents.is_none();
    let mut network = loader.network(data.count_agents()?.or(is_one_stratum.then_some(1)))?;
    if let (Some(seat), Some(party), Some(rehearsal)) =
        (loader.engine.seat(), &loader.supplied.party, rehearsal)
    {
        let fingerprint = format!("{:016x}", rehearsal.fingerprint);
        seat.check_rows(&fingerprint, &given.train[0])?;
        loader.own_rows = Some(fingerprint).filter(|_| !seat.inherits());
        data.policy
            .iter_mut()
            .for_each(|policy| policy.is_inherited = seat.inherits() && party.is_of_version_1);
    }
    if given.folds.is_some() || given.refit {
        data.keep_files(&network)?;
    }
    let (shards, notices) = data.deal_with_notices(given.seed(), &mut network)?;
    loader.notices.extend(super::notices::to_tell(&notices, given));
    if given.folds == Some(Folds::Sites)
        && (shards[0].site.is_none() || network.graph().agents() == 1)
    {
        let needed = "a file for each of two sites or more, or their column as ‹site›,";
        return Err(Error::Missing { needed, context: "‹folds = site›" });
    }
    Ok((shards, data, network))
}

/// `None` but for a site with a file of its own.
pub(crate) fn rehearse(loader: &mut Loader<'_>) -> Result<Option<Rehearsal>> {
    if loader.given.train.is_empty() {
        return Ok(None);
    }
    rehearse_with(&mut settings(loader)?, loader)
}

fn rehearse_with(
    data: &mut DataSettings,
    Loader { given, supplied, .. }: &Loader<'_>,
) -> Result<Option<Rehearsal>> {
    let party = supplied.party.as_ref().filter(|_| !given.train.is_empty()).zip(given.agents);
    Ok(party.map(|(party, agents)| data.rehearse(given.seed(), party.agent, agents)).transpose()?)
}

fn settings(loader: &mut Loader<'_>) -> Result<DataSettings> {
    let (given, mut data) = (loader.given, DataSettings::default());
    // A process reads only its own agent's file, so a site's can stand for everyone's.
    let copies = given.agents.filter(|_| loader.supplied.party.is_some()).unwrap_or(1);
    let [train, validation, test] = std::array::from_fn(|role| {
        let inputs: Vec<_> = match &loader.supplied.arrays[role][..] {
            [] => [&given.train, &given.validation, &given.test][role]
                .iter()
                .map(Input::from)
                .collect(),
            arrays => arrays.iter().cloned().map(Input::Arrays).collect(),
        };
        vec![inputs; copies].concat()
    });
    (data.source, data.validation, data.test) = (source(loader, train)?, validation, test);
    if !matches!(data.source, Source::Synthetic(_)) {
        given.refuse("data other than synthetic", |setting| {
            matches!(setting.key, "features" | "heterogeneity")
        })?;
    }
    data.train_rows = given.train_rows.map(NonZeroUsize::get);
    data.validation_rows = given.validation_rows.map(NonZeroUsize::get);
    (data.test_fraction, data.partition) = (given.test_fraction, given.partition);
    (data.table, data.corrupt) = (given.to_table_settings(), given.corrupt);
    // Events and censored rows are guarded as two classes.
    data.has_classes = given.known_loss().map(|loss| loss.has_classes() || loss == Loss::Cox);
    data.for_additive = given.is_additive();
    let own = loader.supplied.party.as_ref().map(|party| party.policy.clone());
    data.policy = own.or_else(|| given.secure_sums.then(|| given.to_policy()));
    data.splits.folds = given.folds;
    // Under a policy, totals over other splits of the rows would differ by a few rows.
    let may_split_again =
        data.policy.is_none() && data.validation.is_empty() && data.validation_rows.is_none();
    data.splits.all_rows_train = given.is_plain()
        || (given.refit && may_split_again && matches!(data.source, Source::Files(_)));
    Ok(data)
}

fn source(loader: &mut Loader<'_>, train: Vec<Input>) -> Result<Source> {
    let Loader { given, chosen, .. } = loader;
    if !train.is_empty() {
        given.refuse("a run with ‹train›", |setting| setting.key == "data")?;
        return Ok(Source::Files(train));
    }
    let name = chosen.data.insert(given.data()).clone();
    if let Some(set) = DataSet::meant_by(&name, Path::new("")).filter(|set| !set.is_idx()) {
        return Err(Error::Missing { needed: "‹problem = meta›", context: set.name });
    }
    Ok(match name.to_str() {
        Some("digits") => Source::Digits,
        Some("synthetic") => {
            let mut synthetic = Synthetic::default();
            synthetic.features = given.features.map_or(synthetic.features, NonZeroUsize::get);
            synthetic.heterogeneity = *chosen.heterogeneity.insert(given.heterogeneity());
            chosen.features = NonZeroUsize::new(synthetic.features);
            Source::Synthetic(synthetic)
        }
        _ => match loader.locate(&name)? {
            path if path.is_dir() => Source::Folder(path),
            path if path.exists() => Source::Files(vec![path.into()]),
            _ => return Err(Error::UnknownData { name }),
        },
    })
}
