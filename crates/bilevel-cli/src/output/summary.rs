//! `summary.json`, which is also what `--json` prints.

use bilevel::Outcome;
use serde_json::{Map, Value, json};

use super::table::fields;
use crate::experiment::Setup;

const FORMAT_VERSION: u32 = 1;

pub(crate) fn summary(setup: &Setup, outcome: &Outcome) -> Value {
    let config = &setup.config;
    let mut summary = Map::new();
    let mut add = |more: Value| summary.extend(more.as_object().cloned().unwrap_or_default());
    add(json!({
        "format_version": FORMAT_VERSION,
        "bilevel_version": env!("CARGO_PKG_VERSION"),
        "problem": config.problem,
        "solver": setup.solver.name(),
        "status": outcome.status,
    }));
    if let Some(divergence) = &outcome.divergence {
        add(json!({ "divergence": divergence }));
    }
    add(fields(&outcome.last).into());
    if let Some(round) = setup.resumed_from {
        add(json!({ "resumed_from": round }));
    }
    add(
        json!({ "agents": setup.graph.agents(), "topology": config.topology, "seed": setup.run.seed }),
    );
    if let Some(model) = &setup.model {
        let class = |&class: &f64| {
            if model.schema.has_text_labels() {
                json!(model.schema.label(class))
            } else {
                json!(class)
            }
        };
        add(json!({
            "loss": model.schema.loss,
            "penalty": model.penalty,
            "scale": config.scale,
            "features": model.schema.features,
            "classes": model.schema.classes.iter().map(class).collect::<Value>(),
            "train_rows": model.rows.train,
            "validation_rows": model.rows.validation,
            "test_rows": model.rows.test,
        }));
        if let Some(adapter) = &model.adapter {
            add(json!({ "adapter": adapter.name }));
        }
    }
    if let Some(meta) = &setup.meta {
        add(json!({
            "architecture": meta.map.architecture,
            "ways": config.ways,
            "shots": meta.shots,
            "tasks": config.tasks,
            "batch": config.batch,
            "partition": meta.partition,
            "test_tasks": config.test_tasks,
            "tested_on": meta.unseen,
        }));
    }
    add(json!({ "warnings": super::text::warnings(setup) }));
    summary.into()
}
