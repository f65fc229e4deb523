//! A linear model with learned penalties.

use bilevel::Outcome;
use bilevel::problem::{Penalty, Regularization, RegularizationSettings};

use super::{Definition, Finding, Instance, Loaded, Loader, linear};
use crate::engine::Engine;
use crate::error::Result;
use crate::settings::{Problems, Settings};

pub(super) const DEFINITION: Definition =
    Definition { name: "regularization", group: Problems::Linear, load };

fn load(loader: &mut Loader<'_>) -> Result<Loaded> {
    let (shards, mut network) = linear::deal(loader)?;
    let mut settings = RegularizationSettings::default();
    (settings.model, settings.penalty) = (linear::settings(loader), loader.given.penalty);
    settings.x0 = *loader.chosen.x0.insert(loader.given.x0());
    let mut problem = Regularization::new(shards, &settings, &mut network)?;
    let is_shared = *loader.chosen.penalty.insert(problem.penalty()) == Penalty::Shared;
    let used = problem.linear().used_features().cloned();
    if let Some(x) = &loader.supplied.held_x {
        let mean = x.values().sum::<f64>() / x.len() as f64;
        let names = linear::feature_names(problem.linear().schema(), used.as_ref());
        let each = names.map(|(_, name)| x.get(&name).copied().unwrap_or(mean)).collect();
        problem.hold_x(if is_shared { vec![mean] } else { each }).map_err(bilevel::Error::from)?;
    }
    linear::record(loader, problem.linear())?;
    // With skipped features, x may or may not have been given their entries when it is drawn.
    loader.facts.has_penalties = is_shared || used.is_none();
    Ok((Box::new(problem), network))
}

impl Instance for Regularization {
    fn conclude(
        &self,
        outcome: &mut Outcome,
        settings: &Settings,
        engine: &dyn Engine,
    ) -> Result<Vec<Box<dyn Finding>>> {
        let (mut penalties, x0) = (self.penalties(&outcome.x), settings.x0().get());
        // The entries of features that were skipped stay where they started.
        if let (Some(used), Penalty::PerFeature) = (self.linear().used_features(), self.penalty()) {
            penalties.push(self.penalties(&[x0])[0]);
            outcome.x = used.spread(&outcome.x, x0);
        }
        linear::conclude(self.linear(), penalties, outcome, engine)
    }
}
