//! A convolution of stride 2 with its bias and any ReLU. A dense layer is one on an image of a single pixel.
//!
//! Images lie in a [`Frame`], so a window is a few runs of numbers. The products read those in place, and write into
//! the next layer's frame.

use bilevel_host::processor::widely;

use super::frame::{Frame, Values, grid};
use super::product::{Ahead, Padded, Real, Scattered, add, add_product};
use super::weights::Weights;
use crate::Shape;

const STRIDE: usize = 2;
/// The windows that are taken at a time, or those of one image if it has more.
const WINDOWS: usize = 96;

#[derive(Clone, Copy)]
pub(super) struct Convolution {
    pub(super) input: Frame,
    pub(super) output: Frame,
    has_relu: bool,
}

impl Convolution {
    /// Of 3 x 3 windows, with a ReLU. The last has no other to frame its outputs for.
    pub(super) fn new(shape: Shape, channels: usize, is_last: bool) -> Self {
        let [height, width] = [shape.height, shape.width].map(|side| side.div_ceil(STRIDE));
        let output =
            Frame { shape: Shape { height, width, channels }, border: usize::from(!is_last) };
        Self { input: Frame { shape, border: 1 }, output, has_relu: true }
    }

    pub(super) fn dense(inputs: usize, outputs: usize, has_relu: bool) -> Self {
        Self { input: Frame::flat(inputs), output: Frame::flat(outputs), has_relu }
    }

    /// That of a window.
    fn side(self) -> usize {
        2 * self.input.border + 1
    }

    /// The inputs in one line of a window.
    fn run(self) -> usize {
        self.side() * self.input.shape.channels
    }

    /// The inputs that one output reads.
    pub(super) fn patch(self) -> usize {
        self.side() * self.run()
    }

    fn windows_per_image(self) -> usize {
        self.output.shape.height * self.output.shape.width
    }

    /// Of these images, so many are taken at a time.
    fn step(self, images: usize) -> usize {
        (WINDOWS / self.windows_per_image()).min(images).max(1)
    }

    /// Where each window of so many images starts, and each of a window's inputs from there.
    fn windows_and_taps(self, images: usize) -> [Vec<usize>; 2] {
        let (input, Shape { height, width, .. }) = (self.input, self.output.shape);
        let [down, across] = [input.pitch(), input.shape.channels].map(|step| STRIDE * step);
        [
            grid(&[(images, input.size()), (height, down), (width, across)], 0),
            grid(&[(self.side(), input.pitch()), (self.run(), 1)], 0),
        ]
    }

    pub(super) fn forward<T: Real>(self, inputs: &[T], weights: &Weights<T>) -> Values<T> {
        let (Self { input, output, .. }, images) = (self, self.input.images_in(inputs));
        let step = self.step(images);
        let ([windows, taps], pixels) = (self.windows_and_taps(step), output.pixels(step));
        let biases = output.enclose(&weights.biases.repeat(pixels.len()), |bias| bias);
        let mut outputs = output.room(images);
        for first in (0..images).step_by(step) {
            let count = step.min(images - first);
            outputs.extend_from_slice(&biases[output.length(0)..output.length(count)]);
            let ahead = [
                Ahead::of(inputs, input.length(first + step), step * input.size()),
                Ahead::spare(&outputs, step * output.size()),
            ];
            let (values, rows) =
                (&inputs[first * input.size()..], &windows[..count * self.windows_per_image()]);
            let sums = &mut outputs[first * output.size()..];
            add_product(
                sums,
                &pixels,
                Scattered { values, rows, columns: &taps },
                &weights.kernel,
                ahead,
            );
            if self.has_relu {
                // Unlike `max`, this lets a NaN through.
                let sums = sums.iter_mut();
                widely(
                    #[inline(always)]
                    || sums.for_each(|sum| *sum = if *sum < T::zero() { T::zero() } else { *sum }),
                );
            }
        }
        outputs
    }

