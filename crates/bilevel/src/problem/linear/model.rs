//! A learned linear model, applied to new rows.

use super::Schema;
use crate::Result;
use crate::data::{DataError, Dataset, Input, Kind, Notice, Stream, TableSettings};
use crate::kernel::{Encoder, Predictor};
use crate::loss::{Labels, probabilities};
use crate::problem::{ProblemError, check_length};

/// A [`Schema`] with its y.
///
/// ```
/// use bilevel::data::{DataSettings, Dataset};
/// use bilevel::problem::{LinearModel, Regularization};
/// use bilevel::{Graph, Network, Run, Topology};
///
/// let mut network = Network::local(Graph::from_topology(&Topology::Ring, 3, 0)?);
/// let shards = DataSettings::default().deal(0, &mut network)?;
/// let mut problem = Regularization::new(shards, &Default::default(), &mut network)?;
/// let mut run = Run::new(&mut problem, network, &Default::default(), &Default::default())?;
/// let outcome = run.advance_to(100)?;
/// drop(run);
///
/// let model = LinearModel::new(problem.linear().schema().clone(), outcome.y)?;
/// let (_, test) = Dataset::digits()?;
/// assert_eq!(model.predict(&test)?.predictions[0], 4.0);
/// # Ok::<(), bilevel::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct LinearModel {
    schema: Schema,
    y: Vec<f64>,
}

/// What a model makes of some rows.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Predictions {
    /// Each row's amount or class. [`Schema::label`] gives a class's name.
    pub predictions: Vec<f64>,
    /// Row by row, the probability of each of the schema's classes.
    pub probabilities: Vec<f64>,
    /// Each row's own target, or NaN if it has none.
    pub targets: Vec<f64>,
    /// For each column that was to be kept, its text in each row.
    pub kept: Vec<Vec<String>>,
}

impl LinearModel {
    /// Checks that the two fit together.
    pub fn new(schema: Schema, y: Vec<f64>) -> Result<Self, ProblemError> {
        let Schema { loss, classes, features, scaling, table, .. } = &schema;
        let expected = match loss.labels() {
            Labels::Amounts => 0,
            Labels::TwoClasses => 2,
            Labels::Classes => classes.len().max(2),
        };
        check_length(0, "the list of classes", classes.len(), expected)?;
        let inputs = features.max(&1).saturating_add(schema.intercept.into());
        check_length(0, "y", y.len(), schema.outputs().saturating_mul(inputs))?;
        let scaled =
            scaling.iter().flat_map(|scaling| [scaling.mean.len(), scaling.deviation.len()]);
        let encoded =
            table.iter().filter(|table| !table.is_sparse()).map(|table| table.features().count());
        for found in scaled.chain(encoded).chain([*features.max(&1)]) {
            check_length(0, "the list of features", found, *features)?;
        }
        Ok(Self { schema, y })
    }

    /// How y applies to a row.
    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    /// For rows whose features are those of the schema, unscaled.
    pub fn predict(&self, rows: &Dataset) -> Result<Predictions> {
        let Self { schema, y } = self;
        let kind = schema.image.map_or(Kind::Table, Kind::Image);
        let is_like = matches!(rows.kind(), Kind::Generated) || rows.kind() == kind;
        if rows.kind() != Kind::Sparse && !(is_like && rows.width() == schema.features) {
            let (found, expected) =
                (rows.kind().describe(rows.width()), kind.describe(schema.features));
            return Err(DataError::UnlikeRows { found, expected }.into());
        }
        let mut all = Predictions { targets: rows.targets().collect(), ..Predictions::default() };
        Predictor::new(rows, &Encoder::new(schema))?.for_each_row(y, |_, outputs| {
            all.predictions.push(schema.predicted(outputs));
            if !schema.classes.is_empty() {
                all.probabilities.extend(probabilities(outputs));
            }
        });
        Ok(all)
    }

    /// Reads a table as the training files were read, a part at a time. It need not have labels. Of
    /// the settings, only those that say how a file is written apply. `keep` names columns to copy.
    pub fn predict_input(
        &self,
        input: &Input,
        settings: &TableSettings,
        keep: &[String],
    ) -> Result<PredictionStream<'_>> {
        let Schema { table, features, .. } = &self.schema;
        let stream = Stream::open(input, table.as_ref(), *features, settings, keep)?;
        Ok(PredictionStream { model: self, stream })
    }
}

/// The predictions for one part of a file after another.
pub struct PredictionStream<'a> {
    model: &'a LinearModel,
    stream: Stream,
}

impl PredictionStream<'_> {
    /// `None` at the end of the file.
    pub fn next_part(&mut self) -> Result<Option<Predictions>> {
        let part = self.stream.next_part()?;
        if part.rows.is_empty() {
            return Ok(None);
        }
        Ok(Some(Predictions { kept: part.kept, ..self.model.predict(&part.rows)? }))
    }

    /// The missing values and unknown categories so far.
    pub fn notices(&self) -> Vec<Notice> {
        self.stream.notices()
    }
}
