//! Learning a linear model together with its penalties:
//!
//! ```text
//! l = training loss + (k/2) sum_j exp(x_j) |y[:, j]|^2        f = validation loss
//! ```
//!
//! k is 2 / (classes * features) under the softmax loss, and 1 otherwise. Under
//! [`Penalty::Shrunk`], f also has a prior on x.

use rayon::prelude::*;

use super::linear::{Linear, SPAN, Weighting};
use super::ridge::{self, Prior, Ridge, Tables};
use super::{
    Hints, LinearSettings, Point, Precision, Problem, ProblemError, Query, Sample, Scale, Schema,
    Scores, Terms, UsedFeatures, Wanted,
};
use crate::data::Shard;
use crate::kernel::CommonQuery;
use crate::limits::{self, MAX_NEWTON_PARAMETERS};
use crate::loss::{Labels, Loss};
use crate::setting::{Finite, named_choices};
use crate::study::{Case, Effects, Model, References};
use crate::vector::{largest, widely};
use crate::{Network, Result, Stack};

named_choices! {
    /// How many penalties are learned.
    Penalty, "penalty" {
        /// One for each feature.
        PerFeature = "per-feature",
        /// One for all features.
        Shared = "shared",
        /// One for each feature, drawn toward a shared one as far as the validation rows leave doubt.
        Shrunk = "shrunk",
        /// None at all: the plain model, on all rows and in `f64`. Features that others determine get no weight.
        None = "none",
    }
}

/// The settings of [`Regularization`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct RegularizationSettings {
    /// The model and its loss.
    pub model: LinearSettings,
    /// By default per feature, given 1,000 validation rows and 10 for each feature. With fewer,
    /// that many penalties overfit the validation rows.
    pub penalty: Option<Penalty>,
    /// Where every x_j starts.
    pub x0: Finite,
    /// Whether the validation rows train too, for an x that is [held](Regularization::hold_x).
    #[doc(hidden)]
    pub all_rows_train: bool,
}

impl Default for RegularizationSettings {
    fn default() -> Self {
        Self {
            model: LinearSettings::default(),
            penalty: None,
            x0: Finite(0.0),
            all_rows_train: false,
        }
    }
}

/// A linear model y and the logarithms x of its penalties, learned from the agents' rows.
///
/// ```
/// use bilevel::data::DataSettings;
/// use bilevel::problem::{Penalty, Regularization, RegularizationSettings};
/// use bilevel::{Graph, Network, Run, Topology};
///
/// let mut network = Network::local(Graph::from_topology(&Topology::Ring, 3, 0)?);
/// let digits = DataSettings::default().deal(0, &mut network)?;
/// let mut settings = RegularizationSettings::default();
/// settings.penalty = Some(Penalty::PerFeature);
/// let mut problem = Regularization::new(digits, &settings, &mut network)?;
/// let (solver, run_settings) = Default::default();
/// let outcome = Run::new(&mut problem, network, &solver, &run_settings)?.advance_to(100)?;
/// assert_eq!(problem.penalties(&outcome.x).len(), 64);
/// # Ok::<(), bilevel::Error>(())
/// ```
pub struct Regularization {
    linear: Linear,
    ridge: Ridge,
    penalty: Penalty,
    x0: f64,
    held_x: Option<Vec<f64>>,
    /// The least and the greatest of the features' typical curvatures.
    curvature_range: [f64; 2],
    /// Those of each hosted agent.
    strengths: Vec<Strengths>,
}

/// k exp(x_j) for each feature, which is worked out again only once x has moved.
#[derive(Clone)]
struct Strengths {
    x: Vec<f64>,
    values: Vec<f64>,
}

impl Strengths {
    fn at(&mut self, k: f64, x: &[f64]) -> &[f64] {
        if self.x != x {
            x.clone_into(&mut self.x);
            fill_strengths(k, x, &mut self.values);
        }
        &self.values
    }
}

