//! A comparison's finished runs: as one long table, as JSON, as text and as a report.

use std::io::{self, Write};
use std::sync::OnceLock;

use itertools::Itertools;
use serde_json::{Value, json};

use super::Cell;
use super::sweep::Labels;
use crate::format::csv::{self, Row};
use crate::format::{grid, table};
use crate::plan::Setup;
use crate::report::{Report, Section, Trial, Variant, summary};

pub struct Results<'a> {
    planned: &'a [Cell],
    /// Each with its number.
    finished: Vec<(usize, &'a Trial)>,
    pub(crate) report: Report<'a>,
    /// With the solvers that were left out.
    pub warnings: Vec<String>,
}

impl<'a> Results<'a> {
    pub(super) fn new(
        planned: &'a [Cell],
        trials: &'a [OnceLock<Trial>],
        setups: &'a [Setup],
        settings: String,
        warnings: Vec<String>,
    ) -> Self {
        let numbered = trials.iter().enumerate();
        let finished =
            numbered.filter_map(|(index, trial)| Some((index, trial.get()?))).collect_vec();
        let scenarios = planned.iter().map(|cell| &cell.scenario).dedup();
        let section = |(scenario, setup): (&'a Labels, &'a Setup)| {
            let mut variants: Vec<Variant<'a>> = Vec::new();
            for &(index, trial) in
                finished.iter().filter(|run| &planned[run.0].scenario == scenario)
            {
                let Cell { settings: of_run, variant: settings, .. } = &planned[index];
                let solver = of_run.solver.as_deref().unwrap_or_default();
                match variants
                    .iter_mut()
                    .find(|variant| (variant.solver, variant.settings) == (solver, settings))
                {
                    Some(variant) => variant.trials.push(trial),
                    None => variants.push(Variant { solver, settings, trials: vec![trial] }),
                }
            }
            Section { scenario, setup, variants }
        };
        let sections = scenarios.zip(setups).map(section).collect();
        let missing_runs = planned.len() - finished.len();
        let report = Report {
            command: "compare",
            missing_runs,
            findings: &[],
            study: None,
            warnings: Vec::new(),
            sections,
            settings,
        };
        Self { planned, finished, report, warnings }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.finished.is_empty()
    }

    pub fn is_complete(&self) -> bool {
        self.finished.len() == self.planned.len()
    }

    /// What tells a run from the others, and how it ended.
    fn labels(&self, index: usize, trial: &Trial) -> Row {
        let Cell { settings, scenario, variant } = &self.planned[index];
        let mut labels = csv::into_fields(json!({
            "run": index, "solver": settings.solver, "seed": settings.seed(), "topology": settings.topology(),
        }));
        for (key, text) in scenario.iter().chain(variant) {
            let value = text.parse().map_or_else(|_| text.as_str().into(), Value::Number);
            labels.insert(key.clone(), value);
        }
        labels.insert("status".into(), json!(trial.status));
        labels
    }

    /// One row for each scoring of each run.
    pub fn rows(&self) -> impl Iterator<Item = Row> {
        self.finished.iter().flat_map(|&(index, trial)| {
            let labels = self.labels(index, trial);
            let scorings = trial.history.iter().map(csv::fields);
            scorings.map(move |scores| labels.clone().into_iter().chain(scores).collect())
        })
    }

    pub(super) fn write_csv(&self, file: &mut dyn Write) -> io::Result<()> {
        let labels = self.finished.iter().flat_map(|&(index, trial)| self.labels(index, trial));
        let labels = labels.map(|(key, _)| key).unique().sorted_by_key(|key| key == "status");
        let scores = self.finished.iter().flat_map(|(_, trial)| csv::fields(&trial.last));
        let scores = scores.map(|(key, _)| key).unique();
        csv::write(file, &labels.chain(scores).collect_vec(), self.rows())
    }

    pub fn summary(&self) -> Value {
        let run = |&(index, trial): &(usize, &Trial)| {
            let mut run = self.labels(index, trial);
            run.extend(trial.divergence.iter().map(|at| ("divergence".into(), json!(at))));
            run.extend(csv::fields(&trial.last));
            run
        };
        let runs = self.finished.iter().map(run).collect_vec();
        let setups = self.report.sections.iter().map(|section| section.setup);
        let adapter = setups.filter_map(|setup| setup.facts.summary.get("adapter")).take(1);
        summary::versioned([
            json!({ "planned_runs": self.planned.len(), "runs": runs }),
            adapter.map(|name| ("adapter", name.clone())).collect(),
            summary::of_warnings(&self.warnings),
        ])
    }

    pub fn page(&self) -> String {
        self.report.page()
    }

    pub fn describe(&self) -> String {
        let sections = self.report.sections.iter().filter(|section| !section.variants.is_empty());
        let describe = |section: &Section<'_>| {
            format!("{}\n\n{}", table(&section.facts()), grid(&section.table()))
        };
        sections.map(describe).join("\n\n")
    }
}
