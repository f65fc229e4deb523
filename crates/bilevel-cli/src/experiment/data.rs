//! From settings to the rows that each agent gets.

use std::num::NonZeroUsize;
use std::path::Path;

use bilevel::data::{DataSettings, Source, Synthetic};

use super::refuse_keys;
use crate::config::Config;
use crate::error::{Error, Result};

pub(super) fn settings(config: &mut Config) -> Result<DataSettings> {
    let mut settings = DataSettings::default();
    settings.source = source(config)?;
    if !matches!(settings.source, Source::Synthetic(_)) {
        refuse_keys(config, "data other than synthetic", |key| {
            !matches!(key, "features" | "heterogeneity")
        })?;
    }
    settings.validation = config.validation.clone();
    settings.test = config.test.clone();
    settings.test_fraction = config.test_fraction;
    settings.train_rows = config.train_rows.map(NonZeroUsize::get);
    settings.validation_rows = config.validation_rows.map(NonZeroUsize::get);
    settings.partition = config.partition;
    settings.zero_based = config.zero_based;
    settings.corrupt = config.corrupt;
    Ok(settings)
}

fn source(config: &mut Config) -> Result<Source> {
    if !config.train.is_empty() {
        refuse_keys(config, "a run with --train", |key| key != "data")?;
        return Ok(Source::Files(config.train.clone()));
    }
    let data = config.data.get_or_insert_with(|| "digits".into()).clone();
    Ok(match data.to_str() {
        Some("digits") => Source::Digits,
        Some("synthetic") => {
            let mut synthetic = Synthetic::default();
            synthetic.features = config.features.map_or(synthetic.features, NonZeroUsize::get);
            synthetic.heterogeneity = *config.heterogeneity.get_or_insert(synthetic.heterogeneity);
            config.features = NonZeroUsize::new(synthetic.features);
            Source::Synthetic(synthetic)
        }
        _ if data.is_dir() => Source::Folder(data),
        _ if data.exists() => Source::Files(vec![data]),
        _ => return Err(Error::UnknownData { hint: hint(&data), name: data }),
    })
}

fn hint(data: &Path) -> &'static str {
    if data.ends_with("mnist") || data.ends_with("fashion-mnist") {
        "; give the folder of its four IDX files"
    } else {
        ""
    }
}
