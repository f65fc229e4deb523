//! Curves, categories and site effects, with penalties that maximize the evidence.

mod tables;

use std::sync::Arc;

use bilevel::Outcome;
use bilevel::data::Notice;
use bilevel::limits::MAX_NEWTON_PARAMETERS;
use bilevel::problem::{Additive, AdditiveResults, AdditiveSettings, Device, Precision};
use bilevel::study::Model;
use itertools::Itertools;
use serde_json::json;

use super::linear::{self, Sites};
use super::{Definition, Facts, Finding, Instance, Loaded, Loader};
use crate::engine::Engine;
use crate::error::Result;
use crate::settings::{Problems, Setting, Settings};
use crate::store::names::{CURVES, SITE_EFFECTS, SITES, TERMS};
use crate::study::{Kind, Rows};

pub(super) const DEFINITION: Definition =
    Definition { name: "additive", group: Problems::Linear, load };

const SEPARATED: &str = "the columns all but determine the labels of the training rows, so only the penalties keep the effects finite; see that no column gives the label away";

fn load(loader: &mut Loader<'_>) -> Result<Loaded> {
    let given = loader.given;
    let is_moot = |setting: &Setting| match setting.key {
        "precision" => given.precision() != Precision::F64,
        "device" => given.device() != Device::Cpu,
        key => matches!(key, "scale" | "no_intercept" | "x0" | "unused_features"),
    };
    given.refuse("‹problem = additive›", is_moot)?;
    let (shards, data, mut network) = linear::deal_and_keep(loader)?;
    let mut settings = AdditiveSettings::default();
    (settings.loss, settings.site_effects, settings.ridge) =
        (given.loss, given.site_effects, given.ridge);
    let problem = Additive::new(shards.clone(), &settings, &mut network)?;

    let (schema, chosen) = (problem.schema(), &mut loader.chosen);
    linear::check_corruption(given, schema.loss)?;
    chosen.loss = Some(schema.loss);
    loader.notices.extend(problem.notices().iter().map(Notice::to_string));
    let joined = "‹problem = additive› holds no rows out, so those of ‹validation› train too";
    loader.notices.extend((!given.validation.is_empty()).then(|| joined.to_owned()));
    loader.facts = Facts {
        model: Some(format!("{} loss", schema.loss)),
        files: vec![SITES, TERMS, CURVES, SITE_EFFECTS],
        ..linear::of_rows(schema, problem.rows(), json!({}))
    };
    settings.loss = Some(schema.loss);
    let recipe = loader.recipe(Kind::Additive(settings))?;
    linear::design(loader, recipe, (data, Rows::of(shards)), schema, &network)?;
    Ok((Box::new(problem), network))
}

impl Instance for Additive {
    fn as_model(&self) -> Option<&dyn Model> {
        Some(self)
    }

    /// It leaves in x and y only the terms that the model has.
    fn conclude(
        &self,
        outcome: &mut Outcome,
        _: &Settings,
        facts: &mut Facts,
        engine: &dyn Engine,
    ) -> Result<Vec<Box<dyn Finding>>> {
        let mut results = self.results(&outcome.x, &outcome.y).map_err(bilevel::Error::from)?;
        results.model.sites = engine.collect(results.model.sites)?;
        let scores = engine.collect(std::mem::take(&mut results.site_scores))?;
        let AdditiveResults { model, terms, dispersion, .. } = &results;
        outcome.x = terms.iter().map(|term| term.penalty.ln()).collect();
        outcome.y = model.weights().flatten().copied().collect();
        let outputs = model.weights().count();
        facts.y_shape = Some(vec![outputs, outcome.y.len() / outputs]);

        let has = |kind: &str| terms.iter().any(|term| term.kind == kind);
        let kinds = [("site slopes", "slopes"), ("site intercepts", "intercept")];
        facts.summary["site_effects"] =
            json!(kinds.iter().find(|kind| has(kind.0)).map_or("none", |kind| kind.1));
        facts.summary["sums"] = json!(outcome.last.iterations);
        dispersion.iter().for_each(|dispersion| facts.summary["dispersion"] = json!(dispersion));
        facts.warnings.extend(results.is_separated.then(|| SEPARATED.to_owned()));

        let sites = Sites { scores, loss: model.schema().loss, is_common: model.sites.is_empty() };
        let findings = [Box::new(sites) as Box<dyn Finding>]
            .into_iter()
            .chain(tables::of(&results))
            .collect_vec();
        facts.additive = Some(Arc::new(results));
        Ok(findings)
    }
}

/// After a run on a table that has left the problem at its default.
pub(crate) fn hint(settings: &Settings, facts: &Facts) -> Option<&'static str> {
    /// The most weights that a column of numbers gets.
    const WEIGHTS_OF_A_CURVE: usize = 10;
    let schema = facts.schema.as_ref().filter(|_| {
        settings.problem() == "regularization"
            && settings.solver() == "auto"
            && !settings.is_plain()
    })?;
    let columns = schema.table.as_ref().filter(|table| table.label().is_some())?.columns();
    let weights = columns.iter().map(|column| {
        Some(column.categories().len()).filter(|&count| count > 0).unwrap_or(WEIGHTS_OF_A_CURVE)
    });
    (weights.sum::<usize>() * schema.outputs() < MAX_NEWTON_PARAMETERS)
        .then_some("‹problem = additive› fits curves and site effects too, and on tables it mostly predicts better")
}
