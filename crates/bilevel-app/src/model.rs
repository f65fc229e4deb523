//! `model.safetensors`: the tensors `x` and `y`, and what is needed to apply them.

use std::borrow::Cow;
use std::collections::HashMap;
use std::io;
use std::path::Path;

use bilevel::Outcome;
use bilevel::data::{Input, TableSettings};
use bilevel::limits::check_memory;
use bilevel::problem::{AdditiveModel, LinearModel, Penalty, PredictionStream, Schema};
use bilevel_meta::FeatureMap;
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensorError, SafeTensors};
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::plan::Setup;
use crate::problems::Definition;
use crate::settings::Problems;
use crate::store::{names::MODEL, read_result};

const FORMAT_VERSION: i64 = 1;
/// A header holds 100 MB at most. Longer metadata is a tensor of bytes, in a file of this version.
const WITH_LONG_METADATA: i64 = 2;
const METADATA_TENSOR: &str = "metadata";
/// All metadata is JSON under one key. Several keys would be written in a random order, and equal
/// runs should give equal files.
const METADATA_KEY: &str = "bilevel";

#[derive(Serialize)]
struct Metadata<'a> {
    format_version: i64,
    problem: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    penalty: Option<Penalty>,
    #[serde(flatten)]
    schema: Option<&'a Schema>,
    #[serde(flatten)]
    map: Option<&'a FeatureMap>,
    #[serde(flatten)]
    additive: Option<&'a AdditiveModel>,
}

pub(crate) fn y_shape(setup: &Setup, outcome: &Outcome) -> Vec<usize> {
    setup.facts.y_shape.clone().unwrap_or(vec![outcome.y.len()])
}

pub(crate) fn to_bytes(setup: &Setup, outcome: &Outcome) -> io::Result<Vec<u8>> {
    let schema = setup.facts.schema.as_deref();
    let map = setup.facts.feature_map.as_ref();
    let (problem, penalty) = (&setup.settings.problem(), setup.settings.penalty);
    let parts = (schema, map, setup.facts.additive.as_ref().map(|results| &results.model));
    let json = |format_version, (schema, map, additive)| {
        serde_json::to_string(&Metadata { format_version, problem, penalty, schema, map, additive })
    };
    let (x, y) = (little_endian(&outcome.x), little_endian(&outcome.y));
    let serialize = |header: String, long: Option<&str>| {
        let tensors = [
            ("x", TensorView::new(Dtype::F64, vec![outcome.x.len()], &x)?),
            ("y", TensorView::new(Dtype::F64, y_shape(setup, outcome), &y)?),
        ];
        let long = long.map(|text| TensorView::new(Dtype::U8, vec![text.len()], text.as_bytes()));
        let tensors =
            tensors.into_iter().chain(long.transpose()?.map(|view| (METADATA_TENSOR, view)));
        safetensors::serialize(tensors, Some(HashMap::from([(METADATA_KEY.to_owned(), header)])))
    };
    let bytes = match serialize(json(FORMAT_VERSION, parts)?, None) {
        Err(SafeTensorError::HeaderTooLarge) => {
            let long = json(WITH_LONG_METADATA, parts)?;
            serialize(json(WITH_LONG_METADATA, Default::default())?, Some(&long))
        }
        serialized => serialized,
    };
    bytes.map_err(io::Error::other)
}

fn little_endian(values: &[f64]) -> Cow<'_, [u8]> {
    match cfg!(target_endian = "little") {
        true => bytemuck::cast_slice(values).into(),
        false => values.iter().flat_map(|value| value.to_le_bytes()).collect(),
    }
}

pub enum Model {
    OfRows(Box<RowModel>),
    /// A meta-learned network, and its weights.
    Features(FeatureMap, Vec<f64>),
}

pub enum RowModel {
    Linear(LinearModel),
    Additive(AdditiveModel),
}

