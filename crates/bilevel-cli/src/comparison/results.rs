//! A comparison's finished runs: as one long table, as JSON, as text and as a report.

use std::io::{self, Write};
use std::sync::OnceLock;

use itertools::Itertools;
use serde_json::{Map, Value, json};

use super::Cell;
use super::plan::Labels;
use crate::experiment::Setup;
use crate::output::{Trial, table};
use crate::report::{Report, Section, Variant};
use crate::terminal;

const FORMAT_VERSION: u32 = 1;

pub(crate) struct Results<'a> {
    planned: &'a [Cell],
    /// Each with its number.
    finished: Vec<(usize, &'a Trial)>,
    pub(crate) report: Report<'a>,
}

impl<'a> Results<'a> {
    pub(crate) fn new(
        planned: &'a [Cell],
        trials: &'a [OnceLock<Trial>],
        setups: &'a [Setup],
        settings: String,
    ) -> Self {
        let finished = trials
            .iter()
            .enumerate()
            .filter_map(|(index, trial)| Some((index, trial.get()?)))
            .collect_vec();
        let scenarios = planned.iter().map(|cell| &cell.scenario).dedup();
        let section = |(scenario, setup): (&'a Labels, &'a Setup)| {
            let mut variants: Vec<Variant<'a>> = Vec::new();
            for &(index, trial) in
                finished.iter().filter(|run| &planned[run.0].scenario == scenario)
            {
                let Cell { config, settings, .. } = &planned[index];
                let solver = config.solver.as_deref().unwrap_or_default();
                match variants
                    .iter_mut()
                    .find(|own| (own.solver, own.settings) == (solver, settings))
                {
                    Some(variant) => variant.trials.push(trial),
                    None => variants.push(Variant { solver, settings, trials: vec![trial] }),
                }
            }
            Section { scenario, setup, variants }
        };
        let sections = scenarios.zip(setups).map(section).collect();
        let report = Report {
            command: "compare",
            missing_runs: planned.len() - finished.len(),
            findings: None,
            sections,
            settings,
        };
        Self { planned, finished, report }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.finished.is_empty()
    }

    pub(crate) fn is_complete(&self) -> bool {
        self.finished.len() == self.planned.len()
    }

    /// What tells a run from the others, and how it ended.
    fn labels(&self, index: usize, trial: &Trial) -> Map<String, Value> {
        let Cell { config, scenario, settings } = &self.planned[index];
        let topology = config.topology.clone().unwrap_or_default();
        let always = json!({
            "run": index,
            "solver": config.solver,
            "seed": config.seed.unwrap_or(0),
            "topology": topology,
        });
        let mut labels = always.as_object().cloned().unwrap_or_default();
        for (key, text) in scenario.iter().chain(settings) {
            labels.insert(
                key.clone(),
                text.parse().map_or_else(|_| text.as_str().into(), Value::Number),
            );
        }
        labels.insert("status".into(), json!(trial.status));
        labels
    }

    /// One row for each scoring of each run.
    pub(crate) fn rows(&self) -> impl Iterator<Item = Map<String, Value>> {
        self.finished.iter().flat_map(|&(index, trial)| {
            let labels = self.labels(index, trial);
            trial.history.iter().map(move |record| {
                labels.clone().into_iter().chain(table::fields(record)).collect()
            })
        })
    }

    pub(super) fn write_csv(&self, file: &mut dyn Write) -> io::Result<()> {
        let labels = self.finished.iter().flat_map(|&(index, trial)| self.labels(index, trial));
        let labels = labels.map(|own| own.0).unique().sorted_by_key(|key| key == "status");
        let scores = self
            .finished
            .iter()
            .flat_map(|run| table::fields(&run.1.last))
            .map(|own| own.0)
            .unique();
        table::write(file, &labels.chain(scores).collect_vec(), self.rows())
    }

    pub(crate) fn summary(&self) -> Value {
        let run = |&(index, trial): &(usize, &Trial)| {
            let mut run = self.labels(index, trial);
            run.extend(trial.divergence.iter().map(|own| ("divergence".to_owned(), json!(own))));
            run.extend(table::fields(&trial.last));
            run
        };
        let mut summary = json!({
            "format_version": FORMAT_VERSION,
            "bilevel_version": env!("CARGO_PKG_VERSION"),
            "planned_runs": self.planned.len(),
            "runs": self.finished.iter().map(run).collect_vec(),
        });
        let mut models = self.report.sections.iter().flat_map(|section| &section.setup.model);
        if let Some(adapter) = models.find_map(|model| model.adapter.as_ref()) {
            summary["adapter"] = json!(adapter.name);
        }
        summary
    }

    pub(crate) fn describe(&self) -> String {
        let sections = self.report.sections.iter().filter(|section| !section.variants.is_empty());
        let describe = |section: &Section<'_>| {
            format!("{}\n\n{}", terminal::table(&section.facts()), terminal::grid(&section.table()))
        };
        sections.map(describe).join("\n\n")
    }
}
