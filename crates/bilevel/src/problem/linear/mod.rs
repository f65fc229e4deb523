//! What the problems on a linear model share: its schema, its data terms and its scoring.

mod admission;
mod agreement;
mod empty;
mod far;
mod magnitudes;
mod model;
pub(super) mod outcomes;
mod predictions;
mod ranking;
mod scaling;
pub(super) mod scoring;
mod used;

use admission::check_memory;
pub(super) use admission::{admit, count_rows};
pub(super) use empty::class_counts;
pub(super) use magnitudes::check_size;
pub use model::LinearModel;
pub(super) use predictions::{Predict, Reading};
pub use predictions::{PredictionStream, Predictions};
pub(super) use ranking::Ranking;
use scoring::HeldOut;
pub(super) use scoring::Rows;
pub use scoring::SiteScore;
pub use used::{UnusedFeatures, UsedFeatures};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{Hints, Loss, Precision, ProblemError, Query, Scaling, Schema, Scores, Terms};
use crate::data::{DataError, Shard, target_moments};
use crate::kernel::{self, Adapter, Device, Encoder, Inputs, Kernel};
use crate::limits::{self, MAX_PARAMETERS};
use crate::loss::Labels;
use crate::moments::Moments;
use crate::parallel::try_map;
use crate::setting::named_choices;
use crate::study::Case;
use crate::{Network, Result, Stack};
pub(super) use kernel::Weighting;

/// How far a penalty or the odds of a row's weight may go either way from a middling value. Beyond,
/// the loss is flat, and a solver that went there would not find its way back.
pub(super) const SPAN: f64 = 1e4;

named_choices! {
    /// How features are scaled before learning.
    Scale, "scale" {
        /// To mean 0 and standard deviation 1 over the training rows of all agents.
        Standard = "standard",
        /// To a root mean square of 1. Zero stays zero, as a model without an intercept needs.
        Rms = "rms",
        /// Not at all.
        None = "none",
    }
}

/// The settings of a linear model.
///
/// ```
/// use bilevel::problem::{Device, Loss, RegularizationSettings};
///
/// let mut settings = RegularizationSettings::default();
/// (settings.model.loss, settings.model.device) = (Some(Loss::Squared), Device::Gpu);
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct LinearSettings {
    /// By default logistic for two distinct targets, softmax for text or up to 20 integers, and
    /// else squared.
    pub loss: Option<Loss>,
    /// By default standard for tables (rms without an intercept), and none for images, sparse and
    /// synthetic rows.
    pub scale: Option<Scale>,
    /// Whether each output has an intercept, which is never penalized. On by default.
    pub intercept: bool,
    /// `f32` by default.
    pub precision: Precision,
    /// The processor by default.
    pub device: Device,
    /// By default they are kept. Skipping them changes the meaning of x and y: see [`UsedFeatures`].
    pub unused_features: UnusedFeatures,
    /// Whether no checkpoint will be saved, so that the rows need no [fingerprint](super::Problem::fingerprint).
    #[doc(hidden)]
    pub is_unsaved: bool,
}

impl Default for LinearSettings {
    fn default() -> Self {
        Self {
            loss: None,
            scale: None,
            intercept: true,
            precision: Precision::F32,
            device: Device::Cpu,
            unused_features: UnusedFeatures::Keep,
            is_unsaved: false,
        }
    }
}

/// The number of rows in each role, over all agents.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RowCounts {
    /// Rows of the inner loss.
    pub train: usize,
    /// Rows of the outer loss.
    pub validation: usize,
    /// Rows for scoring.
    pub test: usize,
    /// Test rows whose label no other row has. They count as wrong.
    pub test_of_unknown_class: usize,
}