impl RowModel {
    pub fn schema(&self) -> &Schema {
        match self {
            Self::Linear(model) => model.schema(),
            Self::Additive(model) => model.schema(),
        }
    }

    /// `site` is that of all rows.
    pub fn predict_input(
        &self,
        input: &Input,
        settings: &TableSettings,
        keep: &[String],
        site: Option<&str>,
    ) -> Result<PredictionStream<'_>> {
        Ok(match self {
            Self::Additive(model) => model.predict_input(input, settings, keep, site)?,
            Self::Linear(model) if site.is_none() && settings.site.is_none() => {
                model.predict_input(input, settings, keep)?
            }
            Self::Linear(_) => {
                return Err(Error::does_not_apply(
                    "a site",
                    "a linear model, which is the same at all",
                ));
            }
        })
    }
}

/// From a run's folder, or from the file itself.
pub fn read(run: &Path) -> Result<Model> {
    let read = |path: &Path| {
        let unreadable = |cause| bad_model(path, &cause);
        // The file's bytes, and the numbers made of them.
        let bytes = path.metadata().map_err(unreadable)?.len().saturating_mul(2);
        check_memory(bytes.try_into().unwrap_or(usize::MAX), || path.display().to_string())?;
        parse(&std::fs::read(path).map_err(unreadable)?, path)
    };
    if run.is_dir() { read_result(run, MODEL, read) } else { read(run) }
}

pub fn parse(bytes: &[u8], path: &Path) -> Result<Model> {
    #[derive(Deserialize)]
    struct Kind {
        format_version: i64,
        problem: String,
    }

    let bad = |reason: &dyn ToString| bad_model(path, reason);
    let (_, header) = SafeTensors::read_metadata(bytes).map_err(|cause| bad(&cause))?;
    let metadata = header.metadata().as_ref().and_then(|all| all.get(METADATA_KEY));
    let metadata = metadata.ok_or_else(|| bad(&"bilevel did not write it"))?;
    let Kind { format_version, problem } =
        serde_json::from_str(metadata).map_err(|cause| bad(&cause))?;
    if format_version > WITH_LONG_METADATA {
        let (found, known) = (format_version, WITH_LONG_METADATA);
        return Err(Error::NewerFormat { path: path.to_owned(), found, known });
    }
    let tensors = SafeTensors::deserialize(bytes).map_err(|cause| bad(&cause))?;
    let tensor = |name: &str| match tensors.tensor(name).map_err(|cause| bad(&cause))? {
        view if view.dtype() == Dtype::F64 => {
            Ok(view.data().as_chunks().0.iter().map(|&word| f64::from_le_bytes(word)).collect())
        }
        view => Err(bad(&format!("{name} has the type {}, and not F64", view.dtype()))),
    };
    let metadata = match format_version {
        WITH_LONG_METADATA => tensors.tensor(METADATA_TENSOR).map_err(|cause| bad(&cause))?.data(),
        _ => metadata.as_bytes(),
    };
    match &problem[..] {
        "meta" => Ok(Model::Features(
            serde_json::from_slice(metadata).map_err(|cause| bad(&cause))?,
            tensor("x")?,
        )),
        "additive" => {
            let model = serde_json::from_slice(metadata).map_err(|cause| bad(&cause))?;
            Ok(Model::OfRows(Box::new(RowModel::Additive(model))))
        }
        name if Definition::named(name).is_ok_and(|found| found.group == Problems::Linear) => {
            let schema = serde_json::from_slice(metadata).map_err(|cause| bad(&cause))?;
            let model = LinearModel::new(schema, tensor("y")?).map_err(|cause| bad(&cause))?;
            Ok(Model::OfRows(Box::new(RowModel::Linear(model))))
        }
        _ => Err(bad(&format!("it is of ‹problem = {problem}›, which predicts nothing"))),
    }
}

pub fn bad_model(path: &Path, reason: &dyn ToString) -> Error {
    Error::BadModel { path: path.to_owned(), reason: reason.to_string() }
}
