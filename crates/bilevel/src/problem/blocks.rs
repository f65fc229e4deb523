//! How a linear model's Hessian is stored and sent.
//!
//! It has a block for each pair of outputs, and each block is a weighted sum of the rows' a a^T. So it
//! is symmetric twice over, and a triangle of triangles holds it: a quarter of its entries, or half
//! with one output.

use crate::dense::{add_product, row, triangle};

#[derive(Clone, Copy)]
pub(crate) struct Blocks {
    pub(crate) outputs: usize,
    pub(crate) inputs: usize,
}

impl Blocks {
    pub(crate) fn order(self) -> usize {
        self.outputs * self.inputs
    }

    /// The numbers that are stored.
    pub(crate) fn numbers(self) -> usize {
        triangle(self.outputs) * triangle(self.inputs)
    }

    /// The pairs of outputs, in the order of their blocks.
    pub(super) fn pairs(self) -> impl Iterator<Item = (usize, usize)> + Clone {
        (0..self.outputs).flat_map(|one| (0..=one).map(move |other| (one, other)))
    }

    /// `product += matrix * vector`.
    pub(crate) fn add_product(self, matrix: &[f64], vector: &[f64], product: &mut [f64]) {
        let part = |output: usize| output * self.inputs..(output + 1) * self.inputs;
        for ((one, other), block) in self.pairs().zip(matrix.chunks(triangle(self.inputs))) {
            add_product(block, &vector[part(other)], &mut product[part(one)]);
            if one != other {
                add_product(block, &vector[part(one)], &mut product[part(other)]);
            }
        }
    }

    /// Writes the lower triangle of the whole matrix.
    pub(crate) fn unfold(self, matrix: &[f64], whole: &mut Vec<f64>) {
        let size = triangle(self.inputs);
        whole.clear();
        if self.outputs == 1 {
            return whole.extend(&matrix[..size]);
        }
        for (one, input) in itertools::iproduct!(0..self.outputs, 0..self.inputs) {
            for other in 0..=one {
                let block = &matrix[(triangle(one) + other) * size..][..size];
                whole.extend(row(block, input));
                if other < one {
                    whole.extend(
                        (input + 1..self.inputs).map(|below| block[triangle(below) + input]),
                    );
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_rows_hessian_is_a_kronecker_product() {
        let (a, weights) = ([2.0, -3.0, 5.0], [[7.0, -1.0], [-1.0, 4.0]]);
        let blocks = Blocks { outputs: 2, inputs: 3 };
        let lower = |order: usize| (0..order).flat_map(|i| (0..=i).map(move |j| (i, j)));
        let stored = blocks
            .pairs()
            .flat_map(|(k, l)| lower(3).map(move |(i, j)| weights[k][l] * a[i] * a[j]));
        let entry = |i: usize, j: usize| weights[i / 3][j / 3] * a[i % 3] * a[j % 3];
        let (stored, mut whole, mut product) = (Vec::from_iter(stored), Vec::new(), [0.0; 6]);
        blocks.unfold(&stored, &mut whole);
        assert!(lower(6).map(|(i, j)| entry(i, j)).eq(whole));

        blocks.add_product(&stored, &[0.0, 1.0, 2.0, 3.0, 4.0, 5.0], &mut product);
        assert!((0..6).map(|i| (0..6).map(|j| entry(i, j) * j as f64).sum::<f64>()).eq(product));
    }
}
