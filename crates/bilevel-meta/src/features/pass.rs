//! Images through the network and cotangents back, on `candle`. Only first derivatives are taken.

use bilevel::problem::Precision;
use candle_core::{D, DType, Device, Result, Tensor, Var, WithDType};
use faer::MatRef;
use rayon::prelude::*;

use super::storage::numbers_of;
use super::{FeatureMap, Layer};
use crate::Shape;
use crate::images::Images;

/// Images go through in chunks of this many, so that sums have one order on any number of threads.
const CHUNK: usize = 64;
/// The chunks whose gradients exist at once.
const CHUNKS_AT_ONCE: usize = 8;
/// Keeps the features of an image with none from being 0 / 0.
const TINY: f64 = 1e-20;

/// An image, moved down and right by some pixels. Its edges are repeated to fill the gap.
#[derive(Clone, Copy)]
pub(crate) struct View {
    pub(crate) image: usize,
    pub(crate) shift: [i16; 2],
}

impl From<usize> for View {
    fn from(image: usize) -> Self {
        Self { image, shift: [0, 0] }
    }
}

/// The network with one x as its weights.
pub(crate) struct Extractor {
    layers: Vec<(Layer, Var)>,
    dtype: DType,
    features: usize,
    /// For each channel, the input that each byte stands for.
    levels: Vec<[f32; 256]>,
}

/// The features of some images.
pub(crate) struct Pass {
    views: Vec<View>,
    values: Vec<f64>,
    columns: usize,
    /// Each chunk's features with the operations that led to them, if those were kept.
    tapes: Vec<Option<Tensor>>,
}

impl Pass {
    /// A row for each image.
    pub(crate) fn features(&self) -> MatRef<'_, f64> {
        MatRef::from_row_major_slice(&self.values, self.views.len(), self.columns)
    }
}

impl Extractor {
    /// x has the map's length.
    pub(crate) fn new(map: &FeatureMap, x: &[f64], precision: Precision) -> Result<Self> {
        let dtype = if precision == Precision::F64 { DType::F64 } else { DType::F32 };
        let mut rest = x;
        let with_weights = |layer: Layer| {
            let (inputs, outputs) = layer.inputs_and_outputs();
            let own = rest.split_off(..layer.weights()).unwrap_or_default();
            let (shape, single) = ((inputs + 1, outputs), own.iter().map(|&weight| weight as f32));
            let weights = match dtype {
                DType::F64 => Var::from_slice(own, shape, &Device::Cpu),
                _ => Var::from_vec(single.collect(), shape, &Device::Cpu),
            };
            Ok((layer, weights?))
        };
        let layers = map.layers().into_iter().map(with_weights).collect::<Result<_>>()?;
        let levels = map.mean.iter().zip(&map.deviation).map(|(mean, deviation)| {
            std::array::from_fn(|byte| ((byte as f64 - mean) / deviation.get()) as f32)
        });
        Ok(Self { layers, dtype, features: map.features, levels: levels.collect() })
    }

    /// Without its tapes a pass takes far less memory, but going back repeats it.
    pub(crate) fn forward(
        &self,
        images: &Images,
        views: Vec<View>,
        keeps_tapes: bool,
    ) -> Result<Pass> {
        let mut values = vec![0.0; views.len() * self.features];
        let chunks = views.par_chunks(CHUNK).zip(values.par_chunks_mut(CHUNK * self.features));
        let tapes = chunks.map(|(views, values)| {
            let features = self.tape(images, views)?;
            add(values, &features)?;
            Ok(keeps_tapes.then_some(features))
        });
        let tapes = tapes.collect::<Result<_>>()?;
        Ok(Pass { views, values, columns: self.features, tapes })
    }

    /// The gradient by x of the inner product of the features and the cotangent, which is row by row.
    pub(crate) fn backward(
        &self,
        images: &Images,
        pass: &Pass,
        cotangent: &[f64],
        gradient: &mut [f64],
    ) -> Result<()> {
        let of_chunk = |chunk: usize| {
            let rows = chunk * CHUNK..pass.views.len().min((chunk + 1) * CHUNK);
            let kept = pass.tapes[chunk].clone();
            let features = kept.map_or_else(|| self.tape(images, &pass.views[rows.clone()]), Ok)?;
            let own = &cotangent[rows.start * self.features..rows.end * self.features];
            let own =
                Tensor::from_slice(own, features.shape(), &Device::Cpu)?.to_dtype(self.dtype)?;
            (features * own)?.backward()
        };
        gradient.fill(0.0);
        for first in (0..pass.tapes.len()).step_by(CHUNKS_AT_ONCE) {
            let chunks = first..pass.tapes.len().min(first + CHUNKS_AT_ONCE);
            for gradients in chunks.into_par_iter().map(of_chunk).collect::<Result<Vec<_>>>()? {
                let mut rest = &mut *gradient;
                for (layer, weights) in &self.layers {
                    let sums = rest.split_off_mut(..layer.weights()).unwrap_or_default();
                    gradients.get(weights).map_or(Ok(()), |terms| add(sums, terms))?;
                }
            }
        }
        Ok(())
    }

    fn tape(&self, images: &Images, views: &[View]) -> Result<Tensor> {
        let mut values = self.inputs(images, views)?;
        for (layer, weights) in &self.layers {
            values = match *layer {
                Layer::Convolution(convolution) => values.apply_op2(weights, convolution)?,
                Layer::Dense { has_relu, .. } => {
                    let ones = Tensor::ones((views.len(), 1), self.dtype, &Device::Cpu)?;
                    let sums = Tensor::cat(&[values, ones], 1)?.matmul(weights)?;
                    if has_relu { sums.relu()? } else { sums }
                }
            };
        }
        values.broadcast_div(&(values.sqr()?.mean_keepdim(D::Minus1)? + TINY)?.sqrt()?)
    }

    fn inputs(&self, images: &Images, views: &[View]) -> Result<Tensor> {
        let Shape { height, width, channels } = images.shape;
        let source = |at: usize, by: i16, side: usize| {
            at.saturating_add_signed(-isize::from(by)).min(side - 1)
        };
        let mut values = vec![0.0; views.len() * images.shape.size()];
        for (&View { image, shift: [down, right] }, values) in
            views.iter().zip(values.chunks_mut(images.shape.size()))
        {
            for (row, values) in values.chunks_mut(width * channels).enumerate() {
                let line = &images.pixels(image)[source(row, down, height) * width * channels..];
                for (column, values) in values.chunks_mut(channels).enumerate() {
                    let bytes = &line[source(column, right, width) * channels..];
                    for ((value, &byte), levels) in values.iter_mut().zip(bytes).zip(&self.levels) {
                        *value = levels[usize::from(byte)];
                    }
                }
            }
        }
        Tensor::from_vec(values, (views.len(), images.shape.size()), &Device::Cpu)?
            .to_dtype(self.dtype)
    }
}

fn add(sums: &mut [f64], terms: &Tensor) -> Result<()> {
    fn typed<T: WithDType>(sums: &mut [f64], terms: &Tensor) -> Result<()> {
        let held = terms.storage_and_layout();
        sums.iter_mut()
            .zip(numbers_of::<T>(&held.0, held.1)?)
            .for_each(|(sum, term)| *sum += term.to_f64());
        Ok(())
    }
    if terms.dtype() == DType::F64 { typed::<f64>(sums, terms) } else { typed::<f32>(sums, terms) }
}
