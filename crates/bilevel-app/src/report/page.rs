//! The report's HTML. The template escapes all text, and the page loads and runs nothing.

use bilevel::Status;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::section::describe;
use super::{FIGURES, Gallery, Report, Section};
use crate::format::counted;
use crate::problems::{Excerpt, Finding};
use crate::settings::as_flags;
use crate::store::names::{CONFIG, CURVES, STUDY_FILES};
use crate::study::Study;

const TERMS: [(&str, &str); 13] = [
    ("round", "One exchange between neighbours, whatever it carries."),
    (
        "status",
        "Converged: solved. Budget: the rounds were used up. Stalled: more would not help. Diverged: a number stopped being finite, and the scores are those of the last finite state.",
    ),
    (
        "validation loss",
        "The outer loss, which the hyperparameters x are chosen to minimize. An additive model holds no rows out, and has minus its log evidence for each row here. A plain or refitted one has its training loss.",
    ),
    (
        "test accuracy",
        "The share of held-out rows that the model y classifies correctly. Over several seeds, their range follows the mean.",
    ),
    (
        "balanced accuracy",
        "The mean of the classes' own test accuracies, so a rare class counts as much as a common one.",
    ),
    ("test AUC", "The chance that the model ranks a test row of one class above one of the other."),
    ("test R²", "The share of the test targets' variance that the model explains."),
    ("test deviance", "The mean Poisson deviance of a test row's count. Lower is better."),
    (
        "test concordance",
        "The chance that, of two test rows of one agent, the one with the earlier event has the higher hazard.",
    ),
    (
        "cleaning AUC",
        "The chance that a label which was corrupted on purpose is more suspect than one which was not.",
    ),
    ("x moved", "The most that any hyperparameter has moved from its start."),
    ("consensus error", "The root mean square distance of the agents' x and y from their mean."),
    ("bytes, rows, seconds", "Totals over all agents. Loading and scoring are not counted."),
];

pub(super) fn render(report: &Report<'_>, sections: &[(&Section<'_>, Vec<Gallery>)]) -> Markup {
    let title = format!("bilevel {}", report.command);
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { (title) }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body {
                h1 { (title) }
                @if let (Some(study), [(section, galleries)]) = (report.study, sections) {
                    (render_study(report, study, section, galleries))
                } @else {
                    (render_runs(report, sections))
                }
                h2 #terms { "Terms" }
                (definitions(&TERMS))
                h2 { "Repeating it" }
                p {
                    "These are the settings, under version " (env!("CARGO_PKG_VERSION")) ". "
                    @if report.sections.iter().all(|section| section.setup.is_repeatable) {
                        "A folder of results has them as " code { (CONFIG) } ", for "
                        code { "bilevel " (report.command) " " (as_flags("‹config›")) " " (CONFIG) } ". "
                    }
                    "The figures are saved as SVG files in " code { (FIGURES) } "."
                }
                pre { (report.settings) }
            }
        }
    }
}

fn render_runs(report: &Report<'_>, sections: &[(&Section<'_>, Vec<Gallery>)]) -> Markup {
    html! {
        p {
            "Agents that each hold their own data, and talk only to their neighbours, together "
            "learn a model y and its hyperparameters x. The terms are explained "
            a href="#terms" { "below" } "."
        }
        @if report.missing_runs > 0 {
            p.notice { "This comparison is unfinished: it lacks " (counted(report.missing_runs, "run")) "." }
        }
        @for (section, galleries) in sections.iter().filter(|(section,_)| !section.variants.is_empty()) {
            h2 { "Results" @if !section.scenario.is_empty() { " with " (describe(section.scenario)) } }
            (definitions(&section.facts()))
            (render_table(&section.table()))
            @for gallery in galleries { (render_gallery(gallery)) }
        }
        @for finding in report.findings { (render_finding(&**finding, &[])) }
        (render_warnings(&report.warnings))
    }
}

/// The model comes first, and the optimizer last.
fn render_study(
    report: &Report<'_>,
    study: &Study,
    section: &Section<'_>,
    galleries: &[Gallery],
) -> Markup {
    let is_leading = |file| STUDY_FILES.contains(&file) || file == CURVES;
    let (leading, others): (Vec<_>, Vec<_>) =
        report.findings.iter().partition(|finding| is_leading(finding.file()));
    let trial = section.variants.iter().flat_map(|variant| &variant.trials).next();
    html! {
        @if let Some(trial) = trial.filter(|trial| trial.status != Status::Converged) {
            p.notice { "The fit has not converged: its status is " (trial.status) "." }
        }
        @if !report.warnings.is_empty() {
            p.notice { "Read " a href="#warnings" { "the " (counted(report.warnings.len(), "warning")) } " before you use these results." }
        }
        h2 { "The data and the model" }
        (definitions(&section.facts()))
        @if study.assessments.is_empty() {
            p { (as_flags("No rows were held out, so there are no scores. For those, pass ‹folds = 5›, ‹test_fraction› or ‹test›.")) }
        }
        @for finding in leading { (render_finding(&**finding, galleries)) }
        (render_warnings(&report.warnings))
        h2 { "Methods" }
        blockquote { (super::study::methods(study, section.setup)) }
        @for finding in others { (render_finding(&**finding, galleries)) }
        h2 { "The optimizer" }
        (render_table(&section.table()))
        @for gallery in galleries.iter().filter(|gallery| gallery.beside.is_none()) { (render_gallery(gallery)) }
    }
}

fn render_finding(finding: &dyn Finding, galleries: &[Gallery]) -> Markup {
    let Excerpt { heading, introduction, table } = finding.in_report();
    html! {
        h2 { (heading) }
        @if let Some(remark) = finding.remark() { p { strong { (as_flags(&remark)) } } }
        p { (as_flags(&introduction)) " " code { (finding.file()) } "." }
        @if table.len() > 1 { (render_table(&table)) }
        @for gallery in galleries.iter().filter(|gallery| gallery.beside == Some(finding.file())) {
            (render_gallery(gallery))
        }
    }
}

fn render_gallery(gallery: &Gallery) -> Markup {
    html! {
        @if !gallery.heading.is_empty() {
            h3 { (gallery.heading) }
            p { (gallery.introduction) }
        }
        .gallery.of-model[gallery.heading.is_empty()] {
            @for figure in &gallery.figures {
                figure { figcaption { (figure.caption) } (PreEscaped(&figure.svg)) }
            }
        }
    }
}

fn render_warnings(warnings: &[String]) -> Markup {
    html! {
        @if !warnings.is_empty() {
            h2 #warnings { "Warnings" }
            ul { @for warning in warnings { li { (as_flags(warning)) } } }
        }
    }
}

fn render_table(table: &[Vec<String>]) -> Markup {
    html! {
        .scroll {
            table {
                thead { tr { @for name in table.iter().take(1).flatten() { th { (name) } } } }
                tbody { @for row in table.iter().skip(1) { tr { @for cell in row { td { (cell) } } } } }
            }
        }
    }
}

fn definitions(terms: &[(&str, impl AsRef<str>)]) -> Markup {
    html! { dl { @for (term, meaning) in terms { dt { (term) } dd { (meaning.as_ref()) } } } }
}
