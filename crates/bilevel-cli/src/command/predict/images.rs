//! Classifying images with meta-learned features.

use std::path::{Path, PathBuf};

use bilevel_meta::{Classifier, FeatureMap, Prediction};
use serde_json::json;

use crate::error::Result;
use crate::output::table;
use crate::terminal;

pub(super) fn predict(
    map: &FeatureMap,
    x: &[f64],
    examples: &Path,
    inputs: &[PathBuf],
) -> Result<()> {
    let predictions = Classifier::fit(map, x, examples)?.classify(inputs)?;
    let columns = ["file", "prediction", "probability"].map(str::to_owned);
    let shown = terminal::cells();
    let row = |Prediction { path, class, probability, .. }: Prediction| {
        let cells =
            [json!(shown(path.to_string_lossy().into())), json!(shown(class)), json!(probability)];
        columns.iter().cloned().zip(cells).collect()
    };
    terminal::write(|output| table::write(output, &columns, predictions.into_iter().map(row)))
}
