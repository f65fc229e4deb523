//! A convolution of stride 2 with its bias and any ReLU. A dense layer is one on an image of a single pixel.
//!
//! A few images at a time are copied into a frame of zeros, which stays in the cache. Images have their
//! channels last, so a window is a few runs of numbers, and the products read those in place.

use bilevel_host::processor::widely;

use super::product::{Ahead, Padded, Real, Scattered, add, add_product};
use crate::Shape;

const STRIDE: usize = 2;
/// The windows that are taken at a time, or those of one image if it has more.
const WINDOWS: usize = 96;
/// The inputs whose weights are transposed at a time, so that they stay in the nearest cache.
const GROUP: usize = 16;

#[derive(Clone, Copy)]
pub(super) struct Convolution {
    input: Shape,
    output: Shape,
    /// That of a window.
    side: usize,
    has_relu: bool,
}

/// Some images inside a border of zeros.
struct Frame<T> {
    values: Vec<T>,
    /// Where each line of an image starts, where each window does, and each of a window's inputs from there.
    lines: Vec<usize>,
    windows: Vec<usize>,
    taps: Vec<usize>,
    /// The length of an image's line.
    line: usize,
}

impl<T: Real> Frame<T> {
    fn fill(&mut self, images: &[T]) {
        for (line, &start) in images.chunks(self.line).zip(&self.lines) {
            self.values[start..][..self.line].copy_from_slice(line);
        }
    }
}

impl Convolution {
    /// Of 3 x 3 windows, with a ReLU.
    pub(super) fn new(input: Shape, channels: usize) -> Self {
        let [height, width] = [input.height, input.width].map(|side| side.div_ceil(STRIDE));
        Self { input, output: Shape { height, width, channels }, side: 3, has_relu: true }
    }

    pub(super) fn dense(inputs: usize, outputs: usize, has_relu: bool) -> Self {
        let [input, output] =
            [inputs, outputs].map(|channels| Shape { height: 1, width: 1, channels });
        Self { input, output, side: 1, has_relu }
    }

    pub(super) fn output(self) -> Shape {
        self.output
    }

    /// The inputs that one output reads.
    pub(super) fn patch(self) -> usize {
        self.side * self.side * self.input.channels
    }

    fn images_at_a_time(self, inputs: usize) -> usize {
        (WINDOWS / (self.output.height * self.output.width)).min(inputs / self.input.size()).max(1)
    }

    fn frame<T: Real>(self, images: usize) -> Frame<T> {
        let (Shape { height, width, channels }, border) = (self.input, self.side / 2);
        let pitch = (width + 2 * border) * channels;
        let size = (height + 2 * border) * pitch;
        let Shape { height: rows, width: columns, .. } = self.output;
        let (stride, corner) = (STRIDE * channels, border * (pitch + channels));
        Frame {
            values: vec![T::zero(); images * size],
            lines: grid(&[(images, size), (height, pitch)], corner),
            windows: grid(&[(images, size), (rows, STRIDE * pitch), (columns, stride)], 0),
            taps: grid(&[(self.side, pitch), (self.side * channels, 1)], 0),
            line: width * channels,
        }
    }

    pub(super) fn forward<T: Real>(self, inputs: &[T], weights: &[T]) -> Vec<T> {
        let (step, channels) = (self.images_at_a_time(inputs.len()), self.output.channels);
        let (mut frame, mut kernel) = (self.frame(step), Padded::zeros(self.patch(), channels));
        kernel
            .rows_mut()
            .zip(weights.chunks(channels))
            .for_each(|(row, own)| row.copy_from_slice(own));
        let biases = weights[self.patch() * channels..].repeat(frame.windows.len());
        let starts = grid(&[(frame.windows.len(), channels)], 0);
        let mut outputs = Vec::with_capacity(inputs.len() / self.input.size() * self.output.size());
        let (all, each) = (inputs, step * self.input.size());
        for (turn, inputs) in (1..).zip(all.chunks(each)) {
            frame.fill(inputs);
            let (done, count) =
                (outputs.len(), inputs.len() / self.input.size() * self.output.size());
            outputs.extend(&biases[..count]);
            let rows = &frame.windows[..count / channels];
            let windows = Scattered { values: &frame.values, rows, columns: &frame.taps };
            let ahead = [
                Ahead::of(all, turn * each, each),
                Ahead::of(outputs.spare_capacity_mut(), 0, count),
            ];
            add_product(&mut outputs[done..], &starts, windows, &kernel, ahead);
            if self.has_relu {
                // Unlike `max`, this lets a NaN through.
                let sums = outputs[done..].iter_mut();
                widely(
                    #[inline(always)]
                    || sums.for_each(|sum| *sum = if *sum < T::zero() { T::zero() } else { *sum }),
                );
            }
        }
        outputs
    }

