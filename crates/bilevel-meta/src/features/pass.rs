//! Images through the network, and cotangents back.

use std::sync::Arc;

use bilevel::problem::Precision;
use bilevel_host::processor::{CACHE_LINE, widely};
use faer::MatRef;
use rayon::prelude::*;

use super::frame::{Frame, Values};
use super::product::Real;
use super::weights::Weights;
use super::{FeatureMap, Layer};
use crate::Shape;
use crate::images::Images;

/// Images go through in chunks of this many, so that sums have one order on any number of threads.
pub(super) const CHUNK: usize = 64;
/// The chunks whose gradients exist at once.
const CHUNKS_AT_ONCE: usize = 8;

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

/// What a chunk of images has left, which turns a cotangent of their features into a gradient by x.
type Tape = Box<dyn FnOnce(&[f64]) -> Gradient + Send + Sync>;
/// Adds itself to a sum, or is its first term, and is widened in that.
type Gradient = Box<dyn FnOnce(&mut [f64], bool) + Send>;

/// The layers with their weights, in one precision.
trait Layers: Send + Sync {
    fn forward(self: Arc<Self>, pixels: Vec<f32>) -> (Vec<f64>, Tape);
}

impl<T: Real> Layers for Vec<(Layer, Weights<T>)> {
    fn forward(self: Arc<Self>, pixels: Vec<f32>) -> (Vec<f64>, Tape) {
        let mut values = vec![self[0].0.frame().enclose(&pixels, |pixel| T::of(pixel.into()))];
        drop(pixels);
        for (at, (layer, weights)) in self.iter().enumerate() {
            values.push(layer.forward(&values[at], weights));
        }
        let features = values[self.len()].iter().map(|&value| value.into()).collect();
        let tape = move |cotangent: &[f64]| -> Gradient {
            let mut cotangent = Values::from_iter(CACHE_LINE, cotangent.iter().copied().map(T::of));
            let mut gradient =
                Frame::flat(self.iter().map(|(layer, _)| layer.weights()).sum()).blank(1);
            let mut rest = &mut gradient[..];
            for (at, (layer, weights)) in self.iter().enumerate().rev() {
                let known = [&values[at], &values[at + 1], &cotangent];
                let own = rest.split_off_mut(rest.len() - layer.weights()..).unwrap_or_default();
                cotangent = layer.backward(known.map(Values::as_slice), weights, own, at == 0);
            }
            Box::new(move |sums, is_first| {
                let entries = sums.iter_mut().zip(gradient.iter());
                widely(
                    #[inline(always)]
                    move || match is_first {
                        true => entries.for_each(|(sum, &own)| *sum = own.into()),
                        false => entries.for_each(|(sum, &own)| *sum += own.into()),
                    },
                );
            })
        };
        (features, Box::new(tape))
    }
}

fn with_weights<T: Real>(map: &FeatureMap, mut x: &[f64]) -> Vec<(Layer, Weights<T>)> {
    let with_share = |layer: Layer| {
        let weights = x.split_off(..layer.weights()).unwrap_or_default();
        (layer, Weights::new(weights, layer.inputs_and_outputs()))
    };
    map.layers().into_iter().map(with_share).collect()
}

/// The network with one x as its weights.
pub(crate) struct Extractor {
    layers: Arc<dyn Layers>,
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
    /// Each chunk's, if they were kept and have not been used.
    tapes: Vec<Option<Tape>>,
}

impl Pass {
    /// A row for each image.
    pub(crate) fn features(&self) -> MatRef<'_, f64> {
        MatRef::from_row_major_slice(&self.values, self.views.len(), self.columns)
    }
}

impl Extractor {
    /// x has the map's length.
    pub(crate) fn new(map: &FeatureMap, x: &[f64], precision: Precision) -> Self {
        let layers: Arc<dyn Layers> = match precision {
            Precision::F64 => Arc::new(with_weights::<f64>(map, x)),
            _ => Arc::new(with_weights::<f32>(map, x)),
        };
        let along_line = |of_channels: Vec<f32>| of_channels.repeat(map.image.width);
        let means = along_line(map.mean.iter().map(|&mean| mean as f32).collect());
        let factors = along_line(
            map.deviation.iter().map(|deviation| deviation.get().recip() as f32).collect(),
        );
        Self { layers, features: map.features, means, factors }
    }