/// What [`Regularization`](super::Regularization) and [`Cleaning`](super::Cleaning) share: the
/// agents' rows under a linear model.
pub struct Linear {
    pub(super) schema: Schema,
    used: Option<UsedFeatures>,
    rows: RowCounts,
    /// What all training rows count for, and all validation rows.
    pub(super) weights: [f64; 2],
    scale: Scale,
    pub(super) hints: Hints,
    /// Where y starts.
    pub(super) start: Vec<f64>,
    pub(super) kernel: Box<dyn Kernel>,
    /// Whether the kernel keeps all rows sparse, and so offers sums at a common point.
    pub(super) is_sparse: bool,
    /// A row's curvature before any learning.
    pub(super) starting_curvature: f64,
    /// For each feature, the size of H's diagonal before any learning, if it were not rare.
    pub(super) typical_curvatures: Vec<f64>,
    /// Each feature's mean over all training rows, as the model sees it.
    pub(super) means: Vec<f64>,
    variances: Vec<f64>,
    /// For each feature, the share of those rows in which it is not zero.
    pub(super) densities: Vec<f64>,
    pub(super) empty: empty::Empty,
    /// For each hosted agent, each feature's mean square over its training rows.
    mean_squares: Vec<Vec<f64>>,
    /// Those of the hosted agents' rows.
    pub(super) fingerprints: Vec<u64>,
    first_agent: usize,
    held_out: Vec<HeldOut>,
    pub(super) ranking: Ranking,
}

impl Linear {
    pub(super) fn new(
        shards: &mut [Shard],
        settings: &LinearSettings,
        weighting: Weighting,
        network: &mut Network,
    ) -> Result<Self> {
        let hosted = network.hosted();
        let mut schema = Schema::agree(shards, settings.loss, settings.intercept, network)?;
        admit(shards, &schema, settings.device, weighting)?;
        let fingerprints = shards
            .par_iter()
            .map(|shard| if settings.is_unsaved { 0 } else { shard.fingerprint() })
            .collect();
        let used = match settings.unused_features {
            UnusedFeatures::Keep => None,
            UnusedFeatures::Skip => UsedFeatures::agree(shards, &schema, network)?,
        };
        used.iter().try_for_each(|used| used.narrow(shards, &mut schema))?;
        let as_given = shards.to_vec();
        let learned_from =
            shards.iter_mut().flat_map(|shard| [&mut shard.train, &mut shard.validation]);
        learned_from.for_each(|rows| outcomes::prepare(rows, &schema));
        let shards = &*shards;
        let parameters = hosted.len() * schema.parameters();
        limits::check("parameters over all agents", parameters, MAX_PARAMETERS)?;
        check_memory(shards, &schema, settings.precision, weighting)?;
        let (rows, weights) = count_rows(shards, &schema, network)?;
        if rows.validation == 0 {
            return Err(DataError::NoRows { role: "validation" }.into());
        }
        let for_tables = if settings.intercept { Scale::Standard } else { Scale::Rms };
        let scale =
            settings.scale.unwrap_or(if schema.is_table { for_tables } else { Scale::None });
        if scale != Scale::None {
            schema.scaling = Some(Scaling::agree(shards, &schema, scale, network)?);
        }
        // From zero, a far mean would be most of the first residual, by which all others are judged.
        let (mut start, mut starting_curvature) =
            (vec![0.0; schema.parameters()], schema.starting_curvature());
        if schema.loss.labels() == Labels::Amounts {
            let Moments { count, mean, squares } = target_moments(shards, network)?;
            magnitudes::check_size(squares / count + mean * mean, || "the label".into(), network)?;
            starting_curvature = outcomes::curvature(&schema, mean)?;
            if schema.intercept {
                start[schema.features] = schema.loss.link(mean);
            }
        }

        let tallies: Vec<_> =
            shards.par_iter().map(|shard| magnitudes::tally(&shard.train, &schema)).collect();
        let mean_squares = tallies.iter().zip(shards).map(|(tally, shard)| {
            tally.iter().map(|sums| sums.squares / shard.train.len().max(1) as f64).collect()
        });
        let mean_squares = mean_squares.collect();
        let pooled = magnitudes::agree(tallies, rows.train, network)?;
        let mut typical_curvatures =
            magnitudes::typical_squares(&pooled, rows.train, schema.intercept);
        typical_curvatures.iter_mut().for_each(|size| *size *= starting_curvature);
        let means = pooled.iter().map(|sums| sums.values / rows.train as f64).collect();
        let variances =
            pooled.iter().map(|sums| sums.spread(rows.train) / rows.train as f64).collect();
        let densities: Vec<f64> =
            pooled.iter().map(|sums| sums.stored / rows.train as f64).collect();

        let mut encoder = Encoder::centring(&schema, magnitudes::far_means(&pooled, rows.train));
        let is_sparse =
            settings.device == Device::Cpu && encoder.choose_sparse(densities.iter().sum());
        let held_out = try_map(&as_given, |shard| HeldOut::new(shard, &encoder))?;
        // With n / N in place of 1 / N_i, the mean over agents is the loss of the pooled rows.
        let agents = network.graph().agents() as f64;
        let row_weights = weights.map(|total| agents / total);
        let inputs =
            Inputs { shards, first_agent: hosted.start, encoder: &encoder, row_weights, weighting };
        let kernel = inputs.kernel(settings.device, settings.precision)?;
        let largest =
            shards.iter().map(|shard| shard.train.len().max(shard.validation.len())).max();
        // The Cox loss has no batches.
        let largest = largest.filter(|_| schema.loss != Loss::Cox);
        let epsilon = if settings.precision == Precision::F32 && schema.loss != Loss::Cox {
            f32::EPSILON.into()
        } else {
            f64::EPSILON
        };
        let hints = Hints { rows: largest.unwrap_or(0), epsilon, ..Hints::default() };

        let empty = empty::agree(shards, &schema, weights[1], &start, network)?;
        Ok(Self {
            schema,
            used,
            rows,
            weights,
            scale,
            hints,
            start,
            kernel,
            is_sparse,
            starting_curvature,
            typical_curvatures,
            means,
            variances,
            densities,
            empty,
            mean_squares,
            fingerprints,
            first_agent: hosted.start,
            held_out,
            ranking: Ranking::of(&shards[0], network),
        })
    }

