//! `summary.json`, which is also what `json` prints.

use bilevel::Outcome;
use serde_json::{Value, json};

use crate::format::csv::into_fields;
use crate::plan::Setup;
use crate::settings::as_flags;
use crate::study::Study;

const FORMAT_VERSION: u32 = 1;

/// The version of the format and of the program, and then the keys of each part.
pub(crate) fn versioned<const N: usize>(parts: [Value; N]) -> Value {
    let versions =
        json!({ "format_version": FORMAT_VERSION, "bilevel_version": env!("CARGO_PKG_VERSION") });
    [versions].into_iter().chain(parts).flat_map(into_fields).collect()
}

pub(crate) fn of_run(
    setup: &Setup,
    outcome: &Outcome,
    study: Option<&Study>,
    warnings: &[String],
) -> Value {
    let Setup { settings, facts, .. } = setup;
    versioned([
        json!({ "problem": settings.problem, "solver": settings.solver, "status": outcome.status }),
        outcome.method.iter().map(|&method| ("method", method)).collect(),
        outcome.certificate.iter().map(|figures| ("certificate", json!(figures))).collect(),
        outcome.divergence.iter().map(|place| ("divergence", json!(place))).collect(),
        json!(outcome.last),
        setup.resumed_from.iter().map(|&round| ("resumed_from", round)).collect(),
        json!({ "agents": settings.agents, "topology": settings.topology, "seed": settings.seed }),
        facts.summary.clone(),
        study.map(super::study::summary).unwrap_or_default(),
        of_warnings(warnings),
    ])
}

pub(crate) fn of_warnings(warnings: &[String]) -> Value {
    json!({ "warnings": Value::from_iter(warnings.iter().map(|text| as_flags(text))) })
}
