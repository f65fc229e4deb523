//! A fitted model as people read it: its terms, and its effects in the columns' own units.

use itertools::Itertools;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::layout::{FIRST_TERM, LINES, Layout, SITE_INTERCEPTS, SITE_SLOPES};
use super::model::{AdditiveModel, OwnWeights};
use super::site::Site;
use super::variable::Variable;
use super::{Additive, cells};
use crate::problem::linear::scoring::Judged;
use crate::problem::response::couple;
use crate::problem::{Loss, ProblemError, Schema, SiteScore, check_length};
use crate::vector::dot;

/// The evenly spaced values at which a curve is given, beside its knots.
const GRID: u32 = 40;
/// Events count as separated once the loss is below this share of the empty model's.
const SEPARATED: f64 = 0.1;

/// What the solver knows of its answer.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Posterior {
    /// Minus the log evidence, and the loss, for each row.
    pub(crate) outer_loss: f64,
    pub(crate) loss: f64,
    pub(crate) misses: f64,
    pub(crate) dispersion: f64,
    /// That of the common weights, over the dispersion.
    pub(crate) covariance: Vec<Vec<f64>>,
    /// Those of the layout's groups.
    pub(crate) freedoms: Vec<f64>,
}

/// What [`Additive::results`] gives.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct AdditiveResults {
    /// The model, with the hosted sites' own weights.
    pub model: AdditiveModel,
    /// Each group of weights that has a penalty.
    pub terms: Vec<Term>,
    /// Each column's effect at some of its values, against that in the average row.
    pub effects: Vec<Effect>,
    /// How the model does on each hosted agent's own test rows.
    pub site_scores: Vec<SiteScore>,
    /// The variance of a row over that which the loss assumes.
    pub dispersion: Option<f64>,
    /// Whether the columns all but determine the class or the order of events in the training rows.
    pub is_separated: bool,
}

/// A group of weights under one penalty.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Term {
    /// A column, two with a colon between them, or else its kind in brackets.
    pub term: String,
    /// `lines`, `curve`, `categories`, `product`, `site intercepts` or `site slopes`.
    pub kind: &'static str,
    /// The summed loss gains half of this times the squared weights.
    pub penalty: f64,
    /// How many of its weights the rows have determined.
    pub degrees_of_freedom: Option<f64>,
}

/// What one value of a column adds to a row's output, on the scale of the loss's link.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the names say it all")]
pub struct Effect {
    pub column: String,
    /// `None` for a category.
    pub value: Option<f64>,
    /// `(missing)` stands for a missing value.
    pub category: Option<String>,
    /// Under softmax, the class whose log-odds against the mean class this is of.
    pub class: Option<String>,
    pub effect: f64,
    /// That of the posterior, given the penalties.
    pub standard_error: Option<f64>,
}

impl Effect {
    /// It holds the effect with a posterior probability of 95%.
    pub fn band(&self) -> Option<[f64; 2]> {
        self.standard_error.map(|error| [-1.96, 1.96].map(|side| self.effect + side * error))
    }
}

/// Each class, or else the one output, with its weight on each output.
fn contrasts(schema: &Schema) -> Vec<(Option<String>, Vec<f64>)> {
    let outputs = schema.free_outputs();
    if schema.outputs() == outputs {
        return vec![(None, vec![1.0])];
    }
    let weight = |class: usize, output: usize| {
        let mut odds = Vec::from_iter((0..outputs).map(|at| f64::from(at == output)));
        couple(&mut odds);
        class.checked_sub(1).map_or(0.0, |at| odds[at])
            - odds.iter().sum::<f64>() / (outputs + 1) as f64
    };
    let of_class = |(at, &class)| {
        (Some(schema.label(class)), (0..outputs).map(|output| weight(at, output)).collect())
    };
    schema.classes.iter().enumerate().map(of_class).collect()
}

impl Additive {
    /// For the x and y of the latest [`Outcome`](crate::Outcome). It needs no other process.
    pub fn results(&self, x: &[f64], y: &[f64]) -> Result<AdditiveResults, ProblemError> {
        check_length(self.first_agent, "x", x.len(), self.start.x.len())?;
        check_length(self.first_agent, "y", y.len(), self.start.y.len())?;
        let layout = self.layout(x);
        check_length(self.first_agent, "y", y.len(), y.len().max(layout.order()))?;
        let common = self.common(&layout, x, y);
        let of_site = |(index, site): (usize, &Site)| {
            let (weights, shard) = (site.own_weights(common), &site.shard);
            let held_out = [Judged::default(), site.judge(common, &weights)];
            let score = SiteScore::new(
                self.first_agent + index,
                shard.site.clone(),
                shard.train.len(),
                held_out,
                &self.schema,
            );
            (OwnWeights { site: shard.site.clone().unwrap_or_default(), weights }, score)
        };
        let (mut sites, site_scores): (Vec<_>, _) =
            self.sites.par_iter().enumerate().map(of_site).unzip();
        sites.retain(|own| !own.weights.is_empty());
        let (schema, basis) = (self.schema.clone(), layout.basis.clone());
        let model = AdditiveModel { schema, basis, weights: common.y.to_vec(), sites };
        let posterior =
            self.posterior.as_ref().filter(|own| own.covariance.len() == layout.order());
        let has_dispersion = self.schema.loss.has_dispersion();
        Ok(AdditiveResults {
            terms: self.terms(&layout, x, posterior),
            effects: model.effects(posterior),
            site_scores,
            dispersion: posterior.filter(|_| has_dispersion).map(|own| own.dispersion),
            is_separated: posterior.is_some_and(|own| match self.schema.loss {
                Loss::Cox => own.loss < SEPARATED * self.empty_loss,
                loss => loss.has_classes() && own.misses == 0.0,
            }),
            model,
        })
    }

