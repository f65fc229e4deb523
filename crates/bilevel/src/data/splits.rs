//! Which of an agent's rows are set aside or held out. Rows of one group always stay together.
//!
//! A group's side follows from its name and the seed alone, so it is the same in every file and at every agent.

use std::fmt;
use std::str::FromStr;

use itertools::Itertools;
use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};

use super::{Dataset, Shard};
use crate::fingerprint::fingerprint;
use crate::random::{Purpose, stream};
use crate::{Result, SettingError};

const MOST_FOLDS: usize = 1_000;

/// How rows are held out in turn, for cross-validation.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "toml::Value", into = "toml::Value")]
pub enum Folds {
    /// So many random parts of every agent's rows.
    Random(usize),
    /// Each agent's rows.
    Sites,
}

/// Which of a study's several fits the rows are dealt for.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Splits {
    /// It is given for all fits, since a policy guards each fold by itself.
    pub folds: Option<Folds>,
    /// The fold whose rows are the test rows.
    pub held_out: Option<usize>,
    /// Each number gives other validation rows, and changes no other split.
    pub validation_draw: u64,
    /// Whether no row is set aside for validation.
    pub all_rows_train: bool,
}

impl Folds {
    /// How many there are among so many agents.
    pub fn count(self, agents: usize) -> usize {
        if let Self::Random(count) = self { count } else { agents }
    }
}

impl FromStr for Folds {
    type Err = SettingError;

    fn from_str(text: &str) -> Result<Self, SettingError> {
        match text.parse() {
            Ok(count @ 2..=MOST_FOLDS) => Ok(Self::Random(count)),
            _ if text == "site" => Ok(Self::Sites),
            _ => Err(SettingError::out_of_range(text, "2 to 1000 folds, or \"site\"")),
        }
    }
}

impl fmt::Display for Folds {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Random(count) => count.fmt(formatter),
            Self::Sites => formatter.pad("site"),
        }
    }
}

impl TryFrom<toml::Value> for Folds {
    type Error = SettingError;

    fn try_from(value: toml::Value) -> Result<Self, SettingError> {
        value.as_str().map_or_else(|| value.to_string().parse(), str::parse)
    }
}

impl From<Folds> for toml::Value {
    fn from(folds: Folds) -> Self {
        match folds {
            Folds::Random(count) => Self::Integer(count as i64),
            Folds::Sites => Self::from("site"),
        }
    }
}

/// The randomness of one split.
#[derive(Clone, Copy)]
pub(super) struct Lot {
    pub(super) seed: u64,
    pub(super) purpose: Purpose,
    pub(super) call: u64,
}

impl Lot {
    fn shuffled(self, agent: usize, rows: usize) -> Vec<usize> {
        let mut order = Vec::from_iter(0..rows);
        order.shuffle(&mut stream(self.seed, self.purpose, agent, self.call));
        order
    }

    /// For each row its group's place, from 0 to under 1.
    fn places(self, rows: &Dataset) -> Option<Vec<f64>> {
        let place = |group: u64| {
            let bits = fingerprint(&[self.seed, self.purpose as u64, self.call, group]);
            (bits >> 11) as f64 / (1_u64 << 53) as f64
        };
        Some(rows.groups()?.into_iter().map(place).collect())
    }

    /// Takes so many random rows out of an agent's, and returns them. Both keep their order.
    pub(super) fn take_rows(self, agent: usize, rows: &mut Dataset, count: usize) -> Dataset {
        let mut is_taken = vec![false; rows.len()];
        self.shuffled(agent, rows.len()).iter().take(count).for_each(|&row| is_taken[row] = true);
        take(rows, |row| is_taken[row])
    }

    /// The same, but with groups it takes this share of those: at least one, and never the last.
    pub(super) fn take_groups(
        self,
        agent: usize,
        rows: &mut Dataset,
        (count, share): (usize, f64),
    ) -> Dataset {
        let Some(places) = self.places(rows).filter(|_| count > 0) else {
            return self.take_rows(agent, rows, count);
        };
        let (first, last) = places.iter().copied().minmax().into_option().unwrap_or_default();
        take(rows, |row| (places[row] < share || places[row] == first) && places[row] != last)
    }

    /// The rows of each of so many parts, which have equal sizes unless there are groups.
    fn parts(self, agent: usize, rows: &Dataset, count: usize) -> Vec<Vec<usize>> {
        let mut parts = vec![Vec::new(); count];
        match self.places(rows) {
            Some(places) => (0..rows.len())
                .for_each(|row| parts[(places[row] * count as f64) as usize].push(row)),
            // Each agent starts at another part, or the first would get all odd rows.
            None => (agent..)
                .zip(self.shuffled(agent, rows.len()))
                .for_each(|(turn, row)| parts[turn % count].push(row)),
        }
        parts.iter_mut().for_each(|part| part.sort_unstable());
        parts
    }
}

fn take(rows: &mut Dataset, is_taken: impl Fn(usize) -> bool) -> Dataset {
    let (taken, left): (Vec<_>, Vec<_>) = (0..rows.len()).partition(|&row| is_taken(row));
    let taken = rows.select(taken);
    *rows = rows.select(left);
    taken
}

impl Splits {
    /// The training rows (side 0) or the validation rows (1) of each random fold. Folds ignore the labels:
    /// balancing them would tell a model the share of each class among the rows that are held out.
    pub(super) fn random_folds(
        &self,
        seed: u64,
        agent: usize,
        rows: &Dataset,
        side: u64,
    ) -> Option<Vec<Vec<usize>>> {
        let Some(Folds::Random(count)) = self.folds else { return None };
        let call = if rows.has_groups() { 0 } else { side };
        Some(Lot { seed, purpose: Purpose::Folds, call }.parts(agent, rows, count))
    }

    /// Makes the rows of the held-out fold an agent's test rows, if any is held out.
    pub(super) fn hold_out(&self, seed: u64, agent: usize, shard: &mut Shard) -> Result<()> {
        let Some(fold) = self.held_out else { return Ok(()) };
        let is_whole = self.folds == Some(Folds::Sites);
        let held = |rows: &mut Dataset, side: u64| match self.random_folds(seed, agent, rows, side)
        {
            Some(folds) => take(rows, |row| folds[fold].binary_search(&row).is_ok()),
            None => take(rows, |_| agent == fold),
        };
        shard.test = held(&mut shard.train, 0);
        // Rows from a file of their own are there to validate. Under a guard a fold of them is too small a total.
        if is_whole || (shard.guard.is_none() && shard.validation.shares_store_with(&shard.train)) {
            let more = held(&mut shard.validation, 1);
            if more.shares_store_with(&shard.test) {
                shard.test = shard.test.joined(&more)?;
            }
        }
        shard.foreign_test_rows = if is_whole { shard.test.len() } else { 0 };
        Ok(())
    }
}