impl Regularization {
    /// Takes one shard for each hosted agent. The agents agree on features, classes and scaling
    /// over the graph's edges, so all processes must make this call together.
    pub fn new(
        mut shards: Vec<Shard>,
        settings: &RegularizationSettings,
        network: &mut Network,
    ) -> Result<Self> {
        let is_plain = settings.penalty == Some(Penalty::None);
        let mut model = settings.model.clone();
        if is_plain {
            (model.scale, model.precision) =
                (Some(if model.intercept { Scale::Standard } else { Scale::Rms }), Precision::F64);
        }
        let mut linear = match is_plain || settings.all_rows_train {
            true => Linear::on_all_rows(&mut shards, &model, network)?,
            false => Linear::new(&mut shards, &model, Weighting::Equal, network)?,
        };
        if is_plain {
            let weights = linear.schema.free_outputs() * linear.schema.inputs();
            limits::check("weights without a penalty", weights, MAX_NEWTON_PARAMETERS)?;
        }
        let features = linear.schema.features;
        let plentiful = linear.judged_rows() >= (10 * all_features(&linear)).max(1_000);
        let default = if plentiful { Penalty::PerFeature } else { Penalty::Shared };
        let strengths =
            vec![Strengths { x: Vec::new(), values: vec![0.0; features] }; network.hosted().len()];
        let penalty = settings.penalty.unwrap_or(default);
        let prior = match penalty {
            Penalty::Shrunk => Prior::new(&linear.schema, linear.judged_rows()),
            _ => Prior::default(),
        };
        let curvatures = &linear.typical_curvatures;
        let curvature_range =
            [curvatures.iter().copied().fold(f64::INFINITY, f64::min), largest(curvatures)];
        let (k, tables) = (if is_plain { 0.0 } else { k(&linear) }, Tables::new(&shards, &linear));
        let ridge = Ridge::new(&mut linear, k, prior, tables);
        Ok(Self {
            linear,
            ridge,
            penalty,
            x0: settings.x0.get(),
            held_x: is_plain.then(|| vec![0.0]),
            curvature_range,
            strengths,
        })
    }

    /// The agents' rows and their model.
    pub fn linear(&self) -> &Linear {
        &self.linear
    }

    /// The penalty k exp(x_j) of each feature, under an [`Outcome`](crate::Outcome)'s x.
    pub fn penalties(&self, x: &[f64]) -> Vec<f64> {
        let mut strengths = vec![0.0; self.linear.schema().features];
        fill_strengths(self.ridge.k, x, &mut strengths);
        strengths
    }

    /// How many entries of an [`Outcome`](crate::Outcome)'s x are on a lower and on an upper bound.
    pub fn entries_on_bounds(&self, x: &[f64]) -> [usize; 2] {
        // Under a prior, only the mean of x has bounds.
        let mean = x.iter().sum::<f64>() / x.len() as f64;
        let x = if self.penalty == Penalty::Shrunk { &vec![mean; x.len()] } else { x };
        let entries =
            || x.iter().take(self.x_length()).enumerate().filter(|_| self.held_x.is_none());
        let is_on = |side: usize, (entry, x): (usize, &f64)| {
            let usual = self.bounds(0, entry);
            [usual, ridge::widened(usual)].iter().any(|bounds| (x - bounds[side]).abs() < 1e-9)
        };
        [0, 1].map(|side| entries().filter(|&entry| is_on(side, entry)).count())
    }

    /// Starts x here, and bounds it to stay, so that the default solver only fits y. That refits a
    /// tuned model on more rows.
    pub fn hold_x(&mut self, x: Vec<f64>) -> Result<(), ProblemError> {
        super::check_length(0, "x", x.len(), self.x_length())?;
        self.held_x = Some(x);
        Ok(())
    }