    /// Adds to the cotangent of the weights, and returns that of the inputs if it is wanted.
    pub(super) fn backward<T: Real>(
        self,
        [inputs, weights, outputs, cotangent]: [&[T]; 4],
        by_weights: &mut [T],
        wants_inputs: bool,
    ) -> Vec<T> {
        let (step, channels) = (self.images_at_a_time(inputs.len()), self.output.channels);
        let (by_kernel, by_biases) = by_weights.split_at_mut(self.patch() * channels);
        let mut by_inputs = Vec::with_capacity(if wants_inputs { inputs.len() } else { 0 });
        let transposed = if wants_inputs { self.transposed(weights) } else { Vec::new() };
        let mut frame = self.frame(step);
        let mut by_frame = vec![T::zero(); if wants_inputs { frame.values.len() } else { 0 }];
        let mut gated = Padded::zeros(frame.windows.len(), channels);
        let [gated_rows, gated_columns, kernel_rows] =
            [(frame.windows.len(), gated.stride), (channels, 1), (self.patch(), channels)]
                .map(|axis| grid(&[axis], 0));

        let [of_inputs, of_outputs] = [self.input, self.output].map(|shape| step * shape.size());
        let all = [(inputs, of_inputs), (outputs, of_outputs), (cotangent, of_outputs)];
        for turn in 0..inputs.len().div_ceil(of_inputs) {
            let [inputs, outputs, cotangent] =
                all.map(|(all, each)| &all[turn * each..all.len().min((turn + 1) * each)]);
            let [next_inputs, next_known @ ..] =
                all.map(|(all, each)| Ahead::of(all, (turn + 1) * each, each));
            widely(
                #[inline(always)]
                || self.gate([outputs, cotangent], &mut gated, by_biases),
            );
            frame.fill(inputs);
            let windows = &frame.windows[..outputs.len() / channels];
            let taps = Scattered { values: &frame.values, rows: &frame.taps, columns: windows };
            add_product(by_kernel, &kernel_rows, taps, &gated, next_known);
            if !wants_inputs {
                continue;
            }
            by_frame.fill(T::zero());
            let rows = &gated_rows[..windows.len()];
            let gated = Scattered { values: &gated.values, rows, columns: &gated_columns };
            let mut ahead =
                [next_inputs, Ahead::of(by_inputs.spare_capacity_mut(), 0, inputs.len())];
            for (run, &start) in transposed.iter().zip(frame.taps.iter().step_by(self.run())) {
                add_product(&mut by_frame[start..], windows, gated, run, ahead);
                ahead = [Ahead::NOTHING; 2];
            }
            let lines = &frame.lines[..inputs.len() / frame.line];
            lines.iter().for_each(|&start| by_inputs.extend(&by_frame[start..][..frame.line]));
        }
        by_inputs
    }

    /// The inputs in one line of a window.
    fn run(self) -> usize {
        self.side * self.input.channels
    }

    /// The weights of each line of a window, with a row for each output.
    fn transposed<T: Real>(self, weights: &[T]) -> Vec<Padded<T>> {
        let channels = self.output.channels;
        let of_run = |weights: &[T]| {
            let mut run = Padded::zeros(channels, self.run());
            for (first, some) in (0..).step_by(GROUP).zip(weights.chunks(GROUP * channels)) {
                for (output, row) in run.rows_mut().enumerate() {
                    let entries = row[first..].iter_mut().zip(some.chunks_exact(channels));
                    entries.for_each(|(own, all)| *own = all[output]);
                }
            }
            run
        };
        weights.chunks(self.run() * channels).take(self.side).map(of_run).collect()
    }

    /// Writes the cotangent as it is before any ReLU, and adds that to the biases'.
    #[inline(always)]
    fn gate<T: Real>(self, known: [&[T]; 2], gated: &mut Padded<T>, by_biases: &mut [T]) {
        let [outputs, cotangent] = known.map(|all| all.chunks(self.output.channels));
        let least = if self.has_relu { T::zero() } else { T::neg_infinity() };
        for (gated, (outputs, cotangent)) in gated.rows_mut().zip(outputs.zip(cotangent)) {
            for (gated, (&output, &by)) in gated.iter_mut().zip(outputs.iter().zip(cotangent)) {
                *gated = if output <= least { T::zero() } else { by };
            }
            add(by_biases, gated);
        }
    }
}

/// The offsets of a grid's points, given each axis's count and step. The last axis runs fastest.
fn grid(axes: &[(usize, usize)], origin: usize) -> Vec<usize> {
    axes.iter().fold(vec![origin], |starts, &(count, step)| {
        starts.iter().flat_map(|start| (0..count).map(move |at| start + at * step)).collect()
    })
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
