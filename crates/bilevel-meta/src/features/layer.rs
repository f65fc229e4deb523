//! The layers, each forward and backward. Values have a row for each image.

use super::convolution::Convolution;
use super::matrix::{Real, matrix, product};

/// Keeps the features of an image with none from being 0 / 0.
const TINY: f64 = 1e-20;

/// Its part of x is a matrix, row by row: a row for each input and one of biases, by the outputs.
#[derive(Clone, Copy)]
pub(super) enum Layer {
    Convolution(Convolution),
    Dense {
        inputs: usize,
        outputs: usize,
    },
    Relu,
    /// Scales rows of this length to a root mean square of 1.
    Normalization(usize),
}

impl Layer {
    pub(super) fn inputs_and_outputs(self) -> (usize, usize) {
        match self {
            Self::Convolution(layer) => (layer.patch(), layer.output().channels),
            Self::Dense { inputs, outputs } => (inputs, outputs),
            Self::Relu | Self::Normalization(_) => (0, 0),
        }
    }

    pub(super) fn weights(self) -> usize {
        let (inputs, outputs) = self.inputs_and_outputs();
        (inputs + 1) * outputs
    }

    pub(super) fn forward<T: Real>(self, values: &[T], weights: &[T]) -> Vec<T> {
        match self {
            Self::Convolution(layer) => layer.forward(values, weights),
            Self::Dense { inputs, outputs } => {
                product(matrix(&with_ones(values, inputs), inputs + 1), matrix(weights, outputs))
            }
            Self::Relu => values.iter().map(|value| value.max(T::zero())).collect(),
            Self::Normalization(length) => {
                let rows = values.chunks(length).map(|row| (row, root_mean_square(row)));
                rows.flat_map(|(row, size)| row.iter().map(move |&value| value / size)).collect()
            }
        }
    }

    /// From its inputs, weights and outputs and the cotangent of those, the cotangents of its inputs
    /// and its weights. The first layer's inputs need none.
    pub(super) fn backward<T: Real>(self, known: [&[T]; 4], is_first: bool) -> [Vec<T>; 2] {
        let ([values, weights, _, cotangent], mut by_inputs) = (known, Vec::new());
        match self {
            Self::Convolution(layer) => return layer.backward(known, !is_first),
            Self::Dense { inputs, outputs } => {
                let (cotangent, values) = (matrix(cotangent, outputs), with_ones(values, inputs));
                if !is_first {
                    let with_biases = product(cotangent, matrix(weights, outputs).transpose());
                    with_biases.chunks(inputs + 1).for_each(|row| by_inputs.extend(&row[..inputs]));
                }
                return [by_inputs, product(matrix(&values, inputs + 1).transpose(), cotangent)];
            }
            Self::Relu => {
                let gate = |(&value, &by): (&T, &T)| if value < T::zero() { T::zero() } else { by };
                by_inputs.extend(values.iter().zip(cotangent).map(gate));
            }
            // With s the root mean square of a, the cotangent c of a / s gives c / s - a (c.a) / (n s^3).
            Self::Normalization(length) => {
                for (row, cotangent) in values.chunks(length).zip(cotangent.chunks(length)) {
                    let (size, pairs) = (root_mean_square(row), row.iter().zip(cotangent));
                    let by_size =
                        pairs.clone().fold(T::zero(), |sum, (&a, &c)| sum - c * a / (size * size));
                    let slope = by_size / size * T::of((length as f64).recip());
                    by_inputs.extend(pairs.map(|(&a, &c)| c / size + a * slope));
                }
            }
        }
        [by_inputs, Vec::new()]
    }
}

/// Each row with a 1 after it, for the bias.
fn with_ones<T: Real>(values: &[T], columns: usize) -> Vec<T> {
    let one = [T::one()];
    Vec::from_iter(values.chunks(columns).flat_map(|row| [row, &one])).concat()
}

fn root_mean_square<T: Real>(row: &[T]) -> T {
    let squares = row.iter().fold(T::zero(), |sum, &value| sum + value * value);
    (squares * T::of((row.len() as f64).recip()) + T::of(TINY)).sqrt()
}
