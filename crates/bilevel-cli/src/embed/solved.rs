//! A finished run, in the forms of its result files.

use serde_json::{Value, json};

use super::EmbedError;
use crate::error::Error;
use crate::experiment::Finished;
use crate::output::{self, model, suspects, table, text};

/// What a run would save in its folder.
pub struct Solved {
    run: Finished,
    /// What came of saving it. A failure is only a warning, since the results are still here.
    notes: Vec<String>,
}

impl Solved {
    pub(super) fn new(mut run: Finished) -> Self {
        let notes = run.save().unwrap_or_else(|error| vec![error.to_string()]);
        // The result may live long, and must not keep the next run out of its folder.
        run.folder = None;
        Self { run, notes }
    }

    /// Where the run stands.
    pub fn outcome(&self) -> &bilevel::Outcome {
        &self.run.outcome
    }

    /// The content of `summary.json`.
    pub fn summary(&self) -> Value {
        let Finished { setup, outcome, .. } = &self.run;
        let mut summary = output::summary(setup, outcome);
        let later = self.run.later_warnings().chain(self.notes.clone());
        summary["warnings"] = text::warnings(setup).into_iter().chain(later).collect();
        summary
    }

    /// The shape of the tensor `y`.
    pub fn y_shape(&self) -> Vec<usize> {
        model::y_shape(&self.run.setup, &self.run.outcome)
    }

    /// The rows of the table `history`, `site_scores`, `feature_weights` or `suspects`, if any.
    pub fn table(&self, name: &str) -> Value {
        match (name, self.run.findings()) {
            ("history", _) => json!(self.run.outcome.history),
            ("site_scores", Some(findings)) => {
                findings.details.sites.iter().map(table::fields).collect()
            }
            ("feature_weights", Some(findings)) => findings.feature_rows(true).collect(),
            ("suspects", Some(findings)) => suspects::rows(findings).collect(),
            _ => json!([]),
        }
    }

    /// The bytes of `model.safetensors`.
    pub fn model(&self) -> Result<Vec<u8>, EmbedError> {
        let mut bytes = Vec::new();
        let written = model::write(&mut bytes, &self.run.setup, &self.run.outcome);
        written
            .map(|()| bytes)
            .map_err(|cause| EmbedError(Error::Write { path: "the model".into(), cause }))
    }

    /// The text of `report.html`.
    pub fn report(&self) -> Result<String, EmbedError> {
        output::with_report(&self.run, |report| Ok(report.page())).map_err(EmbedError)
    }
}
