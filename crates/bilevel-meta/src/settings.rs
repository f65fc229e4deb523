//! What can be chosen, and the limits on it.

use std::fmt;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::str::FromStr;

use bilevel::SettingError;
use bilevel::data::Partition;
use bilevel::limits::MAX_CLASSES;
use bilevel::problem::Precision;
use serde::de::IntoDeserializer;
use serde::{Deserialize, Serialize};

pub(crate) const MAX_SIDE: usize = 256;
pub(crate) const MAX_LAYER_WIDTH: usize = 4_096;
/// The images of all training tasks, or of all test tasks, counted once for each task.
pub(crate) const MAX_TASK_IMAGES: usize = 5_000_000;
pub(crate) const MAX_PIXEL_BYTES: usize = 4_000_000_000;
/// Those of the AdaSDBO paper.
pub(crate) const USUAL_SHOTS: usize = 50;

/// The kind of network. Each ends in a linear map to the features.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Architecture {
    /// `conv`: three 3 x 3 convolutions of stride 2, each with a ReLU.
    #[default]
    Conv,
    /// `mlp`: one hidden layer with a ReLU.
    Mlp,
}

impl FromStr for Architecture {
    type Err = serde::de::value::Error;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Self::deserialize(name.into_deserializer())
    }
}

impl fmt::Display for Architecture {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// The settings of [`Meta`](crate::Meta).
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct MetaSettings {
    /// CIFAR-10's binary batches, IDX files, or PNG and JPEG images with a subfolder for each class.
    /// The embedded digits by default.
    pub folder: Option<PathBuf>,
    /// Subfolders of images to test on, in place of the data's own or of some that are held out.
    pub test: Option<PathBuf>,
    /// The height and width that images are resized to. By default 32 for PNG and JPEG.
    pub image_size: Option<usize>,
    /// The classes of a task: 5.
    pub ways: usize,
    /// A task's training images for each class, and as many for validation. By default half of the
    /// smallest class, and at most 50.
    pub shots: Option<usize>,
    /// The training tasks: 512.
    pub tasks: usize,
    /// The test tasks: 300.
    pub test_tasks: usize,
    /// The most pixels by which a training task shifts an image. A sixteenth of its side by default.
    pub shift: Option<usize>,
    /// The kind of network.
    pub architecture: Architecture,
    /// The channels of the first convolution, or an eighth of the hidden units: 32.
    pub width: usize,
    /// The features that the network gives: 64.
    pub features: usize,
    /// The penalty on each head. A hundredth of the features' number by default.
    pub ridge: Option<bilevel::setting::Positive>,
    /// Who holds which image: `class-share:0.3`, which splits each task by its own classes.
    pub partition: Option<Partition>,
    /// The arithmetic of the network: `f32`. That of the heads is always `f64`.
    pub precision: Precision,
}

impl Default for MetaSettings {
    fn default() -> Self {
        Self {
            folder: None,
            test: None,
            image_size: None,
            ways: 5,
            shots: None,
            tasks: 512,
            test_tasks: 300,
            shift: None,
            architecture: Architecture::default(),
            width: 32,
            features: 64,
            ridge: None,
            partition: None,
            precision: Precision::F32,
        }
    }
}

impl MetaSettings {
    /// Checks what can be checked before any image is read.
    pub(crate) fn check(&self) -> Result<(), SettingError> {
        check_range("ways", self.ways, 2..=MAX_CLASSES)?;
        check_range("shots", self.shots.unwrap_or(1), 1..=MAX_TASK_IMAGES)?;
        check_range("tasks", self.tasks, 1..=MAX_TASK_IMAGES)?;
        check_range("test tasks", self.test_tasks, 2..=MAX_TASK_IMAGES)?;
        check_range("image size", self.image_size.unwrap_or(1), 1..=MAX_SIDE)?;
        check_range("width", self.width, 1..=MAX_LAYER_WIDTH)?;
        check_range("features", self.features, 2..=MAX_LAYER_WIDTH)
    }
}

pub(crate) fn check_range(
    key: &str,
    value: usize,
    range: RangeInclusive<usize>,
) -> Result<(), SettingError> {
    if range.contains(&value) {
        return Ok(());
    }
    let reason = format!("it must be from {} to {}", range.start(), range.end());
    Err(SettingError::Invalid { key: key.to_owned(), value: value.to_string(), reason })
}

/// Refuses a product of counts that is past its limit.
pub(crate) fn check_limit(
    what: &'static str,
    factors: &[usize],
    limit: usize,
) -> Result<(), SettingError> {
    let count = factors.iter().copied().fold(1, usize::saturating_mul);
    if count > limit { Err(SettingError::PastLimit { what, count, limit }) } else { Ok(()) }
}
