//! From a source of rows to each hosted agent's training, validation and test rows.

mod rows;
mod tables;

use std::ops::Range;
use std::sync::Arc;

use super::corrupt::corrupt;
use super::files::{self, Files};
use super::guard::{self, Guard};
use super::partition::apportion;
use super::{DataSettings, Dataset, Folds, Input, Notice, Shard, Source, Synthetic, Table};
use crate::limits::{self, MAX_GENERATED_VALUES};
use crate::setting::Fraction;
use crate::{Network, Result};

/// The numbers key random streams, so they never change.
#[derive(Clone, Copy)]
enum Role {
    Train = 0,
    Validation = 1,
    Test = 2,
}

impl DataSettings {
    /// One shard for each hosted agent. Given a file for each agent, only the hosted agents' are
    /// read. All processes must make this call together.
    pub fn deal(&self, seed: u64, network: &mut Network) -> Result<Vec<Shard>> {
        self.deal_with_notices(seed, network).map(|dealt| dealt.0)
    }

    /// The same, with what the owner of the hosted agents' files should hear of them.
    pub fn deal_with_notices(
        &self,
        seed: u64,
        network: &mut Network,
    ) -> Result<(Vec<Shard>, Vec<Notice>)> {
        self.check()?;
        let (hosted, agents, mut notices) =
            (network.hosted(), network.graph().agents(), Vec::new());
        let dealer = Dealer { settings: self, seed, hosted, agents, is_alone: false };
        let (mut shards, _) = dealer.deal(network, &mut notices)?;
        if let Some(policy) = &self.policy {
            let all_rows_train = self.all_rows_train();
            guard::rows::check_totals(&shards, policy, all_rows_train, network, &mut notices)?;
            if matches!(self.splits.folds, Some(Folds::Random(_))) && self.splits.held_out.is_none()
            {
                guard::folds::check(
                    &shards,
                    &dealer.folds_of(&shards),
                    policy,
                    network,
                    &mut notices,
                )?;
            }
        }
        if let Some(probability) = self.corrupt.map(Fraction::get).filter(|&share| share > 0.0) {
            corrupt(&mut shards, probability, seed, network)?;
        }
        Ok((shards, notices))
    }
}

impl Role {
    fn name(self) -> &'static str {
        ["training", "validation", "test"][self as usize]
    }
}

pub(super) struct Dealer<'a> {
    pub(super) settings: &'a DataSettings,
    pub(super) seed: u64,
    pub(super) hosted: Range<usize>,
    pub(super) agents: usize,
    /// Whether its network lacks the other agents.
    pub(super) is_alone: bool,
}

impl Dealer<'_> {
    /// The shards, and the labels of files that a policy has let be named as numbers.
    pub(super) fn deal(
        &self,
        network: &mut Network,
        notices: &mut Vec<Notice>,
    ) -> Result<(Vec<Shard>, Vec<f64>)> {
        let DataSettings { source, test, test_fraction, policy, .. } = self.settings;
        let uses_own_test = test.is_empty() && test_fraction.is_none();
        let mut shards = match source {
            Source::Synthetic(synthetic) => self.generate(synthetic)?,
            Source::Digits => {
                let (train, test) = Dataset::digits()?;
                self.deal_built_in(train, uses_own_test.then_some(test), network, notices)?
            }
            Source::Folder(folder) => {
                let (train, test) = rayon::join(
                    || Dataset::read_idx(folder, "train"),
                    || uses_own_test.then(|| Dataset::read_idx(folder, "t10k")).transpose(),
                );
                self.deal_built_in(train?, test?, network, notices)?
            }
            Source::Files(paths) => return self.deal_tables(paths, network, notices),
        };
        // Every agent can have all of such data, so there is nothing to withhold.
        if let Some(policy) = policy {
            guard::rows::check_shards(&shards, policy, notices)?;
            Guard::put_on(&mut shards, policy, true);
        }
        Ok((shards, Vec::new()))
    }

    fn generate(&self, synthetic: &Synthetic) -> Result<Vec<Shard>> {
        let totals = [self.settings.train_rows, self.settings.validation_rows, None];
        let totals = totals.map(|total| total.unwrap_or(self.agents * Synthetic::ROWS));
        let rows = totals.into_iter().fold(0, usize::saturating_add);
        let values = rows.saturating_mul(synthetic.features.max(1));
        limits::check("synthetic values", values, MAX_GENERATED_VALUES)?;
        let (hosted, features) = (rows / self.agents * self.hosted.len(), synthetic.features);
        // Each value is held as it was drawn, and once more for the kernel.
        limits::check_memory(2 * size_of::<f64>() * hosted * (features + 1), || {
            format!("{hosted} synthetic rows of {features} features")
        })?;
        self.check_enough(totals[0])?;
        let counts = totals.map(|total| apportion(total, &vec![1.0; self.agents]));
        let shard = |agent: usize| {
            let rows = |role: Role| {
                synthetic.generate(self.seed, agent, role as u64, counts[role as usize][agent])
            };
            let shard = Shard::new(rows(Role::Train)?, rows(Role::Validation)?);
            Ok(Shard { test: rows(Role::Test)?, ..shard })
        };
        self.hosted.clone().map(shard).collect()
    }

    fn read(&self, inputs: &[Input], role: Role) -> Result<Files<Arc<Table>>> {
        let read = |input: &Input| self.settings.read(input);
        Files::open(inputs, role.name(), self.hosted.clone(), self.agents, read)
    }

    fn deal_built_in(
        &self,
        train: Dataset,
        own_test: Option<Dataset>,
        network: &mut Network,
        notices: &mut Vec<Notice>,
    ) -> Result<Vec<Shard>> {
        let mut read = |paths, role| {
            self.read(paths, role)?.try_map(|table| files::plain(&table, train.width(), notices))
        };
        let validation = read(&self.settings.validation, Role::Validation)?;
        let given = own_test.map(Files::Shared);
        let test = given.map_or_else(|| read(&self.settings.test, Role::Test), Ok)?;
        self.deal_rows([Files::Shared(train), validation, test], None, network)
    }

    /// For each hosted agent, its training rows in each random fold, if there are any.
    fn folds_of(&self, shards: &[Shard]) -> Vec<Vec<Dataset>> {
        let of_agent = |(agent, Shard { train, .. }): (usize, &Shard)| {
            let folds = self.settings.splits.random_folds(self.seed, agent, train, 0);
            folds.into_iter().flatten().map(|rows| train.select(rows)).collect()
        };
        self.hosted.clone().zip(shards).map(of_agent).collect()
    }
}
