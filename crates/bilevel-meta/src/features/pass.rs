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
pub(super) const CHUNK: usize = 64;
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
    /// What standardizes each byte of a line of pixels.
    means: Vec<f32>,
    factors: Vec<f32>,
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
        let along_line = |of_channels: Vec<f32>| of_channels.repeat(map.image.width);
        let means = along_line(map.mean.iter().map(|&mean| mean as f32).collect());
        let factors =
            along_line(map.deviation.iter().map(|own| own.get().recip() as f32).collect());
        Ok(Self { layers, dtype, features: map.features, means, factors })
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
        let line = width * channels;
        let mut values = Vec::with_capacity(views.len() * images.shape.size());
        for &View { image, shift: [down, right] } in views {
            for row in 0..height {
                let source = row.saturating_add_signed(-isize::from(down)).min(height - 1);
                let bytes = &images.pixels(image)[source * line..][..line];
                let scaled = bytes.iter().zip(&self.means).zip(&self.factors);
                values.extend(
                    scaled.map(|((&byte, mean), factor)| (f32::from(byte) - mean) * factor),
                );
                let start = values.len() - line;
                shift_line(&mut values[start..], right, channels);
            }
        }
        Tensor::from_vec(values, (views.len(), images.shape.size()), &Device::Cpu)?
            .to_dtype(self.dtype)
    }
}

fn shift_line(line: &mut [f32], right: i16, channels: usize) {
    let gap = usize::from(right.unsigned_abs()) * channels;
    let kept = line.len() - gap;
    if right > 0 {
        line.copy_within(..kept, gap);
        (channels..gap).for_each(|at| line[at] = line[at - channels]);
    } else if right < 0 {
        line.copy_within(gap.., 0);
        (kept..line.len()).for_each(|at| line[at] = line[at - channels]);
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Meta, MetaSettings};

    #[test]
    fn a_shifted_line_repeats_its_edge() {
        for (right, expected) in [(2, [1, 2, 1, 2, 1, 2, 3, 4]), (-2, [5, 6, 7, 8, 7, 8, 7, 8])] {
            let mut line = [1, 2, 3, 4, 5, 6, 7, 8].map(|own: u8| f32::from(own));
            shift_line(&mut line, right, 2);
            assert_eq!(line, expected.map(|own: u8| f32::from(own)));
        }
    }

    #[test]
    fn a_pass_without_its_tapes_has_the_same_gradient() {
        let settings = MetaSettings { width: 2, tasks: 1, ..MetaSettings::default() };
        let graph = bilevel::Graph::from_topology(&bilevel::Topology::Ring, 1, 0).unwrap();
        let map = Meta::new(&settings, 0, &mut bilevel::Network::local(graph))
            .unwrap()
            .facts()
            .map
            .clone();
        let [images, _] = Images::read(&settings, 0).unwrap();
        let extractor = Extractor::new(&map, &map.initial_weights(0), Precision::F32).unwrap();
        let count = CHUNK * CHUNKS_AT_ONCE + 5;
        let cotangent: Vec<f64> = (0..count * map.features).map(|at| (at as f64).sin()).collect();
        let [taped, repeated] = [true, false].map(|keeps_tapes| {
            let pass =
                extractor.forward(&images, (0..count).map(View::from).collect(), keeps_tapes);
            let mut gradient = vec![0.0; map.weights()];
            extractor.backward(&images, &pass.unwrap(), &cotangent, &mut gradient).unwrap();
            gradient
        });
        assert!(taped == repeated && taped[0] != 0.0);
    }
}
