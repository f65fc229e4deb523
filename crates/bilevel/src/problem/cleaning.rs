//! Learning a weight for each training row, so that rows with wrong labels stop counting:
//!
//! ```text
//! l = mean_e sigmoid(x_e) loss_e + (ridge/2) |y|^2        f = loss on trusted validation rows
//! ```
//!
//! x is private: each agent keeps the entries of its own rows.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::linear::{Linear, Rows, SPAN, Weighting};
use super::{Hints, LinearSettings, Point, Problem, ProblemError, Query, Scores, Terms};
use crate::data::{Dataset, Origin, Shard};
use crate::kernel::Encoder;
use crate::loss::sigmoid;
use crate::setting::{Finite, Positive};
use crate::{Network, Result, Stack};

/// The settings of [`Cleaning`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct CleaningSettings {
    /// The model and its loss.
    pub model: LinearSettings,
    /// The penalty on every weight of the model: 0.002.
    pub ridge: Positive,
    /// Where every x_e starts.
    pub x0: Finite,
}

impl Default for CleaningSettings {
    fn default() -> Self {
        Self { model: LinearSettings::default(), ridge: Positive(0.002), x0: Finite(0.0) }
    }
}

/// A training row, and the evidence against its label.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Suspect {
    /// The agent that holds it.
    pub agent: usize,
    /// Where it came from.
    pub origin: Origin,
    /// The label or amount that it was trained with.
    pub label: f64,
    /// What the model predicts for it.
    pub prediction: f64,
    /// Its loss under the model. The higher, the more suspect.
    pub loss: f64,
    /// Its learned weight, from 0 to 1.
    pub weight: f64,
    /// The label that it had before it was corrupted on purpose.
    pub original_label: Option<f64>,
}

/// A linear model y and the log-odds x of its training rows' weights.
///
/// ```
/// use bilevel::data::DataSettings;
/// use bilevel::problem::Cleaning;
/// use bilevel::{Graph, Network, Run, Topology};
///
/// let mut network = Network::local(Graph::from_topology(&Topology::Ring, 3, 0)?);
/// let mut digits = DataSettings::default();
/// digits.corrupt = Some(0.2.try_into()?);
/// let shards = digits.deal(0, &mut network)?;
/// let mut problem = Cleaning::new(shards, &Default::default(), &mut network)?;
/// let (solver, settings) = Default::default();
/// let outcome = Run::new(&mut problem, network, &solver, &settings)?.advance_to(200)?;
/// let worst = &problem.suspects(&outcome.x, &outcome.y)?[0];
/// assert!(worst.original_label.is_some());
/// # Ok::<(), bilevel::Error>(())
/// ```
pub struct Cleaning {
    linear: Linear,
    /// The ridge, once for each feature.
    strengths: Vec<f64>,
    x0: f64,
    first_agent: usize,
    training: Vec<(Dataset, Rows)>,
    is_corrupted: bool,
}

impl Cleaning {
    /// Takes one shard for each hosted agent. All processes must make this call together.
    pub fn new(
        mut shards: Vec<Shard>,
        settings: &CleaningSettings,
        network: &mut Network,
    ) -> Result<Self> {
        let linear = Linear::new(&mut shards, &settings.model, Weighting::ByX, network)?;
        let encoder = Encoder::new(&linear.schema);
        let encoded =
            |shard: Shard| Rows::new(&shard.train, &encoder).map(|rows| (shard.train, rows));
        let training: Vec<_> = shards.into_iter().map(encoded).collect::<Result<_, _>>()?;
        let is_changed = |rows: &Dataset| rows.changed_labels().any(|was| was.is_some());
        let flags = training.iter().map(|(rows, _)| [f64::from(is_changed(rows))]);
        Ok(Self {
            strengths: vec![settings.ridge.get(); linear.schema.features],
            x0: settings.x0.get(),
            first_agent: network.hosted().start,
            is_corrupted: network.largest("whether labels were corrupted", flags)? != [0.0],
            training,
            linear,
        })
    }

    /// The agents' rows and their model.
    pub fn linear(&self) -> &Linear {
        &self.linear
    }

