//! The summary for people.

use bilevel::data::Encoding;
use bilevel::problem::{Adapter, Penalty, Scale, SiteScore};
use bilevel::{Budget, Outcome, Record, Status};
use bilevel_meta::Facts;
use clap::ValueEnum;
use indicatif::{DecimalBytes, HumanCount};
use itertools::Itertools;

use super::numbers::{counted, percent, significant};
use super::{Findings, Folder};
use crate::config::{Config, ProblemName};
use crate::experiment::{ModelFacts, Setup};
use crate::terminal::{grid, table};

/// What is about to run, with every choice that was made for the user.
pub(crate) fn describe_setup(setup: &Setup) -> String {
    let mut lines = problem_lines(setup);
    lines.push(("solver", setup.solver.name().to_owned()));
    let adapter = setup.model.as_ref().and_then(|model| model.adapter.as_ref());
    lines.extend(adapter.map(|own| ("adapter", own.name.clone())));
    lines.extend(
        setup.resumed_from.map(|round| ("resumed from", format!("round {}", HumanCount(round)))),
    );
    table(&lines)
}

pub(crate) fn problem_lines(setup: &Setup) -> Vec<(&'static str, String)> {
    let config = &setup.config;
    let problem = config.problem.unwrap_or_default().to_possible_value();
    let mut problem = problem.map_or("your own".to_owned(), |value| value.get_name().to_owned());
    let mut data = match (&config.data, &config.train[..]) {
        _ if config.supplied.problem.is_some() || !config.supplied.train.is_empty() => {
            "in memory".to_owned()
        }
        (None, [path]) if setup.is_site => format!("{} and the other sites' files", path.display()),
        (Some(path), _) | (None, [path]) => path.display().to_string(),
        (None, files) => format!("{} files", files.len()),
    };
    if let Some(model) = &setup.model {
        problem = format!("{problem}: {}", describe_model(model, config.scale));
        data = format!("{data}: {}", describe_rows(model));
    }
    let table = setup.model.as_ref().and_then(|model| model.schema.table.as_ref());
    let mut details =
        Vec::from_iter(table.and_then(describe_columns).map(|text| ("columns", text)));
    details.extend(setup.model.iter().flat_map(|model| &model.used).map(|used| {
        let unused = counted(used.all() - used.indices().len(), "feature");
        ("skipped", format!("{unused} that no row has"))
    }));
    if let Some(facts @ Facts { classes, images, map, weights, .. }) = &setup.meta {
        let [train, test] = [0, 1]
            .map(|set| format!("{} of {} classes", counted(images[set], "image"), classes[set]));
        problem = format!(
            "{problem}: {} network of {}, {} features",
            map.architecture,
            counted(*weights, "weight"),
            map.features
        );
        data = format!("{data}: {train} to train on, and {test} to test on; {}", map.image);
        details.extend(task_lines(config, facts));
    }
    let topology = config.topology.clone().unwrap_or_default();
    let mut network = vec![counted(setup.graph.agents(), "agent"), topology.to_string()];
    network.extend(config.schedule.map(|schedule| format!("schedule {schedule}")));
    network.extend(config.drop.map(|drop| format!("links drop with probability {drop}")));
    [vec![("problem", problem), ("data", data)], details, vec![("network", network.join(", "))]]
        .concat()
}

/// Which column is the label, and which hold categories, since either may be a surprise.
fn describe_columns(table: &Encoding) -> Option<String> {
    const SHOWN: usize = 8;
    let (numbers, texts): (Vec<_>, Vec<_>) =
        table.columns().iter().partition(|own| own.categories().is_empty());
    let mut text = format!("label in column {}; {} of numbers", table.label()?, numbers.len());
    if !texts.is_empty() {
        let named = texts.iter().map(|own| format!("{} ({})", own.name(), own.categories().len()));
        let more = if texts.len() > SHOWN { ", ..." } else { "" };
        text += &format!(", {} of categories: {}{more}", texts.len(), named.take(SHOWN).join(", "));
    }
    Some(text)
}

