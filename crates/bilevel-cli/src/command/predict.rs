//! `bilevel predict`

use std::path::PathBuf;

use bilevel_meta::{Classifier, Prediction};
use serde_json::json;

use crate::error::{Error, Result};
use crate::output::{model, table};
use crate::terminal;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The folder of a run of --problem meta, or its model.safetensors
    #[arg(value_name = "DIR")]
    run: PathBuf,
    /// PNG or JPEG images to classify, or folders of them
    #[arg(value_name = "FILE", required = true)]
    inputs: Vec<PathBuf>,
    /// A few labelled images to fit a head on, with a subfolder for each class
    #[arg(long, value_name = "FOLDER")]
    examples: Option<PathBuf>,
}

pub(super) fn execute(Arguments { run, inputs, examples }: Arguments) -> Result<()> {
    let (map, x) = model::read_features(&run)?;
    let missing =
        Error::Missing { needed: "--examples FOLDER", context: "a model of --problem meta" };
    let predictions = Classifier::fit(&map, &x, &examples.ok_or(missing)?)?.classify(&inputs)?;

    let columns = ["file", "prediction", "probability"].map(str::to_owned);
    let row = |Prediction { path, class, probability, .. }: Prediction| {
        let cells = [json!(path.to_string_lossy()), json!(class), json!(probability)];
        columns.iter().cloned().zip(cells).collect()
    };
    terminal::write(|output| table::write(output, &columns, predictions.into_iter().map(row)))
}
