//! The two products of a block of sparse rows. Their cost follows the non-zeros.
//!
//! Columns go in pairs, such as y and v, so a row's indices are read once for both, and one sum's
//! additions fill the other's latency.

use super::columns::Columns;
use crate::data::SparseRows;
use crate::real::{Block, Real};

#[inline(always)]
pub(super) fn forward<T: Real>(
    matrix: &SparseRows<T>,
    rows: &[u32],
    weights: &Columns<T>,
    outputs: &mut [Block<T>],
) {
    let stride = weights.stride;
    for (weights, outputs) in weights.values.chunks(2 * stride).zip(outputs.chunks_mut(2)) {
        // A last column without a partner is paired with itself.
        let last = outputs.len() - 1;
        let [first, second] = [0, last].map(|at| &weights[at * stride..][..stride]);
        for (at, &row) in rows.iter().enumerate() {
            // In an array, the two sums would be packed into an integer register at every step.
            let (mut one, mut other) = (T::zero(), T::zero());
            for (column, value) in matrix.row(row as usize) {
                one += first[column] * value;
                other += second[column] * value;
            }
            outputs[0][at] = one;
            outputs[last][at] = other;
        }
    }
}

#[inline(always)]
pub(super) fn backward<T: Real>(
    matrix: &SparseRows<T>,
    rows: &[u32],
    coefficients: &[Block<T>],
    sums: &mut Columns<T>,
) {
    let stride = sums.stride;
    for (sums, coefficients) in sums.values.chunks_mut(2 * stride).zip(coefficients.chunks(2)) {
        let (first, second) = sums.split_at_mut(stride);
        for (at, &row) in rows.iter().enumerate() {
            let entries = matrix.row(row as usize);
            if let [one, other] = coefficients {
                let (one, other, second) = (one[at], other[at], &mut second[..stride]);
                entries.for_each(|(column, value)| {
                    first[column] += one * value;
                    second[column] += other * value;
                });
            } else {
                let only = coefficients[0][at];
                entries.for_each(|(column, value)| first[column] += only * value);
            }
        }
    }
}
