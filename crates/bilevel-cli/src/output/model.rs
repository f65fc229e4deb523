//! `model.safetensors`: the tensors `x` and `y`, and what is needed to apply them.

use std::collections::HashMap;
use std::io::{self, Write};

use bilevel::Outcome;
use bilevel::problem::{Penalty, Schema};
use safetensors::Dtype;
use safetensors::tensor::TensorView;
use serde::Serialize;

use crate::config::ProblemName;
use crate::experiment::Setup;

const FORMAT_VERSION: u32 = 1;
/// All metadata is JSON under one key. Several keys would be written in a random order, and equal
/// runs should give equal files.
const METADATA_KEY: &str = "bilevel";

#[derive(Serialize)]
struct Metadata<'a> {
    format_version: u32,
    problem: Option<ProblemName>,
    #[serde(skip_serializing_if = "Option::is_none")]
    penalty: Option<Penalty>,
    #[serde(flatten)]
    schema: Option<&'a Schema>,
}

pub(super) fn write(file: &mut dyn Write, setup: &Setup, outcome: &Outcome) -> io::Result<()> {
    let schema = setup.model.as_ref().map(|model| &model.schema);
    let metadata = Metadata {
        format_version: FORMAT_VERSION,
        problem: setup.config.problem,
        penalty: setup.config.penalty,
        schema,
    };
    let metadata = HashMap::from([(METADATA_KEY.to_owned(), serde_json::to_string(&metadata)?)]);

    let y_shape =
        schema.map_or(vec![outcome.y.len()], |schema| vec![schema.outputs(), schema.inputs()]);
    let [x, y] = [&outcome.x, &outcome.y]
        .map(|values| values.iter().flat_map(|value| value.to_le_bytes()).collect::<Vec<u8>>());
    let tensor = |shape, bytes| TensorView::new(Dtype::F64, shape, bytes).map_err(io::Error::other);
    let tensors = [("x", tensor(vec![outcome.x.len()], &x)?), ("y", tensor(y_shape, &y)?)];
    file.write_all(&safetensors::serialize(tensors, Some(metadata)).map_err(io::Error::other)?)
}
