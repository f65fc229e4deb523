//! The model's columns for a row: the intercept, the lines, each variable's own term, and the products.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::cells::Cells;
use super::variable::Variable;
use crate::data::Dataset;
use crate::problem::chunk::SPARSE_SHARE;
use crate::problem::response::couple;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Basis {
    pub(super) has_intercept: bool,
    pub(super) variables: Vec<Variable>,
    /// The pairs of variables that are multiplied.
    pub(super) products: Vec<[usize; 2]>,
}

/// Room for reading a row, and which of its missing cells are marked. By default all are.
#[derive(Default)]
pub(super) struct Row<'a> {
    pub(super) cells: Vec<f64>,
    pub(super) factors: Vec<f64>,
    marks: &'a [bool],
}

impl<'a> Row<'a> {
    pub(super) fn marking(marks: &'a [bool]) -> Self {
        Self { marks, ..Self::default() }
    }
}

impl Basis {
    pub(super) fn lines(&self) -> Range<usize> {
        let first = usize::from(self.has_intercept);
        first..first + self.variables.iter().map(Variable::lines).sum::<usize>()
    }

    pub(super) fn width_of(&self, [one, other]: [usize; 2]) -> usize {
        self.variables[one].pairs(&self.variables[other]).count()
    }

    /// The columns of each variable's own term, and then of each product.
    pub(super) fn terms(&self) -> impl Iterator<Item = Range<usize>> {
        let of_products = self.products.iter().map(|&pair| self.width_of(pair));
        self.variables.iter().map(Variable::width).chain(of_products).scan(
            self.lines().end,
            |end, width| {
                *end += width;
                Some(*end - width..*end)
            },
        )
    }

    pub(super) fn inputs(&self) -> usize {
        self.terms().last().unwrap_or(self.lines()).end
    }

    pub(super) fn is_sparse(&self) -> bool {
        let zeros: usize =
            self.variables.iter().map(|own| own.shares.len().saturating_sub(1)).sum();
        ((self.inputs() - zeros) as f64) < SPARSE_SHARE * self.inputs() as f64
    }

    /// Gives the intercept and the lines, and returns their number.
    pub(super) fn write_lines(&self, row: &Row<'_>, mut push: impl FnMut(usize, f64)) -> usize {
        let mut next = 0;
        let mut append = |value: f64| {
            push(next, value);
            next += 1;
        };
        self.has_intercept.then(|| append(1.0));
        for (at, (variable, &cell)) in self.variables.iter().zip(&row.cells).enumerate() {
            variable.write_lines(cell, row.marks.get(at) != Some(&false), &mut append);
        }
        next
    }

    /// Gives all columns, but for some that are zero.
    pub(super) fn write(&self, row: &mut Row<'_>, mut push: impl FnMut(usize, f64)) {
        let mut next = self.write_lines(row, &mut push);
        for (variable, &cell) in self.variables.iter().zip(&row.cells) {
            variable.write_term(cell, |at, value| push(next + at, value));
            next += variable.width();
        }
        for pair in &self.products {
            row.factors.clear();
            pair.iter()
                .for_each(|&at| self.variables[at].write_factors(row.cells[at], &mut row.factors));
            let [one, other] = pair.map(|at| &self.variables[at]);
            let (ones, others) = row.factors.split_at(one.factors());
            for (first, second) in one.pairs(other) {
                push(next, ones[first] * others[second]);
                next += 1;
            }
        }
    }

    /// Visits each row with its cells and its outputs, as a [loss](crate::loss) takes them. Both y and a
    /// row's `own` weights have equally many for each output, and the latter may stop short.
    pub(super) fn apply<'a>(
        &self,
        (rows, reader): (&Dataset, &Cells),
        y: &[f64],
        own: impl Fn(usize) -> &'a [f64],
        mut visit: impl FnMut(usize, &[f64], &[f64]),
    ) {
        let (inputs, mut row) = (self.inputs(), Row::default());
        let mut outputs = vec![0.0; y.len() / inputs];
        for at in 0..rows.len() {
            let own = own(at);
            let width = own.len() / outputs.len();
            reader.read(rows, at, &mut row.cells);
            outputs.fill(0.0);
            self.write(&mut row, |column, value| {
                for (index, output) in outputs.iter_mut().enumerate() {
                    let shift = if column < width { own[index * width + column] } else { 0.0 };
                    *output += value * (y[index * inputs + column] + shift);
                }
            });
            couple(&mut outputs);
            visit(at, &row.cells, &outputs);
        }
    }
}
