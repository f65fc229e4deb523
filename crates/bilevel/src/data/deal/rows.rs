//! Which rows each agent gets, and which of them train, validate and test.

use itertools::Itertools;

use super::{Dealer, Role};
use crate::data::files::Files;
use crate::data::partition::apportion;
use crate::data::sites::Sites;
use crate::data::splits::Lot;
use crate::data::{DataError, DataSettings, Dataset, Shard, Source};
use crate::random::Purpose;
use crate::setting::Fraction;
use crate::{Network, Result};

const COUNTS: &str = "counts of rows";

impl Dealer<'_> {
    pub(super) fn deal_rows(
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

    pub(super) fn check_enough(&self, rows: usize) -> Result<(), DataError> {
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
