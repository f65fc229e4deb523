//! All agents' held-out rows in bins by their scores, from which the curves of calibration and ROC are drawn.

use itertools::Itertools;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{Case, ranks};
use crate::moments::Moments;
use crate::vector::add_scaled;
use crate::{Network, Result};

const KIND: &str = "bins of scores";
/// Where rows are counted in groups, there are at most so many bins, of so many groups each on average.
const MOST_COARSE: usize = 10;
const GROUPS_IN_A_BIN: usize = 4;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Bin {
    /// Its highest score.
    pub(super) top: f64,
    /// Its rows, and their sums of what was expected, of what was observed, and of the squared difference.
    pub(super) sums: [f64; 4],
}

impl Bin {
    fn of(Case { score, expected, observed, .. }: &Case) -> Self {
        Self { top: *score, sums: [1.0, *expected, *observed, (observed - expected).powi(2)] }
    }

    fn and(mut self, higher: Self) -> Self {
        add_scaled(&mut self.sums, 1.0, &higher.sums);
        Self { top: higher.top, ..self }
    }

    /// With two classes, its rows of each.
    pub(super) fn classes(&self) -> [f64; 2] {
        [self.sums[0] - self.sums[2], self.sums[2]]
    }
}

fn by_score(cases: impl Iterator<Item = Case>) -> Vec<Case> {
    cases.sorted_by(|one, other| one.score.total_cmp(&other.score)).collect()
}

/// The sort is stable, and merges runs that are sorted already.
fn sort_and_join(bins: &mut Vec<Bin>) {
    bins.sort_by(|one, other| one.top.total_cmp(&other.top));
    bins.dedup_by(|next, last| {
        if next.top == last.top {
            *last = last.and(*next);
        }
        next.top == last.top
    });
}

/// One for each distinct score of the rows that are wanted, in ascending order.
pub(super) fn exact(
    each: &[Vec<Case>],
    is_wanted: impl Fn(&Case) -> bool + Sync,
    network: &mut Network,
) -> Result<Vec<Bin>> {
    let of_agent = |own: &Vec<Case>| {
        let mut bins = own.iter().filter(|case| is_wanted(case)).map(Bin::of).collect();
        sort_and_join(&mut bins);
        bins
    };
    Ok(network.merge_openly(
        KIND,
        each.par_iter().map(of_agent).collect(),
        |all: &mut Vec<Bin>, more| {
            all.extend(more);
            sort_and_join(all);
        },
    )?)
}

/// A few of about equal size. An agent adds only whole groups of `least` neighbouring rows, each where its mean is.
pub(super) fn coarse(
    each: &[Vec<Case>],
    scores: Moments,
    least: usize,
    network: &mut Network,
) -> Result<Vec<Bin>> {
    let spread = (scores.squares / scores.count).sqrt().max(f64::MIN_POSITIVE);
    // They are the groups that each fold's ranks come from. Other ones would, by their overlaps, tell rows apart.
    let groups_of = |own: &Vec<Case>| {
        let of_fold = |fold: &[Case]| {
            let sorted = by_score(fold.iter().copied());
            let placed = |group: &[Case]| {
                let mean = group.iter().map(|case| case.score).sum::<f64>() / group.len() as f64;
                Some((
                    ranks::bin((mean - scores.mean) / spread),
                    group.iter().map(Bin::of).reduce(Bin::and)?.sums,
                ))
            };
            ranks::in_groups(&sorted, least).filter_map(placed).collect_vec()
        };
        own.chunk_by(|one, other| one.fold == other.fold).flat_map(of_fold).collect_vec()
    };
    let groups = each.iter().map(groups_of).collect_vec();
    let histogram = |own: &Vec<(usize, [f64; 4])>| {
        let mut rows = vec![0.0; ranks::BINS];
        own.iter().for_each(|(place, sums)| rows[*place] += sums[0]);
        rows
    };
    let rows = network.total(ranks::KIND, groups.iter().map(histogram).collect())?;
    let fine = (0..).zip(rows).filter(|own| own.1 > 0.0);
    let fine = fine.map(|(place, rows)| Bin { top: f64::from(place), sums: [rows, 0.0, 0.0, 0.0] });
    let count = (scores.count as usize / (GROUPS_IN_A_BIN * least)).clamp(1, MOST_COARSE);
    let tops = merged(&fine.collect_vec(), count).iter().map(|bin| bin.top as usize).collect_vec();

    let sums_of = |own: &Vec<(usize, [f64; 4])>| {
        let mut all = vec![[0.0; 4]; tops.len()];
        for (place, sums) in own {
            all.get_mut(tops.partition_point(|top| top < place))
                .into_iter()
                .for_each(|bin| add_scaled(bin, 1.0, sums));
        }
        all.into_flattened()
    };
    let totals = network.total(KIND, groups.iter().map(sums_of).collect())?;
    let bin = |(&top, &sums): (&usize, &[f64; 4])| Bin {
        top: scores.mean + spread * ranks::middle(top),
        sums,
    };
    Ok(tops.iter().zip(totals.as_chunks().0).map(bin).collect())
}

/// At most so many, with about equally many rows.
pub(super) fn merged(bins: &[Bin], most: usize) -> Vec<Bin> {
    let (all, mut below) = (bins.iter().map(|bin| bin.sums[0]).sum::<f64>(), 0.0);
    let placed = bins.iter().map(|&bin| {
        below += bin.sums[0];
        (((below - bin.sums[0] / 2.0) / all * most as f64) as usize, bin)
    });
    let join = |one: (usize, Bin), other: (usize, Bin)| match one.0 == other.0 {
        true => Ok((one.0, one.1.and(other.1))),
        false => Err((one, other)),
    };
    placed.coalesce(join).map(|own| own.1).collect()
}

/// For a row of one of two classes: the rows of the other that it is in the right order with, and all of those.
pub(super) fn placements(bins: &[Bin]) -> impl Fn(&Case) -> [f64; 2] + use<> {
    let (mut all, mut middles) = ([0.0; 2], Vec::new());
    for bin in bins {
        middles.push((bin.top, [0, 1].map(|class| all[class] + bin.classes()[class] / 2.0)));
        add_scaled(&mut all, 1.0, &bin.classes());
    }
    move |case| {
        let at = middles.partition_point(|own| own.0 < case.score);
        let below = middles.get(at).or(middles.last()).map_or([0.0; 2], |own| own.1);
        if case.observed > 0.0 { [below[0], all[0]] } else { [all[1] - below[1], all[1]] }
    }
}
