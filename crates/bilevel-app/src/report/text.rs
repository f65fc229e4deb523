//! The summary for people.

use std::path::Path;

use bilevel::solver::{Certificate, OuterStep};
use bilevel::{Budget, Outcome, Record, Status};
use itertools::Itertools;

use super::measure::Measure;
use crate::format::{Lines, bytes, counted, grid, percent, significant, table, thousands, visible};
use crate::plan::Setup;
use crate::problems::Finding;
use crate::settings::{Settings, as_flags};

/// What is about to run, with every choice that was made for the user.
pub fn describe_setup(setup: &Setup) -> String {
    let mut lines = problem_lines(setup);
    let method = setup.method.filter(|&method| method != setup.solver.name());
    lines.push(("solver", [setup.solver.name()].into_iter().chain(method).join(": ")));
    lines.extend(setup.facts.summary["adapter"].as_str().map(|name| ("adapter", name.to_owned())));
    let round = setup.resumed_from.map(|round| format!("round {}", thousands(round)));
    lines.extend(round.map(|round| ("resumed from", round)));
    table(&lines)
}

pub(super) fn problem_lines(Setup { settings, facts, graph, source, .. }: &Setup) -> Lines {
    let name = Some(settings.problem()).filter(|name| name != "own").unwrap_or("your own".into());
    let problem = [&name].into_iter().chain(&facts.model).join(": ");
    let data = [source].into_iter().chain(&facts.data).join(": ");
    let mut network = vec![counted(graph.agents(), "agent"), settings.topology().to_string()];
    network.extend(settings.schedule.map(|schedule| format!("schedule {schedule}")));
    network.extend(settings.drop.map(|drop| format!("links drop with probability {drop}")));
    let network = ("network", network.join(", "));
    let group = Vec::from_iter(
        settings.group.iter().map(|column| ("groups", format!("by column {column}"))),
    );
    [&[("problem", problem), ("data", data)], &facts.details[..], &group, &[network]].concat()
}

pub(super) fn describe_budget(budget: Budget) -> String {
    let parts = [(budget.rounds, "round"), (budget.iterations, "iteration")];
    parts.into_iter().filter_map(|(most, unit)| Some(counted(most? as usize, unit))).join(" or ")
}

/// A run can go wrong without ever leaving the finite numbers.
pub(crate) fn warning_of_rise(outcome: &Outcome) -> Option<String> {
    let [first, last] =
        [outcome.history.first()?, &outcome.last].map(|record| record.validation_loss);
    let [from, to] = [first, last].map(|loss| significant(loss, 3));
    // A y that fits the inner loss may well suit the outer one worse than the start did.
    let is_explained = matches!(outcome.status, Status::Converged | Status::Diverged);
    (last - first > first.abs() && !is_explained)
        .then(|| format!("the validation loss rose from {from} to {to}"))
}

pub fn describe_progress(record: &Record) -> String {
    let accuracy = record.scores.test_accuracy.map(percent);
    let accuracy = accuracy.map_or(String::new(), |share| format!(", test accuracy {share}"));
    format!("validation loss {}{accuracy}", significant(record.validation_loss, 4))
}

pub(crate) fn describe_step(method: &str, step: &OuterStep) -> String {
    let (round, verdict) = (step.round, if step.is_kept { "kept" } else { "given up" });
    let (phi, figures) = (significant(step.phi, 8), describe_figures(&step.certificate));
    format!("round {round}, {method}: Phi {phi}, {figures}; {verdict}")
}

fn describe_figures(figures: &Certificate) -> String {
    let Certificate { inner_residual, adjoint_residual, hypergradient, .. } = figures;
    format!(
        "residuals {inner_residual:.1e} and {adjoint_residual:.1e}, hypergradient {hypergradient:.1e}"
    )
}

pub fn describe_outcome(
    settings: &Settings,
    outcome: &Outcome,
    findings: &[Box<dyn Finding>],
    saved_in: Option<&Path>,
) -> String {
    let mut lines = outcome_lines(outcome, settings);
    lines.extend(saved_in.map(|folder| ("saved in", folder.display().to_string())));
    let grids = findings.iter().flat_map(|finding| {
        finding
            .in_text()
            .map(|rows| grid(&rows))
            .into_iter()
            .chain(finding.remark().map(|text| visible(&as_flags(&text))))
    });
    format!("\n{}", grids.chain([table(&lines)]).join("\n\n"))
}

fn outcome_lines(outcome: &Outcome, settings: &Settings) -> Lines {
    let (last, is_additive) = (&outcome.last, settings.is_additive());
    let meaning = match outcome.status {
        Status::Budget => " (it is used up)",
        Status::Stalled => " (more rounds would not help)",
        Status::Diverged => " (what follows is for the last finite x and y)",
        _ => "",
    };
    let (rounds, sent) = (counted(last.rounds as usize, "round"), bytes(last.bytes_sent));
    let sums =
        if is_additive { counted(last.iterations as usize, "sum") + " in " } else { String::new() };
    let cost = format!("{sums}{rounds}, {sent} sent, {} s", significant(last.solve_seconds, 3));
    let mut lines = vec![("status", format!("{}{meaning}", outcome.status))];
    lines.extend(outcome.method.map(|method| ("method", method.to_owned())));
    lines.extend(outcome.certificate.map(|figures| {
        (
            "certificate",
            format!("{}; tolerance {:.1e}", describe_figures(&figures), figures.tolerance),
        )
    }));
    lines.push(("cost", cost));
    match is_additive {
        true => lines.push((
            "log evidence",
            format!("{} for each row", significant(-last.validation_loss, 6)),
        )),
        false if settings.is_plain() || settings.refit => {
            lines.push(("training loss", significant(last.validation_loss, 6)));
        }
        false => lines.extend([
            ("x moved by", format!("at most {}", significant(last.x_moved, 3))),
            ("consensus error", significant(last.consensus_error, 3)),
            ("validation loss", significant(last.validation_loss, 6)),
        ]),
    }
    let scores = [
        Measure::Phi,
        Measure::Hypergradient,
        Measure::Cleaning,
        Measure::Area,
        Measure::Balanced,
        Measure::Explained,
        Measure::Deviance,
        Measure::Concordance,
    ];
    let line = |score: Measure<'static>| Some((score.name(), score.show(score.of(last)?)));
    lines.extend(scores.into_iter().filter_map(line));
    lines.extend(last.scores.test_rmse.map(|error| ("test RMSE", significant(error, 6))));
    lines.extend(
        last.scores
            .named
            .iter()
            .map(|(name, &score)| ("score", format!("{name}: {}", significant(score, 5)))),
    );
    let margin = last.scores.test_accuracy_margin.map(percent);
    let margin = margin.map_or(String::new(), |margin| format!(" ± {margin} at 95% confidence"));
    lines.extend(line(Measure::Accuracy).map(|(name, share)| (name, share + &margin)));
    lines
}
