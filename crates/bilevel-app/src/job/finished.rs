//! A run that has ended, and the files and the report that come of it.

use bilevel::Outcome;
use bilevel::network::NetworkError;
use itertools::{Itertools, chain};
use serde_json::Value;

use crate::error::{Error, Result};
use crate::format::csv;
use crate::model;
use crate::plan::Setup;
use crate::problems::{Finding, hint_of_additive};
use crate::report::{Report, Section, Trial, Variant, summary, text};
use crate::store::Folder;
use crate::store::names::{CONFIG, HISTORY, MODEL, SUMMARY};
use crate::study::Study;

pub struct Finished {
    pub setup: Setup,
    pub outcome: Outcome,
    /// On ranks, this one's own part of a private x and of a private y.
    pub hosted: [Option<Vec<f64>>; 2],
    pub findings: Vec<Box<dyn Finding>>,
    pub(super) study: Option<Study>,
    pub(super) folder: Option<Folder>,
    /// The warnings that an observer could give while the run went on.
    pub(super) missed_checkpoints: Vec<String>,
    /// What the problem has against its own outcome.
    pub(super) doubts: Vec<String>,
    /// Why the last checkpoint could not be written.
    pub(super) unsaved: Option<String>,
    /// What saving the results had to tell.
    pub(super) notes: Vec<String>,
    /// What cut a site's run short. The outcome is then that of its last scoring.
    pub(crate) fault: Option<NetworkError>,
}

impl Finished {
    /// Whether it has left a checkpoint of where it stopped.
    pub fn is_resumable(&self) -> bool {
        self.unsaved.is_none() && self.setup.settings.checkpoint_every != Some(0)
    }

    /// All that there is to warn of, from the start on.
    pub fn warnings(&self) -> Vec<String> {
        chain!(self.setup.warnings(), self.missed_checkpoints.clone(), self.last_warnings())
            .collect()
    }

    /// Those that were not known before the run ended.
    pub fn last_warnings(&self) -> impl Iterator<Item = String> {
        chain!(
            text::warning_of_rise(&self.outcome),
            self.doubts.clone(),
            self.unsaved.clone(),
            self.notes.clone()
        )
    }

    pub fn summary(&self) -> Value {
        summary::of_run(&self.setup, &self.outcome, self.study.as_ref(), &self.warnings())
    }

    /// What else to try, which is no warning.
    pub fn hint(&self) -> Option<&'static str> {
        hint_of_additive(&self.setup.settings, &self.setup.facts)
    }

    pub fn y_shape(&self) -> Vec<usize> {
        model::y_shape(&self.setup, &self.outcome)
    }

    /// The bytes of `model.safetensors`.
    pub fn model(&self) -> Result<Vec<u8>> {
        let bytes = model::to_bytes(&self.setup, &self.outcome);
        bytes.map_err(|cause| Error::Write { path: "the model".into(), cause })
    }

    pub fn report(&self) -> Result<String> {
        self.with_report(|report| Ok(report.page()))
    }

    /// Saves the results in any folder, and lets go of that.
    pub fn save(&mut self) -> Result<()> {
        let Some(folder) = self.folder.take() else { return Ok(()) };
        let (Self { setup, outcome, findings, .. }, config) =
            (&*self, self.setup.settings.to_toml()?);
        if folder.is_replacing && self.is_resumable() {
            // If the results cannot be saved, resuming makes them again. If this cannot, they may yet fit.
            drop(folder.write(CONFIG, &config));
        }
        self.notes = folder.publish(&config, |draft| {
            // The model comes first, so that a full disk may still hold it.
            draft.write(MODEL, |file| file.write_all(&model::to_bytes(setup, outcome)?))?;
            let history = outcome.history.iter().map(csv::fields);
            // Some scores are only those of the final model.
            let columns =
                Vec::from_iter(history.clone().rev().flatten().map(|cell| cell.0).unique());
            draft.write(HISTORY, |file| csv::write(file, &columns, history))?;
            draft.write_text(SUMMARY, &format!("{:#}\n", self.summary()))?;
            for finding in findings {
                draft.write(finding.file(), |file| finding.write(file))?;
            }
            self.with_report(|report| report.save(draft))
        })?;
        Ok(())
    }

    fn with_report<T>(&self, use_it: impl FnOnce(&Report<'_>) -> Result<T>) -> Result<T> {
        let (Self { setup, findings, .. }, trial) = (self, Trial::new(&self.setup, &self.outcome));
        let variant = Variant { solver: setup.solver.name(), settings: &[], trials: vec![&trial] };
        let sections = vec![Section { scenario: &[], setup, variants: vec![variant] }];
        let settings = setup.settings.to_toml()?;
        let (study, warnings) = (self.study.as_ref(), self.warnings());
        use_it(&Report {
            command: "run",
            settings,
            missing_runs: 0,
            findings,
            study,
            warnings,
            sections,
        })
    }
}
