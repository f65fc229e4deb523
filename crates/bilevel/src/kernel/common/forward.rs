//! The outputs of all rows, a panel at a time.

use itertools::izip;
use rayon::prelude::*;

use super::{Common, Panels, gather};
use crate::kernel::columns::Affine;
use crate::kernel::matrix::Matrix;
use crate::kernel::side::Side;
use crate::real::Real;
use crate::vector::widely;

/// A task has about so many numbers of a table or of outputs.
const TASK_NUMBERS: usize = 8_192;

impl<T: Real> Common<T> {
    /// Returns what each column adds to all rows' outputs.
    pub(super) fn forward(
        &mut self,
        sides: &[[Side<T>; 2]],
        models: [&[f64]; 3],
        affine: &Affine,
    ) -> Vec<f64> {
        let Self { panels, agents, table } = self;
        let Panels { layout, width, .. } = *panels;
        let columns = Vec::from_iter(models.into_iter().flat_map(|model| {
            let (reference, rows) = model.split_at(layout.reference_length());
            rows.chunks(layout.inputs).map(move |row| [row, reference])
        }));
        let lines = TASK_NUMBERS / width;
        for (panel, columns) in columns.chunks(width).enumerate() {
            table.par_chunks_mut(TASK_NUMBERS).enumerate().for_each(|(task, table)| {
                write_weights(table, width, columns, &affine.factor[task * lines..], task * lines);
            });
            agents.par_iter_mut().zip(sides).for_each(|(agent, [train, validation])| {
                let (first, second) = agent.outputs.split_at_mut(train.matrix.rows * panels.stride());
                for (side, outputs) in [(train, first), (validation, second)] {
                    let tasks = outputs.par_chunks_mut(lines * panels.stride()).enumerate();
                    tasks.for_each(|(task, outputs)| {
                        let (outputs, first) = (&mut outputs[panel * width..], task * lines);
                        with_width!(width, WIDTH => multiply::<T, WIDTH>(&side.matrix, first, table, outputs, panels.count));
                    });
                }
            });
        }
        let of_model = |columns: &[[&[f64]; 2]]| {
            let of_reference = affine.constant(columns[0][1]);
            Vec::from_iter(columns.iter().map(|[row, _]| affine.constant(row) - of_reference))
        };
        columns.chunks(layout.outputs).flat_map(of_model).collect()
    }
}

/// Writes the lines of the features from `first` on. Each column is a row of a model, less any reference.
fn write_weights<T: Real>(
    table: &mut [T],
    width: usize,
    columns: &[[&[f64]; 2]],
    factors: &[f64],
    first: usize,
) {
    for (column, [row, reference]) in columns.iter().enumerate() {
        let entries = izip!(table.chunks_exact_mut(width), factors, &row[first..]);
        if reference.is_empty() {
            entries.for_each(|(line, factor, entry)| line[column] = T::from_f64(entry * factor));
        } else {
            for ((line, factor, entry), base) in entries.zip(&reference[first..]) {
                line[column] = T::from_f64((entry - base) * factor);
            }
        }
    }
}

/// Writes every `step`-th line of the outputs, for the rows from `first` on.
fn multiply<T: Real, const WIDTH: usize>(
    matrix: &Matrix<T>,
    first: usize,
    table: &[T],
    outputs: &mut [T],
    step: usize,
) {
    let (Some(rows), table) = (matrix.sparse(), table.as_chunks::<WIDTH>().0) else { return };
    widely(
        #[inline(always)]
        || {
            for (row, line) in (first..).zip(outputs.as_chunks_mut().0.iter_mut().step_by(step)) {
                *line = match &matrix.affine.stored {
                    Some(stored) => gather(rows.slices(row), |at| table[stored[at] as usize]),
                    None => gather(rows.slices(row), |at| table[at]),
                };
            }
        },
    );
}
