//! A linear model with a learned weight for each training row.

mod suspects;

use bilevel::Outcome;
use bilevel::problem::{Cleaning, CleaningSettings};

use super::{Definition, Facts, Finding, Instance, Loaded, Loader, linear};
use crate::engine::Engine;
use crate::error::Result;
use crate::format::counted;
use crate::settings::{Problems, Settings};
use crate::store::names::SUSPECTS;
use suspects::Suspects;

pub(super) const DEFINITION: Definition =
    Definition { name: "cleaning", group: Problems::Linear, load };

fn load(loader: &mut Loader<'_>) -> Result<Loaded> {
    let (shards, mut network) = linear::deal(loader)?;
    let (given, mut settings) = (loader.given, CleaningSettings::default());
    settings.model = linear::settings(loader);
    settings.ridge = *loader.chosen.ridge.get_or_insert(settings.ridge);
    settings.x0 = *loader.chosen.x0.insert(given.x0());
    let problem = Cleaning::new(shards, &settings, &mut network)?;
    linear::record(loader, problem.linear())?;
    loader.facts.files.push(SUSPECTS);
    if given.validation.is_empty() && given.corrupt.is_none() {
        loader.facts.warnings.push(format!(
            "{} will be trusted, and left out of the suspects; give rows that you trust by ‹validation›",
            counted(problem.linear().rows().validation, "random row")
        ));
    }
    Ok((Box::new(problem), network))
}

impl Instance for Cleaning {
    fn doubts(&self, outcome: &Outcome) -> Vec<String> {
        Vec::from_iter(linear::warning_of_no_gain(self.linear(), outcome))
    }

    fn conclude(
        &self,
        outcome: &mut Outcome,
        _: &Settings,
        _: &mut Facts,
        engine: &dyn Engine,
    ) -> Result<Vec<Box<dyn Finding>>> {
        let hosted = self.suspects(&outcome.x, &outcome.y).map_err(bilevel::Error::from)?;
        let (schema, all) = (self.linear().schema().clone(), engine.collect(hosted)?);
        let mut findings =
            linear::conclude(self.linear(), self.penalties().to_vec(), outcome, engine)?;
        findings.push(Box::new(Suspects { schema, all }));
        Ok(findings)
    }
}