    /// The terms of the data in a sum over [sparse rows](Ridge::is_sparse). Returns their number.
    pub(crate) fn sum_at(&mut self, query: &CommonQuery<'_>, rows: &mut [Vec<f64>]) -> u64 {
        self.linear.kernel.sum_at(query, rows)
    }

    /// Leaves gx, gy and gv on a card if it can, and then returns the rows that it has read.
    pub(crate) fn directions_on_card(
        &mut self,
        at: [&Stack; 3],
        g: [&mut Stack; 3],
        sample: Sample,
    ) -> Option<Result<u64, ProblemError>> {
        let k = Some(self.ridge.k).filter(|_| self.penalty != Penalty::Shrunk)?;
        let rows = self.linear.kernel.directions(at, g, k, sample)?;
        Some(rows.map_err(|cause| ProblemError::Failed(cause.into())))
    }

    fn x_length(&self) -> usize {
        if matches!(self.penalty, Penalty::Shared | Penalty::None) {
            1
        } else {
            self.linear.schema().features
        }
    }

    /// The kind of penalty, as given or as chosen.
    pub fn penalty(&self) -> Penalty {
        self.penalty
    }
}

impl Problem for Regularization {
    fn start(&self) -> Vec<Point> {
        let x = self.held_x.clone().unwrap_or_else(|| vec![self.x0; self.x_length()]);
        let point = Point { x, y: self.linear.start.clone() };
        vec![point; self.strengths.len()]
    }

    fn evaluate(&mut self, query: &Query<'_>, terms: &mut [Terms]) -> Result<(), ProblemError> {
        let has_prior = self.penalty == Penalty::Shrunk && !query.wanted.is_scoring;
        let (prior, mut query) = (self.ridge.prior, *query);
        query.wanted.outer_loss |= query.wanted.outer_gradient_x && prior.depends_on_loss();
        let query = &query;
        self.linear.evaluate(query, terms)?;
        let (linear, schema, k) = (&self.linear, &self.linear.schema, self.ridge.k);
        let agents = self.strengths.par_iter_mut().zip(terms).enumerate();
        agents.with_min_len(crate::stack::rows_per_task(schema.parameters())).for_each(
            |(index, (strengths, terms))| {
                let strengths = strengths.at(k, query.x.row(index));
                linear.add_penalty(strengths, query, index, terms);
                if query.wanted.mixed_product {
                    let [y, v] = [query.y, query.v].map(|stack| stack.row(index));
                    write_mixed_product(schema, strengths, [y, v], terms);
                }
                if has_prior {
                    add_prior(prior, query.x.row(index), query.wanted, terms);
                }
            },
        );
        Ok(())
    }

    fn hints(&self) -> Hints {
        self.linear.hints
    }

    /// Penalties range from far below the data's own curvature to far above it.
    fn bounds(&self, _: usize, entry: usize) -> [f64; 2] {
        if let Some(x) = &self.held_x {
            return [x[entry]; 2];
        }
        let [least, most] = match self.penalty {
            Penalty::PerFeature => [self.linear.typical_curvatures[entry]; 2],
            _ => self.curvature_range,
        };
        [least / SPAN, most * SPAN].map(|strength| (strength / k(&self.linear)).ln())
    }

    fn jacobian_residual(
        &mut self,
        query: &Query<'_>,
        terms: &mut [Terms],
    ) -> Option<Result<(), ProblemError>> {
        let data_terms = self.linear.evaluate(query, terms);
        let schema = &self.linear.schema;
        for (index, (strengths, terms)) in self.strengths.iter_mut().zip(terms).enumerate() {
            let (x, y, residual) =
                (query.x.row(index), query.y.row(index), &mut terms.hessian_product);
            let strengths = strengths.at(self.ridge.k, x);
            schema.add_ridge(strengths, query.v.row(index), residual);
            // Column j of J^T is k exp(x_j) y[:, j]; a shared penalty has their sum.
            for (feature, strength) in strengths.iter().enumerate() {
                let column = &mut residual[feature.min(x.len() - 1) * y.len()..];
                for at in (feature..y.len()).step_by(schema.inputs()) {
                    column[at] -= strength * y[at];
                }
            }
        }
        Some(data_terms)
    }

