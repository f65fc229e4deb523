//! What the model makes of one column of a table. A cell that is missing, or of an unknown category,
//! gives zeros: it stands for the average row.

use serde::{Deserialize, Serialize};

use super::curve::{self, COLUMNS, WAVES};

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
    pub(super) fn at(self, cell: f64) -> f64 {
        let within = cell.max(self.limits[0]).min(self.limits[1]);
        if cell.is_finite() { (within - self.mean) / self.deviation } else { 0.0 }
    }
}

impl Variable {
    pub(super) fn rank(&self, value: f64) -> f64 {
        let after = self.knots.partition_point(|knot| knot[0] <= value);
        match (after.checked_sub(1).map(|at| self.knots[at]), self.knots.get(after)) {
            (Some([from, low]), Some([to, high])) => {
                low + (high - low) * (value - from) / (to - from)
            }
            (before, _) => f64::from(before.is_some()),
        }
    }

    /// Its columns among the lines: the line, and the mark of a missing cell.
    pub(super) fn lines(&self) -> usize {
        usize::from(self.line.is_some()) + usize::from(self.gaps > 0.0)
    }

    pub(super) fn write_lines(&self, cell: f64, is_marked: bool, mut push: impl FnMut(f64)) {
        self.line.into_iter().for_each(|line| push(line.at(cell)));
        if self.gaps > 0.0 {
            push(f64::from(is_marked && cell.is_nan()) - self.gaps);
        }
    }

    /// The columns of its own term, which is a curve or its categories.
    pub(super) fn width(&self) -> usize {
        if self.curve.is_some() { COLUMNS } else { self.shares.len() }
    }

    /// Gives those that are not zero.
    pub(super) fn write_term(&self, cell: f64, mut push: impl FnMut(usize, f64)) {
        match &self.curve {
            _ if !cell.is_finite() => {}
            Some(centre) => {
                let columns = curve::columns(self.rank(cell));
                (0..COLUMNS).for_each(|at| push(at, columns[at] - centre.columns[at]));
            }
            None if (cell as usize) < self.shares.len() => push(cell as usize, 1.0),
            None => {}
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

    pub(super) fn write_factors(&self, cell: f64, factors: &mut Vec<f64>) {
        match &self.curve {
            _ if !cell.is_finite() => factors.extend(std::iter::repeat_n(0.0, self.factors())),
            Some(centre) => {
                let waves = curve::waves(self.rank(cell));
                factors.extend(waves.iter().zip(&centre.waves).map(|(wave, mean)| wave - mean));
            }
            None if self.shares.is_empty() => factors.extend(self.line.map(|line| line.at(cell))),
            None => {
                let shares = self.shares[..self.factors()].iter().enumerate();
                factors.extend(shares.map(|(at, share)| f64::from(at as f64 == cell) - share));
            }
        }
    }

    /// The pairs of factors that make up its product with another. Two fast waves make none.
    pub(super) fn pairs(&self, other: &Self) -> impl Iterator<Item = (usize, usize)> + use<> {
        let (are_waves, others) = (self.curve.is_some() && other.curve.is_some(), other.factors());
        (0..self.factors()).flat_map(move |one| {
            (0..others - if are_waves { one } else { 0 }).map(move |other| (one, other))
        })
    }
}
