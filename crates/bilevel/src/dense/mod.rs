//! Dense symmetric matrices, as lower triangles stored row by row.
//!
//! Every agent factors the same matrix and must get the same bits, on any processor, or their
//! decisions could part. A library's kernels sum in an order that follows the instruction set. Here a
//! vector's lanes are different entries, each summed in order and with no fused multiply-add.

mod cholesky;
mod sweeps;

use pulp::{Arch, Simd, WithSimd};
use rayon::prelude::*;

use crate::vector::{add_scaled, dot};
use cholesky::factor;
pub(crate) use sweeps::{add_product, solve, solve_lower};

/// The rows and the columns that are worked on together, so that each number loaded serves several sums.
const ROWS: usize = 4;
const COLUMNS: usize = 8;

/// The numbers in a triangle of this many rows, which is also where the next row starts.
pub(crate) const fn triangle(rows: usize) -> usize {
    rows * (rows + 1) / 2
}

pub(crate) fn row(matrix: &[f64], index: usize) -> &[f64] {
    &matrix[triangle(index)..triangle(index + 1)]
}

/// `matrix[i][j] += left[i] . right[j]`, where both hold rows of `length` numbers.
pub(crate) fn add_gram(matrix: &mut [f64], left: &[f64], right: &[f64], length: usize) {
    let (order, mut panel) = (left.len() / length, Vec::new());
    for first in (0..order).step_by(COLUMNS) {
        pack(&mut panel, length, (first..order).map(|j| &right[j * length..]));
        for top in (first..order).step_by(ROWS) {
            let rows = std::array::from_fn(|at| &left[(top + at).min(order - 1) * length..]);
            for (i, sums) in (top..order).zip(tile(rows, &panel)) {
                add_scaled(&mut matrix[triangle(i) + first..triangle(i + 1)], 1.0, &sums);
            }
        }
    }
}

/// The triangle of the inner products of some rows.
pub(crate) fn gram(rows: &[Vec<f64>]) -> Vec<f64> {
    let (mut matrix, flat) = (vec![0.0; triangle(rows.len())], rows.concat());
    if !flat.is_empty() {
        add_gram(&mut matrix, &flat, &flat, flat.len() / rows.len());
    }
    matrix
}

/// The triangle of just these rows and columns.
pub(crate) fn part(matrix: &[f64], kept: &[usize]) -> Vec<f64> {
    let of_row =
        |(count, &i): (usize, &usize)| kept[..count].iter().map(move |&j| entry(matrix, i, j));
    (1..).zip(kept).flat_map(of_row).collect()
}

/// Those of the rows, taken in this order, of whose diagonal entry the ones before leave more than `least` of it.
pub(crate) fn independent(
    matrix: &[f64],
    order: &[usize],
    least: impl Fn(f64) -> f64,
) -> Vec<usize> {
    let (mut kept, mut factor) = (Vec::new(), Vec::new());
    for &i in order {
        let mut new = Vec::with_capacity(kept.len() + 1);
        for (at, &j) in kept.iter().enumerate() {
            let row = row(&factor, at);
            new.push((entry(matrix, i, j) - dot(&row[..at], &new)) / row[at]);
        }
        let left = entry(matrix, i, i) - dot(&new, &new);
        if left > least(entry(matrix, i, i)) {
            factor.extend(new.into_iter().chain([left.sqrt()]));
            kept.push(i);
        }
    }
    kept
}

/// The factor of the matrix that `write` gives, with its diagonal raised by the least share that makes it
/// positive definite, of `first` and its multiples by powers of 100. That share is returned too.
pub(crate) fn damped_factor(
    order: usize,
    first: f64,
    write: impl Fn(&mut Vec<f64>),
) -> (Vec<f64>, f64) {
    let mut matrix = Vec::with_capacity(triangle(order));
    let diagonal = || (1..=order).map(|rows| triangle(rows) - 1);
    let shares = std::iter::successors(Some(first), |share| Some(100.0 * share));
    for share in shares.take_while(|&share| share < 1e12) {
        write(&mut matrix);
        // An entry with no curvature gets the largest, which makes its step the most careful.
        let largest =
            diagonal().map(|at| matrix[at].abs()).fold(f64::MIN_POSITIVE.sqrt(), f64::max);
        for entry in diagonal() {
            matrix[entry] +=
                if matrix[entry].is_normal() { share * matrix[entry].abs() } else { largest };
        }
        if factor(&mut matrix, order) {
            return (matrix, share);
        }
    }
    matrix.fill(0.0);
    diagonal().for_each(|at| matrix[at] = 1.0);
    (matrix, f64::MAX)
}

/// The logarithm of the determinant of L L^T.
pub(crate) fn log_determinant(factor: &[f64], order: usize) -> f64 {
    (1..=order).map(|rows| 2.0 * libm::log(factor[triangle(rows) - 1])).sum()
}

