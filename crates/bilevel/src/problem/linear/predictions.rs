//! What a model of tables makes of new rows, a part of a file at a time.

use super::Schema;
use super::far::FarValues;
use super::scoring::{Fit, Judged};
use crate::Result;
use crate::data::{DataError, Dataset, Input, Kind, Notice, Part, Stream, TableSettings};
use crate::loss::{Loss, Scores, probabilities};

/// What a model makes of some rows.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Predictions {
    /// Each row's amount, mean count, log relative hazard or class. [`Schema::label`] gives a class's name.
    pub predictions: Vec<f64>,
    /// Row by row, the probability of each of the schema's classes.
    pub probabilities: Vec<f64>,
    /// Each row's own target, or NaN if it has none.
    pub targets: Vec<f64>,
    /// For each column that was to be kept, its text in each row.
    pub kept: Vec<Vec<String>>,
    spans: Option<Vec<f64>>,
}

impl Predictions {
    /// None yet, for rows that have the schema's features.
    pub(in crate::problem) fn awaiting(rows: &Dataset, schema: &Schema) -> Result<Self, DataError> {
        let kind = schema.image.map_or(Kind::Table, Kind::Image);
        let is_like = matches!(rows.kind(), Kind::Generated) || rows.kind() == kind;
        if rows.kind() != Kind::Sparse && !(is_like && rows.width() == schema.features) {
            let (found, expected) =
                (rows.kind().describe(rows.width()), kind.describe(schema.features));
            return Err(DataError::UnlikeRows { found, expected });
        }
        Ok(Self { targets: rows.targets().collect(), spans: rows.spans(), ..Self::default() })
    }

    /// Takes the outputs of the next row.
    pub(in crate::problem) fn push(&mut self, schema: &Schema, outputs: &[f64]) {
        let exposures = self.spans.as_ref().filter(|_| schema.loss == Loss::Poisson);
        let exposure = exposures.map_or(1.0, |all| all[self.predictions.len()]);
        self.predictions.push(exposure * schema.predicted(outputs));
        if !schema.classes.is_empty() {
            self.probabilities.extend(probabilities(outputs));
        }
    }

    /// The deviance of counts or the concordance of hazards over all these rows, as one stratum, and the
    /// number of rows that have what it takes.
    #[doc(hidden)]
    pub fn score_outcomes(parts: &[Self], schema: &Schema) -> (Scores, usize) {
        let of_part = |part: &Self| {
            let fit = |(row, (&prediction, &target)): (usize, (&f64, &f64))| {
                let time = part.spans.as_ref().map(|all| all[row]).filter(|&time| time >= 0.0);
                let is_sound = match schema.loss {
                    Loss::Cox => time.is_some() && (target == 0.0 || target == 1.0),
                    _ => target >= 0.0,
                };
                let time = time.filter(|_| schema.loss == Loss::Cox);
                is_sound.then(|| Fit::new(schema, &[schema.loss.link(prediction)], target, time))
            };
            Vec::from_iter(part.predictions.iter().zip(&part.targets).enumerate().filter_map(fit))
        };
        Judged { fits: parts.iter().flat_map(of_part).collect(), foreign: 0 }.own_scores(schema)
    }
}

/// What a model is told of a file, and what it finds odd there.
#[derive(Default)]
pub(in crate::problem) struct Reading {
    /// That of all its rows.
    pub(in crate::problem) site: Option<String>,
    /// For each column, the values beyond its range.
    pub(in crate::problem) out_of_range: Vec<(String, u64)>,
    pub(in crate::problem) of_unknown_sites: u64,
    pub(in crate::problem) far: FarValues,
}

pub(in crate::problem) trait Predict {
    fn schema(&self) -> &Schema;

    fn predict(&self, part: &Part, reading: &mut Reading) -> Result<Predictions>;
}

/// The predictions for one part of a file after another.
pub struct PredictionStream<'a> {
    model: &'a dyn Predict,
    stream: Stream,
    reading: Reading,
}

impl<'a> PredictionStream<'a> {
    pub(in crate::problem) fn open(
        model: &'a dyn Predict,
        input: &Input,
        settings: &TableSettings,
        keep: &[String],
        reading: Reading,
    ) -> Result<Self> {
        let Schema { table, features, .. } = model.schema();
        let stream = Stream::open(input, table.as_ref(), *features, settings, keep)?;
        Ok(Self { model, stream, reading })
    }

    /// `None` at the end of the file.
    pub fn next_part(&mut self) -> Result<Option<Predictions>> {
        let part = self.stream.next_part()?;
        if part.rows.is_empty() {
            return Ok(None);
        }
        let predictions = self.model.predict(&part, &mut self.reading)?;
        Ok(Some(Predictions { kept: part.kept, ..predictions }))
    }

    /// The missing values, unknown categories and their like so far.
    pub fn notices(&self) -> Vec<Notice> {
        let (Reading { out_of_range, of_unknown_sites: rows, far, .. }, mut notices) =
            (&self.reading, self.stream.notices());
        let counts = Vec::from_iter(out_of_range.iter().filter(|own| own.1 > 0).cloned());
        notices.extend((!counts.is_empty()).then_some(Notice::OutOfRange { counts }));
        notices.extend((*rows > 0).then_some(Notice::UnknownSites { rows: *rows }));
        notices.extend(far.notice(self.model.schema().feature_names()));
        notices
    }
}
