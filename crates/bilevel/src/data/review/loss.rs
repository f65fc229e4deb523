//! Whole numbers as labels, which by their number alone are taken for classes or for amounts.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::file::{File, sample};
use crate::data::{MOST_GUESSED_CLASSES, Notice};
use crate::limits::MAX_CLASSES;
use crate::moments::Moments;

const SAMPLE: usize = 20_000;
/// The columns that are asked whether neighbouring labels have like rows.
const MOST_COLUMNS: usize = 64;

/// Each label, with some of its rows and their files.
type Labels<'a> = BTreeMap<i64, Vec<(&'a File<'a>, usize)>>;

/// How the rows of one label compare with those of the next.
#[derive(PartialEq)]
enum Order {
    /// They are as different as those of any two, as with classes.
    Arbitrary,
    /// They are more alike, as with amounts.
    Smooth,
    Unknown,
}

pub(super) fn review(train: &[File<'_>]) -> Option<Notice> {
    let mut labels = Labels::new();
    let all: usize = train.iter().map(|file| file.rows.len()).sum();
    for file in train {
        for row in sample(&file.rows, (SAMPLE * file.rows.len()).div_ceil(all.max(1))) {
            let label = file.table.row(row)[file.label].number()?;
            if label.fract() != 0.0 || !(0.0..1e9).contains(&label) {
                return None;
            }
            labels.entry(label as i64).or_default().push((file, row));
        }
    }
    let column = train.first().map(|file| file.name_of(file.label).to_owned())?;
    let (rows, distinct) = (labels.values().map(Vec::len).sum::<usize>(), labels.len());
    let order = if distinct > 2 && rows >= 3 * distinct { order(&labels) } else { Order::Unknown };
    let are_many = distinct > MOST_GUESSED_CLASSES;
    if order == Order::Arbitrary {
        (are_many && distinct <= MAX_CLASSES).then_some(Notice::LikelyClasses { column })
    } else if !are_many {
        thin_out(&labels, rows).then_some(Notice::LikelyCounts { column, are_classes: true })
    } else if pile_up_at_zero(&labels, rows) {
        Some(Notice::LikelyCounts { column, are_classes: false })
    } else {
        (order == Order::Unknown && are_even(&labels, rows))
            .then_some(Notice::LikelyClasses { column })
    }
}

/// Compares the variance between neighbouring labels with that between all, and that within one.
fn order(labels: &Labels<'_>) -> Order {
    let (mut within, mut neighbours, mut between) = (0.0, 0.0, 0.0);
    let inputs = labels.values().flatten().next().map_or(0, |(file, _)| file.inputs.len());
    for input in sample(&Vec::from_iter(0..inputs), MOST_COLUMNS) {
        let of_label = |rows: &Vec<(&File<'_>, usize)>| {
            let mut moments = Moments::default();
            let number = |&(file, row): &(&File<'_>, usize)| {
                file.table.row(row)[file.inputs[input]?].number()
            };
            moments.extend(rows.iter().filter_map(number));
            moments
        };
        let each = labels.values().map(of_label).filter(|own| own.count > 0.0).collect_vec();
        let (mut all, count) = (Moments::default(), each.len() as f64);
        each.iter().for_each(|&own| all.merge(own));
        if !all.squares.is_normal() || count < 3.0 || all.count < 2.0 * count {
            continue;
        }
        let (variance, inner) =
            (all.squares / all.count, each.iter().map(|own| own.squares).sum::<f64>());
        let step = |(a, b): (&Moments, &Moments)| {
            (a.mean - b.mean).powi(2) / (1.0 / a.count + 1.0 / b.count)
        };
        within += inner / (all.count - count) / variance;
        between += (all.squares - inner) / (count - 1.0) / variance;
        neighbours += each.iter().tuple_windows().map(step).sum::<f64>() / (count - 1.0) / variance;
    }
    if between <= 2.0 * within {
        Order::Unknown
    } else if neighbours > 3.0 * within && neighbours - within > 0.6 * (between - within) {
        Order::Arbitrary
    } else {
        Order::Smooth
    }
}

/// Whether a few labels have one peak and a thin tail above it, as counts have and grades have not.
fn thin_out(labels: &Labels<'_>, rows: usize) -> bool {
    let Some((&least, &most)) = labels.keys().minmax().into_option() else { return false };
    let distinct = labels.len() as i64;
    if distinct < 4 + 2 * least.min(2) || most - least > 4 * distinct || rows < 5 * labels.len() {
        return false;
    }
    // Zeros may have a peak of their own.
    let count = |label| labels.get(&label).map_or(0.0, |rows| rows.len() as f64);
    let counts = (least.max(1)..=most).map(count).collect_vec();
    let peak = |counts: &[f64]| counts.iter().copied().fold(0.0, f64::max);
    let is_valley = |at: usize| {
        let rim = peak(&counts[..at]).min(peak(&counts[at..]));
        rim - counts[at] > 3.0 * (rim + counts[at]).sqrt()
    };
    50.0 * count(most) <= (rows as f64).max(100.0)
        && 8.0 * count(most) <= peak(&counts).max(count(0))
        && !(0..counts.len()).any(is_valley)
}

/// Whether many labels start at 0, 1, 2, are mostly small, and have a long tail.
fn pile_up_at_zero(labels: &Labels<'_>, rows: usize) -> bool {
    let each = || labels.iter().map(|(&label, rows)| (label as f64, rows.len() as f64));
    let mut moments = Moments::default();
    each().for_each(|(label, rows)| moments.merge(Moments::of_constant(label, rows)));
    let cubes: f64 = each().map(|(label, rows)| rows * (label - moments.mean).powi(3)).sum();
    let skewness = cubes / moments.count / (moments.squares / moments.count).powf(1.5);
    let small: usize = labels.range(..=20).map(|(_, rows)| rows.len()).sum();
    (0..3).all(|label| labels.contains_key(&label)) && 2 * small > rows && skewness > 0.6
}

/// Whether the labels number things from 0 or 1 without a gap, each about as often.
fn are_even(labels: &Labels<'_>, rows: usize) -> bool {
    let Some((&least, &most)) = labels.keys().minmax().into_option() else { return false };
    let mean = rows as f64 / labels.len() as f64;
    let is_usual = |rows: f64| (rows - mean).abs() <= 4.0 * mean.sqrt() + mean / 4.0;
    least <= 1
        && most - least + 1 == labels.len() as i64
        && labels.len() <= MAX_CLASSES
        && mean >= 5.0
        && labels.values().all(|rows| is_usual(rows.len() as f64))
}
