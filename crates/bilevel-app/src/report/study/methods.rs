//! What was done, as a paragraph for a paper.

use bilevel::data::Folds;
use bilevel::problem::Loss;
use bilevel::study::Intervals;
use itertools::Itertools;

use super::effects::outcome;
use crate::format::{counted, thousands};
use crate::plan::Setup;
use crate::study::Study;

pub(in crate::report) fn methods(study: &Study, setup: &Setup) -> String {
    let parts = [
        Some(model(study, setup)),
        privacy(setup),
        Some(penalties(setup)),
        missing(study, setup),
        intervals(study),
        scores(study, setup),
    ];
    parts.into_iter().flatten().join(" ")
}

fn model(Study { schema, .. }: &Study, Setup { settings, facts, graph, .. }: &Setup) -> String {
    let name = match (schema.loss, &settings.exposure) {
        (Loss::Logistic, _) => "logistic regression".to_owned(),
        (Loss::Softmax, _) => "multinomial logistic regression".to_owned(),
        (Loss::Poisson, Some(column)) => {
            format!("Poisson regression, with the logarithm of {column} as an offset,")
        }
        (Loss::Poisson, None) => "Poisson regression".to_owned(),
        (Loss::Cox, _) => {
            "Cox regression, stratified by site and with Efron's rule for ties,".to_owned()
        }
        _ => "least-squares regression".to_owned(),
    };
    let terms = match facts.summary["site_effects"].as_str() {
        None => "",
        Some("none") => {
            " It had penalized splines for numeric columns, and any pairwise interactions that the evidence supported."
        }
        Some("intercept") => {
            " It had penalized splines for numeric columns, any pairwise interactions that the evidence supported, and a random intercept for each site."
        }
        Some(_) => {
            " It had penalized splines for numeric columns, any pairwise interactions that the evidence supported, and random intercepts and slopes for each site."
        }
    };
    format!(
        "A {name} of {} was fitted to {}, held by {}, with bilevel {}.{terms}",
        outcome(schema),
        counted(facts.rows.train, "row"),
        counted(graph.agents(), if facts.has_sites { "site" } else { "agent" }),
        env!("CARGO_PKG_VERSION")
    )
}

fn privacy(Setup { settings, graph, .. }: &Setup) -> Option<String> {
    let masked = if settings.secure_sums && graph.agents() > 2 { "masked " } else { "" };
    (graph.agents() > 1).then(|| format!("The fit used only {masked}sums over the rows of each."))
}

fn penalties(Setup { settings, facts, .. }: &Setup) -> String {
    let tuned = match facts.summary["tuning"]["validation_rows"].as_u64() {
        _ if settings.is_plain() => {
            return "The estimates maximize the likelihood, with no penalty.".to_owned();
        }
        _ if settings.is_additive() && settings.ridge.is_some() => {
            return "Its penalties were fixed.".to_owned();
        }
        _ if settings.is_additive() => {
            return "Its penalties maximized the Laplace approximation of the marginal likelihood."
                .to_owned();
        }
        Some(rows) => {
            format!("{} of those rows, and the model was then fitted to all", thousands(rows))
        }
        None => format!("{} more", thousands(facts.rows.validation as u64)),
    };
    format!("Its ridge penalties were tuned on {tuned}.")
}

fn missing(study: &Study, Setup { settings, .. }: &Setup) -> Option<String> {
    study.schema.table.as_ref()?.label()?;
    Some(match settings.is_additive() {
        true => "Any missing values had an indicator of their own.".to_owned(),
        false => {
            "Any missing values were replaced by the mean, or the commonest category.".to_owned()
        }
    })
}

fn intervals(study: &Study) -> Option<String> {
    let effects = study.effects.as_ref()?;
    let kind = match effects.intervals? {
        Intervals::Confidence => "Wald 95% confidence intervals",
        Intervals::Posterior => {
            "95% intervals from the normal approximation of the posterior, given the penalties"
        }
    };
    let robust = effects
        .groups
        .map(|groups| format!(", with sandwich errors for {}", counted(groups, "cluster")));
    Some(format!("Effects have {kind}{}.", robust.unwrap_or_default()))
}

fn scores(study: &Study, Setup { settings, .. }: &Setup) -> Option<String> {
    let ways = study.assessments.iter().map(|own| match own.folds {
        None => format!("on {}", counted(own.overall.rows, "test row")),
        Some(Folds::Sites) => "by leaving out one site at a time".to_owned(),
        Some(count) => {
            format!("by {count}-fold cross-validation, with all fitting repeated in each fold")
        }
    });
    let grouped = settings
        .group
        .as_ref()
        .map(|column| format!(" Rows with the same {column} were never split."));
    study.assessments.first()?;
    Some(format!(
        "Performance was measured {}.{}",
        ways.format(", and "),
        grouped.unwrap_or_default()
    ))
}
