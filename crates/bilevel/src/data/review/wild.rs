//! A few cells that lie far beyond all others, as a slipped decimal point puts them.

use itertools::Itertools;

/// How many times as far from the median as any other a wild cell is, at the least and at the most.
const LEAP: [f64; 2] = [5.0, 1000.0];
/// The least in a column that is mostly one value, whose other values say little of its tail.
const SPARSE_LEAP: f64 = 20.0;
/// With fewer values than this, large leaps come by chance, so the least one grows.
const MANY: f64 = 50.0;
/// The fewest values off the median that show a column's spread.
const FEWEST: usize = 7;
/// A distance under this share of the median is rounding.
const ROUNDING: f64 = 1e-12;

/// The range of the ordinary values, if there are wild ones. `sorted` is a sample of the values.
pub(super) fn ordinary_range(values: &[f64], sorted: &[f64]) -> Option<[f64; 2]> {
    let median = *sorted.get(sorted.len() / 2)?;
    let distance = |value: &f64| (value - median).abs();
    let most = (values.len() / 50).max(3).min(values.len() / 8);
    let mut farthest = values.iter().map(distance).collect_vec();
    farthest.select_nth_unstable_by(most, |a, b| b.total_cmp(a));
    farthest.truncate(most + 1);
    farthest.sort_unstable_by(|a, b| b.total_cmp(a));

    let off = sorted.iter().map(distance).filter(|&own| own > ROUNDING * median.abs());
    let off = off.sorted_unstable_by(f64::total_cmp).collect_vec();
    let least = LEAP[0] * (MANY / values.len() as f64).max(1.0);
    let least = if 2 * off.len() < sorted.len() { least.max(SPARSE_LEAP) } else { least };
    let is_leap = |&(&reach, &beyond): &(&f64, &f64)| {
        let within = &off[..off.partition_point(|&own| own <= reach)];
        // The heavier the tail is anyway, the larger the leaps in it.
        let heaviness = || reach / within[3 * within.len() / 4];
        within.len() >= FEWEST && beyond > reach * (2.0 * heaviness()).max(least).min(LEAP[1])
    };
    let (&reach, _) = farthest.iter().rev().tuple_windows().find(is_leap)?;
    let ordinary = values.iter().copied().filter(|value| distance(value) <= reach);
    ordinary.minmax().into_option().map(<[f64; 2]>::from)
}
