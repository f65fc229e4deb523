//! The network that turns an image into features. Its weights are x.

mod convolution;
mod frame;
mod layer;
mod pass;
mod product;
mod weights;

use bilevel::SettingError;
use bilevel::limits::MAX_PARAMETERS;
use bilevel::setting::Positive;
use rand::RngExt;
use rand_distr::StandardNormal;
use serde::{Deserialize, Serialize};

use crate::random::{Purpose, stream};
use crate::settings::{MAX_LAYER_WIDTH, MAX_SIDE, check_limit, check_range};
use crate::{Architecture, Shape};
use convolution::Convolution;
use layer::Layer;
pub(crate) use pass::{Extractor, Pass, View};

/// The channels of each convolution, and the hidden units of the perceptron, in widths.
const CHANNELS: [usize; 3] = [1, 2, 2];
const HIDDEN_UNITS: usize = 8;

/// All that is needed beside x to get an image's features, and to fit a head on them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FeatureMap {
    /// What images are converted to.
    pub image: Shape,
    /// For each channel, a byte b is read as `(b - mean) / deviation`.
    pub mean: Vec<f64>,
    /// See `mean`.
    pub deviation: Vec<Positive>,
    /// The kind of network.
    pub architecture: Architecture,
    /// The channels of the first convolution, or an eighth of the hidden units.
    pub width: usize,
    /// The number of features. An image's are scaled to a root mean square of 1.
    pub features: usize,
    /// The penalty on a head.
    pub ridge: Positive,
}

impl FeatureMap {
    /// The length of x.
    pub(crate) fn weights(&self) -> usize {
        self.layers().into_iter().map(Layer::weights).sum()
    }

    /// A map may come from a file, so nothing about it is taken on trust.
    pub(crate) fn check(&self, agents: usize) -> Result<(), SettingError> {
        let Shape { height, width, channels } = self.image;
        check_range("the images' height", height, 1..=MAX_SIDE)?;
        check_range("the images' width", width, 1..=MAX_SIDE)?;
        let grey_or_colour = if channels == 1 { 1 } else { 3 };
        for count in [channels, self.mean.len(), self.deviation.len()] {
            check_range("channels", count, grey_or_colour..=grey_or_colour)?;
        }
        check_range("width", self.width, 1..=MAX_LAYER_WIDTH)?;
        check_range("features", self.features, 2..=MAX_LAYER_WIDTH)?;
        check_limit("numbers in x over all agents", &[agents, self.weights()], MAX_PARAMETERS)
    }

    /// The numbers that the layers give for a chunk of images, each before and after its ReLU.
    pub(crate) fn numbers_in_a_chunk(&self) -> usize {
        let outputs = |layer| match layer {
            Layer::Convolution(convolution) => convolution.output.size(),
            Layer::Normalization(_) => 0,
        };
        2 * pass::CHUNK * self.layers().into_iter().map(outputs).sum::<usize>()
    }

    /// He's normal weights, and biases of zero.
    pub(crate) fn initial_weights(&self, seed: u64) -> Vec<f64> {
        let (mut x, mut rng) = (Vec::new(), stream(seed, Purpose::Weights, 0));
        for (inputs, outputs) in self.layers().into_iter().map(Layer::inputs_and_outputs) {
            let deviation = (2.0 / inputs as f64).sqrt();
            let draw = |_| deviation * rng.sample::<f64, _>(StandardNormal);
            x.extend((0..inputs * outputs).map(draw));
            x.extend(std::iter::repeat_n(0.0, outputs));
        }
        x
    }

    fn layers(&self) -> Vec<Layer> {
        let (mut layers, mut shape) = (Vec::new(), self.image);
        let inputs = match self.architecture {
            Architecture::Conv => {
                for (count, channels) in (1..).zip(CHANNELS) {
                    let is_last = count == CHANNELS.len();
                    let convolution = Convolution::new(shape, channels * self.width, is_last);
                    layers.push(Layer::Convolution(convolution));
                    shape = convolution.output.shape;
                }
                shape.size()
            }
            Architecture::Mlp => {
                let outputs = HIDDEN_UNITS * self.width;
                layers.push(Layer::Convolution(Convolution::dense(shape.size(), outputs, true)));
                outputs
            }
        };
        let outputs = self.features;
        let last = Convolution::dense(inputs, outputs, false);
        layers.extend([Layer::Convolution(last), Layer::Normalization(outputs)]);
        layers
    }
}
