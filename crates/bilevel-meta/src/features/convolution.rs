//! A 3 x 3 convolution of stride 2, with its bias and ReLU.
//!
//! It unfolds a few images at a time into a matrix of patches that stays in the cache, and leaves the
//! rest to one matrix product. Images have their channels last, so a patch is three runs of numbers.

use std::ops::Range;

use faer::{Accum, MatRef};

use super::matrix::{Real, matrix, multiply};
use crate::Shape;

const SIDE: usize = 3;
const STRIDE: usize = 2;
/// The patches that are unfolded at a time, or those of one image if it has more.
const PATCHES: usize = 256;

#[derive(Clone, Copy)]
pub(super) struct Convolution {
    input: Shape,
    output: Shape,
}

impl Convolution {
    pub(super) fn new(input: Shape, channels: usize) -> Self {
        let [height, width] = [input.height, input.width].map(|side| side.div_ceil(STRIDE));
        Self { input, output: Shape { height, width, channels } }
    }

    pub(super) fn output(self) -> Shape {
        self.output
    }

    /// The inputs that one output reads.
    pub(super) fn patch(self) -> usize {
        SIDE * SIDE * self.input.channels
    }

    fn images_at_a_time(self) -> usize {
        (PATCHES / (self.output.height * self.output.width)).max(1)
    }

    /// A row for each patch. The padding stays 0, and the last column, for the bias, stays 1.
    fn blank_patches<T: Real>(self) -> Vec<T> {
        let mut row = vec![T::zero(); self.patch()];
        row.push(T::one());
        row.repeat(self.images_at_a_time() * self.output.height * self.output.width)
    }

    /// Calls `visit` with each run's place among the patches of some images, and among their inputs.
    fn for_each_run(self, images: usize, mut visit: impl FnMut(Range<usize>, Range<usize>)) {
        let Shape { height, width, channels } = self.input;
        // The taps that fall inside the image. Tap t of output o reads input 2 o + t - 1.
        let taps = |at: usize, side: usize| usize::from(at == 0)..SIDE.min(side + 1 - STRIDE * at);
        let mut patch = 0;
        for image in 0..images {
            for row in 0..self.output.height {
                for column in 0..self.output.width {
                    let across = taps(column, width);
                    let length = across.len() * channels;
                    for tap in taps(row, height) {
                        let line = image * height + STRIDE * row + tap - 1;
                        let from = (line * width + STRIDE * column + across.start - 1) * channels;
                        let to = patch + (tap * SIDE + across.start) * channels;
                        visit(to..to + length, from..from + length);
                    }
                    patch += self.patch() + 1;
                }
            }
        }
    }

    fn unfold<'a, T: Real>(self, inputs: &[T], patches: &'a mut [T]) -> MatRef<'a, T> {
        let images = inputs.len() / self.input.size();
        self.for_each_run(images, |to, from| patches[to].copy_from_slice(&inputs[from]));
        let (rows, columns) = (images * self.output.height * self.output.width, self.patch() + 1);
        matrix(&patches[..rows * columns], columns)
    }

    pub(super) fn forward<T: Real>(self, inputs: &[T], weights: &[T]) -> Vec<T> {
        let (step, weights) = (self.images_at_a_time(), matrix(weights, self.output.channels));
        let mut outputs = vec![T::zero(); inputs.len() / self.input.size() * self.output.size()];
        let mut patches = self.blank_patches();
        let blocks = outputs.chunks_mut(step * self.output.size());
        for (inputs, outputs) in inputs.chunks(step * self.input.size()).zip(blocks) {
            multiply(outputs, Accum::Replace, self.unfold(inputs, &mut patches), weights);
            outputs
                .iter_mut()
                .for_each(|sum| *sum = if *sum < T::zero() { T::zero() } else { *sum });
        }
        outputs
    }

    /// The cotangents of the inputs, if they are wanted, and of the weights.
    pub(super) fn backward<T: Real>(
        self,
        [inputs, weights, outputs, cotangent]: [&[T]; 4],
        wants_inputs: bool,
    ) -> [Vec<T>; 2] {
        let (step, channels) = (self.images_at_a_time(), self.output.channels);
        let mut by_inputs = vec![T::zero(); if wants_inputs { inputs.len() } else { 0 }];
        let mut by_weights = vec![T::zero(); weights.len()];
        let (mut patches, mut by_patches) = (self.blank_patches(), self.blank_patches());
        let (mut gated, weights) = (Vec::new(), matrix(weights, channels));
        let [outputs, cotangent] =
            [outputs, cotangent].map(|all| all.chunks(step * self.output.size()));
        let blocks = inputs.chunks(step * self.input.size()).zip(outputs.zip(cotangent));
        for (block, (inputs, (outputs, cotangent))) in blocks.enumerate() {
            let gate = |(&output, &by): (&T, &T)| if output > T::zero() { by } else { T::zero() };
            gated.clear();
            gated.extend(outputs.iter().zip(cotangent).map(gate));
            let (patches, gated) = (self.unfold(inputs, &mut patches), matrix(&gated, channels));
            multiply(&mut by_weights, Accum::Add, patches.transpose(), gated);
            if wants_inputs {
                let by_inputs = &mut by_inputs[block * step * self.input.size()..];
                multiply(&mut by_patches, Accum::Replace, gated, weights.transpose());
                self.for_each_run(inputs.len() / self.input.size(), |to, from| {
                    let terms = by_inputs[from].iter_mut().zip(&by_patches[to]);
                    terms.for_each(|(sum, &term)| *sum += term);
                });
            }
        }
        [by_inputs, by_weights]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_the_sum_over_a_padded_window_with_a_bias_and_a_relu() {
        let wavy = |count: usize| Vec::from_iter((0..count).map(|at| ((at * at) as f64).sin()));
        for (images, height, width, channels) in [(23, 7, 6, 3), (2, 1, 2, 1), (2, 40, 33, 2)] {
            let convolution = Convolution::new(Shape { height, width, channels }, 4);
            let (inputs, weights) =
                (wavy(images * height * width * channels), wavy(36 * channels + 4));
            let (rows, columns) = (height.div_ceil(2), width.div_ceil(2));
            let outputs = convolution.forward(&inputs, &weights);
            assert_eq!(outputs.len(), images * rows * columns * 4);
            for (at, output) in outputs.into_iter().enumerate() {
                let (image, row, column) =
                    (at / 4 / columns / rows, at / 4 / columns % rows, at / 4 % columns);
                let term = |tap: usize| {
                    let down =
                        (2 * row + tap / channels / 3).checked_sub(1).filter(|&y| y < height)?;
                    let across =
                        (2 * column + tap / channels % 3).checked_sub(1).filter(|&x| x < width)?;
                    let pixel = (image * height + down) * width + across;
                    Some(inputs[pixel * channels + tap % channels] * weights[4 * tap + at % 4])
                };
                let sum: f64 = (0..9 * channels).filter_map(term).sum();
                assert!((output - (sum + weights[36 * channels + at % 4]).max(0.0)).abs() < 1e-12);
            }
        }
    }
}