    /// The penalty of each feature, which is the ridge.
    pub fn penalties(&self) -> &[f64] {
        &self.strengths
    }

    /// The hosted agents' training rows under an [`Outcome`](crate::Outcome)'s x and y: agent by
    /// agent, each one's most suspect first.
    ///
    /// They are ranked by their loss, and not by their weight. In a long run the weights go on to
    /// fit the validation rows, and then drop many rows that are right but of no use to those.
    pub fn suspects(&self, x: &[f64], y: &[f64]) -> Result<Vec<Suspect>, ProblemError> {
        let rows = self.training.iter().map(|(rows, _)| rows.len()).sum();
        super::check_length(self.first_agent, "x", x.len(), rows)?;
        super::check_length(self.first_agent, "y", y.len(), self.linear.schema().parameters())?;
        let mut suspects = Vec::with_capacity(rows);
        for (agent, (data, rows)) in (self.first_agent..).zip(&self.training) {
            let first = suspects.len();
            let labels = data.targets().zip(data.changed_labels());
            for (row, ((label, original_label), fit)) in
                labels.zip(rows.fits(self.linear.schema(), y)).enumerate()
            {
                let (origin, weight) = (data.origin(row), sigmoid(x[first + row]));
                let (prediction, loss) = (fit.prediction, fit.loss.unwrap_or(f64::INFINITY));
                let suspect =
                    Suspect { agent, origin, label, prediction, loss, weight, original_label };
                suspects.push(suspect);
            }
            suspects[first..].sort_by(|a, b| b.loss.total_cmp(&a.loss));
        }
        Ok(suspects)
    }

    /// How well the rows' losses find the labels that were corrupted.
    fn area_under_roc(&self, y: &[Vec<f64>], network: &mut Network) -> Result<Option<f64>> {
        let losses = self.training.par_iter().zip(y).map(|((data, rows), y)| {
            let fits = rows.fits(self.linear.schema(), y).into_iter();
            let losses = fits.map(|fit| fit.loss.unwrap_or(f64::INFINITY));
            losses.zip(data.changed_labels().map(|was| was.is_some())).collect()
        });
        self.linear.ranking.area_under_roc(losses.collect(), network)
    }
}

impl Problem for Cleaning {
    fn start(&self) -> Vec<Point> {
        let y = &self.linear.start;
        let lengths = self.training.iter().map(|(rows, _)| rows.len());
        lengths.map(|rows| Point { x: vec![self.x0; rows], y: y.clone() }).collect()
    }

    fn evaluate(&mut self, query: &Query<'_>, terms: &mut [Terms]) -> Result<(), ProblemError> {
        self.linear.evaluate(query, terms)?;
        for (index, terms) in terms.iter_mut().enumerate() {
            self.linear.add_penalty(&self.strengths, query, index, terms);
        }
        Ok(())
    }

    fn x_is_private(&self) -> bool {
        true
    }

    fn is_surely_convex(&self) -> bool {
        true
    }

    fn hints(&self) -> Hints {
        self.linear.hints
    }

    fn bounds(&self, _: usize, _: usize) -> [f64; 2] {
        [-SPAN.ln(), SPAN.ln()]
    }

    fn fingerprint(&self, index: usize) -> u64 {
        self.linear.fingerprints[index]
    }

    fn score(&mut self, _: &Stack, y: &Stack, network: &mut Network) -> Result<Scores> {
        let mut scores = self.linear.score(y, network)?;
        if self.is_corrupted && !self.linear.ranking.is_for_the_end() {
            scores.cleaning_auc = self.area_under_roc(y.rows(), network)?;
        }
        Ok(scores)
    }

    fn score_at_end(
        &mut self,
        [_, y]: [&[f64]; 2],
        scores: &mut Scores,
        network: &mut Network,
    ) -> Result<()> {
        if self.is_corrupted && self.linear.ranking.is_for_the_end() {
            scores.cleaning_auc =
                self.area_under_roc(&vec![y.to_vec(); self.training.len()], network)?;
        }
        self.linear.score_at_end(y, scores, network)
    }
}
