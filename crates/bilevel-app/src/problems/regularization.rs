//! A linear model with learned penalties.

use bilevel::network::Topic;
use bilevel::problem::{Device, Penalty, Precision, Regularization, RegularizationSettings};
use bilevel::study::Model;
use bilevel::{Network, Outcome, Status};
use serde_json::json;

use super::{Definition, Facts, Finding, Instance, Loaded, Loader, linear};
use crate::engine::Engine;
use crate::error::Result;
use crate::format::counted;
use crate::settings::{Problems, Setting, Settings};
use crate::study::{Kind, Rows, Tuning};

pub(super) const DEFINITION: Definition =
    Definition { name: "regularization", group: Problems::Linear, load };

fn load(loader: &mut Loader<'_>) -> Result<Loaded> {
    let given = loader.given;
    admit(given)?;
    let (shards, data, mut network) = linear::deal_and_keep(loader)?;
    let mut settings = RegularizationSettings::default();
    (settings.model, settings.penalty) = (linear::settings(loader), penalty(loader, &mut network)?);
    settings.x0 = *loader.chosen.x0.insert(given.x0());
    let (mut recipe, mut rows) = (loader.recipe(Kind::Linear(settings.clone()))?, Rows::of(shards));
    let (problem, tuning, network) = recipe.prepare(&settings, &mut rows, Some(&data), network)?;
    let is_shared = *loader.chosen.penalty.insert(problem.penalty()) == Penalty::Shared;
    linear::record(loader, problem.linear())?;
    // With skipped features, x may or may not have been given their entries when it is drawn.
    loader.facts.has_penalties =
        (is_shared || problem.linear().used_features().is_none()) && !given.is_plain();
    if given.is_plain() {
        let chosen = &mut loader.chosen;
        (chosen.scale, chosen.x0, chosen.precision) = (None, None, Some(Precision::F64));
        let joined = "‹penalty = none› holds no rows out, so those of ‹validation› train too";
        loader.notices.extend((!given.validation.is_empty()).then(|| joined.to_owned()));
    }
    tuning.iter().for_each(|tuning| record_tuning(tuning, &mut loader.facts));
    // Fewer rows may not show which loss is meant.
    settings.model.loss = loader.chosen.loss;
    recipe.kind = Kind::Linear(settings);
    linear::design(loader, recipe, (data, rows), problem.linear().schema(), &network)?;
    Ok((Box::new(problem), network))
}

fn admit(given: &Settings) -> Result<()> {
    let is_moot = |setting: &Setting| match setting.key {
        "device" => given.device() != Device::Cpu,
        key => matches!(key, "scale" | "x0" | "validation_rows"),
    };
    given.refuse("‹penalty = none›", |setting| given.is_plain() && is_moot(setting))?;
    let keeps_to_bounds = matches!(&given.solver()[..], "auto" | "newton" | "lbfgs");
    given.refuse("a solver other than auto, newton and lbfgs", |setting| {
        setting.key == "refit" && !keeps_to_bounds
    })
}

/// The run itself only fits the weights, so all that is told of the penalties is from the tuning.
fn record_tuning(Tuning { problem, outcome, splits, .. }: &Tuning, facts: &mut Facts) {
    let Outcome { status, method, certificate, last, .. } = outcome;
    let rows = problem.linear().rows();
    facts.summary["tuning"] = json!({
        "splits": splits, "status": status, "method": method, "certificate": certificate,
        "rounds": last.rounds, "iterations": last.iterations, "bytes_sent": last.bytes_sent,
        "validation_loss": last.validation_loss, "x_moved": last.x_moved,
        "train_rows": rows.train, "validation_rows": rows.validation,
    });
    let on = format!(
        "on {} with {}",
        counted(*splits, "split"),
        counted(rows.validation, "validation row")
    );
    facts.details.push(("penalties tuned", format!("{on}: {status}")));
    facts.warnings.extend(match status {
        Status::Converged | Status::Stalled => problem.doubts(outcome),
        _ => vec![
            "the budget was used up before the penalties were tuned; allow more ‹rounds›"
                .to_owned(),
        ],
    });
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
    fn as_model(&self) -> Option<&dyn Model> {
        Some(self)
    }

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
