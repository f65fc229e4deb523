//! A triangle times a vector, and its inverse times one.
//!
//! The rows go in blocks. What lies left of a block is whole vectors, and those of one row need not wait for
//! another's. Only the block's own small triangle is taken a number at a time.

use super::row;
use crate::vector::{LANES, dot_of_whole, one_at_a_time, widely};

/// `product += matrix * vector`.
pub(crate) fn add_product(matrix: &[f64], vector: &[f64], product: &mut [f64]) {
    widely(
        #[inline(always)]
        || {
            for (i, &entry) in vector.iter().enumerate() {
                let (first, row) = (i - i % LANES, row(matrix, i));
                let mut sum = dot_of_whole(&row[..first], vector) + row[i] * entry;
                add_whole(product, entry, &row[..first]);
                for j in first..i {
                    sum += row[j] * vector[j];
                    product[j] += entry * row[j];
                }
                product[i] += sum;
            }
        },
    );
}

/// Replaces the vector by `(L L^T)^-1` times it.
pub(crate) fn solve(factor: &[f64], vector: &mut [f64]) {
    solve_lower(factor, vector);
    widely(
        #[inline(always)]
        || {
            for i in (0..vector.len()).rev() {
                let (first, row) = (i - i % LANES, row(factor, i));
                let entry = vector[i] * row[i].recip();
                vector[i] = entry;
                (first..i).rev().for_each(|j| vector[j] -= entry * row[j]);
                add_whole(vector, -entry, &row[..first]);
            }
        },
    );
}

/// Replaces the vector by `L^-1` times it.
pub(crate) fn solve_lower(factor: &[f64], vector: &mut [f64]) {
    widely(
        #[inline(always)]
        || {
            for i in 0..vector.len() {
                let (first, row) = (i - i % LANES, row(factor, i));
                let left = vector[i] - dot_of_whole(&row[..first], vector);
                let left = (first..i).fold(left, |left, j| left - row[j] * vector[j]);
                vector[i] = left * row[i].recip();
            }
        },
    );
}

/// `sum += factor * term`, for a term of whole vectors.
#[inline(always)]
fn add_whole(sum: &mut [f64], factor: f64, term: &[f64]) {
    for (sum, term) in sum.as_chunks_mut::<LANES>().0.iter_mut().zip(term.as_chunks::<LANES>().0) {
        *sum = std::array::from_fn(|lane| sum[lane] + factor * term[lane]);
        one_at_a_time();
    }
}
