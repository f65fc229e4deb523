//! What follows a run on the users' rows: its effects, its scores on test rows and in folds, and each site's
//! model by itself.

mod recipe;
mod tuning;

use bilevel::data::{DataSettings, Folds};
use bilevel::problem::{Loss, ProblemError, Schema};
use bilevel::study::{Case, Effects, Gain, Model, Performance, References};
use bilevel::{Network, Outcome, Status};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

pub(crate) use recipe::{Kind, Recipe, Rows};
pub(crate) use tuning::{Tuning, feature_names};

use crate::engine::Engine;
use crate::error::{Error, Result};

/// What a study needs of a run's set-up.
pub(crate) struct Design {
    pub(crate) recipe: Recipe,
    /// What deals the rows of any folds.
    pub(crate) data: Option<DataSettings>,
    /// Those that the run's own model was fitted to, if each site is to fit one alone.
    pub(crate) rows: Option<Rows>,
    /// The name of each hosted agent, if they are sites.
    pub(crate) sites: Vec<Option<String>>,
    /// The fewest held-out rows whose scores may be sent together, under a policy.
    pub(crate) least: Option<usize>,
    pub(crate) references: References,
    /// Whether only what is printed is wanted.
    pub(crate) is_brief: bool,
}

pub(crate) struct Study {
    pub(crate) schema: Schema,
    pub(crate) effects: Option<Effects>,
    /// That of any folds comes first.
    pub(crate) assessments: Vec<Assessment>,
    pub(crate) warnings: Vec<String>,
}

/// How the model does on the test rows, or its like in all folds.
pub(crate) struct Assessment {
    pub(crate) folds: Option<Folds>,
    pub(crate) overall: Performance,
    /// Those that this process speaks for.
    pub(crate) sites: Vec<AtSite>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct AtSite {
    pub(crate) name: String,
    pub(crate) performance: Performance,
    /// Unless it was not tried, the gains over the site's own model, or why there is none.
    pub(crate) gains: Option<Result<Vec<Gain>, String>>,
}

/// What the joint model, and each site's own if that is tried, make of one agent's held-out rows.
#[derive(Clone, Default)]
struct Predicted {
    joint: Vec<Case>,
    alone: Option<Result<Vec<Case>, String>>,
}

impl Study {
    /// With it comes whatever has cut it short. All processes must make this call together.
    pub(crate) fn conduct(
        design: &Design,
        model: &dyn Model,
        outcome: &Outcome,
        network: Network,
        engine: &dyn Engine,
    ) -> (Self, Option<Error>) {
        let (effects, assessments, warnings) = Default::default();
        let mut study = Self { schema: model.schema().clone(), effects, assessments, warnings };
        let failure = study.fill(design, model, outcome, network, engine).err();
        // A site's own fits end by themselves at a signal, and leave a gap.
        let mut sites = study.assessments.iter().flat_map(|own| &own.sites);
        let was_cut_short =
            design.recipe.is_stopped() && sites.any(|site| matches!(site.gains, Some(Err(_))));
        let failure = failure.or(was_cut_short.then_some(Error::Interrupted));
        (study, failure)
    }

    fn fill(
        &mut self,
        design: &Design,
        model: &dyn Model,
        outcome: &Outcome,
        mut network: Network,
        engine: &dyn Engine,
    ) -> Result<()> {
        // Under the Poisson loss the effects may warn of the dispersion.
        let are_wanted = !design.is_brief || self.schema.loss == Loss::Poisson;
        if (is_of_tables(&self.schema) && are_wanted) || design.recipe.is_plain() {
            // Under any other method, sums of Hessians would be a new thing for a site to send.
            let is_solved = outcome.status == Status::Converged && outcome.method == Some("newton");
            self.effects = model.effects(
                [&outcome.x, &outcome.y],
                is_solved,
                &design.references,
                &mut network,
            )?;
        }
        let has_stopped = matches!(outcome.status, Status::Converged | Status::Stalled);
        let of_sites = design.rows.as_ref().filter(|_| has_stopped);
        let tested = predict(&design.recipe, (model, outcome), of_sites);
        self.assess(design, None, tested, &mut network, engine)?;

        let Some((mut data, folds)) = design.data.clone().zip(design.recipe.settings.folds) else {
            return Ok(());
        };
        let (count, mut unsolved) = (folds.count(network.graph().agents()), 0);
        let mut all = vec![Predicted::default(); network.hosted().len()];
        for fold in 0..count {
            data.splits.held_out = Some(fold);
            let mut rows = Rows::of(data.deal(design.recipe.settings.seed(), &mut network)?);
            let (fitted, outcome, freed) = design.recipe.fit(&mut rows, Some(&data), network)?;
            (network, unsolved) =
                (freed, unsolved + usize::from(outcome.status != Status::Converged));
            let tries_alone = of_sites.is_some() && folds != Folds::Sites;
            let predicted =
                predict(&design.recipe, (&*fitted, &outcome), tries_alone.then_some(&rows));
            all.iter_mut().zip(predicted).for_each(|(all, more)| all.add(more, fold as u32));
        }
        self.warnings.extend((unsolved > 0).then(|| {
            format!("in {unsolved} of {count} folds the fit has not converged; its last model was scored")
        }));
        self.assess(design, Some(folds), all, &mut network, engine)
    }