    /// Any validation rows train too, and the outer loss is that of the training rows.
    pub(super) fn on_all_rows(
        shards: &mut [Shard],
        settings: &LinearSettings,
        network: &mut Network,
    ) -> Result<Self> {
        for Shard { train, validation, .. } in &mut *shards {
            *train = train.joined(validation)?;
            *validation = train.clone();
        }
        let mut linear = Self::new(shards, settings, Weighting::Equal, network)?;
        linear.rows.validation = 0;
        linear.held_out.iter_mut().for_each(|own| own.validation = None);
        Ok(linear)
    }

    /// The rows of the outer loss.
    pub(super) fn judged_rows(&self) -> usize {
        if self.rows.validation > 0 { self.rows.validation } else { self.rows.train }
    }

    pub(super) fn cases(&self, y: &[f64]) -> Vec<Vec<Case>> {
        self.held_out.par_iter().map(|own| own.cases(&self.schema, y)).collect()
    }

    /// What the agents agreed on, which is all that is needed to apply y to new rows.
    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    /// The features that are left, if any have been skipped.
    pub fn used_features(&self) -> Option<&UsedFeatures> {
        self.used.as_ref()
    }

    /// The rows of all agents.
    pub fn rows(&self) -> RowCounts {
        self.rows
    }

    /// The validation loss of the model that has no weights, only any intercept.
    pub fn empty_loss(&self) -> f64 {
        self.empty.validation_loss
    }

    /// How features are scaled, as given or as chosen.
    pub fn scale(&self) -> Scale {
        self.scale
    }

    /// The GPU that holds the rows, if any does.
    pub fn adapter(&self) -> Option<&Adapter> {
        self.kernel.adapter()
    }

