//! Where the values of each column lie, from summed counts between round numbers.
//!
//! The first cuts are powers of ten, and a grid about the pooled mean. Each round then gives the next
//! decimal digit to the bins that hold many rows. So a knot is a round number, or midway between two.

use itertools::Itertools;
use rayon::prelude::*;

use crate::moments::Moments;
use crate::{Network, Result};

const KIND: &str = "counts between round numbers";
const ROUNDS: usize = 5;
const DECADES: i32 = 30;
/// A bin is split while it has over this share of the rows, and knots lie about as far apart.
const SHARE: f64 = 1.0 / 32.0;
/// A value counts as wild past this many times the spread of all but the outer shares.
const FENCE: f64 = 10.0;

/// One agent's distinct values in ascending order, each with the rows up to it.
#[derive(Clone, Default)]
pub(super) struct Sorted(Vec<[f64; 2]>);

/// What all agents know of a column.
#[derive(Default)]
pub(super) struct Spread {
    /// Values with their ranks, from 0 to 1.
    pub(super) knots: Vec<[f64; 2]>,
    /// A value beyond these counts as the nearer one.
    pub(super) limits: [f64; 2],
    /// At most the number of distinct values.
    pub(super) distinct: usize,
}

impl Sorted {
    /// From values with their weights.
    pub(super) fn new(mut rows: Vec<[f64; 2]>) -> Self {
        rows.sort_unstable_by(|a, b| a[0].total_cmp(&b[0]));
        (1..rows.len()).for_each(|at| rows[at][1] += rows[at - 1][1]);
        rows.dedup_by(|later, kept| {
            kept[1] = if later[0] == kept[0] { later[1] } else { kept[1] };
            later[0] == kept[0]
        });
        rows.shrink_to_fit();
        Self(rows)
    }

    fn rows_before(&self, at: usize) -> f64 {
        at.checked_sub(1).map_or(0.0, |last| self.0[last][1])
    }

    /// Each value with its rows.
    pub(super) fn values(&self) -> impl Iterator<Item = (f64, f64)> {
        self.0.iter().enumerate().map(|(at, &[value, up_to])| (value, up_to - self.rows_before(at)))
    }

    pub(super) fn moments(&self, read: impl Fn(f64) -> f64) -> Moments {
        let mut moments = Moments::default();
        self.values()
            .for_each(|(value, rows)| moments.merge(Moments::of_constant(read(value), rows)));
        moments
    }

    /// Neighbouring values in groups of `least` rows or more. A group counts at its mean, or at a value that
    /// so many rows have by themselves.
    fn grouped(&self, least: f64) -> Self {
        let (all, mut groups) = (self.rows_before(self.0.len()), Vec::new());
        let (mut group, mut common) = (Moments::default(), None);
        for ((value, rows), &[_, up_to]) in self.values().zip(&self.0) {
            group.merge(Moments::of_constant(value, rows));
            common = common.or((rows >= least).then_some(value));
            if group.count >= least && (up_to == all || all - up_to >= least) {
                groups
                    .push([common.take().unwrap_or(group.mean), std::mem::take(&mut group).count]);
            }
        }
        Self::new(groups)
    }

    /// The rows at each cut, and between it and the next. Any beyond the outer cuts count with those.
    fn counts(&self, cuts: &[f64]) -> Vec<f64> {
        let ends = cuts.iter().flat_map(|&cut| {
            [
                self.0.partition_point(|own| own[0] < cut),
                self.0.partition_point(|own| own[0] <= cut),
            ]
        });
        let mut ends = ends.map(|at| self.rows_before(at)).collect_vec();
        if let [first, .., last] = &mut ends[..] {
            (*first, *last) = (0.0, self.rows_before(self.0.len()));
        }
        ends.into_iter().tuple_windows().map(|(before, after)| after - before).collect()
    }
}

/// The nearest number to `digits * 10^power`, as a file that had it would give it.
fn decimal(digits: i64, power: i32) -> f64 {
    format!("{digits}e{power}").parse().unwrap_or_default()
}

