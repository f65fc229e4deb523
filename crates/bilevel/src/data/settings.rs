//! Where the rows are, and which of them each agent is to get.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use super::sites::Sites;
use super::{Input, Partition, Policy, Splits, Synthetic, Table, TableSettings};
use crate::setting::Fraction;
use crate::{Network, Result, SettingError};

/// Where the rows to learn from are.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Source {
    /// The embedded handwritten digits, of which rows 4, 9, 14, ... are for testing.
    #[default]
    Digits,
    /// Rows that each agent generates.
    Synthetic(Synthetic),
    /// A folder with the four IDX files of MNIST or Fashion-MNIST.
    Folder(PathBuf),
    /// One file to be split, or one for each agent.
    Files(Vec<Input>),
}

/// Which rows each agent gets.
///
/// ```
/// use bilevel::data::DataSettings;
/// use bilevel::{Graph, Network, Topology};
///
/// let mut network = Network::local(Graph::from_topology(&Topology::Ring, 3, 0)?);
/// let mut digits = DataSettings::default();
/// digits.partition = Some("dirichlet:0.5".parse()?);
/// let shards = digits.deal(0, &mut network)?;
/// assert_eq!(shards.iter().map(|shard| shard.test.len()).sum::<usize>(), 359);
/// # Ok::<(), bilevel::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct DataSettings {
    /// The rows to learn from.
    pub source: Source,
    /// One file to be split, or one for each agent. With none, each agent sets aside a random fifth
    /// of its rows, or a sixth of a folder's images.
    pub validation: Vec<Input>,
    /// One file of test rows, or one for each agent, in place of the source's own.
    pub test: Vec<Input>,
    /// A share of each agent's rows to test on, in place of the source's own.
    pub test_fraction: Option<Fraction>,
    /// The training rows to draw over all agents.
    pub train_rows: Option<usize>,
    /// The validation rows to draw over all agents.
    pub validation_rows: Option<usize>,
    /// How a single file is split: `iid` by default.
    pub partition: Option<Partition>,
    /// How files are read.
    pub table: TableSettings,
    /// The probability that a training label is redrawn, uniformly from all classes.
    pub corrupt: Option<Fraction>,
    /// What the hosted agents let the others learn. By default there are no guards.
    pub policy: Option<Policy>,
    /// Under a policy, whether the labels are classes, as the problem's loss will need them. By
    /// default the agents judge that by the labels.
    pub has_classes: Option<bool>,
    /// Whether the rows are for an [`Additive`](crate::problem::Additive) problem. None is then set aside
    /// for validation, and missing values stay missing.
    pub for_additive: bool,
    #[doc(hidden)]
    pub splits: Splits,
    /// Files that have been read ahead, and the settings that they were read by.
    pub(super) kept: Vec<(Input, TableSettings, Arc<Table>)>,
}

impl DataSettings {
    /// The number of agents, if there is a file or a site for each. A file that a column splits into
    /// sites is read for that, beside any test file, and kept for [`deal`](Self::deal).
    pub fn count_agents(&mut self) -> Result<Option<usize>> {
        self.check()?;
        if let (Source::Files(files), Some(site)) = (&self.source, &self.table.site) {
            let kept = |input: &Input| Ok((input.clone(), self.table.clone(), self.read(input)?));
            let shared_test = Some(&self.test).filter(|files| files.len() == 1);
            let (train, test): (Result<_>, Result<_>) = rayon::join(
                || kept(&files[0]),
                || shared_test.map(|files| kept(&files[0])).transpose(),
            );
            let train = train?;
            let sites = Sites::new(&train.2, site, None)?;
            self.kept = [train].into_iter().chain(test?).collect();
            return Ok(Some(sites.names.len()));
        }
        let files = [self.training_files(), self.validation.len(), self.test.len()];
        Ok(files.into_iter().find(|&files| files > 1))
    }

    /// Reads the hosted agents' files now, so that dealing them several times reads each once.
    #[doc(hidden)]
    pub fn keep_files(&mut self, network: &Network) -> Result<()> {
        self.check()?;
        self.keep(network.hosted())
    }

    pub(super) fn keep(&mut self, hosted: Range<usize>) -> Result<()> {
        let train = if let Source::Files(files) = &self.source { &files[..] } else { &[] };
        let own = [train, &self.validation, &self.test].map(|files| match files {
            [_] => files,
            _ => files.get(hosted.clone()).unwrap_or_default(),
        });
        for input in own.concat() {
            let table = self.read(&input)?;
            self.kept.retain(|kept| kept.0 != input);
            self.kept.push((input, self.table.clone(), table));
        }
        Ok(())
    }

    /// Whether no row is set aside for validation.
    pub(super) fn all_rows_train(&self) -> bool {
        self.for_additive || self.splits.all_rows_train
    }

    pub(super) fn read(&self, input: &Input) -> Result<Arc<Table>> {
        match self.kept.iter().find(|(kept, settings, _)| kept == input && *settings == self.table)
        {
            Some((_, _, table)) => Ok(Arc::clone(table)),
            None => Table::read(input, &self.table).map(Arc::new),
        }
    }

    fn training_files(&self) -> usize {
        match &self.source {
            Source::Files(files) => files.len(),
            _ => 0,
        }
    }

    pub(super) fn check(&self) -> Result<(), SettingError> {
        self.table.check_same()?;
        let is_synthetic = matches!(self.source, Source::Synthetic(_));
        let TableSettings { label, merge, site, columns, ignore, categorical, missing, .. } =
            &self.table;
        let (has_time, has_exposure) = (self.table.time.is_some(), self.table.exposure.is_some());
        let has_columns = label.is_some()
            || self.table.group.is_some()
            || !self.table.same.is_empty()
            || has_time
            || has_exposure
            || !merge.is_empty()
            || [columns, ignore, categorical, missing].iter().any(|list| !list.is_empty());
        let generated = "with synthetic data, which each agent generates";
        let (has_test, has_fraction) = (!self.test.is_empty(), self.test_fraction.is_some());
        let (files, validation) = (self.training_files(), self.validation.len());
        let (is_split, has_sites) = (self.partition.is_some(), site.is_some());
        let built_in = "with data that is not in the user's tables";
        let conflicts = [
            (has_time && has_exposure, "‹time›", "with ‹exposure›"),
            (
                self.for_additive && self.validation_rows.is_some(),
                "‹validation_rows›",
                "with ‹problem = additive›, in which all rows train",
            ),
            (has_test && has_fraction, "a test fraction", "with a test file"),
            (files > 1 && validation != 1 && is_split, "a partition", "with a file for each agent"),
            (has_sites && files != 1, "a column of sites", "without a single training file"),
            (self.table.group.is_some() && is_split, "a partition", "with ‹group›"),
            (has_sites && is_split, "a partition", "with a column of sites"),
            (has_columns && files == 0, "a setting for columns or labels", built_in),
            (self.splits.folds.is_some() && files == 0, "‹folds›", built_in),
            (self.splits.folds.is_some() && self.corrupt.is_some(), "‹folds›", "with ‹corrupt›"),
            (is_synthetic && is_split, "a partition", generated),
            (is_synthetic && has_fraction, "a test fraction", generated),
            (is_synthetic && (has_test || validation > 0), "a file", generated),
        ];
        if let Some((_, setting, context)) = conflicts.into_iter().find(|conflict| conflict.0) {
            return Err(SettingError::conflict(setting, context));
        }
        match self.test_fraction {
            Some(fraction) if fraction.get() == 1.0 => {
                Err(SettingError::out_of_range(fraction, "a test fraction below 1"))
            }
            _ => Ok(()),
        }
    }
}
