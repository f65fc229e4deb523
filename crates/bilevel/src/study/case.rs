//! What a model makes of one row that it has not learned from.

use crate::loss::{Labels, Loss, probabilities};
use crate::schema::Schema;

#[derive(Clone, Copy, Debug)]
pub struct Case {
    /// The fold that it was held out in. Only rows of one fold are ranked against each other.
    pub fold: u32,
    /// Whether it belongs to no site, or its site was left out.
    pub is_foreign: bool,
    pub(super) label: f64,
    /// The likeliest class.
    pub(super) guess: f64,
    /// The amount and its prediction. For two classes, whether it is of the second, and the chance of that. For
    /// more, whether the guess is right, and the chance of that.
    pub(super) observed: f64,
    pub(super) expected: f64,
    /// It rises with `expected`, and is on the scale of the loss's link where there is one.
    pub(super) score: f64,
    /// The squared error of the amount, or Brier's of the probabilities.
    pub(super) squared_error: f64,
    /// `None` for a class that the model does not know.
    pub(super) loss: Option<f64>,
    pub(super) time: f64,
    pub(super) group: Option<u64>,
}

/// Each row's label, any time or exposure, and any group.
type Columns<'a> = (&'a [f64], &'a Option<Vec<f64>>, &'a Option<Vec<u64>>);

impl Case {
    /// `apply` visits each row with its outputs. So many rows at the end belong to no site.
    pub(crate) fn of_rows(
        (labels, spans, groups): Columns<'_>,
        foreign: usize,
        schema: &Schema,
        apply: impl FnOnce(&mut dyn FnMut(usize, &[f64])),
    ) -> Vec<Self> {
        let mut cases = Vec::with_capacity(labels.len());
        apply(&mut |row, outputs| {
            cases.push(Self {
                is_foreign: row + foreign >= labels.len(),
                group: groups.as_ref().map(|all| all[row]),
                ..Self::new(schema, outputs, labels[row], spans.as_ref().map(|all| all[row]))
            });
        });
        cases
    }

    pub(super) fn new(schema: &Schema, outputs: &[f64], label: f64, span: Option<f64>) -> Self {
        let offset = span.filter(|_| schema.loss == Loss::Poisson).map_or(0.0, f64::ln);
        let (guess, output) = (schema.predicted(outputs), outputs[0] + offset);
        let chances = || probabilities(outputs).zip(&schema.classes);
        let (observed, expected, score) = match &schema.classes[..] {
            [] => (label, schema.loss.inverse_link(output), output),
            [_, second] => (f64::from(label == *second), crate::loss::sigmoid(output), output),
            _ => {
                let chance = probabilities(outputs).fold(0.0, f64::max);
                (f64::from(label == guess), chance, chance)
            }
        };
        let known = schema.encode(label);
        let squared_error = match schema.loss.labels() {
            Labels::Classes => {
                let misses =
                    chances().map(|(chance, &class)| (chance - f64::from(class == label)).powi(2));
                misses.sum::<f64>() + f64::from(known.is_none())
            }
            _ => (observed - expected).powi(2),
        };
        let loss =
            known.map(|target| schema.loss.value(outputs.iter().map(|own| own + offset), target));
        let time = span.unwrap_or(0.0);
        Self {
            fold: 0,
            is_foreign: false,
            label,
            guess,
            observed,
            expected,
            score,
            squared_error,
            loss,
            time,
            group: None,
        }
    }
}