fn decade(size: f64) -> i32 {
    libm::log10(size).floor().clamp(-300.0, 300.0) as i32
}

/// The multiples of 10^power between two numbers.
fn multiples(low: f64, high: f64, power: i32) -> impl Iterator<Item = f64> {
    let [first, last] = [low, high].map(|end| (end / decimal(1, power)) as i64);
    (first..=last)
        .take(100)
        .map(move |digits| decimal(digits, power))
        .filter(move |&cut| low < cut && cut < high)
}

struct Histogram {
    cuts: Vec<f64>,
    /// As [`Sorted::counts`] has them.
    counts: Vec<f64>,
}

impl Histogram {
    fn new(Moments { count, mean, squares }: Moments) -> Self {
        let (top, deviation) = (decade(mean.abs() + squares.sqrt()) + 1, (squares / count).sqrt());
        let powers =
            (top - DECADES..=top).flat_map(|power| [-1, 1].map(|sign| decimal(sign, power)));
        let mut histogram = Self { cuts: Vec::new(), counts: Vec::new() };
        if deviation > 0.0 {
            let grid =
                multiples(mean - 4.0 * deviation, mean + 4.0 * deviation, decade(3.0 * deviation));
            histogram.cut(powers.chain(grid).chain([0.0]).collect());
        }
        histogram
    }

    fn cut(&mut self, more: Vec<f64>) {
        self.cuts.extend(more);
        self.cuts.sort_unstable_by(f64::total_cmp);
        self.cuts.dedup();
    }

    /// The ends and the rows of each bin that has any.
    fn bins(&self) -> Vec<([f64; 2], f64)> {
        let ends = |at: usize| [self.cuts[at / 2], self.cuts[at.div_ceil(2)]];
        self.counts
            .iter()
            .enumerate()
            .filter(|own| *own.1 > 0.0)
            .map(|(at, &rows)| (ends(at), rows))
            .collect()
    }

    /// Splits the full bins, and the outer ones while they are wide. Returns whether there are any.
    fn refine(&mut self, least: f64) -> bool {
        let bins = self.bins();
        let Some((first, last)) = bins.first().zip(bins.last()) else { return false };
        let most = (SHARE * self.counts.iter().sum::<f64>()).max(2.0 * least);
        let is_split = |bin: &&([f64; 2], f64)| {
            let is_wide = 10.0 * (bin.0[1] - bin.0[0]) > last.0[0] - first.0[1];
            bin.0[0] < bin.0[1] && (bin.1 > most || (is_wide && [first, last].contains(bin)))
        };
        let digits =
            |&([low, high], _): &([f64; 2], f64)| multiples(low, high, decade(0.6 * (high - low)));
        let more = bins.iter().filter(is_split).flat_map(digits).collect_vec();
        let has_more = !more.is_empty();
        self.cut(more);
        has_more
    }

    /// Groups hide how far the outer values reach, so their limits leave room.
    fn spread(&self, has_groups: bool) -> Spread {
        let (bins, mut below) = (self.bins(), 0.0);
        let point = |&([low, high], rows): &([f64; 2], f64)| {
            below += rows;
            [low.midpoint(high), below - rows / 2.0]
        };
        let points = bins.iter().map(point).collect_vec();
        let ([first, .., last], [(lowest, _), .., (highest, _)]) = (&points[..], &bins[..]) else {
            return Spread { limits: [f64::MIN, f64::MAX], ..Spread::default() };
        };
        let mut knots = Vec::from_iter(
            points.iter().map(|[value, rows]| [*value, (rows - first[1]) / (last[1] - first[1])]),
        );
        knots.dedup_by(|later, kept| later[1] - kept[1] < 0.8 * SHARE && later[1] < 1.0);

        let [low, high] = [SHARE, 1.0 - SHARE].map(|share| {
            points[points.partition_point(|own| own[1] < share * below).min(points.len() - 1)][0]
        });
        let (reach, room) = (FENCE * (high - low), if has_groups { high - low } else { 0.0 });
        let mut limits = [lowest[0] - room, highest[1] + room];
        if reach > 0.0 {
            limits = [limits[0].max(low - reach), limits[1].min(high + reach)];
        }
        knots.iter_mut().for_each(|knot| knot[0] = knot[0].max(limits[0]).min(limits[1]));
        Spread { knots, limits, distinct: bins.len() }
    }
}