    /// Without its tapes a pass takes far less memory, but going back repeats it.
    pub(crate) fn forward(&self, images: &Images, views: Vec<View>, keeps_tapes: bool) -> Pass {
        let mut values = vec![0.0; views.len() * self.features];
        let chunks = views.par_chunks(CHUNK).zip(values.par_chunks_mut(CHUNK * self.features));
        let tapes = chunks.map(|(views, values)| {
            let (features, tape) = self.of_chunk(images, views);
            values.copy_from_slice(&features);
            keeps_tapes.then_some(tape)
        });
        Pass { tapes: tapes.collect(), views, values, columns: self.features }
    }

    /// The gradient by x of the inner product of the features and the cotangent, which is row by row.
    /// It uses up the tapes, so that the next pass gets their memory while that is in the cache.
    pub(crate) fn backward(
        &self,
        images: &Images,
        Pass { views, tapes, .. }: &mut Pass,
        cotangent: &[f64],
        gradient: &mut [f64],
    ) {
        let of_chunk = |(chunk, tape): (usize, &mut Option<Tape>)| {
            let rows = chunk * CHUNK..views.len().min((chunk + 1) * CHUNK);
            let tape = tape.take().unwrap_or_else(|| self.of_chunk(images, &views[rows.clone()]).1);
            tape(&cotangent[rows.start * self.features..rows.end * self.features])
        };
        if tapes.is_empty() {
            gradient.fill(0.0);
        }
        for (first, tapes) in (0..).step_by(CHUNKS_AT_ONCE).zip(tapes.chunks_mut(CHUNKS_AT_ONCE)) {
            let chunks = first..first + tapes.len();
            let terms: Vec<_> = chunks.clone().into_par_iter().zip(tapes).map(of_chunk).collect();
            for (chunk, add_to) in chunks.zip(terms) {
                add_to(gradient, chunk == 0);
            }
        }
    }

    fn of_chunk(&self, images: &Images, views: &[View]) -> (Vec<f64>, Tape) {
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
        Arc::clone(&self.layers).forward(values)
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Meta, MetaSettings};

    #[test]
    fn a_shifted_line_repeats_its_edge() {
        for (right, expected) in [(2, [1, 2, 1, 2, 1, 2, 3, 4]), (-2, [5, 6, 7, 8, 7, 8, 7, 8])] {
            let mut line = [1, 2, 3, 4, 5, 6, 7, 8].map(|byte: u8| f32::from(byte));
            shift_line(&mut line, right, 2);
            assert_eq!(line, expected.map(|byte: u8| f32::from(byte)));
        }
    }

    #[test]
    fn a_pass_without_its_tapes_has_the_same_gradient() {
        let settings = MetaSettings { width: 2, tasks: 1, ..MetaSettings::default() };
        let graph = bilevel::Graph::from_topology(&bilevel::Topology::Ring, 1, 0).unwrap();
        let problem = Meta::new(&settings, 0, &mut bilevel::Network::local(graph)).unwrap();
        let map = problem.facts().map.clone();
        let [images, _] = Images::read(&settings, 0).unwrap();
        let extractor = Extractor::new(&map, &map.initial_weights(0), Precision::F32);
        let count = CHUNK * CHUNKS_AT_ONCE + 5;
        let cotangent: Vec<f64> = (0..count * map.features).map(|at| (at as f64).sin()).collect();
        let [taped, repeated] = [true, false].map(|keeps_tapes| {
            let mut pass =
                extractor.forward(&images, (0..count).map(View::from).collect(), keeps_tapes);
            let mut gradient = vec![0.0; map.weights()];
            extractor.backward(&images, &mut pass, &cotangent, &mut gradient);
            gradient
        });
        assert!(taped == repeated && taped[0] != 0.0);
    }
}
