//! From settings to the rows that each agent gets.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bilevel::data::{Arrays, DataSettings, Input, Source, Synthetic, TableSettings};

use crate::config::{Config, ProblemName, given_or};
use crate::download::DataSet;
use crate::engine::Engine;
use crate::error::{Error, Result};

pub(super) fn settings(config: &mut Config, engine: &dyn Engine) -> Result<DataSettings> {
    let mut settings = DataSettings::default();
    // A process reads only its own agent's file, so a site's can stand for everyone's.
    let copies = config.agents.filter(|_| engine.is_site()).unwrap_or(1);
    let inputs = |files, arrays| vec![inputs(files, arrays); copies].concat();
    let train = inputs(&config.train, &config.supplied.train);
    settings.validation = inputs(&config.validation, &config.supplied.validation);
    settings.test = inputs(&config.test, &config.supplied.test);
    settings.source = source(config, train)?;
    if !matches!(settings.source, Source::Synthetic(_)) {
        config.refuse_keys("data other than synthetic", |key| {
            !matches!(key, "features" | "heterogeneity")
        })?;
    }
    settings.test_fraction = config.test_fraction;
    settings.train_rows = config.train_rows.map(NonZeroUsize::get);
    settings.validation_rows = config.validation_rows.map(NonZeroUsize::get);
    settings.partition = config.partition;
    settings.table = table_settings(config);
    settings.corrupt = config.corrupt;
    Ok(settings)
}

fn inputs(files: &[PathBuf], arrays: &[Arc<Arrays>]) -> Vec<Input> {
    match arrays {
        [] => files.iter().map(Input::from).collect(),
        _ => arrays.iter().cloned().map(Input::Arrays).collect(),
    }
}

fn table_settings(config: &Config) -> TableSettings {
    let mut table = TableSettings::default();
    (table.label, table.merge, table.site) =
        (config.label.clone(), config.merge.clone(), config.site.clone());
    (table.ignore, table.categorical, table.missing) =
        (config.ignore.clone(), config.categorical.clone(), config.missing.clone());
    (table.format, table.header, table.delimiter) =
        (config.format, config.header, config.delimiter);
    (table.decimal, table.zero_based) = (config.decimal, config.zero_based);
    table.skip_lines = config.skip_lines.unwrap_or(0);
    table
}

/// The path that `data` stands for, once a data set of that name has been downloaded.
pub(super) fn locate(data: &Path, config: &Config) -> Result<PathBuf> {
    match DataSet::meant_by(data, Path::new("")) {
        Some(set) if !set.is_idx() && config.problem != Some(ProblemName::Meta) => {
            Err(Error::Missing { needed: "--problem meta", context: set.name })
        }
        Some(set) => Ok(set.folder(config.mirror.as_deref())?),
        None => Ok(data.to_owned()),
    }
}

fn source(config: &mut Config, train: Vec<Input>) -> Result<Source> {
    if !train.is_empty() {
        config.refuse_keys("a run with --train", |key| key != "data")?;
        return Ok(Source::Files(train));
    }
    let data = config.data.get_or_insert_with(|| "digits".into()).clone();
    Ok(match data.to_str() {
        Some("digits") => Source::Digits,
        Some("synthetic") => {
            let mut synthetic = Synthetic::default();
            synthetic.features = config.features.map_or(synthetic.features, NonZeroUsize::get);
            synthetic.heterogeneity = given_or!(config.heterogeneity, synthetic.heterogeneity);
            config.features = NonZeroUsize::new(synthetic.features);
            Source::Synthetic(synthetic)
        }
        _ => match locate(&data, config)? {
            path if path.is_dir() => Source::Folder(path),
            path if path.exists() => Source::Files(vec![path.into()]),
            _ => return Err(Error::UnknownData { name: data }),
        },
    })
}
