//! `bilevel predict`

mod images;
mod rows;

use std::path::PathBuf;

use bilevel::data::TableSettings;
use bilevel::setting::Fraction;
use bilevel_app::model::{self, Model};
use bilevel_app::{Error, Result};

use crate::flags::{self, Flags};

const OF_FILES: [&str; 10] = [
    "site",
    "missing",
    "same",
    "sheet",
    "format",
    "header",
    "delimiter",
    "decimal",
    "skip_lines",
    "zero_based",
];

#[derive(clap::Args)]
#[command(args = flags::named(OF_FILES, Some("Reading files")))]
#[command(mut_arg("missing", |flag| flag.help("A word or number that stands for a missing value, beside those of the run")))]
#[command(mut_arg("site", |flag| flag.help("For additive, the column that names each row's site [default: as in training]")))]
#[command(mut_arg("header", |flag| flag.help("Whether the first row names the columns [default: as in training]")))]
#[command(mut_arg("zero_based", |flag| flag.help("LIBSVM indices start at 0, not 1 [default: as in training]")))]
pub(crate) struct Arguments {
    /// The folder of a run, or its model.safetensors
    #[arg(value_name = "DIR")]
    run: PathBuf,
    /// Files like those that the model learned from, with or without labels; for meta, PNG or JPEG
    /// images or folders of them
    #[arg(value_name = "FILE", required = true)]
    inputs: Vec<PathBuf>,
    /// Add each class's probability
    #[arg(long)]
    probabilities: bool,
    /// With two classes, answer the second if its probability is above this [default: 0.5]
    #[arg(long, value_name = "P")]
    threshold: Option<Fraction>,
    /// Columns to copy into the output, such as an identifier
    #[arg(long, value_name = "COLUMN,...", value_delimiter = ',')]
    keep: Vec<String>,
    /// For additive, the site of all rows: its name, or its training file. Any other name gives the common model
    #[arg(long, value_name = "NAME", conflicts_with = "site")]
    site_name: Option<String>,
    /// For meta, a few labelled images to fit a head on, with a subfolder for each class
    #[arg(long, value_name = "FOLDER")]
    examples: Option<PathBuf>,
    #[command(flatten)]
    flags: Flags,
}

pub(super) fn execute(arguments: Arguments) -> Result<()> {
    let Arguments {
        run,
        ref inputs,
        probabilities,
        threshold,
        ref keep,
        site_name,
        examples,
        flags,
    } = arguments;
    let settings = flags.request(None, None).settings()?.to_table_settings();
    let refuse = |flag: &str, context: &str| Err(Error::does_not_apply(flag, context));
    let context = "a model of --problem meta";
    match (model::read(&run)?, &examples) {
        (Model::OfRows(_), Some(_)) => {
            refuse("--examples", "a model of regularization, additive or cleaning")
        }
        (Model::OfRows(model), None) if probabilities && model.schema().classes.is_empty() => {
            refuse("--probabilities", "a regression")
        }
        (Model::OfRows(model), None)
            if threshold.is_some() && model.schema().classes.len() != 2 =>
        {
            refuse("--threshold", "a model that does not have two classes")
        }
        (Model::OfRows(model), None) => rows::predict(
            &model,
            inputs,
            &settings,
            keep,
            site_name.as_deref(),
            (probabilities, threshold),
        ),
        (Model::Features(..), _)
            if !keep.is_empty()
                || threshold.is_some()
                || site_name.is_some()
                || settings != TableSettings::default() =>
        {
            refuse("a flag for tables", context)
        }
        (Model::Features(map, x), Some(examples)) => images::predict(&map, &x, examples, inputs),
        (Model::Features(..), None) => Err(Error::Missing { needed: "--examples FOLDER", context }),
    }
}