    fn terms(&self, layout: &Layout, x: &[f64], posterior: Option<&Posterior>) -> Vec<Term> {
        let (names, variables) = (cells::columns(&self.schema), &layout.basis.variables);
        let term = |(index, entry): (usize, usize)| {
            let (term, kind) = match entry {
                SITE_INTERCEPTS => (None, "site intercepts"),
                SITE_SLOPES => (None, "site slopes"),
                LINES => (None, "lines"),
                _ => match variables.get(entry - FIRST_TERM) {
                    Some(own) => (
                        Some(names[entry - FIRST_TERM].0.clone()),
                        if own.curve.is_some() { "curve" } else { "categories" },
                    ),
                    None => {
                        let pair = self.products.candidates[entry - FIRST_TERM - variables.len()];
                        (Some(pair.iter().map(|&at| &names[at].0).join(":")), "product")
                    }
                },
            };
            let degrees_of_freedom =
                posterior.and_then(|own| own.freedoms.get(index)).map(|own| own.max(0.0));
            Term {
                term: term.unwrap_or(format!("({kind})")),
                kind,
                penalty: x[entry].exp(),
                degrees_of_freedom,
            }
        };
        layout.groups().map(|group| group.entry).enumerate().map(term).collect()
    }
}

/// The cells at which a variable's effect is given.
fn cells_of(variable: &Variable, categories: usize) -> Vec<f64> {
    let mut values = variable.knots.iter().map(|knot| knot[0]).collect_vec();
    if let (&[first, .., last], Some(_)) = (&values[..], variable.curve) {
        values.extend((1..GRID).map(|at| first + (last - first) * f64::from(at) / f64::from(GRID)));
    } else if categories > 0 {
        values = (0..categories).map(|at| at as f64).collect();
    }
    let values = values.into_iter().sorted_by(f64::total_cmp).dedup();
    values.chain((variable.gaps > 0.0).then_some(f64::NAN)).collect()
}

impl AdditiveModel {
    fn effects(&self, posterior: Option<&Posterior>) -> Vec<Effect> {
        let (basis, contrasts, mut effects) = (&self.basis, contrasts(&self.schema), Vec::new());
        let inputs = basis.inputs();
        for (index, (column, categories)) in cells::columns(&self.schema).into_iter().enumerate() {
            for cell in cells_of(&basis.variables[index], categories.len()) {
                let row = basis.row_of(index, cell);
                for (class, contrast) in &contrasts {
                    let spread = contrast.iter().enumerate().cartesian_product(&row);
                    let spread = spread
                        .map(|((output, share), (at, value))| (output * inputs + at, share * value))
                        .collect_vec();
                    let along = |vector: &[f64]| {
                        spread.iter().map(|&(at, value)| value * vector[at]).sum::<f64>()
                    };
                    let error = |own: &Posterior| {
                        let variance: f64 = spread
                            .iter()
                            .map(|&(at, value)| value * along(&own.covariance[at]))
                            .sum();
                        (own.dispersion * variance.max(0.0)).sqrt()
                    };
                    let category = if cell.is_nan() {
                        Some("(missing)".to_owned())
                    } else {
                        categories.get(cell as usize).cloned()
                    };
                    let (column, class, value) =
                        (column.clone(), class.clone(), category.is_none().then_some(cell));
                    effects.push(Effect {
                        column,
                        value,
                        category,
                        class,
                        effect: along(&self.weights),
                        standard_error: posterior.map(error),
                    });
                }
            }
        }
        effects
    }

    /// Each site with what it adds to the output of the average row, as `(intercept)`, and to the slope of each
    /// column for one of its units.
    pub fn site_effects(&self) -> Vec<(&str, Effect)> {
        let (contrasts, outputs) = (contrasts(&self.schema), self.schema.free_outputs());
        let mut lines =
            Vec::from_iter(self.basis.has_intercept.then(|| ("(intercept)".to_owned(), None, 1.0)));
        for (variable, (name, categories)) in
            self.basis.variables.iter().zip(cells::columns(&self.schema))
        {
            lines.extend(
                variable
                    .line
                    .map(|line| (name.clone(), categories.last().cloned(), line.deviation)),
            );
            lines.extend((variable.gaps > 0.0).then(|| (name, Some("(missing)".to_owned()), 1.0)));
        }
        let mut effects = Vec::new();
        for OwnWeights { site, weights } in &self.sites {
            let width = weights.len() / outputs;
            for ((at, line), (class, contrast)) in
                lines.iter().take(width).enumerate().cartesian_product(&contrasts)
            {
                let ((column, category, unit), own) =
                    (line.clone(), weights[at..].iter().step_by(width).copied().collect_vec());
                let effect = dot(&own[..outputs], contrast) / unit;
                effects.push((
                    &site[..],
                    Effect {
                        column,
                        value: None,
                        category,
                        class: class.clone(),
                        effect,
                        standard_error: None,
                    },
                ));
            }
        }
        effects
    }
}
