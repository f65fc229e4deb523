//! The layers, each forward and backward. Values lie image by image.

use bilevel_host::processor::CACHE_LINE;

use super::convolution::Convolution;
use super::frame::{Frame, Values};
use super::product::Real;
use super::weights::Weights;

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
            Self::Convolution(layer) => (layer.patch(), layer.output.shape.channels),
            Self::Normalization(_) => (0, 0),
        }
    }

    /// How its inputs lie.
    pub(super) fn frame(self) -> Frame {
        match self {
            Self::Convolution(layer) => layer.input,
            Self::Normalization(length) => Frame::flat(length),
        }
    }

    pub(super) fn weights(self) -> usize {
        let (inputs, outputs) = self.inputs_and_outputs();
        (inputs + 1) * outputs
    }

    pub(super) fn forward<T: Real>(self, values: &[T], weights: &Weights<T>) -> Values<T> {
        match self {
            Self::Convolution(layer) => layer.forward(values, weights),
            Self::Normalization(length) => {
                let rows = values.chunks(length).map(|row| (row, root_mean_square(row)));
                let scaled =
                    rows.flat_map(|(row, size)| row.iter().map(move |&value| value / size));
                Values::from_iter(CACHE_LINE, scaled)
            }
        }
    }

    /// From its inputs and outputs and the cotangent of those, adds to the cotangent of its
    /// weights and returns that of its inputs. The first layer's inputs need none.
    pub(super) fn backward<T: Real>(
        self,
        known: [&[T]; 3],
        weights: &Weights<T>,
        by_weights: &mut [T],
        is_first: bool,
    ) -> Values<T> {
        match self {
            Self::Convolution(layer) => layer.backward(known, weights, by_weights, !is_first),
            // With s the root mean square of a, the cotangent c of a / s gives c / s - a (c.a) / (n s^3).
            Self::Normalization(length) => {
                let ([values, _, cotangent], mut by_inputs) = (known, Values::new(CACHE_LINE));
                for (row, cotangent) in values.chunks(length).zip(cotangent.chunks(length)) {
                    let (size, pairs) = (root_mean_square(row), row.iter().zip(cotangent));
                    let by_size =
                        pairs.clone().fold(T::zero(), |sum, (&a, &c)| sum - c * a / (size * size));
                    let slope = by_size / size * T::of((length as f64).recip());
                    pairs.for_each(|(&a, &c)| by_inputs.push(c / size + a * slope));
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