    fn assess(
        &mut self,
        design: &Design,
        folds: Option<Folds>,
        predicted: Vec<Predicted>,
        network: &mut Network,
        engine: &dyn Engine,
    ) -> Result<()> {
        let (each, alone): (Vec<_>, Vec<_>) =
            predicted.into_iter().map(|own| (own.joint, own.alone)).unzip();
        let (schema, count) =
            (&self.schema, folds.map_or(1, |folds| folds.count(network.graph().agents())));
        // Several processes might not all want the same.
        let wants_curves = !design.is_brief || engine.processes() > 1;
        let Some(overall) =
            Performance::of_all(&each, schema, count as u32, design.least, wants_curves, network)?
        else {
            return Ok(());
        };
        let sites =
            (&design.sites, each, alone).into_par_iter().filter_map(|(name, mut joint, alone)| {
                joint.retain(|case| !case.is_foreign || folds == Some(Folds::Sites));
                AtSite::new(name.clone()?, Predicted { joint, alone }, schema, design).transpose()
            });
        let sites = engine.collect(sites.collect::<Result<_>>()?)?;
        self.assessments.insert(0, Assessment { folds, overall, sites });
        Ok(())
    }

    /// Whether a failure is one of the model itself, which then has no results.
    pub(crate) fn is_void_after(failure: &Error) -> bool {
        matches!(failure, Error::Library(bilevel::Error::Problem(ProblemError::Separated { .. })))
    }
}

/// Whether rows have named columns, and not just sparse features.
pub(crate) fn is_of_tables(schema: &Schema) -> bool {
    schema.table.as_ref().is_some_and(|table| table.label().is_some())
}

/// Given the rows that the model was fitted to, each agent fits one alone too.
fn predict(
    recipe: &Recipe,
    (model, outcome): (&dyn Model, &Outcome),
    rows: Option<&Rows>,
) -> Vec<Predicted> {
    let of_agent = |(index, joint): (usize, Vec<Case>)| {
        let rows = rows.filter(|_| joint.iter().any(|case| !case.is_foreign));
        let alone = rows
            .map(|rows| recipe.predict_alone(rows.alone(index)).map_err(|cause| cause.to_string()));
        Predicted { joint, alone }
    };
    model
        .cases(&outcome.x, &outcome.y)
        .into_par_iter()
        .enumerate()
        .with_max_len(1)
        .map(of_agent)
        .collect()
}

impl AtSite {
    /// `None` if it has no held-out rows.
    fn new(
        name: String,
        Predicted { joint, alone }: Predicted,
        schema: &Schema,
        design: &Design,
    ) -> Result<Option<Self>> {
        let gains =
            |alone: Vec<Case>| Gain::of(&joint, &alone, schema).map_err(|cause| cause.to_string());
        let gains = alone.map(|alone| alone.and_then(gains));
        let performance = match design.is_brief {
            true => Performance::counted(&joint, schema),
            false => Performance::of_site(&joint, schema)?,
        };
        Ok(performance.map(|performance| Self { name, performance, gains }))
    }
}

impl Predicted {
    fn add(&mut self, more: Self, fold: u32) {
        let in_fold = |mut case: Case| {
            case.fold = fold;
            case
        };
        self.joint.extend(more.joint.into_iter().map(in_fold));
        self.alone = match (self.alone.take(), more.alone) {
            (all, None) | (all @ Some(Err(_)), _) => all,
            (_, failed @ Some(Err(_))) => failed,
            (all, Some(Ok(more))) => {
                let earlier = all.into_iter().flatten().flatten();
                Some(Ok(earlier.chain(more.into_iter().map(in_fold)).collect()))
            }
        };
    }
}
