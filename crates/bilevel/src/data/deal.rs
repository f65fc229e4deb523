//! From a source of rows to each hosted agent's training, validation and test rows.

use std::ops::Range;
use std::path::PathBuf;

use rand::seq::SliceRandom;

use super::corrupt::corrupt;
use super::partition::apportion;
use super::{DataError, Dataset, Partition, Shard, Synthetic, digits, idx, libsvm};
use crate::limits::{self, MAX_GENERATED_VALUES};
use crate::random::{Purpose, stream};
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
    /// One LIBSVM file to be split, or one for each agent.
    Files(Vec<PathBuf>),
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
    pub validation: Vec<PathBuf>,
    /// A file of test rows, in place of the source's own.
    pub test: Option<PathBuf>,
    /// A share of each agent's rows to test on, in place of the source's own.
    pub test_fraction: Option<Fraction>,
    /// The training rows to draw over all agents.
    pub train_rows: Option<usize>,
    /// The validation rows to draw over all agents.
    pub validation_rows: Option<usize>,
    /// How a single file is split: `iid` by default.
    pub partition: Option<Partition>,
    /// Whether LIBSVM indices start at 0 and not at 1.
    pub zero_based: bool,
    /// The probability that a training label is redrawn, uniformly from all classes.
    pub corrupt: Option<Fraction>,
}

/// The numbers key random streams, so they never change.
#[derive(Clone, Copy)]
enum Role {
    Train = 0,
    Validation = 1,
    Test = 2,
}

impl DataSettings {
    /// The number of agents, if there is a file for each.
    pub fn agents(&self) -> Option<usize> {
        let train = if let Source::Files(files) = &self.source { files.len() } else { 0 };
        [train, self.validation.len()].into_iter().find(|&files| files > 1)
    }

    /// One shard for each hosted agent. Given a file for each agent, only the hosted agents' are
    /// read. All processes must make this call together.
    pub fn deal(&self, seed: u64, network: &mut Network) -> Result<Vec<Shard>> {
        self.check()?;
        let mut shards = self.deal_as_read(seed, network)?;
        if let Some(probability) = self.corrupt.map(Fraction::get).filter(|&own| own > 0.0) {
            corrupt(&mut shards, probability, seed, network)?;
        }
        Ok(shards)
    }

    fn deal_as_read(&self, seed: u64, network: &mut Network) -> Result<Vec<Shard>> {
        let (hosted, agents) = (network.hosted(), network.graph().agents());
        let dealer = Dealer { settings: self, seed, hosted, agents };
        let uses_own_test = self.test.is_none() && self.test_fraction.is_none();
        let (mut train, own_test) = match &self.source {
            Source::Synthetic(synthetic) => return dealer.generate(synthetic),
            Source::Digits => {
                let (rest, test) = digits::read()?;
                (dealer.split(&rest, Role::Train)?, uses_own_test.then_some(test))
            }
            Source::Folder(folder) => (
                dealer.split(&idx::read_images(folder, "train")?, Role::Train)?,
                uses_own_test.then(|| idx::read_images(folder, "t10k")).transpose()?,
            ),
            Source::Files(files) => (dealer.read(files, Role::Train)?, None),
        };

        let test_file =
            self.test.as_ref().map(|path| libsvm::read(path, self.zero_based)).transpose()?;
        let test = match test_file.or(own_test) {
            Some(test) => dealer
                .hosted
                .clone()
                .map(|agent| test.select((agent..test.len()).step_by(agents)))
                .collect(),
            None => {
                let counts = share_of_each(&train, self.test_fraction.map_or(0.0, Fraction::get));
                dealer.set_aside(&mut train, &counts, Role::Test)
            }
        };
        let validation = dealer.validation(&mut train, network)?;
        let train = dealer.draw(train, self.train_rows, Role::Train, network)?;
        let shards = train.into_iter().zip(validation).zip(test);
        Ok(shards.map(|((train, validation), test)| Shard { train, validation, test }).collect())
    }

    fn check(&self) -> Result<(), SettingError> {
        let is_synthetic = matches!(self.source, Source::Synthetic(_));
        let is_dealt = matches!(&self.source, Source::Files(files) if files.len() > 1);
        let generated = "with synthetic data, which each agent generates";
        let conflicts = [
            (
                self.test.is_some() && self.test_fraction.is_some(),
                "a test fraction",
                "with a test file",
            ),
            (
                is_dealt && self.validation.len() != 1 && self.partition.is_some(),
                "a partition",
                "with a file for each agent",
            ),
            (is_synthetic && self.partition.is_some(), "a partition", generated),
            (is_synthetic && self.test_fraction.is_some(), "a test fraction", generated),
            (
                is_synthetic && (self.test.is_some() || !self.validation.is_empty()),
                "a file",
                generated,
            ),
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

impl Role {
    fn name(self) -> &'static str {
        ["training", "validation", "test"][self as usize]
    }
}

struct Dealer<'a> {
    settings: &'a DataSettings,
    seed: u64,
    hosted: Range<usize>,
    agents: usize,
}

impl Dealer<'_> {
    fn generate(&self, synthetic: &Synthetic) -> Result<Vec<Shard>> {
        let totals = [self.settings.train_rows, self.settings.validation_rows, None];
        let totals = totals.map(|total| total.unwrap_or(self.agents * Synthetic::ROWS));
        let rows = totals.into_iter().fold(0, usize::saturating_add);
        limits::check(
            "synthetic values",
            rows.saturating_mul(synthetic.features.max(1)),
            MAX_GENERATED_VALUES,
        )?;
        self.check_enough(totals[0])?;
        let counts = totals.map(|total| apportion(total, &vec![1.0; self.agents]));
        let shard = |agent: usize| {
            let rows = |role: Role| {
                synthetic.generate(self.seed, agent, role as u64, counts[role as usize][agent])
            };
            Ok(Shard {
                train: rows(Role::Train)?,
                validation: rows(Role::Validation)?,
                test: rows(Role::Test)?,
            })
        };
        self.hosted.clone().map(shard).collect()
    }

