//! `bilevel predict`

mod images;
mod rows;

use std::path::PathBuf;

use bilevel::data::{Decimal, Delimiter, Format, Header, TableSettings};

use crate::error::{Error, Result};
use crate::output::model::{self, Model};

const FILES: &str = "Reading files";

#[derive(clap::Args)]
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
    /// Columns to copy into the output, such as an identifier
    #[arg(long, value_name = "COLUMN,...", value_delimiter = ',')]
    keep: Vec<String>,
    /// For meta, a few labelled images to fit a head on, with a subfolder for each class
    #[arg(long, value_name = "FOLDER")]
    examples: Option<PathBuf>,

    /// A word or number that stands for a missing value, beside those of the run
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, help_heading = FILES)]
    missing: Vec<String>,
    /// csv or libsvm [default: by the content]
    #[arg(long, value_name = "NAME", help_heading = FILES)]
    format: Option<Format>,
    /// Whether the first row names the columns [default: as in training]
    #[arg(long, value_name = "yes|no", help_heading = FILES)]
    header: Option<Header>,
    /// One character, tab or space [default: by the content]
    #[arg(long, value_name = "MARK", help_heading = FILES)]
    delimiter: Option<Delimiter>,
    /// point or comma, for a file in which 1,234 or 1.234 could be either [default: by the content]
    #[arg(long, value_name = "MARK", help_heading = FILES)]
    decimal: Option<Decimal>,
    /// Lines to skip at the start of each file
    #[arg(long, value_name = "N", default_value_t = 0, help_heading = FILES)]
    skip_lines: usize,
    /// LIBSVM indices start at 0, not 1 [default: as in training]
    #[arg(long, help_heading = FILES)]
    zero_based: bool,
}

impl Arguments {
    fn table_settings(&self) -> TableSettings {
        let mut settings = TableSettings::default();
        (settings.format, settings.header, settings.delimiter) =
            (self.format, self.header, self.delimiter);
        (settings.decimal, settings.skip_lines) = (self.decimal, self.skip_lines);
        (settings.missing, settings.zero_based) = (self.missing.clone(), self.zero_based);
        settings
    }
}

pub(super) fn execute(arguments: Arguments) -> Result<()> {
    let Arguments { inputs, probabilities, keep, examples, .. } = &arguments;
    let refuse = |flag: &str, context: &str| {
        Err(Error::DoesNotApply { flag: flag.to_owned(), context: context.to_owned() })
    };
    let (context, settings) = ("a model of --problem meta", arguments.table_settings());
    match (model::read(&arguments.run)?, examples) {
        (Model::Linear(_), Some(_)) => {
            refuse("--examples", "a model of regularization or cleaning")
        }
        (Model::Linear(model), None) if *probabilities && model.schema().classes.is_empty() => {
            refuse("--probabilities", "a regression")
        }
        (Model::Linear(model), None) => {
            rows::predict(&model, inputs, &settings, keep, *probabilities)
        }
        (Model::Features(..), _) if !keep.is_empty() || settings != TableSettings::default() => {
            refuse("a flag for tables", context)
        }
        (Model::Features(map, x), Some(examples)) => images::predict(&map, &x, examples, inputs),
        (Model::Features(..), None) => Err(Error::Missing { needed: "--examples FOLDER", context }),
    }
}