/// The inverse of L L^T, as full rows.
pub(crate) fn inverse(factor: &[f64], order: usize) -> Vec<Vec<f64>> {
    // Column j of the inverse of L, which is zero above its diagonal.
    let column = |j: usize| {
        let mut entries = vec![0.0; order];
        for i in j..order {
            let row = row(factor, i);
            entries[i] = (f64::from(i == j) - dot(&row[j..i], &entries[j..i])) / row[i];
        }
        entries
    };
    let per_task = crate::stack::rows_per_task(order * order);
    let columns: Vec<_> = (0..order).into_par_iter().with_min_len(per_task).map(column).collect();
    let lower_row =
        |i: usize| Vec::from_iter((0..=i).map(|j| dot(&columns[i][i..], &columns[j][i..])));
    let lower: Vec<_> = (0..order).into_par_iter().with_min_len(per_task).map(lower_row).collect();
    full_rows(&lower.concat(), order)
}

pub(crate) fn entry(matrix: &[f64], i: usize, j: usize) -> f64 {
    matrix[triangle(i.max(j)) + i.min(j)]
}

pub(crate) fn full_rows(matrix: &[f64], order: usize) -> Vec<Vec<f64>> {
    (0..order).map(|i| (0..order).map(|j| entry(matrix, i, j)).collect()).collect()
}

/// A matrix of full rows times a vector.
pub(crate) fn times(rows: &[Vec<f64>], vector: &[f64]) -> Vec<f64> {
    rows.iter().map(|row| dot(row, vector)).collect()
}

/// Lays the first `length` numbers of some rows side by side.
fn pack<'a>(panel: &mut Vec<[f64; COLUMNS]>, length: usize, rows: impl Iterator<Item = &'a [f64]>) {
    panel.resize(length, [0.0; COLUMNS]);
    for (lane, row) in rows.take(COLUMNS).enumerate() {
        panel.iter_mut().zip(row).for_each(|(lanes, &entry)| lanes[lane] = entry);
    }
}

/// The inner products of each row with each of the panel's.
fn tile(rows: [&[f64]; ROWS], panel: &[[f64; COLUMNS]]) -> [[f64; COLUMNS]; ROWS] {
    Arch::new().dispatch(Tile { rows, panel })
}

struct Tile<'a> {
    rows: [&'a [f64]; ROWS],
    panel: &'a [[f64; COLUMNS]],
}

impl WithSimd for Tile<'_> {
    type Output = [[f64; COLUMNS]; ROWS];

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> Self::Output {
        let (Self { rows: [a, b, c, d], panel }, vectors) = (self, COLUMNS / S::F64_LANES);
        let mut sums = [[simd.splat_f64s(0.0); COLUMNS]; ROWS];
        let columns = S::as_simd_f64s(panel.as_flattened()).0.chunks_exact(vectors);
        for (lanes, &a, &b, &c, &d) in itertools::izip!(columns, a, b, c, d) {
            for (sums, entry) in sums.iter_mut().zip([a, b, c, d]) {
                for at in 0..vectors {
                    sums[at] =
                        simd.add_f64s(sums[at], simd.mul_f64s(simd.splat_f64s(entry), lanes[at]));
                }
            }
        }
        sums.map(|sums| bytemuck::pod_read_unaligned(bytemuck::cast_slice(&sums[..vectors])))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_factor_of_min_i_j_is_all_ones_at_any_scaling() {
        for order in 1..20 {
            let unit = |i: usize| 4_f64.powi(7 * (i % 9) as i32 - 30);
            let entries = || (0..order).flat_map(|i| (0..=i).map(move |j| (i, j)));
            let matrix = Vec::from_iter(entries().map(|(i, j)| (j + 1) as f64 * unit(i) * unit(j)));
            let mut lower = matrix.clone();
            assert!(factor(&mut lower, order));
            assert!(entries().map(|(i, _)| unit(i)).eq(lower.iter().copied()));

            let answer = Vec::from_iter((0..order).map(|i| (i as f64 - 3.0) / unit(i)));
            let mut vector = vec![0.0; order];
            add_product(&matrix, &answer, &mut vector);
            assert_eq!(times(&inverse(&lower, order), &vector), answer);
            solve(&lower, &mut vector);
            assert_eq!(vector, answer);
        }
    }

    #[test]
    fn a_matrix_that_is_not_positive_definite_is_refused() {
        for mut matrix in [[1.0, 2.0, 1.0], [1.0, 1.0, 1.0], [0.0, 0.0, 1.0], [f64::NAN, 0.0, 1.0]]
        {
            assert!(!factor(&mut matrix, 2));
        }
    }

    #[test]
    fn a_gram_matrix_has_every_inner_product() {
        for (order, length) in itertools::iproduct!(1..11, [1, 4, 7]) {
            let left = Vec::from_iter((0..order * length).map(|at| (at * at % 13) as f64));
            let right = Vec::from_iter(left.iter().map(|entry| 5.0 - entry));
            let mut matrix = vec![1.0; triangle(order)];
            add_gram(&mut matrix, &left, &right, length);
            for (i, j) in (0..order).flat_map(|i| (0..=i).map(move |j| (i, j))) {
                let expected = dot(&left[i * length..][..length], &right[j * length..][..length]);
                assert_eq!(row(&matrix, i)[j], 1.0 + expected);
            }
        }
    }
}
