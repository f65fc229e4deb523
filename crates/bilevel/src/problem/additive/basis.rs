//! The model's columns for a block of rows: the intercept, the lines, each variable's own term, and the products.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::cells::{self, Cells};
use super::variable::Variable;
use crate::data::Dataset;
use crate::problem::chunk::SPARSE_SHARE;
use crate::problem::response::couple;
use crate::real::{BLOCK_ROWS, Block};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Basis {
    pub(super) has_intercept: bool,
    pub(super) variables: Vec<Variable>,
    /// The pairs of variables that are multiplied.
    pub(super) products: Vec<[usize; 2]>,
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

    /// Writes the intercept and the lines of a block, as far as there are columns. `marks` says which variables'
    /// missing cells are marked, which by default all are.
    pub(super) fn write_lines(
        &self,
        cells: &[Block<f64>],
        marks: &[bool],
        columns: &mut [Block<f64>],
    ) {
        let mut columns = columns.iter_mut();
        columns.by_ref().take(self.has_intercept.into()).for_each(|column| column.fill(1.0));
        for (at, (variable, cells)) in self.variables.iter().zip(cells).enumerate() {
            if columns.len() > 0 {
                let values = variable.line_values(cells, marks.get(at) != Some(&false));
                values.zip(&mut columns).for_each(|(values, column)| *column = values);
            }
        }
    }

    /// The same for all columns, which come as zeros.
    pub(super) fn write(&self, cells: &[Block<f64>], marks: &[bool], columns: &mut [Block<f64>]) {
        self.write_lines(cells, marks, columns);
        let mut terms = self.terms();
        for ((variable, cells), term) in self.variables.iter().zip(cells).zip(&mut terms) {
            variable.write_term(cells, &mut columns[term]);
        }
        for (pair, term) in self.products.iter().zip(terms) {
            let [ones, others] = pair.map(|at| self.variables[at].factor_values(&cells[at]));
            for ((one, other), column) in
                self.variables[pair[0]].pairs(&self.variables[pair[1]]).zip(&mut columns[term])
            {
                *column = std::array::from_fn(|row| ones[one][row] * others[other][row]);
            }
        }
    }

    /// The columns that one variable has apart from products, each with its value at this cell against the average row.
    pub(super) fn row_of(&self, index: usize, cell: f64) -> Vec<(usize, f64)> {
        let (variable, term) =
            (&self.variables[index], self.terms().nth(index).unwrap_or_default());
        let first_line =
            self.lines().start + self.variables[..index].iter().map(Variable::lines).sum::<usize>();
        let (cells, mut columns) = ([cell; BLOCK_ROWS], vec![[0.0; BLOCK_ROWS]; term.len()]);
        variable.write_term(&cells, &mut columns);
        // The columns of categories are not centred.
        let means = variable
            .shares
            .iter()
            .map(|share| share * (1.0 - variable.gaps))
            .chain(std::iter::repeat(0.0));
        let of_term = term.zip(columns.iter().zip(means).map(|(column, mean)| column[0] - mean));
        (first_line..)
            .zip(variable.line_values(&cells, true).map(|column| column[0]))
            .chain(of_term)
            .collect()
    }

    /// Visits each row with its outputs, as a [loss](crate::loss) takes them. Both y and a row's `own` weights have
    /// equally many for each output, and the latter may stop short.
    pub(super) fn apply<'a>(
        &self,
        (rows, reader): (&Dataset, &Cells),
        y: &[f64],
        own: impl Fn(usize) -> &'a [f64],
        mut visit: impl FnMut(usize, &[f64]),
    ) {
        let (inputs, mut outputs) = (self.inputs(), Vec::new());
        for block in cells::blocks(rows.len()) {
            let mut columns = vec![[0.0; BLOCK_ROWS]; inputs];
            self.write(&reader.read(rows, block.clone()), &[], &mut columns);
            for (at, row) in block.enumerate() {
                let times_row = |weights: &[f64]| {
                    weights
                        .iter()
                        .zip(&columns)
                        .map(|(weight, column)| weight * column[at])
                        .sum::<f64>()
                };
                outputs.clear();
                outputs.extend(y.chunks(inputs).map(times_row));
                let own = own(row).chunks((own(row).len() / outputs.len()).max(1));
                outputs
                    .iter_mut()
                    .zip(own)
                    .for_each(|(output, weights)| *output += times_row(weights));
                couple(&mut outputs);
                visit(row, &outputs);
            }
        }
    }
}
