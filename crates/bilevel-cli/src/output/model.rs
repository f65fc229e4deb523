//! `model.safetensors`: the tensors `x` and `y`, and what is needed to apply them.

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::Path;

use bilevel::Outcome;
use bilevel::problem::{LinearModel, Penalty, Schema};
use bilevel_meta::FeatureMap;
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde::{Deserialize, Serialize};

use crate::config::ProblemName;
use crate::error::{Error, Result};
use crate::experiment::Setup;

const FORMAT_VERSION: i64 = 1;
/// All metadata is JSON under one key. Several keys would be written in a random order, and equal
/// runs should give equal files.
const METADATA_KEY: &str = "bilevel";

#[derive(Serialize)]
struct Metadata<'a> {
    format_version: i64,
    problem: Option<ProblemName>,
    #[serde(skip_serializing_if = "Option::is_none")]
    penalty: Option<Penalty>,
    #[serde(flatten)]
    schema: Option<&'a Schema>,
    #[serde(flatten)]
    map: Option<&'a FeatureMap>,
}

pub(crate) fn y_shape(setup: &Setup, outcome: &Outcome) -> Vec<usize> {
    match (&setup.model, &setup.meta, setup.config.tasks.zip(setup.config.ways)) {
        (Some(model), ..) => vec![model.schema.outputs(), model.schema.inputs()],
        (_, Some(meta), Some((tasks, ways))) => vec![tasks, ways, meta.map.features],
        _ => vec![outcome.y.len()],
    }
}

pub(crate) fn write(file: &mut dyn Write, setup: &Setup, outcome: &Outcome) -> io::Result<()> {
    let schema = setup.model.as_ref().map(|model| &model.schema);
    let map = setup.meta.as_ref().map(|meta| &meta.map);
    let metadata = Metadata {
        format_version: FORMAT_VERSION,
        problem: setup.config.problem,
        penalty: setup.config.penalty,
        schema,
        map,
    };
    let metadata = HashMap::from([(METADATA_KEY.to_owned(), serde_json::to_string(&metadata)?)]);

    let [x, y] = [&outcome.x, &outcome.y]
        .map(|values| values.iter().flat_map(|value| value.to_le_bytes()).collect::<Vec<u8>>());
    let tensor = |shape, bytes| TensorView::new(Dtype::F64, shape, bytes).map_err(io::Error::other);
    let tensors =
        [("x", tensor(vec![outcome.x.len()], &x)?), ("y", tensor(y_shape(setup, outcome), &y)?)];
    file.write_all(&safetensors::serialize(tensors, Some(metadata)).map_err(io::Error::other)?)
}

pub(crate) enum Model {
    Linear(Box<LinearModel>),
    /// A meta-learned network, and its weights.
    Features(FeatureMap, Vec<f64>),
}

/// From a run's folder, or from the file itself.
pub(crate) fn read(run: &Path) -> Result<Model> {
    let path = if run.is_dir() { run.join(super::MODEL) } else { run.to_owned() };
    let unreadable =
        |cause: io::Error| Error::BadModel { path: path.clone(), reason: cause.to_string() };
    parse(&std::fs::read(&path).map_err(unreadable)?, &path)
}

pub(crate) fn parse(bytes: &[u8], path: &Path) -> Result<Model> {
    #[derive(Deserialize)]
    struct Kind {
        format_version: i64,
        problem: String,
    }

    let bad = |reason: &dyn ToString| Error::BadModel {
        path: path.to_owned(),
        reason: reason.to_string(),
    };
    let (_, header) = SafeTensors::read_metadata(bytes).map_err(|cause| bad(&cause))?;
    let metadata = header.metadata().as_ref().and_then(|all| all.get(METADATA_KEY));
    let metadata = metadata.ok_or_else(|| bad(&"bilevel did not write it"))?;
    let Kind { format_version, problem } =
        serde_json::from_str(metadata).map_err(|cause| bad(&cause))?;
    if format_version > FORMAT_VERSION {
        return Err(Error::NewerFormat {
            path: path.to_owned(),
            found: format_version,
            known: FORMAT_VERSION,
        });
    }
    let tensors = SafeTensors::deserialize(bytes).map_err(|cause| bad(&cause))?;
    let tensor = |name: &str| match tensors.tensor(name).map_err(|cause| bad(&cause))? {
        own if own.dtype() == Dtype::F64 => {
            Ok(own.data().as_chunks().0.iter().map(|&word| f64::from_le_bytes(word)).collect())
        }
        own => Err(bad(&format!("{name} has the type {}, and not F64", own.dtype()))),
    };
    match &problem[..] {
        "meta" => Ok(Model::Features(
            serde_json::from_str(metadata).map_err(|cause| bad(&cause))?,
            tensor("x")?,
        )),
        "regularization" | "cleaning" => {
            let schema = serde_json::from_str(metadata).map_err(|cause| bad(&cause))?;
            let model = LinearModel::new(schema, tensor("y")?).map_err(|cause| bad(&cause))?;
            Ok(Model::Linear(Box::new(model)))
        }
        _ => Err(bad(&format!("it is of --problem {problem}, which predicts nothing"))),
    }
}
