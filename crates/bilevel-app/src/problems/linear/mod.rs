//! What the problems of a linear model share. Each calls [`deal`], [`settings`] and [`record`] to
//! load, and [`conclude`] at the end.

mod data;
mod facts;
mod features;
mod notices;
mod sites;

use std::sync::Arc;

use bilevel::data::{DataSettings, Source};
use bilevel::limits::check_memory;
use bilevel::problem::{Linear, LinearSettings, Loss, Schema, UnusedFeatures};
use bilevel::study::{References, least_in_a_group};
use bilevel::{Network, Outcome};

pub(crate) use data::rehearse;
pub(super) use data::{deal, deal_and_keep};
pub(super) use facts::of_rows;
pub(super) use sites::Sites;

use super::{Finding, Loader};
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::format::significant;
use crate::settings::Settings;
use crate::store::names::STUDY_FILES;
use crate::study::{Design, Recipe, Rows, is_of_tables};
use features::Features;

pub(super) fn settings(loader: &mut Loader<'_>) -> LinearSettings {
    let (given, mut settings) = (loader.given, LinearSettings::default());
    (settings.loss, settings.scale) = (given.loss, given.scale);
    (settings.intercept, settings.device) = (!given.no_intercept, given.device());
    settings.precision = *loader.chosen.precision.insert(given.precision());
    settings.is_unsaved = loader.supplied.is_brief(given);
    let usual =
        if loader.supplied.joins_other_work { UnusedFeatures::Keep } else { UnusedFeatures::Skip };
    settings.unused_features = given.unused_features.unwrap_or(usual);
    settings
}

/// Notes what the agents have agreed on.
pub(super) fn record(loader: &mut Loader<'_>, linear: &Linear) -> Result<()> {
    let (schema, chosen) = (linear.schema(), &mut loader.chosen);
    (chosen.loss, chosen.scale) = (Some(schema.loss), Some(linear.scale()));
    let is_sparse = schema.table.iter().any(|table| table.label().is_none());
    if let Some(used) = linear.used_features() {
        chosen.unused_features = Some(UnusedFeatures::Skip);
        // The model has a weight for every feature, and its file is put together in memory.
        let outputs = schema.outputs();
        // A mean and a deviation are numbers once, and text in the header several times.
        let of_scaling = if schema.scaling.is_some() { 64 } else { 0 };
        check_memory((2 * size_of::<f64>() * outputs + of_scaling) * used.all(), || {
            format!("a model of {outputs} x {} weights", used.all())
        })?;
    } else if loader.supplied.joins_other_work && is_sparse {
        // Without this the saved settings would not repeat the run.
        chosen.unused_features.get_or_insert(UnusedFeatures::Keep);
    }
    check_corruption(chosen, schema.loss)?;
    loader.facts = facts::of(linear, chosen);
    Ok(())
}

/// Leaves what a study needs, if the rows are the users' own or the model is plain.
pub(super) fn design(
    loader: &mut Loader<'_>,
    recipe: Recipe,
    (data, rows): (DataSettings, Rows),
    schema: &Schema,
    network: &Network,
) -> Result<()> {
    let Loader { given, supplied, facts, .. } = loader;
    let references = References::new(&given.reference, schema)?;
    if supplied.is_compared || !(matches!(data.source, Source::Files(_)) || given.is_plain()) {
        return Ok(());
    }
    let sites = Vec::from_iter(rows.shards.iter().map(|shard| shard.site.clone()));
    let least = least_in_a_group(&rows.shards[0], network);
    facts.files.extend(STUDY_FILES);
    facts.has_sites = sites[0].is_some() && network.graph().agents() > 1;
    // Files and rows are let go unless they will be needed again.
    let tries_alone = facts.has_sites && is_of_tables(schema) && !given.no_alone;
    let (data, rows) = (given.folds.and(Some(data)), tries_alone.then_some(rows));
    let is_brief = supplied.is_brief(given);
    facts.design =
        Some(Arc::new(Design { recipe, data, rows, sites, least, references, is_brief }));
    Ok(())
}

pub(super) fn check_corruption(settings: &Settings, loss: Loss) -> Result<()> {
    match settings.corrupt.is_some() && !loss.has_classes() {
        true => Err(Error::does_not_apply(
            "‹corrupt›",
            format!("the {loss} loss, which has no classes"),
        )),
        false => Ok(()),
    }
}

/// Tuning on the validation rows gains about 1 in their log-likelihood by luck alone.
pub(super) fn warning_of_no_gain(linear: &Linear, outcome: &Outcome) -> Option<String> {
    let (loss, empty) = (outcome.last.validation_loss, linear.empty_loss());
    let per_row = match linear.schema().loss {
        Loss::Squared | Loss::Poisson => (empty / loss).ln() / 2.0,
        _ => empty - loss,
    };
    let rows = linear.rows().validation as f64;
    (rows > 0.0 && per_row * rows < 1.0).then(|| {
        let [loss, empty] = [loss, empty].map(|loss| significant(loss, 4));
        format!("the model is no better than the empty one, which reads no feature, as far as the validation rows can tell: the losses are {loss} and {empty}")
    })
}

/// The tables of sites and features, with each feature's penalty. Any that were skipped have the last
/// one, and get their weights of zero in y.
pub(super) fn conclude(
    linear: &Linear,
    penalties: Vec<f64>,
    outcome: &mut Outcome,
    engine: &dyn Engine,
) -> Result<Vec<Box<dyn Finding>>> {
    let (schema, used, y) =
        (linear.schema().clone(), linear.used_features().cloned(), outcome.y.clone());
    let scores = engine.collect(linear.site_scores(&y).map_err(bilevel::Error::from)?)?;
    used.iter().for_each(|used| outcome.y = used.whole_y(&schema, &y));
    let sites = Sites { scores, loss: schema.loss, is_common: true };
    Ok(vec![Box::new(sites), Box::new(Features { schema, used, y, penalties })])
}
