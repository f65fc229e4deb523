//! What the model makes of one column of a table. A cell that is missing, or of an unknown category,
//! gives zeros: it stands for the average row.

use pulp::Arch;
use serde::{Deserialize, Serialize};

use super::curve::{self, COLUMNS, WAVES};
use crate::real::{BLOCK_ROWS, Block};

/// A column with more categories takes part in no product.
const MOST_MULTIPLIED_CATEGORIES: usize = 8;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Variable {
    /// Numbers have one unless they are constant, and so do two categories, as 0 and 1.
    pub(super) line: Option<Line>,
    /// Values with their ranks, from 0 to 1.
    pub(super) knots: Vec<[f64; 2]>,
    pub(super) curve: Option<Centre>,
    /// With three categories or more, the share of the rows that each has.
    pub(super) shares: Vec<f64>,
    /// The share of the rows that are marked as missing. With none there is no mark.
    pub(super) gaps: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Line {
    pub(super) limits: [f64; 2],
    pub(super) mean: f64,
    pub(super) deviation: f64,
}

/// The means of a curve's columns and of its waves.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Centre {
    pub(super) columns: [f64; COLUMNS],
    pub(super) waves: [f64; WAVES],
}

impl Line {
    #[inline(always)]
    fn at(self, cells: &Block<f64>) -> Block<f64> {
        let ([low, high], factor, mut values) = (self.limits, self.deviation.recip(), *cells);
        let above = |cell: f64| if cell < low { low } else { cell };
        let below = |cell: f64| if cell > high { high } else { cell };
        where_known(cells, &mut values, |row| (below(above(cells[row])) - self.mean) * factor);
        values
    }
}

#[inline(always)]
fn where_known(cells: &Block<f64>, values: &mut Block<f64>, value: impl Fn(usize) -> f64) {
    for row in 0..BLOCK_ROWS {
        let value = value(row);
        values[row] = if cells[row].abs() < f64::INFINITY { value } else { 0.0 };
    }
}

impl Variable {
    /// Counting the knots below all cells at once is quicker than a search for each.
    #[inline(always)]
    pub(super) fn ranks(&self, cells: &Block<f64>) -> Block<f64> {
        let (mut passed, mut ranks) = ([0_usize; BLOCK_ROWS], [0.0; BLOCK_ROWS]);
        for &[knot, _] in &self.knots {
            for row in 0..BLOCK_ROWS {
                passed[row] += usize::from(knot <= cells[row]);
            }
        }
        for row in 0..BLOCK_ROWS {
            ranks[row] =
                match self.knots.get(passed[row].wrapping_sub(1)..).and_then(<[_]>::first_chunk) {
                    Some([[from, low], [to, high]]) => {
                        low + (high - low) * (cells[row] - from) / (to - from)
                    }
                    None => f64::from(passed[row] > 0),
                };
        }
        ranks
    }

    /// Its columns among the lines: the line, and the mark of a missing cell.
    pub(super) fn lines(&self) -> usize {
        usize::from(self.line.is_some()) + usize::from(self.gaps > 0.0)
    }

    pub(super) fn line_values(
        &self,
        cells: &Block<f64>,
        is_marked: bool,
    ) -> impl Iterator<Item = Block<f64>> {
        let mark = || cells.map(|cell| f64::from(is_marked && cell.is_nan()) - self.gaps);
        self.line.map(|line| line.at(cells)).into_iter().chain((self.gaps > 0.0).then(mark))
    }

    /// The columns of its own term, which is a curve or its categories.
    pub(super) fn width(&self) -> usize {
        if self.curve.is_some() { COLUMNS } else { self.shares.len() }
    }

    /// The columns come as zeros.
    pub(super) fn write_term(&self, cells: &Block<f64>, columns: &mut [Block<f64>]) {
        if let Some(centre) = &self.curve {
            Arch::new().dispatch(
                #[inline(always)]
                || {
                    let ranks = self.ranks(cells);
                    for (values, column, mean) in
                        itertools::izip!(columns, *curve::EACH, centre.columns)
                    {
                        where_known(
                            cells,
                            values,
                            #[inline(always)]
                            |row| column.at(ranks[row]) - mean,
                        );
                    }
                },
            );
        } else if !columns.is_empty() {
            for (row, &cell) in cells.iter().enumerate().filter(|own| own.1.is_finite()) {
                columns.get_mut(cell as usize).into_iter().for_each(|column| column[row] = 1.0);
            }
        }
    }

    /// The factors that it lends to products: waves, categories, or else its line.
    pub(super) fn factors(&self) -> usize {
        match self.shares.len() {
            _ if self.curve.is_some() => WAVES,
            0 => usize::from(self.line.is_some()),
            few @ ..=MOST_MULTIPLIED_CATEGORIES => few,
            _ => 0,
        }
    }

    pub(super) fn factor_values(&self, cells: &Block<f64>) -> Vec<Block<f64>> {
        let mut factors = vec![[0.0; BLOCK_ROWS]; self.factors()];
        let each = factors.iter_mut().enumerate();
        match (&self.curve, self.line) {
            (Some(centre), _) => {
                let waves = Vec::from_iter(self.ranks(cells).into_iter().map(curve::waves));
                each.for_each(|(at, values)| {
                    where_known(cells, values, |row| waves[row][at] - centre.waves[at])
                });
            }
            (None, Some(line)) => factors.fill(line.at(cells)),
            (None, None) => each.zip(&self.shares).for_each(|((at, values), share)| {
                where_known(cells, values, |row| f64::from(at as f64 == cells[row]) - share);
            }),
        }
        factors
    }

    /// The pairs of factors that make up its product with another. Two fast waves make none.
    pub(super) fn pairs(&self, other: &Self) -> impl Iterator<Item = (usize, usize)> + use<> {
        let (are_waves, others) = (self.curve.is_some() && other.curve.is_some(), other.factors());
        (0..self.factors()).flat_map(move |one| {
            (0..others - if are_waves { one } else { 0 }).map(move |other| (one, other))
        })
    }
}
