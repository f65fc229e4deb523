//! The features, classes and loss of a linear model, agreed over the graph's edges.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{LinearSettings, Loss, Scaling};
use crate::data::{DataError, Encoding, Kind, MOST_GUESSED_CLASSES, Shard, agree_on_classes};
use crate::limits::MAX_CLASSES;
use crate::{Network, Result};

/// How a linear model's y applies to a row.
///
/// y is a matrix of [`outputs`](Self::outputs) rows and [`inputs`](Self::inputs) columns, stored
/// row by row. An intercept is the last column.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Schema {
    /// The loss that was minimized.
    pub loss: Loss,
    /// The targets in ascending order, whose [`label`](Self::label)s may be text. Empty for a
    /// regression.
    pub classes: Vec<f64>,
    /// The number of features.
    pub features: usize,
    /// Whether y has a column of intercepts.
    pub intercept: bool,
    /// The height and width, if rows are images. Their features are pixels / 255.
    pub image: Option<[usize; 2]>,
    /// What is done to the features before y is applied.
    pub scaling: Option<Scaling>,
    /// How the rows of the users' files became features and targets.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub table: Option<Encoding>,
    #[serde(skip)]
    pub(crate) is_table: bool,
    #[serde(skip)]
    pub(crate) is_sparse: bool,
}

/// Each distinct layout of all agents' rows, with its width.
fn agree_on_layouts(shards: &[Shard], network: &mut Network) -> Result<BTreeSet<(Kind, usize)>> {
    let layouts = |shard: &Shard| {
        let parts = shard.learned_from().into_iter().filter(|part| !part.is_empty());
        parts.map(|part| (part.kind(), part.width())).collect()
    };
    Ok(network.agree(shards.iter().map(layouts).collect(), BTreeSet::extend)?)
}

impl Schema {
    pub(super) fn agree(
        shards: &[Shard],
        settings: &LinearSettings,
        network: &mut Network,
    ) -> Result<Self> {
        let layouts = agree_on_layouts(shards, network)?;
        let Some(&(kind, features)) = layouts.iter().max_by_key(|(_, width)| width) else {
            return Err(DataError::NoRows { role: "training" }.into());
        };
        if features == 0 {
            return Err(DataError::NoFeatures.into());
        }
        let tests = shards.iter().map(|shard| &shard.test).filter(|test| !test.is_empty());
        for (other, width) in
            layouts.iter().copied().chain(tests.map(|test| (test.kind(), test.width())))
        {
            // Sparse rows end at their last non-zero, so only dense ones have a width to compare.
            if other != Kind::Sparse && (other, width) != (kind, features) {
                let (found, expected) = (other.describe(width), kind.describe(features));
                return Err(DataError::UnlikeRows { found, expected }.into());
            }
        }

        let table = shards.first().and_then(|shard| shard.train.encoding()).cloned();
        let first_name = table.as_ref().and_then(|table| table.class_name(0.0));
        let most = match (settings.loss, first_name) {
            (Some(Loss::Squared), Some(label)) => {
                return Err(DataError::TextAmount { label: label.to_owned() }.into());
            }
            (Some(Loss::Squared), None) => 0,
            (None, None) => MOST_GUESSED_CLASSES,
            _ => MAX_CLASSES,
        };
        let targets = agree_on_classes(shards, Shard::learned_from, most, network)?;
        let loss =
            settings.loss.unwrap_or_else(|| guess_loss(targets.as_deref(), first_name.is_some()));
        let classes = match loss {
            Loss::Squared => Vec::new(),
            _ => targets.ok_or(DataError::TooManyClasses)?,
        };
        let image = if let Kind::Image(size) = kind { Some(size) } else { None };
        let (intercept, is_table) = (settings.intercept, kind == Kind::Table);
        let is_sparse = layouts.iter().all(|own| own.0 == Kind::Sparse);
        let schema = Self {
            loss,
            classes,
            features,
            intercept,
            image,
            scaling: None,
            table,
            is_table,
            is_sparse,
        };
        schema.check_classes()?;
        Ok(schema)
    }

