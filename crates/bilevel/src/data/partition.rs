//! How one set of rows is split over the agents.

use std::fmt;
use std::str::FromStr;

use rand::RngExt;
use rand::seq::SliceRandom;
use rand_distr::{Gamma, Open01};

use super::DataError;
use crate::limits::MAX_CLASSES;
use crate::random::{Purpose, stream};
use crate::setting::{Fraction, Positive, serde_as_text};
use crate::{Result, SettingError};

/// A way to split rows over agents. Each agent gets at least one row.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Partition {
    /// `iid`: equal random parts.
    #[default]
    Iid,
    /// `sorted`: equal parts of the rows in order of their targets.
    Sorted,
    /// `dirichlet:A`: each class is split in shares drawn from Dirichlet(A). A small A is uneven.
    Dirichlet(Positive),
    /// `class-share:S`: agent i holds a share S of class i, and the others split the rest evenly.
    /// With more classes than agents, the owners repeat.
    ClassShare(Fraction),
}

impl Partition {
    /// For each agent, the positions of its rows among rows with these targets, in ascending order.
    pub fn assign(self, targets: &[f64], agents: usize, seed: u64) -> Result<Vec<Vec<usize>>> {
        self.assign_as(targets, agents, seed, 0)
    }

    /// `role` keeps the shuffles of different files apart.
    pub(super) fn assign_as(
        self,
        targets: &[f64],
        agents: usize,
        seed: u64,
        role: u64,
    ) -> Result<Vec<Vec<usize>>> {
        let mut order: Vec<usize> = (0..targets.len()).collect();
        order.shuffle(&mut stream(seed, Purpose::Partition, 0, role));
        if self != Self::Iid {
            order.sort_by(|&a, &b| targets[a].total_cmp(&targets[b]));
        }
        let groups: Vec<&[usize]> = match self {
            Self::Iid | Self::Sorted => vec![&order],
            _ => order.chunk_by(|&a, &b| targets[a] == targets[b]).collect(),
        };
        if groups.len() > MAX_CLASSES {
            return Err(DataError::TooManyClasses.into());
        }

        let mut parts = vec![Vec::new(); agents];
        for (class, mut group) in groups.into_iter().enumerate() {
            let label = group.first().map_or(0.0, |&row| targets[row]);
            let counts = apportion(group.len(), &self.shares(agents, class, label, seed)?);
            for (part, count) in parts.iter_mut().zip(counts) {
                part.extend(group.split_off(..count).unwrap_or_default());
            }
        }
        fill_empty(&mut parts);
        parts.iter_mut().for_each(|part| part.sort_unstable());
        Ok(parts)
    }

    /// The agents' shares of one class, up to a common factor.
    fn shares(
        self,
        agents: usize,
        class: usize,
        label: f64,
        seed: u64,
    ) -> Result<Vec<f64>, SettingError> {
        Ok(match self {
            Self::Dirichlet(concentration) => {
                // Gamma(A) = Gamma(A + 1) U^(1 / A), in logarithms because it underflows for small A.
                let a = concentration.get().max(1e-300);
                let gamma = Gamma::new(a + 1.0, 1.0)
                    .map_err(|_| SettingError::out_of_range(a, "a concentration"))?;
                // Keyed by the label, so that training and validation files get the same shares.
                let mut rng = stream(seed, Purpose::Shares, 0, label.to_bits());
                let mut draw = || rng.sample(gamma).ln() + rng.sample::<f64, _>(Open01).ln() / a;
                let logarithms: Vec<f64> = (0..agents).map(|_| draw()).collect();
                let largest = logarithms.iter().copied().fold(f64::NEG_INFINITY, f64::max);
                logarithms.iter().map(|logarithm| (logarithm - largest).exp()).collect()
            }
            Self::ClassShare(share) if agents > 1 => {
                let mut shares = vec![(1.0 - share.get()) / (agents - 1) as f64; agents];
                shares[class % agents] = share.get();
                shares
            }
            _ => vec![1.0; agents],
        })
    }
}

/// Whole numbers that sum to `total`, each within 1 of its share.
pub(super) fn apportion(total: usize, shares: &[f64]) -> Vec<usize> {
    let all: f64 = shares.iter().sum();
    let (mut covered, mut given) = (0.0, 0);
    let count = |share: &f64| {
        covered += share;
        let reached = (total as f64 * covered / all).round() as usize;
        reached - std::mem::replace(&mut given, reached)
    };
    shares.iter().map(count).collect()
}

/// Gives each empty part a row of the largest, while that has one to spare.
fn fill_empty(parts: &mut [Vec<usize>]) {
    for empty in 0..parts.len() {
        if parts[empty].is_empty() {
            let largest =
                parts.iter_mut().filter(|part| part.len() > 1).max_by_key(|part| part.len());
            let spare = largest.and_then(Vec::pop);
            parts[empty].extend(spare);
        }
    }
}

impl FromStr for Partition {
    type Err = SettingError;

    fn from_str(text: &str) -> Result<Self, SettingError> {
        const CHOICES: [&str; 4] = ["iid", "sorted", "dirichlet:A", "class-share:S"];
        match (text, text.split_once(':')) {
            ("iid", _) => Ok(Self::Iid),
            ("sorted", _) => Ok(Self::Sorted),
            (_, Some(("dirichlet", concentration))) => concentration.parse().map(Self::Dirichlet),
            (_, Some(("class-share", share))) => share.parse().map(Self::ClassShare),
            _ => Err(SettingError::unknown("partition", text, &CHOICES)),
        }
    }
}

impl fmt::Display for Partition {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Iid => write!(formatter, "iid"),
            Self::Sorted => write!(formatter, "sorted"),
            Self::Dirichlet(concentration) => write!(formatter, "dirichlet:{concentration}"),
            Self::ClassShare(share) => write!(formatter, "class-share:{share}"),
        }
    }
}

serde_as_text!(Partition);
