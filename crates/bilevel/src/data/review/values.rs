//! A pass over each column of numbers, for the cells that are no measurements.

use itertools::Itertools;
use rayon::prelude::*;

use super::file::{File, partners, sample};
use super::{codes, wild};
use crate::data::Notice;
use crate::moments::ROUNDING;

const SAMPLE: usize = 4096;
/// A validation or test file with fewer values than this is judged together with training rows.
const FEW: usize = 50;
/// What single precision leaves between two numbers that were meant to be equal.
const SINGLE_ROUNDING: f64 = 2.0 * f32::EPSILON as f64;
/// What arithmetic on numbers of ordinary size leaves in place of a zero.
const RESIDUE: f64 = 1e-14;
/// Rounding gives no more distinct values than this.
const FEW_ROUNDINGS: usize = 5;

/// A column's first offending row, with its value, and how many such rows there are.
type Finding = (usize, f64, usize);

#[derive(Default)]
struct Findings {
    codes: Vec<Finding>,
    wild: Option<(Finding, [f64; 2])>,
    is_rounding: bool,
}

/// Takes the training, validation and test files.
pub(super) fn review(files: &[Vec<File<'_>>; 3]) -> impl Iterator<Item = Notice> {
    let (mut codes, mut cells, mut columns) = (Vec::new(), Vec::new(), Vec::new());
    for (role, each) in files.iter().enumerate() {
        for (index, file) in each.iter().enumerate() {
            let train = if role == 0 { &[] } else { partners(&files[0], index, each.len()) };
            let train = train.first().map(|train| (train, train.table.positions()));
            let all = file.numbers.par_iter().map(|&column| {
                let same = train.as_ref().and_then(|(train, positions)| {
                    Some((*train, *positions.get(file.name_of(column))?))
                });
                of_column(file, column, same)
            });
            for (&column, found) in file.numbers.iter().zip(all.collect::<Vec<_>>()) {
                let name = || file.name_of(column).to_owned();
                let placed =
                    |(row, value, rows): Finding| (file.table.origin(row), name(), value, rows);
                codes.extend(found.codes.into_iter().map(placed));
                cells.extend(found.wild.map(|(first, range)| (placed(first), range)));
                columns.extend((role == 0 && found.is_rounding).then(name));
            }
        }
    }
    let columns = columns.into_iter().unique().collect_vec();
    let notices = [
        (!codes.is_empty()).then_some(Notice::MissingCodes { codes }),
        (!cells.is_empty()).then_some(Notice::WildCells { cells }),
        (!columns.is_empty()).then_some(Notice::NearlyConstant { columns }),
    ];
    notices.into_iter().flatten()
}

/// `same` is the same column of a training file.
fn of_column(file: &File<'_>, column: usize, same: Option<(&File<'_>, usize)>) -> Findings {
    let mut values = Vec::with_capacity(file.rows.len());
    values.extend(file.values(column).map(|(_, value)| value));
    if let Some((train, column)) = same.filter(|_| values.len() < FEW) {
        values.extend(train.values(column).map(|(_, value)| value).take(SAMPLE));
    }
    let sorted = |values: &[f64]| {
        let mut some = sample(values, SAMPLE);
        crate::vector::sort(&mut some);
        some
    };
    let finding = |offends: &dyn Fn(f64) -> bool| {
        let mut rows = file.values(column).filter(|&(_, value)| offends(value));
        rows.next().map(|(row, value)| (row, value, 1 + rows.count()))
    };
    let mut usual = sorted(&values);
    let codes = codes::find(&values, &usual, column == file.label);
    if !codes.is_empty() {
        values.retain(|value| !codes.contains(value));
        usual = sorted(&values);
    }
    let wild = wild::ordinary_range(&values, &usual).and_then(|[low, high]| {
        let is_wild = |value: f64| !(low..=high).contains(&value) && !codes.contains(&value);
        Some((finding(&is_wild)?, [low, high]))
    });
    let codes = codes.iter().filter_map(|&code| finding(&|value| value == code)).collect();
    Findings { codes, wild, is_rounding: column != file.label && is_rounding(&values, &usual) }
}

/// Whether the values seem to differ by rounding alone, but by too much for the scaling to be sure of it.
fn is_rounding(values: &[f64], sorted: &[f64]) -> bool {
    if sorted.iter().dedup().nth(FEW_ROUNDINGS).is_some() {
        return false;
    }
    let (low, high) = values.iter().copied().minmax().into_option().unwrap_or_default();
    let (range, size) = (high - low, high.abs().max(low.abs()));
    let is_whole = low.fract() == 0.0 && high.fract() == 0.0;
    let is_zero = size < RESIDUE && sorted.contains(&0.0);
    range > ROUNDING * size && (is_zero || (range <= SINGLE_ROUNDING * size && !is_whole))
}
