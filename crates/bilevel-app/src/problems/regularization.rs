//! A linear model with learned penalties.

use bilevel::network::Topic;
use bilevel::problem::{Penalty, Regularization, RegularizationSettings};
use bilevel::{Network, Outcome};

use super::{Definition, Facts, Finding, Instance, Loaded, Loader, linear};
use crate::engine::Engine;
use crate::error::Result;
use crate::format::counted;
use crate::settings::{Problems, Settings};

pub(super) const DEFINITION: Definition =
    Definition { name: "regularization", group: Problems::Linear, load };

fn load(loader: &mut Loader<'_>) -> Result<Loaded> {
    let (shards, mut network) = linear::deal(loader)?;
    let mut settings = RegularizationSettings::default();
    (settings.model, settings.penalty) = (linear::settings(loader), penalty(loader, &mut network)?);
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

/// `None` leaves the choice to the numbers of rows.
fn penalty(loader: &Loader<'_>, network: &mut Network) -> bilevel::Result<Option<Penalty>> {
    let mut penalty = loader.given.penalty;
    if penalty.is_none() && loader.engine.is_site() {
        // A federation file need not name it, and its run may have begun under another default.
        let own = vec![loader.supplied.earlier_penalty];
        penalty = network.announce(
            Topic::Progress,
            "the penalty of an earlier run",
            own,
            |first, other| *first = first.or(other),
        )?;
    }
    let is_auto = loader.given.solver() == "auto" && !loader.supplied.is_compared;
    Ok(penalty.or(is_auto.then_some(Penalty::Shrunk)))
}

impl Instance for Regularization {
    fn doubts(&self, outcome: &Outcome) -> Vec<String> {
        let ends = [
            (
                "least",
                "the rows may be fitted exactly, or features be nearly equal or far from zero",
            ),
            ("greatest", "the validation rows have no use for some features"),
        ];
        let counts = self.entries_on_bounds(&outcome.x).into_iter().zip(ends);
        let on_bounds = counts.filter(|&(count, _)| count > 0).map(|(count, (end, meaning))| {
            let which = match outcome.x.len() {
                1 => "the penalty is".to_owned(),
                all if all == count => "the penalties are".to_owned(),
                all => format!("for {count} of {} the penalty is", counted(all, "feature")),
            };
            format!("{which} on a bound, at the {end} that is tried: {meaning}")
        });
        linear::warning_of_no_gain(self.linear(), outcome).into_iter().chain(on_bounds).collect()
    }

    fn conclude(
        &self,
        outcome: &mut Outcome,
        settings: &Settings,
        _: &mut Facts,
        engine: &dyn Engine,
    ) -> Result<Vec<Box<dyn Finding>>> {
        let (mut penalties, x0) = (self.penalties(&outcome.x), settings.x0().get());
        // The entries of features that were skipped stay where they started, or where the prior puts them.
        let used = self.linear().used_features().filter(|_| self.penalty() != Penalty::Shared);
        if let Some(used) = used {
            let mean = outcome.x.iter().sum::<f64>() / outcome.x.len() as f64;
            let x0 = if self.penalty() == Penalty::Shrunk { mean } else { x0 };
            penalties.push(self.penalties(&[x0])[0]);
            outcome.x = used.spread(&outcome.x, x0);
        }
        linear::conclude(self.linear(), penalties, outcome, engine)
    }
}