    /// Adds to the cotangent of the weights, and returns that of the inputs if it is wanted. A cotangent's border
    /// means nothing.
    pub(super) fn backward<T: Real>(
        self,
        [inputs, outputs, cotangent]: [&[T]; 3],
        weights: &Weights<T>,
        by_weights: &mut [T],
        wants_inputs: bool,
    ) -> Values<T> {
        let (Self { input, output, .. }, images) = (self, self.input.images_in(inputs));
        let (step, channels) = (self.step(images), output.shape.channels);
        let ([windows, taps], pixels) = (self.windows_and_taps(step), output.pixels(step));
        let (by_kernel, by_biases) = by_weights.split_at_mut(self.patch() * channels);
        let mut by_inputs = input.room(if wants_inputs { images } else { 0 });
        let mut gated = Padded::zeros(windows.len(), channels);
        let [gated_rows, gated_columns, kernel_rows] =
            [(windows.len(), gated.stride), (channels, 1), (self.patch(), channels)]
                .map(|axis| grid(&[axis], 0));

        for first in (0..images).step_by(step) {
            let count = step.min(images - first);
            let windows = &windows[..count * self.windows_per_image()];
            let next = |(all, frame): (&[T], Frame)| {
                Ahead::of(all, frame.length(first + step), step * frame.size())
            };
            let known = [outputs, cotangent].map(|all| &all[first * output.size()..]);
            widely(
                #[inline(always)]
                || self.gate(known, &pixels[..windows.len()], &mut gated, by_biases),
            );
            let patches = Scattered {
                values: &inputs[first * input.size()..],
                rows: &taps,
                columns: windows,
            };
            let ahead = [(outputs, output), (cotangent, output)].map(next);
            add_product(by_kernel, &kernel_rows, patches, &gated, ahead);
            if !wants_inputs {
                continue;
            }
            input.grow(&mut by_inputs, first + count);
            let rows = &gated_rows[..windows.len()];
            let gated = Scattered { values: &gated.values, rows, columns: &gated_columns };
            let mut ahead = [next((inputs, input)), Ahead::spare(&by_inputs, step * input.size())];
            for (line, run) in weights.transposed(self.run()).iter().enumerate() {
                let sums = &mut by_inputs[first * input.size() + line * input.pitch()..];
                add_product(sums, windows, gated, run, ahead);
                ahead = [Ahead::NOTHING; 2];
            }
        }
        by_inputs
    }

    /// Writes these pixels' cotangent as it is before any ReLU, and adds that to the biases'.
    #[inline(always)]
    fn gate<T: Real>(
        self,
        [outputs, cotangent]: [&[T]; 2],
        pixels: &[usize],
        gated: &mut Padded<T>,
        by_biases: &mut [T],
    ) {
        let least = if self.has_relu { T::zero() } else { T::neg_infinity() };
        for (gated, &at) in gated.rows_mut().zip(pixels) {
            gate_pixel(least, &outputs[at..], &cotangent[at..], gated, by_biases);
        }
    }
}

/// In groups of a fixed length, since a pixel has too few channels for the compiler's own vector loop.
#[inline(always)]
fn gate_pixel<T: Real>(least: T, outputs: &[T], cotangent: &[T], gated: &mut [T], sums: &mut [T]) {
    const GROUP: usize = 16;
    let gate = |output: T, by: T| if output <= least { T::zero() } else { by };
    let whole = gated.len() - gated.len() % GROUP;
    for first in (0..whole).step_by(GROUP) {
        let mut own = [T::zero(); GROUP];
        let known = outputs[first..first + GROUP].iter().zip(&cotangent[first..first + GROUP]);
        own.iter_mut().zip(known).for_each(|(own, (&output, &by))| *own = gate(output, by));
        gated[first..first + GROUP].copy_from_slice(&own);
        add(&mut sums[first..first + GROUP], &own);
    }
    for at in whole..gated.len() {
        gated[at] = gate(outputs[at], cotangent[at]);
        sums[at] += gated[at];
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_the_sum_over_a_padded_window_with_a_bias_and_a_relu() {
        let wavy = |count: usize| Vec::from_iter((0..count).map(|at| ((at * at) as f64).sin()));
        for (images, height, width, channels) in [(23, 7, 6, 3), (2, 1, 2, 1), (2, 40, 33, 2)] {
            let convolution = Convolution::new(Shape { height, width, channels }, 4, true);
            let (inputs, weights) =
                (wavy(images * height * width * channels), wavy(36 * channels + 4));
            let (rows, columns) = (height.div_ceil(2), width.div_ceil(2));
            let forward = |own: Convolution| {
                let weights = Weights::new(&weights, (9 * channels, 4));
                own.forward(&own.input.enclose(&inputs, |own| own), &weights)
            };
            let outputs = forward(convolution);
            assert_eq!(outputs.len(), images * rows * columns * 4);
            let framing = Convolution::new(convolution.input.shape, 4, false);
            assert!(forward(framing) == framing.output.enclose(&outputs, |own| own));
            for (at, output) in outputs.iter().enumerate() {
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