    /// How many times the largest feature's typical size is the smallest one's. One penalty cannot
    /// suit both if that is in the thousands.
    pub fn unevenness(&self) -> f64 {
        let least = self.typical_curvatures.iter().copied().fold(f64::INFINITY, f64::min);
        (crate::vector::largest(&self.typical_curvatures) / least).sqrt()
    }

    /// The mean number of features that are not zero in a row.
    pub(super) fn row_size(&self) -> f64 {
        self.densities.iter().sum()
    }

    /// Writes the terms of the data alone.
    pub(super) fn evaluate(
        &mut self,
        query: &Query<'_>,
        terms: &mut [Terms],
    ) -> Result<(), ProblemError> {
        self.kernel.evaluate(query, terms).map_err(|cause| ProblemError::Failed(cause.into()))
    }

    /// Completes the kernel's terms for a penalty of `strengths[j] / 2 * |y[:, j]|^2` on each
    /// feature, all but J v.
    pub(super) fn add_penalty(
        &self,
        strengths: &[f64],
        query: &Query<'_>,
        index: usize,
        terms: &mut Terms,
    ) {
        let (schema, y, wanted) = (&self.schema, query.y.row(index), query.wanted);
        if wanted.inner_gradient {
            schema.add_ridge(strengths, y, &mut terms.inner_gradient);
        }
        if wanted.hessian_product {
            schema.add_ridge(strengths, query.v.row(index), &mut terms.hessian_product);
        }
        if wanted.inner_loss {
            terms.inner_loss += schema.ridge_product(strengths, y, y) / 2.0;
        }
        if wanted.outer_gradient_x {
            terms.outer_gradient_x.fill(0.0);
        }
        terms.row_curvature = terms.diagonal[0];
        let squares = if wanted.is_centred { &self.variances } else { &self.mean_squares[index] };
        // The rows' mean curvature stands in for each one's own, which spares a pass over them.
        for row in terms.diagonal.chunks_mut(schema.inputs()).filter(|_| wanted.diagonal) {
            for ((entry, square), strength) in row.iter_mut().zip(squares).zip(strengths) {
                *entry = *entry * square + strength;
            }
        }
    }

    pub(super) fn score(&self, y: &Stack, network: &mut Network) -> Result<Scores> {
        let ranking = Some(self.ranking).filter(|ranking| !ranking.is_for_the_end());
        self.score_with(ranking, &Vec::from_iter(y.iter()), network)
    }

    /// Adds what [`score`](Self::score) has left for the final model.
    pub(super) fn score_at_end(
        &self,
        y: &[f64],
        scores: &mut Scores,
        network: &mut Network,
    ) -> Result<()> {
        if self.ranking.is_for_the_end() && self.schema.classes.len() == 2 {
            let each = vec![y; self.held_out.len()];
            scores.test_auc = self.score_with(Some(self.ranking), &each, network)?.test_auc;
        }
        Ok(())
    }

    fn score_with(
        &self,
        ranking: Option<Ranking>,
        y: &[&[f64]],
        network: &mut Network,
    ) -> Result<Scores> {
        if self.rows.test == 0 {
            return Ok(Scores::default());
        }
        let each = self.held_out.par_iter().zip(y).map(|(own, y)| own.test.judged(&self.schema, y));
        scoring::score(each.collect(), &self.schema, ranking, network)
    }

    /// How an [`Outcome`](crate::Outcome)'s y does on each hosted agent's own rows.
    pub fn site_scores(&self, y: &[f64]) -> Result<Vec<SiteScore>, ProblemError> {
        super::check_length(self.first_agent, "y", y.len(), self.schema.parameters())?;
        let agents = self.held_out.par_iter().enumerate();
        Ok(agents
            .map(|(index, rows)| rows.site_score(self.first_agent + index, &self.schema, y))
            .collect())
    }
}
