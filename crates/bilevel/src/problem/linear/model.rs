//! A learned linear model, applied to new rows.

use super::{Predict, PredictionStream, Predictions, Reading, Schema};
use crate::Result;
use crate::data::{Dataset, Input, Part, TableSettings};
use crate::kernel::{Encoder, Predictor};
use crate::loss::Labels;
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
        let (Self { schema, y }, mut all) = (self, Predictions::awaiting(rows, &self.schema)?);
        Predictor::new(rows, &Encoder::new(schema))?
            .for_each_row(y, |_, outputs| all.push(schema, outputs));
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
        PredictionStream::open(self, input, settings, keep, Reading::default())
    }
}

impl Predict for LinearModel {
    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn predict(&self, part: &Part, reading: &mut Reading) -> Result<Predictions> {
        let has_columns = self.schema.table.as_ref().is_some_and(|table| !table.is_sparse());
        if let Some(scaling) = self.schema.scaling.as_ref().filter(|_| has_columns) {
            reading.far.count(&part.rows, scaling);
        }
        self.predict(&part.rows)
    }
}
