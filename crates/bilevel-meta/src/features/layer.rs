//! The layers, each forward and backward. Values have a row for each image.

use super::convolution::Convolution;
use super::product::Real;

/// Keeps the features of an image with none from being 0 / 0.
const TINY: f64 = 1e-20;

/// Its part of x is a matrix, row by row: a row for each input and one of biases, by the outputs.
#[derive(Clone, Copy)]
pub(super) enum Layer {
    Convolution(Convolution),
    /// Scales rows of this length to a root mean square of 1.
    Normalization(usize),
}

impl Layer {
    pub(super) fn inputs_and_outputs(self) -> (usize, usize) {
        match self {
            Self::Convolution(layer) => (layer.patch(), layer.output().channels),
            Self::Normalization(_) => (0, 0),
        }
    }

    pub(super) fn weights(self) -> usize {
        let (inputs, outputs) = self.inputs_and_outputs();
        (inputs + 1) * outputs
    }

    pub(super) fn forward<T: Real>(self, values: &[T], weights: &[T]) -> Vec<T> {
        match self {
            Self::Convolution(layer) => layer.forward(values, weights),
            Self::Normalization(length) => {
                let rows = values.chunks(length).map(|row| (row, root_mean_square(row)));
                rows.flat_map(|(row, size)| row.iter().map(move |&value| value / size)).collect()
            }
        }
    }

    /// From its inputs, weights and outputs and the cotangent of those, adds to the cotangent of its
    /// weights and returns that of its inputs. The first layer's inputs need none.
    pub(super) fn backward<T: Real>(
        self,
        known: [&[T]; 4],
        by_weights: &mut [T],
        is_first: bool,
    ) -> Vec<T> {
        match self {
            Self::Convolution(layer) => layer.backward(known, by_weights, !is_first),
            // With s the root mean square of a, the cotangent c of a / s gives c / s - a (c.a) / (n s^3).
            Self::Normalization(length) => {
                let ([values, _, _, cotangent], mut by_inputs) = (known, Vec::new());
                for (row, cotangent) in values.chunks(length).zip(cotangent.chunks(length)) {
                    let (size, pairs) = (root_mean_square(row), row.iter().zip(cotangent));
                    let by_size =
                        pairs.clone().fold(T::zero(), |sum, (&a, &c)| sum - c * a / (size * size));
                    let slope = by_size / size * T::of((length as f64).recip());
                    by_inputs.extend(pairs.map(|(&a, &c)| c / size + a * slope));
                }
                by_inputs
            }
        }
    }
}

fn root_mean_square<T: Real>(row: &[T]) -> T {
    let squares = row.iter().fold(T::zero(), |sum, &value| sum + value * value);
    (squares * T::of((row.len() as f64).recip()) + T::of(TINY)).sqrt()
}