    fn read(&self, files: &[PathBuf], role: Role) -> Result<Vec<Dataset>> {
        let read = |path: &PathBuf| libsvm::read(path, self.settings.zero_based);
        match files {
            [file] => self.split(&read(file)?, role),
            _ if files.len() == self.agents => {
                files[self.hosted.clone()].iter().map(read).collect()
            }
            _ => Err(DataError::FileCount {
                role: role.name(),
                files: files.len(),
                agents: self.agents,
            }
            .into()),
        }
    }

    fn split(&self, rows: &Dataset, role: Role) -> Result<Vec<Dataset>> {
        if let Role::Train = role {
            self.check_enough(rows.len().min(self.settings.train_rows.unwrap_or(usize::MAX)))?;
        }
        let partition = self.settings.partition.unwrap_or_default();
        Ok(partition
            .split(rows, self.agents, self.seed, role as u64)?
            .drain(self.hosted.clone())
            .collect())
    }

    fn check_enough(&self, rows: usize) -> Result<(), DataError> {
        if rows < self.agents {
            Err(DataError::MoreAgentsThanRows { agents: self.agents, rows })
        } else {
            Ok(())
        }
    }

    /// The validation rows: those of the files, or else some that are taken out of `train`.
    fn validation(&self, train: &mut [Dataset], network: &mut Network) -> Result<Vec<Dataset>> {
        let DataSettings { source, validation, validation_rows, .. } = self.settings;
        if !validation.is_empty() {
            return self.draw(
                self.read(validation, Role::Validation)?,
                *validation_rows,
                Role::Validation,
                network,
            );
        }
        let counts = match (validation_rows, source) {
            (Some(total), _) => self.quotas(train, *total, Role::Validation, network)?,
            // MNIST's usual 50,000 and 10,000.
            (None, Source::Folder(_)) => share_of_each(train, 1.0 / 6.0),
            (None, _) => share_of_each(train, 1.0 / 5.0),
        };
        Ok(self.set_aside(train, &counts, Role::Validation))
    }

    /// Keeps `total` random rows over all agents, or all rows if there is no total.
    fn draw(
        &self,
        mut parts: Vec<Dataset>,
        total: Option<usize>,
        role: Role,
        network: &mut Network,
    ) -> Result<Vec<Dataset>> {
        let Some(total) = total else { return Ok(parts) };
        let counts = self.quotas(&parts, total, role, network)?;
        Ok(self.set_aside(&mut parts, &counts, role))
    }

    /// The hosted agents' parts of `total`, in proportion to the rows that every agent has.
    fn quotas(
        &self,
        parts: &[Dataset],
        total: usize,
        role: Role,
        network: &mut Network,
    ) -> Result<Vec<usize>> {
        let own = self.hosted.clone().zip(parts).map(|(agent, part)| vec![(agent, part.len())]);
        let mut sizes = network.agree(own.collect(), |all, more| all.extend(more))?;
        sizes.sort_unstable();
        let available = sizes.iter().map(|&(_, size)| size).sum();
        if total > available {
            return Err(
                DataError::NotEnoughRows { role: role.name(), wanted: total, available }.into()
            );
        }
        let shares: Vec<f64> = sizes.iter().map(|&(_, size)| size as f64).collect();
        Ok(apportion(total, &shares)[self.hosted.clone()].to_vec())
    }

    /// Takes random rows out of each part, and returns them. Both keep their order.
    fn set_aside(&self, parts: &mut [Dataset], counts: &[usize], role: Role) -> Vec<Dataset> {
        let take = |((agent, part), &count): ((usize, &mut Dataset), &usize)| {
            let mut order: Vec<usize> = (0..part.len()).collect();
            order.shuffle(&mut stream(self.seed, Purpose::Split, agent, role as u64));
            let (taken, left) = order.split_at_mut(count.min(part.len()));
            taken.sort_unstable();
            left.sort_unstable();
            let taken = part.select(taken.iter().copied());
            *part = part.select(left.iter().copied());
            taken
        };
        self.hosted.clone().zip(parts).zip(counts).map(take).collect()
    }
}

/// A positive share is at least one row, and never an agent's last.
fn share_of_each(parts: &[Dataset], share: f64) -> Vec<usize> {
    let count =
        |rows: usize| ((share * rows as f64).round() as usize).max(usize::from(share > 0.0));
    parts.iter().map(|part| count(part.len()).min(part.len().saturating_sub(1))).collect()
}