    fn check_classes(&self) -> Result<(), DataError> {
        match (self.loss, self.classes.len()) {
            (_, 1) => Err(DataError::OneClass { label: self.label(self.classes[0]) }),
            (Loss::Logistic, classes @ 3..) => Err(DataError::NotTwoClasses { classes }),
            _ => Ok(()),
        }
    }

    /// Whether the classes have names, of which the targets are only the indices.
    pub fn has_text_labels(&self) -> bool {
        self.table.as_ref().is_some_and(|table| table.class_name(0.0).is_some())
    }

    /// A class or an amount as the users' files write it.
    pub fn label(&self, target: f64) -> String {
        let name = self.table.as_ref().and_then(|table| table.class_name(target));
        name.map_or_else(|| target.to_string(), str::to_owned)
    }

    /// The name of each feature: `column`, `column=category`, or else its position from 1.
    pub fn feature_names(&self) -> impl Iterator<Item = String> {
        let named = self.table.iter().flat_map(Encoding::features).map(|(column, category)| {
            category.map_or_else(|| column.to_owned(), |category| format!("{column}={category}"))
        });
        named.chain((1_usize..).map(|position| position.to_string())).take(self.features)
    }

    /// The amount, or the likeliest class, from a row's outputs. Of equally likely ones, the first.
    pub(super) fn predicted(&self, outputs: &[f64]) -> f64 {
        if self.loss == Loss::Squared {
            return outputs[0];
        }
        let others = (1..).zip(outputs.iter().copied());
        self.classes
            [others.fold((0, 0.0), |best, other| if other.1 > best.1 { other } else { best }).0]
    }

    /// The rows of y: one for each class under the softmax loss, and one otherwise.
    pub fn outputs(&self) -> usize {
        if self.loss == Loss::Softmax { self.classes.len() } else { 1 }
    }

    /// The columns of y: the features and the intercept.
    pub fn inputs(&self) -> usize {
        self.features + usize::from(self.intercept)
    }

    pub(crate) fn parameters(&self) -> usize {
        self.outputs() * self.inputs()
    }

    /// The second derivative of a row's loss by one output, at y = 0.
    pub(super) fn starting_curvature(&self) -> f64 {
        let share = (self.classes.len() as f64).recip();
        if self.loss == Loss::Squared { 1.0 } else { share * (1.0 - share) }
    }

    /// A target as the kernel reads it: the index of its class, or the amount itself.
    pub(crate) fn encode(&self, target: f64) -> Option<f64> {
        if self.loss == Loss::Squared {
            return Some(target);
        }
        let index = self.classes.partition_point(|&class| class < target);
        (self.classes.get(index) == Some(&target)).then_some(index as f64)
    }

    /// `sum[:, j] += strengths[j] * vector[:, j]` for each feature j.
    pub(crate) fn add_ridge(&self, strengths: &[f64], vector: &[f64], sum: &mut [f64]) {
        for (sum, vector) in sum.chunks_mut(self.inputs()).zip(vector.chunks(self.inputs())) {
            for ((sum, strength), value) in sum.iter_mut().zip(strengths).zip(vector) {
                *sum += strength * value;
            }
        }
    }

    /// The sum over features j of `strengths[j] * a[:, j] . b[:, j]`.
    pub(crate) fn ridge_product(&self, strengths: &[f64], a: &[f64], b: &[f64]) -> f64 {
        let rows = a.chunks(self.inputs()).zip(b.chunks(self.inputs()));
        rows.flat_map(|(a, b)| strengths.iter().zip(a).zip(b)).map(|((s, a), b)| s * a * b).sum()
    }
}

/// `targets` is `None` if there are too many to be classes.
fn guess_loss(targets: Option<&[f64]>, are_named: bool) -> Loss {
    match targets {
        Some([_, _]) => Loss::Logistic,
        _ if are_named => Loss::Softmax,
        Some(few) if few.iter().all(|target| target.fract() == 0.0) => Loss::Softmax,
        _ => Loss::Squared,
    }
}
