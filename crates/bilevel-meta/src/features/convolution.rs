//! A 3 x 3 convolution of stride 2 with its bias and ReLU, as one operation of `candle`.
//!
//! `candle`'s own makes many passes over memory. This one unfolds a few images at a time into a matrix of
//! patches that stays in the cache, and leaves the rest to one matrix product. Tensors have a row for
//! each image, with the channels last, so a patch is three runs of adjacent numbers.

use std::ops::Range;

use candle_core::{CpuStorage, CustomOp2, DType, Device, Layout, Result, Tensor, WithDType};
use faer::linalg::matmul::matmul;
use faer::traits::ComplexField;
use faer::{Accum, MatMut, MatRef, Par};

use super::storage::{numbers, numbers_of};
use crate::Shape;

const SIDE: usize = 3;
const STRIDE: usize = 2;
/// The patches that are unfolded at a time, or those of one image if it has more.
const PATCHES: usize = 256;

trait Real: WithDType + ComplexField {}

impl Real for f32 {}
impl Real for f64 {}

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

    fn forward<T: Real>(self, inputs: &[T], weights: &[T]) -> Vec<T> {
        let (step, channels) = (self.images_at_a_time(), self.output.channels);
        let mut outputs = vec![T::zero(); inputs.len() / self.input.size() * self.output.size()];
        let mut patches = self.blank_patches();
        let blocks = outputs.chunks_mut(step * self.output.size());
        for (inputs, outputs) in inputs.chunks(step * self.input.size()).zip(blocks) {
            multiply(
                outputs,
                Accum::Replace,
                self.unfold(inputs, &mut patches),
                matrix(weights, channels),
            );
            outputs
                .iter_mut()
                .for_each(|own| *own = if *own < T::zero() { T::zero() } else { *own });
        }
        outputs
    }

    /// The cotangents of the inputs, unless those are the image, and of the weights.
    fn backward<T: Real>(self, tensors: [&Tensor; 4]) -> Result<(Option<Tensor>, Option<Tensor>)> {
        let held = tensors.map(Tensor::storage_and_layout);
        let [inputs, weights, outputs, cotangent] =
            held.each_ref().map(|(storage, layout)| numbers_of::<T>(storage, layout));
        let (inputs, weights, outputs, cotangent) = (inputs?, weights?, outputs?, cotangent?);

        let (step, channels) = (self.images_at_a_time(), self.output.channels);
        let mut by_inputs = tensors[0].track_op().then(|| vec![T::zero(); inputs.len()]);
        let mut by_weights = vec![T::zero(); weights.len()];
        let (mut patches, mut by_patches, mut gated) =
            (self.blank_patches(), self.blank_patches(), Vec::new());
        let blocks = outputs
            .chunks(step * self.output.size())
            .zip(cotangent.chunks(step * self.output.size()));
        for (block, (inputs, (outputs, cotangent))) in
            inputs.chunks(step * self.input.size()).zip(blocks).enumerate()
        {
            gated.clear();
            gated.extend(
                outputs
                    .iter()
                    .zip(cotangent)
                    .map(|(&own, &by)| if own > T::zero() { by } else { T::zero() }),
            );
            let (patches, gated) = (self.unfold(inputs, &mut patches), matrix(&gated, channels));
            multiply(&mut by_weights, Accum::Add, patches.transpose(), gated);
            if let Some(by_inputs) = &mut by_inputs {
                let by_inputs = &mut by_inputs[block * step * self.input.size()..];
                multiply(
                    &mut by_patches,
                    Accum::Replace,
                    gated,
                    matrix(weights, channels).transpose(),
                );
                self.for_each_run(inputs.len() / self.input.size(), |to, from| {
                    by_inputs[from]
                        .iter_mut()
                        .zip(&by_patches[to])
                        .for_each(|(sum, &term)| *sum += term);
                });
            }
        }
        let like = |values: Vec<T>, tensor: &Tensor| {
            Tensor::from_vec(values, tensor.shape(), &Device::Cpu)
        };
        Ok((
            by_inputs.map(|values| like(values, tensors[0])).transpose()?,
            Some(like(by_weights, tensors[1])?),
        ))
    }
}

impl CustomOp2 for Convolution {
    fn name(&self) -> &'static str {
        "convolution"
    }

    fn cpu_fwd(
        &self,
        inputs: &CpuStorage,
        input_layout: &Layout,
        weights: &CpuStorage,
        weight_layout: &Layout,
    ) -> Result<(CpuStorage, candle_core::Shape)> {
        let outputs = match inputs {
            CpuStorage::F64(_) => CpuStorage::F64(
                self.forward(numbers(inputs, input_layout)?, numbers(weights, weight_layout)?),
            ),
            _ => CpuStorage::F32(
                self.forward(numbers(inputs, input_layout)?, numbers(weights, weight_layout)?),
            ),
        };
        Ok((outputs, (input_layout.dim(0)?, self.output.size()).into()))
    }

    fn bwd(
        &self,
        inputs: &Tensor,
        weights: &Tensor,
        outputs: &Tensor,
        cotangent: &Tensor,
    ) -> Result<(Option<Tensor>, Option<Tensor>)> {
        let tensors = [inputs, weights, outputs, &cotangent.contiguous()?];
        match inputs.dtype() {
            DType::F64 => self.backward::<f64>(tensors),
            _ => self.backward::<f32>(tensors),
        }
    }
}

fn matrix<T>(values: &[T], columns: usize) -> MatRef<'_, T> {
    MatRef::from_row_major_slice(values, values.len() / columns, columns)
}

/// Writes or adds `left right`, row by row, at the start of `product`.
fn multiply<T: Real>(
    product: &mut [T],
    accumulate: Accum,
    left: MatRef<'_, T>,
    right: MatRef<'_, T>,
) {
    let (rows, columns) = (left.nrows(), right.ncols());
    let product = MatMut::from_row_major_slice_mut(&mut product[..rows * columns], rows, columns);
    matmul(product, accumulate, left, right, T::one(), Par::Seq);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_candles_convolution_with_a_bias_and_a_relu() -> Result<()> {
        for (images, height, width, channels) in [(23, 7, 6, 3), (2, 1, 2, 1), (2, 40, 33, 2)] {
            let convolution = Convolution::new(Shape { height, width, channels }, 4);
            let wavy = |rows: usize, columns: usize| {
                Tensor::arange(0.0, (rows * columns) as f64, &Device::Cpu)?
                    .sqr()?
                    .sin()?
                    .reshape((rows, columns))
            };
            let (inputs, weights) =
                (wavy(images, height * width * channels)?, wavy(9 * channels + 1, 4)?);
            let ours = inputs.apply_op2(&weights, convolution)?;

            let kernel = weights.narrow(0, 0, 9 * channels)?.reshape((3, 3, channels, 4))?;
            let planes =
                inputs.reshape((images, height, width, channels))?.permute((0, 3, 1, 2))?;
            let sums = planes.contiguous()?.conv2d(
                &kernel.permute((3, 2, 0, 1))?.contiguous()?,
                1,
                2,
                1,
                1,
            )?;
            let theirs =
                sums.permute((0, 2, 3, 1))?.broadcast_add(&weights.get(9 * channels)?)?.relu()?;
            assert!(
                (ours - theirs.flatten_from(1)?)?.abs()?.max_all()?.to_scalar::<f64>()? < 1e-12
            );
        }
        Ok(())
    }
}