fn task_lines(
    config: &Config,
    Facts { shots, partition, unseen, .. }: &Facts,
) -> [(&'static str, String); 2] {
    let [ways, tasks, test_tasks] =
        [config.ways, config.tasks, config.test_tasks].map(Option::unwrap_or_default);
    let batch = config.batch.map_or(tasks, |batch| batch.of(tasks));
    [
        (
            "training tasks",
            format!("{tasks}, {ways}-way {shots}-shot, {batch} in a batch, split by {partition}"),
        ),
        ("test tasks", format!("{test_tasks}, of {unseen}")),
    ]
}

pub(crate) fn describe_budget(budget: Budget) -> String {
    let parts = [(budget.rounds, "round"), (budget.iterations, "iteration")];
    parts.into_iter().filter_map(|(most, unit)| Some(counted(most? as usize, unit))).join(" or ")
}

fn describe_model(ModelFacts { schema, penalty, .. }: &ModelFacts, scale: Option<Scale>) -> String {
    let mut parts = vec![format!("{} loss", schema.loss)];
    parts.extend(penalty.map(|penalty| format!("{penalty} penalty")));
    let scale = scale.filter(|&own| own != Scale::None);
    parts.push(scale.map_or("no scaling".to_owned(), |own| format!("{own} scaling")));
    parts.extend((!schema.intercept).then(|| "no intercept".to_owned()));
    parts.join(", ")
}

fn describe_rows(ModelFacts { schema, rows, .. }: &ModelFacts) -> String {
    let [train, validation, test] =
        [rows.train, rows.validation, rows.test].map(|count| HumanCount(count as u64));
    // Listing a few labels shows at once if two files spell theirs differently.
    let classes = match schema.classes.len() {
        0 => String::new(),
        1..=4 => format!(
            ", classes {}",
            schema.classes.iter().map(|&class| schema.label(class)).join(" / ")
        ),
        count => format!(", {count} classes"),
    };
    format!(
        "{train} training, {validation} validation and {test} test rows; {}{classes}",
        counted(schema.features, "feature")
    )
}

pub(crate) fn warnings(setup: &Setup) -> Vec<String> {
    const UNEVEN: f64 = 1e3;
    let mut warnings = setup.notices.clone();
    let (config, Some(model)) = (&setup.config, &setup.model) else { return warnings };
    if let Some(Adapter { name, is_software: true, .. }) = &model.adapter {
        warnings.push(format!("{name} is a software adapter, and far slower than --device cpu"));
    }
    if let unknown @ 1.. = model.rows.test_of_unknown_class {
        warnings.push(format!(
            "{} with a label that no training or validation row has will count as wrong",
            counted(unknown, "test row")
        ));
    }
    if model.unevenness > UNEVEN && model.penalty != Some(Penalty::PerFeature) {
        warnings.push(format!(
            "some features are {:.0e} times as large as others, so one penalty cannot suit all; pass --scale standard",
            model.unevenness
        ));
    }
    if config.problem == Some(ProblemName::Cleaning)
        && config.validation.is_empty()
        && config.supplied.validation.is_empty()
        && config.corrupt.is_none()
    {
        warnings.push(format!(
            "{} will be trusted, and left out of the suspects; give rows that you trust by --validation",
            counted(model.rows.validation, "random row")
        ));
    }
    warnings
}

/// A run can go wrong without ever leaving the finite numbers.
pub(crate) fn warning_of_rise(outcome: &Outcome) -> Option<String> {
    let [first, last] = [outcome.history.first()?, &outcome.last].map(|own| own.validation_loss);
    let [from, to] = [first, last].map(|loss| significant(loss, 3));
    // A y that fits the inner loss may well suit the outer one worse than the start did.
    let is_explained = matches!(outcome.status, Status::Converged | Status::Diverged);
    (last - first > first.abs() && !is_explained)
        .then(|| format!("the validation loss rose from {from} to {to}"))
}

pub(crate) fn describe_progress(record: &Record) -> String {
    let accuracy = record
        .scores
        .test_accuracy
        .map_or(String::new(), |share| format!(", test accuracy {}", percent(share)));
    format!("validation loss {}{accuracy}", significant(record.validation_loss, 4))
}

pub(crate) fn describe_outcome(
    outcome: &Outcome,
    findings: Option<Findings<'_>>,
    folder: Option<&Folder>,
) -> String {
    let mut lines = outcome_lines(outcome);
    lines.extend(folder.map(|folder| ("saved in", folder.path().display().to_string())));
    let are_few_and_named =
        |sites: &[SiteScore]| sites.len() <= 12 && sites.iter().any(|own| own.site.is_some());
    let sites = findings.filter(|own| are_few_and_named(&own.details.sites)).map(|own| own.sites());
    let suspects = findings
        .filter(|own| !own.details.suspects.is_empty())
        .map(|own| super::suspects::worst(own, 3, 15));
    let grids = sites.iter().chain(&suspects).map(|rows| grid(rows));
    format!("\n{}", grids.chain([table(&lines)]).join("\n\n"))
}

fn outcome_lines(outcome: &Outcome) -> Vec<(&'static str, String)> {
    let last = &outcome.last;
    let meaning = match outcome.status {
        Status::Budget => " (it is used up)",
        Status::Stalled => " (more rounds would not help)",
        Status::Diverged => " (what follows is for the last finite x and y)",
        _ => "",
    };
    let cost = format!(
        "{}, {} sent, {} s",
        counted(last.rounds as usize, "round"),
        DecimalBytes(last.bytes_sent),
        significant(last.solve_seconds, 3)
    );
    let mut lines = vec![
        ("status", format!("{}{meaning}", outcome.status)),
        ("cost", cost),
        ("x moved by", format!("at most {}", significant(last.x_moved, 3))),
        ("consensus error", significant(last.consensus_error, 3)),
        ("validation loss", significant(last.validation_loss, 6)),
    ];
    lines.extend(last.scores.cleaning_auc.map(|area| ("cleaning AUC", format!("{area:.4}"))));
    lines.extend(last.scores.test_auc.map(|area| ("test AUC", format!("{area:.4}"))));
    lines.extend(
        last.scores.test_balanced_accuracy.map(|share| ("balanced accuracy", percent(share))),
    );
    lines.extend(last.scores.test_r2.map(|share| ("test R²", format!("{share:.4}"))));
    lines.extend(last.scores.test_rmse.map(|error| ("test RMSE", significant(error, 6))));
    let margin = last
        .scores
        .test_accuracy_margin
        .map_or(String::new(), |margin| format!(" ± {} at 95% confidence", percent(margin)));
    lines
        .extend(last.scores.test_accuracy.map(|share| ("test accuracy", percent(share) + &margin)));
    lines
}
