//! Rows that sum up the others, as a spreadsheet's totals, subtotals and means do.

use itertools::Itertools;

use super::file::{File, sample};
use crate::data::table::{Cell, is_summary};

/// So many rows at the end may be sums, means, deviations and the like.
const CLOSING_ROWS: usize = 5;
/// The fewest values that a sum or a mean is recognized of.
const FEWEST_TERMS: usize = 4;
/// A sum may be of values that had more digits than the file shows.
const SLACK: f64 = 1e-3;
/// The chance that an ordinary row lies as close to the sums or means must be below this.
const CHANCE: f64 = 1e-4;
/// A column in which more rows than this share lie as close to its mean tells nothing.
const COMMON: f64 = 0.2;
const SAMPLE: usize = 1000;

#[derive(Clone, Copy, Default)]
struct Sum {
    total: f64,
    count: usize,
    nonzeros: usize,
    largest: f64,
}

impl Sum {
    fn add(&mut self, value: f64) {
        self.total += value;
        self.count += 1;
        self.nonzeros += usize::from(value != 0.0);
        self.largest = self.largest.max(value.abs());
    }

    /// Whether the value is this sum, and too large to be just another term.
    fn is_plainly(&self, value: f64, rounding: f64) -> bool {
        self.nonzeros >= FEWEST_TERMS
            && value.abs() > 2.0 * self.largest
            && (value - self.total).abs() <= rounding + SLACK * self.total.abs()
    }
}

fn add_row(sums: &mut [Sum], file: &File<'_>, row: usize) {
    let cells = file.table.row(row);
    for (sum, &column) in sums.iter_mut().zip(&file.numbers) {
        cells[column].number().into_iter().for_each(|value| sum.add(value));
    }
}

/// A row's numbers but zeros, which say nothing in sparse data, each with its column and that column's sum.
fn terms<'a>(
    file: &'a File<'_>,
    row: usize,
    sums: &'a [Sum],
) -> impl Iterator<Item = (usize, f64, &'a Sum)> {
    let cells = file.table.row(row);
    let term = move |(&column, sum): (&usize, _)| Some((column, cells[column].number()?, sum));
    file.numbers.iter().zip(sums).filter_map(term).filter(|&(_, value, _)| value != 0.0)
}

/// A summary may hold a few cells of another sort, such as a row's number.
fn are_most(matches: usize, cells: usize) -> bool {
    4 * matches >= 3 * cells
}

/// Those that the run would use, in ascending order.
pub(super) fn find(file: &File<'_>) -> Vec<usize> {
    let mut found = subtotals(file);
    let body = (0..file.table.len()).filter(|row| found.binary_search(row).is_err()).collect_vec();
    found.extend(at_the_ends(file, &body));
    found.retain(|row| file.rows.binary_search(row).is_ok());
    found.into_iter().sorted_unstable().dedup().collect()
}

/// The rows that are the sum of those since the last such row.
fn subtotals(file: &File<'_>) -> Vec<usize> {
    let (mut sums, mut found) = (vec![Sum::default(); file.numbers.len()], Vec::new());
    for row in 0..file.table.len() {
        let terms = || terms(file, row, &sums);
        let matches = terms().filter(|&(_, value, sum)| sum.is_plainly(value, 0.0)).count();
        if matches >= 2 && are_most(matches, terms().count()) {
            found.push(row);
            sums.fill(Sum::default());
        } else {
            add_row(&mut sums, file, row);
        }
    }
    found
}

/// The first row and the closing ones, if they say what they are or have the others' sums or means.
fn at_the_ends(file: &File<'_>, body: &[usize]) -> Vec<usize> {
    let Some((&first, rest)) = body.split_first().filter(|_| body.len() > FEWEST_TERMS) else {
        return Vec::new();
    };
    let (inner, closing) =
        rest.split_at(rest.len().saturating_sub(CLOSING_ROWS).max(FEWEST_TERMS - 1));
    let ends = closing.iter().copied().chain([first]);
    let mut found = ends.filter(|&row| says_so(file, row)).collect_vec();

    let (mut sums, usual) = (vec![Sum::default(); file.numbers.len()], sample(inner, SAMPLE));
    inner.iter().for_each(|&row| add_row(&mut sums, file, row));
    let mut below = sums.clone();
    closing.iter().for_each(|&row| add_row(&mut below, file, row));
    found.extend(sums_up(file, first, &below, &usual).then_some(first));
    add_row(&mut sums, file, first);
    // The data may end at any of the closing rows.
    for (end, &next) in closing.iter().enumerate() {
        found.extend(closing[end..].iter().filter(|&&row| sums_up(file, row, &sums, &usual)));
        add_row(&mut sums, file, next);
    }
    found
}

/// A word that recurs, such as "average" among ratings, is a category.
fn says_so(file: &File<'_>, row: usize) -> bool {
    file.table.row(row).iter().enumerate().any(|(column, &cell): (_, &Cell)| {
        is_summary(&file.table.text(column, cell))
            && file.table.column(column).filter(|&other| other == cell).count() == 1
    })
}

/// `usual` are some rows that are data.
fn sums_up(file: &File<'_>, row: usize, sums: &[Sum], usual: &[usize]) -> bool {
    let chance_of = |(column, value, sum): (usize, f64, &Sum)| {
        let others = || usual.iter().filter_map(|&row| file.table.row(row)[column].number());
        let rounding = rounding(value, others().take(CLOSING_ROWS));
        if sum.is_plainly(value, rounding) {
            return Some(CHANCE);
        }
        let mut targets = [sum.total, sum.total / sum.count as f64].into_iter();
        let target = targets.find(|target| (value - target).abs() <= rounding)?;
        let count = others().count() as f64;
        let close = others().filter(|other| (other - target).abs() <= rounding).count() as f64;
        let spread = others().map(|other| (other - target).abs()).sum::<f64>() / count;
        let chance = (close / count).max(rounding / spread);
        Some(if chance <= COMMON { chance.max(10.0 * CHANCE) } else { 1.0 })
    };
    let chances = terms(file, row, sums).filter_map(chance_of).collect_vec();
    are_most(chances.len(), terms(file, row, sums).count())
        && chances.iter().product::<f64>() <= CHANCE
}

/// Half of the value's last digit. Among `others` with fractions, a whole number has lost a zero.
fn rounding(value: f64, mut others: impl Iterator<Item = f64>) -> f64 {
    let decimals = match value.to_string().split_once('.') {
        Some((_, fraction)) => fraction.len() as i32,
        None => others.any(|other| other.fract() != 0.0).into(),
    };
    0.5 * 0.1_f64.powi(decimals) + 1e-9 * value.abs()
}