    fn fingerprint(&self, index: usize) -> u64 {
        self.linear.fingerprints[index]
    }

    fn ridge(&self) -> Option<&Ridge> {
        Some(&self.ridge)
    }

    fn regularization(&mut self) -> Option<&mut Self> {
        Some(self)
    }

    fn score_at_end(
        &mut self,
        [_, y]: [&[f64]; 2],
        scores: &mut Scores,
        network: &mut Network,
    ) -> Result<()> {
        self.linear.score_at_end(y, scores, network)
    }

    fn score(&mut self, _: &Stack, y: &Stack, network: &mut Network) -> Result<Scores> {
        self.linear.score(y, network)
    }
}

impl Model for Regularization {
    fn schema(&self) -> &Schema {
        &self.linear.schema
    }

    fn cases(&self, _: &[f64], y: &[f64]) -> Vec<Vec<Case>> {
        self.linear.cases(y)
    }

    fn effects(
        &self,
        point: [&[f64]; 2],
        is_solved: bool,
        references: &References,
        network: &mut Network,
    ) -> Result<Option<Effects>> {
        let Self { linear, ridge, .. } = self;
        // Under the Poisson loss a row counts for its exposure.
        let rows = if linear.schema.loss == Loss::Poisson {
            linear.rows().train as f64
        } else {
            linear.weights[0]
        };
        let effects = |tables| {
            ridge.effects(
                tables,
                point,
                (is_solved, references),
                [rows, linear.weights[0]],
                network,
            )
        };
        ridge.tables.as_ref().filter(|_| linear.used_features().is_none()).map(effects).transpose()
    }
}

/// With those that were skipped, so that skipping them leaves the problem as it is.
fn all_features(linear: &Linear) -> usize {
    linear.used_features().map_or(linear.schema.features, UsedFeatures::all)
}

fn k(linear: &Linear) -> f64 {
    match linear.schema.loss.labels() {
        Labels::Classes => 2.0 / (linear.schema.outputs() * all_features(linear)) as f64,
        Labels::TwoClasses | Labels::Amounts => 1.0,
    }
}

fn fill_strengths(k: f64, x: &[f64], strengths: &mut [f64]) {
    match x {
        [shared] => strengths.fill(k * shared.exp()),
        _ => strengths.iter_mut().zip(x).for_each(|(strength, x)| *strength = k * x.exp()),
    }
}

fn add_prior(prior: Prior, x: &[f64], wanted: Wanted, terms: &mut Terms) {
    let (objective, factor) = prior.objective(x, terms.outer_loss);
    if wanted.outer_gradient_x {
        prior.add_gradient(x, terms.outer_loss, &mut terms.outer_gradient_x);
    }
    if wanted.outer_gradient_y {
        terms.outer_gradient_y.iter_mut().for_each(|entry| *entry *= factor);
    }
    if wanted.outer_loss {
        terms.outer_loss = objective;
    }
}

fn write_mixed_product(schema: &Schema, strengths: &[f64], [y, v]: [&[f64]; 2], terms: &mut Terms) {
    // (J v)_j = k exp(x_j) y[:, j] . v[:, j]
    if let [shared] = &mut terms.mixed_product[..] {
        *shared = schema.ridge_product(strengths, y, v);
        return;
    }
    terms.mixed_product.fill(0.0);
    for (y, v) in y.chunks(schema.inputs()).zip(v.chunks(schema.inputs())) {
        let entries = itertools::izip!(&mut terms.mixed_product, strengths, y, v);
        widely(
            #[inline(always)]
            || entries.for_each(|(sum, strength, y, v)| *sum += strength * y * v),
        );
    }
}
