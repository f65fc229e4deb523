//! The runs that share their data and their graph, and the table of how they ended.

use bilevel::{Record, Status};
use itertools::Itertools;

use super::measure::{Measure, Spread};
use super::{Trial, text};
use crate::format::{Lines, counted};
use crate::plan::Setup;

/// The key that stands for all of a solver's step sizes at once.
pub(crate) const STEP: &str = "step";

pub(crate) struct Section<'a> {
    /// The settings that set it apart from the other sections.
    pub(crate) scenario: &'a [(String, String)],
    pub(crate) setup: &'a Setup,
    pub(crate) variants: Vec<Variant<'a>>,
}

/// One solver with one choice of settings, and its run for each seed.
pub(crate) struct Variant<'a> {
    pub(crate) solver: &'a str,
    pub(crate) settings: &'a [(String, String)],
    pub(crate) trials: Vec<&'a Trial>,
}

pub(super) fn describe(labels: &[(String, String)]) -> String {
    labels.iter().map(|(key, value)| format!("{key}={value}")).join(", ")
}

impl Variant<'_> {
    pub(super) fn label(&self) -> String {
        format!("{} {}", self.solver, describe(self.settings)).trim_end().to_owned()
    }

    pub(super) fn has_diverged(&self) -> bool {
        self.trials.iter().any(|trial| trial.status == Status::Diverged)
    }

    /// `None` unless every seed has a finite value: a mean without the failures would flatter.
    pub(super) fn at_end(&self, measure: Measure<'_>) -> Option<Spread> {
        let ends = || self.trials.iter().map(|trial| &trial.last);
        measure.spread(ends()).filter(|_| ends().all(|end| measure.of(end).is_some()))
    }

    /// Lower is better. It looks at the validation rows alone, never at the test rows.
    pub(super) fn rank(&self) -> f64 {
        let loss = self.at_end(Measure::Loss).filter(|_| !self.has_diverged());
        loss.map_or(f64::INFINITY, |loss| loss.mean)
    }

    fn statuses(&self, seeds: usize) -> String {
        let all = self.trials.iter().map(|trial| trial.status.to_string());
        match &all.sorted().dedup_with_count().collect_vec()[..] {
            [(count, only)] if *count == seeds => only.clone(),
            several => several.iter().map(|(count, status)| format!("{count} {status}")).join(", "),
        }
    }

    fn cell(&self, measure: Measure<'_>) -> String {
        let Some(Spread { least, mean, most }) = self.at_end(measure) else {
            return "-".to_owned();
        };
        match measure {
            Measure::Accuracy if self.trials.len() > 1 => {
                format!("{} ({:.2} to {:.2})", measure.show(mean), 100.0 * least, 100.0 * most)
            }
            Measure::Rmse | Measure::Deviance | Measure::Concordance if self.trials.len() > 1 => {
                let [mean, least, most] = [mean, least, most].map(|value| measure.show(value));
                format!("{mean} ({least} to {most})")
            }
            _ => measure.show(mean),
        }
    }
}

impl<'a> Section<'a> {
    pub(super) fn records(&self) -> impl Iterator<Item = &'a Record> {
        self.variants.iter().flat_map(|variant| &variant.trials).flat_map(|trial| &trial.history)
    }

    /// Those of the measures that the runs have.
    pub(super) fn measures(
        &self,
        wanted: impl IntoIterator<Item = Measure<'a>>,
    ) -> Vec<Measure<'a>> {
        let is_there = |measure: &Measure<'_>| self.records().any(|at| measure.of(at).is_some());
        wanted.into_iter().filter(is_there).collect()
    }

    pub(super) fn named_scores(&self) -> impl Iterator<Item = Measure<'a>> {
        self.records()
            .flat_map(|record| record.scores.named.keys())
            .unique()
            .map(|name| Measure::Named(name))
    }

    pub(super) fn seeds(&self) -> usize {
        self.variants.iter().map(|variant| variant.trials.len()).max().unwrap_or(0)
    }

    pub(super) fn solvers(&self) -> Vec<&'a str> {
        self.variants.iter().map(|variant| variant.solver).unique().collect()
    }

    pub(crate) fn facts(&self) -> Lines {
        let mut facts = text::problem_lines(self.setup);
        facts.extend((!self.scenario.is_empty()).then(|| ("with", describe(self.scenario))));
        facts.push(("budget", text::describe_budget(self.setup.budget)));
        facts.extend((self.seeds() > 1).then(|| ("means over", counted(self.seeds(), "seed"))));
        facts
    }

    /// A header, and a row for each variant.
    pub(crate) fn table(&self) -> Vec<Vec<String>> {
        use Measure::*;
        let scores = [Accuracy, Balanced, Area, Rmse, Explained, Deviance, Concordance, Cleaning]
            .into_iter()
            .chain(self.named_scores());
        let mut measures = self.measures(scores.chain([
            Loss,
            Phi,
            Hypergradient,
            Moved,
            Rounds,
            Bytes,
            Rows,
            Seconds,
        ]));
        // Such a run holds x, or has in it which terms are off.
        let settings = &self.setup.settings;
        measures.retain(|&own| {
            own != Moved || !(settings.is_additive() || settings.is_plain() || settings.refit)
        });
        let header =
            ["solver", "status"].into_iter().chain(measures.iter().map(|measure| measure.name()));
        let row = |variant: &Variant<'_>| {
            let cells = measures.iter().map(|&measure| variant.cell(measure));
            [variant.label(), variant.statuses(self.seeds())].into_iter().chain(cells).collect()
        };
        std::iter::once(header.map(str::to_owned).collect())
            .chain(self.variants.iter().map(row))
            .collect()
    }
}
