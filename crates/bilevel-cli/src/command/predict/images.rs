//! Classifying images with meta-learned features.

use std::path::{Path, PathBuf};

use bilevel_app::Result;
use bilevel_app::format::csv::Writer;
use bilevel_meta::{Classifier, FeatureMap, Prediction};

use crate::terminal;

pub(super) fn predict(
    map: &FeatureMap,
    x: &[f64],
    examples: &Path,
    inputs: &[PathBuf],
) -> Result<()> {
    let predictions = Classifier::fit(map, x, examples)?.classify(inputs)?;
    let rows = predictions.into_iter().map(|Prediction { path, class, probability, .. }| {
        [path.display().to_string(), class, serde_json::json!(probability).to_string()]
    });
    let mut rows =
        [["file", "prediction", "probability"].map(String::from)].into_iter().chain(rows);
    terminal::write(|output| {
        let (mut output, shown) = (Writer::new(output), terminal::cells());
        rows.try_for_each(|row| output.row(row.into_iter().map(shown)))
            .and_then(|()| output.flush())
    })
}
