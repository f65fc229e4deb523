//! From a source of rows to each hosted agent's training, validation and test rows.

use std::ops::Range;
use std::sync::Arc;

use itertools::Itertools;

use super::corrupt::corrupt;
use super::files::{self, Files};
use super::guard::{self, Guard};
use super::partition::apportion;
use super::sites::Sites;
use super::splits::Lot;
use super::statistics::encode_shards;
use super::table::Agreement;
use super::{
    DataError, DataSettings, Dataset, Folds, GuardError, Input, Kind, Notice, Shard, Source,
    Synthetic, Table, review,
};
use crate::limits::{self, MAX_GENERATED_VALUES};
use crate::random::Purpose;
use crate::setting::Fraction;
use crate::{Network, Result};

const COUNTS: &str = "counts of rows";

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

    fn deal_tables(
        &self,
        paths: &[Input],
        network: &mut Network,
        notices: &mut Vec<Notice>,
    ) -> Result<(Vec<Shard>, Vec<f64>)> {
        let DataSettings { table: settings, policy, validation, test, .. } = self.settings;
        let (train, (validation, test)) = rayon::join(
            || self.read(paths, Role::Train),
            || (self.read(validation, Role::Validation), self.read(test, Role::Test)),
        );
        let mut files = [train?, validation?, test?];
        if let Some(policy) = policy {
            guard::screen::screen(&mut files, settings, policy, network, notices)?;
        }
        let [train, validation, test] = files;
        let spoken_for = |(index, agent)| {
            [&train, &validation].map(|files| Some(&**files.spoken_for(index, agent)?))
        };
        let tables: Vec<_> = network.hosted().enumerate().map(spoken_for).collect();
        let agreement =
            Agreement::reach(&tables, settings, policy.as_ref(), self.is_alone, network, notices)?;
        let sites = train.all().first().zip(settings.site.as_ref());
        let sites = sites.map(|(table, column)| Sites::new(table, column, Some(self.agents)));
        let sites = sites.transpose()?;
        if self.hosted.len() == self.agents {
            notices.extend(agreement.labels.idle_merges(train.all().iter().map(|table| &**table)));
        }

        let mut label = |tables: Files<_>| {
            tables.try_map(|table| {
                files::labelled(table, &agreement, settings.group.as_ref(), notices)
            })
        };
        let respell =
            |tables: Files<_>| tables.try_map(|table| Ok(files::respelled(table, &agreement)));
        let rows = [label(train)?, label(respell(validation)?)?, label(respell(test)?)?];
        let (files, place, mut found) = (rows.clone(), notices.len(), Vec::new());
        // What waits for other agents stays on this thread, or those that share a pool could all be left waiting.
        let dealt = rayon::in_place_scope(|scope| {
            if self.settings.splits.held_out.is_none() {
                scope.spawn(|_| found = review::of_files(&files, &agreement, settings));
            }
            self.deal_cells(rows, &agreement, sites, network, notices)
        });
        notices.splice(place..place, found);
        dealt
    }

    /// From the rows that have a label, to shards of features.
    fn deal_cells(
        &self,
        rows: [Files<Dataset>; 3],
        agreement: &Agreement,
        sites: Option<Sites>,
        network: &mut Network,
        notices: &mut Vec<Notice>,
    ) -> Result<(Vec<Shard>, Vec<f64>)> {
        let policy = &self.settings.policy;
        let whole_files = if let Files::Own(each) = &rows[0] { each.clone() } else { Vec::new() };
        let mut shards = self.deal_rows(rows, sites.as_ref(), network)?;
        let (has_classes, mut named) = (self.settings.has_classes, Vec::new());
        if let Some(policy) = policy {
            named = guard::withhold_labels(
                &mut shards,
                agreement,
                has_classes,
                policy,
                network,
                notices,
            )?;
        }
        // Alone, an agent cannot tell what the others train on.
        if !self.is_alone {
            notices.extend(review::leave_out_untrained(
                &mut shards,
                agreement,
                self.settings,
                network,
            )?);
        }
        if let Some(policy) = policy {
            let folds = self.folds_of(&shards);
            guard::cells::withhold(&mut shards, folds, &agreement.inputs, policy, notices)?;
        }
        // Alone, an agent may have taken amounts for rare classes.
        if let Some(policy) = policy.as_ref().filter(|_| !self.is_alone || named.is_empty()) {
            guard::rows::check_shards(&shards, policy, notices)?;
        }
        for (agent, shard) in self.hosted.clone().zip(&mut shards) {
            self.settings.splits.hold_out(self.seed, agent, shard)?;
        }
        review::of_shards(&shards, whole_files, agreement, self.settings, network, notices)?;
        encode_shards(&mut shards, agreement.clone(), self.settings, network, notices)?;
        if policy.is_some()
            && !self.is_alone
            && shards[0].train.kind() == Kind::Table
            && shards[0].train.width() == 0
        {
            return Err(DataError::Guard(GuardError::NothingLeft).into());
        }
        Ok((shards, named))
    }

    /// For each hosted agent, its training rows in each random fold, if there are any.
    fn folds_of(&self, shards: &[Shard]) -> Vec<Vec<Dataset>> {
        let of_agent = |(agent, Shard { train, .. }): (usize, &Shard)| {
            let folds = self.settings.splits.random_folds(self.seed, agent, train, 0);
            folds.into_iter().flatten().map(|rows| train.select(rows)).collect()
        };
        self.hosted.clone().zip(shards).map(of_agent).collect()
    }

    fn deal_rows(
        &self,
        [train, validation, test]: [Files<Dataset>; 3],
        sites: Option<&Sites>,
        network: &mut Network,
    ) -> Result<Vec<Shard>> {
        let by_site = |rows: &Dataset| {
            let (mut each, strangers) = sites?.split(rows)?;
            strangers
                .is_empty()
                .then(|| each.drain(self.hosted.clone()).map(|own| rows.select(own)).collect())
        };
        let parts = |files, role| match files {
            Files::None => Ok(Vec::new()),
            Files::Own(each) => Ok(each),
            Files::Shared(rows) => by_site(&rows).map_or_else(|| self.split(&rows, role), Ok),
        };
        let names: Vec<_> = match (&train, sites) {
            (_, Some(sites)) => sites.names[self.hosted.clone()].to_vec(),
            (Files::Own(each), _) => each.iter().map(|file| file.store().name.clone()).collect(),
            _ => Vec::new(),
        };
        let (mut train, validation) =
            (parts(train, Role::Train)?, parts(validation, Role::Validation)?);
        let own = |each: Vec<Dataset>| each.into_iter().map(|rows| (rows, 0)).collect();
        let test: Vec<_> = match test {
            Files::Own(each) => own(each),
            Files::Shared(rows) => self.deal_test(&rows, sites),
            Files::None => {
                let share = self.settings.test_fraction.map_or(0.0, Fraction::get);
                let counts = share_of_each(&train, share);
                own(self.set_aside(&mut train, &counts, Role::Test))
            }
        };
        let validation = self.validation(validation, &mut train, network)?;
        let train = self.draw(train, self.settings.train_rows, Role::Train, network)?;
        let sites = names.into_iter().map(Some).chain(std::iter::repeat(None));
        let parts = itertools::izip!(train, validation, test, sites);
        let shard = |(train, validation, (test, foreign_test_rows), site)| Shard {
            train,
            validation,
            test,
            site,
            foreign_test_rows,
            guard: None,
        };
        Ok(parts.map(shard).collect())
    }

    /// Each hosted agent's rows, and how many at their end belong to no site and are dealt in turn.
    fn deal_test(&self, rows: &Dataset, sites: Option<&Sites>) -> Vec<(Dataset, usize)> {
        let by_site = sites.and_then(|sites| sites.split(rows));
        // Only site effects make it matter to a row which agent scores it.
        let by_site =
            by_site.filter(|(_, strangers)| strangers.is_empty() || self.settings.for_additive);
        let (mut each, strangers) =
            by_site.unwrap_or_else(|| (vec![Vec::new(); self.agents], (0..rows.len()).collect()));
        let of_agent = |agent: usize| {
            let in_turn = strangers.iter().copied().skip(agent).step_by(self.agents);
            (rows.select(each[agent].drain(..).chain(in_turn.clone())), in_turn.count())
        };
        self.hosted.clone().map(of_agent).collect()
    }

    fn split(&self, rows: &Dataset, role: Role) -> Result<Vec<Dataset>> {
        if let Role::Train = role {
            self.check_enough(rows.len().min(self.settings.train_rows.unwrap_or(usize::MAX)))?;
        }
        let partition = self.settings.partition.unwrap_or_default();
        let assign =
            |targets: &[f64]| partition.assign_as(targets, self.agents, self.seed, role as u64);
        let parts = match rows.groups() {
            None => assign(&Vec::from_iter(rows.targets()))?,
            Some(groups) => {
                let members = groups.into_iter().zip(0..).into_group_map();
                let members = members.into_values().sorted_unstable().collect_vec();
                let rows_of = |part: Vec<usize>| {
                    part.iter()
                        .flat_map(|&group| &members[group])
                        .copied()
                        .sorted_unstable()
                        .collect()
                };
                assign(&vec![0.0; members.len()])?.into_iter().map(rows_of).collect()
            }
        };
        Ok(parts[self.hosted.clone()].iter().map(|part| rows.select(part.clone())).collect())
    }

    fn check_enough(&self, rows: usize) -> Result<(), DataError> {
        let agents = self.agents;
        if rows < agents { Err(DataError::MoreAgentsThanRows { agents, rows }) } else { Ok(()) }
    }

    /// The validation rows: those of the files, or else some that are taken out of `train`.
    fn validation(
        &self,
        given: Vec<Dataset>,
        train: &mut [Dataset],
        network: &mut Network,
    ) -> Result<Vec<Dataset>> {
        let DataSettings { source, validation_rows, .. } = self.settings;
        if !given.is_empty() {
            return self.draw(given, *validation_rows, Role::Validation, network);
        }
        let counts = match (validation_rows, source) {
            (Some(total), _) => {
                let counts = self.quotas(train, *total, Role::Validation, network)?;
                let with_share =
                    |(count, part): (usize, &Dataset)| (count, count as f64 / part.len() as f64);
                counts.into_iter().zip(&*train).map(with_share).collect()
            }
            (None, _) if self.settings.all_rows_train() => share_of_each(train, 0.0),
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
        let lot = Lot { seed: self.seed, purpose: Purpose::Split, call: role as u64 };
        let each = itertools::izip!(self.hosted.clone(), &mut parts, counts);
        Ok(each.map(|(agent, part, count)| lot.take_rows(agent, part, count)).collect())
    }

    /// The hosted agents' parts of `total`, in proportion to the rows that every agent has.
    fn quotas(
        &self,
        parts: &[Dataset],
        total: usize,
        role: Role,
        network: &mut Network,
    ) -> Result<Vec<usize>> {
        let check = |available: usize| match total > available {
            true => Err(DataError::NotEnoughRows { role: role.name(), wanted: total, available }),
            false => Ok(available),
        };
        if !network.is_masked() {
            let counts =
                self.hosted.clone().zip(parts).map(|(agent, part)| vec![(agent, part.len())]);
            let mut sizes = network.merge_openly(COUNTS, counts.collect(), Vec::extend)?;
            sizes.sort_unstable();
            check(sizes.iter().map(|&(_, size)| size).sum())?;
            let shares: Vec<f64> = sizes.iter().map(|&(_, size)| size as f64).collect();
            return Ok(apportion(total, &shares)[self.hosted.clone()].to_vec());
        }
        // No agent knows another's size. So each rounds down, and the first ones take what is left.
        let [available] = network.sum(COUNTS, parts.iter().map(|part| [part.len() as f64]))?;
        let available = check(available as usize)?.max(1);
        let floors = || parts.iter().map(|part| total * part.len() / available);
        let [given] = network.sum(COUNTS, floors().map(|floor| [floor as f64]))?;
        let left = total.saturating_sub(given as usize);
        Ok(self
            .hosted
            .clone()
            .zip(floors())
            .map(|(agent, floor)| floor + usize::from(agent < left))
            .collect())
    }

    /// Takes random rows out of each part, by their number or their share, and returns them.
    fn set_aside(&self, parts: &mut [Dataset], sizes: &[(usize, f64)], role: Role) -> Vec<Dataset> {
        let draw =
            if let Role::Validation = role { self.settings.splits.validation_draw } else { 0 };
        let lot = Lot { seed: self.seed, purpose: Purpose::Split, call: role as u64 + (draw << 8) };
        let each = itertools::izip!(self.hosted.clone(), parts, sizes);
        each.map(|(agent, part, &size)| lot.take_groups(agent, part, size)).collect()
    }
}

/// Each part's rows, with the share. A positive share is at least one row, and never an agent's last.
fn share_of_each(parts: &[Dataset], share: f64) -> Vec<(usize, f64)> {
    let count =
        |rows: usize| ((share * rows as f64).round() as usize).max(usize::from(share > 0.0));
    parts.iter().map(|part| (count(part.len()).min(part.len().saturating_sub(1)), share)).collect()
}