/// `each` has the hosted agents' columns, and the fewest rows that each counts together.
pub(super) fn agree(
    each: &[(&[Sorted], usize)],
    pooled: &[Moments],
    network: &mut Network,
) -> Result<Vec<Spread>> {
    let [least] = network.largest(KIND, each.iter().map(|own| [own.1 as f64]))?;
    let group = |&(columns, least): &(&[Sorted], usize)| {
        (least > 1).then(|| columns.iter().map(|column| column.grouped(least as f64)).collect_vec())
    };
    let grouped: Vec<_> = each.par_iter().map(group).collect();
    let mut histograms = pooled.iter().copied().map(Histogram::new).collect_vec();
    for round in 1..=ROUNDS {
        let counts = |(own, grouped): (&(&[Sorted], usize), &Option<Vec<Sorted>>)| {
            let columns = grouped.as_deref().unwrap_or(own.0).iter().zip(&histograms);
            columns.flat_map(|(column, histogram)| column.counts(&histogram.cuts)).collect()
        };
        let mut totals =
            network.total(KIND, each.par_iter().zip(&grouped).map(counts).collect())?.into_iter();
        let mut is_finer = false;
        for histogram in &mut histograms {
            histogram.counts =
                totals.by_ref().take((2 * histogram.cuts.len()).saturating_sub(1)).collect();
            is_finer |= round < ROUNDS && histogram.refine(least);
        }
        if !is_finer {
            break;
        }
    }
    Ok(histograms.iter().map(|histogram| histogram.spread(least > 1.0)).collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Graph;

    fn spread_of(values: &[f64], least: usize) -> Spread {
        let sorted = [Sorted::new(values.iter().map(|&value| [value, 1.0]).collect())];
        let mut network = Network::local(Graph::from_edges(1, &[]).unwrap());
        agree(&[(&sorted, least)], &[sorted[0].moments(|value| value)], &mut network)
            .unwrap()
            .remove(0)
    }

    #[test]
    fn knots_have_their_ranks_at_any_size_offset_or_skew_and_are_nobodys_value() {
        let shapes: [fn(f64) -> f64; 5] = [
            |u| 1e-9 * u,
            |u| 1.7e12 + 300.0 * u,
            |u| -(25.0 * u).exp(),
            |u| (3.1 * (u - 0.5)).tan(),
            |u| if u > 0.9995 { 1e15 * u } else { 100.0 + 7.0 * u },
        ];
        for ((kind, shape), least) in itertools::iproduct!(shapes.iter().enumerate(), [1, 5]) {
            let values = (1..3000)
                .map(|at| shape((f64::from(at) * 0.618_033_988_749).fract()))
                .collect_vec();
            let Spread { knots, limits, .. } = spread_of(&values, least);
            assert!(knots.len() > 20 && (kind != 4 || limits[1] < 200.0), "{kind}: {knots:?}");
            for [knot, rank] in knots {
                let below = values.iter().filter(|&&value| value < knot).count() as f64 / 3000.0;
                assert!(
                    (below - rank).abs() < 0.02,
                    "{kind}: {knot} has the rank {below}, not {rank}"
                );
                assert!(kind == 1 || !values.contains(&knot));
            }
        }
    }

    #[test]
    fn no_group_has_too_few_rows_and_common_values_stay() {
        let values = [0.0, 0.0, 0.0, 1.0, 2.0, 6.0, 7.0, 8.0, 8.0, 8.0, 99.0];
        let grouped = Sorted::new(values.map(|value| [value, 1.0]).to_vec()).grouped(3.0);
        assert_eq!(grouped.values().collect_vec(), [(0.0, 3.0), (3.0, 3.0), (8.0, 5.0)]);
        assert_eq!(spread_of(&values, 1).limits, [0.0, 99.0]);
    }
}
