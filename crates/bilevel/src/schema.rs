//! What is needed beside y to apply a linear model.

use serde::{Deserialize, Serialize};

use crate::data::Encoding;
use crate::loss::{Labels, Loss};
use crate::vector::{weighted_dot, widely};

/// Feature j is read as `(a[j] - mean[j]) / deviation[j]`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Scaling {
    /// The mean of each feature, or 0 under [`Scale::Rms`](crate::problem::Scale::Rms).
    pub mean: Vec<f64>,
    /// The standard deviation of each feature, or 1 if it is constant or stands for a category.
    pub deviation: Vec<f64>,
}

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

impl Schema {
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
    pub(crate) fn predicted(&self, outputs: &[f64]) -> f64 {
        if self.loss.labels() == Labels::Amounts {
            return self.loss.inverse_link(outputs[0]);
        }
        let others = (1..).zip(outputs.iter().copied());
        self.classes
            [others.fold((0, 0.0), |best, other| if other.1 > best.1 { other } else { best }).0]
    }

    /// The rows of y: one for each class under the softmax loss, and one otherwise.
    pub fn outputs(&self) -> usize {
        if self.loss.labels() == Labels::Classes { self.classes.len() } else { 1 }
    }

    /// Those that count: softmax ignores a shift that all classes share.
    pub(crate) fn free_outputs(&self) -> usize {
        self.outputs() - usize::from(self.loss.labels() == Labels::Classes)
    }

    /// The columns of y: the features and the intercept.
    pub fn inputs(&self) -> usize {
        self.features + usize::from(self.intercept)
    }

    pub(crate) fn parameters(&self) -> usize {
        self.outputs() * self.inputs()
    }

    /// The second derivative of a row's loss by one output, at y = 0.
    pub(crate) fn starting_curvature(&self) -> f64 {
        let share = (self.classes.len() as f64).recip();
        if self.loss.labels() == Labels::Amounts { 1.0 } else { share * (1.0 - share) }
    }

    /// A target as the kernel reads it: the index of its class, or the amount itself.
    pub(crate) fn encode(&self, target: f64) -> Option<f64> {
        if self.loss.labels() == Labels::Amounts {
            return Some(target);
        }
        let index = self.classes.partition_point(|&class| class < target);
        (self.classes.get(index) == Some(&target)).then_some(index as f64)
    }

    /// `sum[:, j] += strengths[j] * vector[:, j]` for each feature j.
    pub(crate) fn add_ridge(&self, strengths: &[f64], vector: &[f64], sum: &mut [f64]) {
        for (sum, vector) in sum.chunks_mut(self.inputs()).zip(vector.chunks(self.inputs())) {
            widely(
                #[inline(always)]
                || {
                    for ((sum, strength), value) in sum.iter_mut().zip(strengths).zip(vector) {
                        *sum += strength * value;
                    }
                },
            );
        }
    }

    /// The sum over features j of `strengths[j] * a[:, j] . b[:, j]`.
    pub(crate) fn ridge_product(&self, strengths: &[f64], a: &[f64], b: &[f64]) -> f64 {
        let rows = a.chunks(self.inputs()).zip(b.chunks(self.inputs()));
        rows.map(|(a, b)| weighted_dot(a, b, strengths)).sum()
    }
}
