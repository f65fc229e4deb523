//! Labelled images in memory, and which of them are for testing.

pub(crate) mod folder;
mod packed;
pub(crate) mod picture;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};

use crate::random::{Purpose, stream};
use crate::settings::USUAL_SHOTS;
use crate::{MetaSettings, Result};

/// The side that PNG and JPEG images get.
const USUAL_SIDE: usize = 32;
/// Subfolders that hold a data set's own training and test images. The first pair is Omniglot's.
const SPLITS: [[&str; 2]; 6] = [
    ["images_background", "images_evaluation"],
    ["train", "test"],
    ["train", "val"],
    ["train", "validation"],
    ["Train", "Test"],
    ["Training", "Test"],
];
/// Classes are held out if they would fill this many tasks. Features that are learned from fewer do
/// not carry over to others.
const MANY_CLASSES: usize = 10;
/// One in this many classes or images is held out.
const HELD_OUT: usize = 5;

/// The size of an image, whose bytes go row by row and then by channel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the names say it all")]
pub struct Shape {
    pub height: usize,
    pub width: usize,
    pub channels: usize,
}

impl Shape {
    pub(crate) fn size(self) -> usize {
        self.height * self.width * self.channels
    }

    fn square(side: usize, channels: usize) -> Self {
        Self { height: side, width: side, channels }
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let colour = if self.channels == 1 { "grey" } else { "colour" };
        write!(formatter, "{} x {}, {colour}", self.height, self.width)
    }
}

/// What the test tasks are made of, that training never saw.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub enum Unseen {
    /// Other classes.
    #[serde(rename = "unseen classes")]
    Classes,
    /// Other images of the same classes.
    #[serde(rename = "unseen images")]
    Images,
}

impl fmt::Display for Unseen {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// Images of one shape. Those in no class have been set aside.
#[derive(Clone)]
pub(crate) struct Images {
    pub(crate) shape: Shape,
    pixels: Arc<Vec<u8>>,
    /// In order of their names.
    pub(crate) classes: Vec<Class>,
}

#[derive(Clone)]
pub(crate) struct Class {
    pub(crate) name: String,
    pub(crate) images: Vec<usize>,
}

impl Images {
    pub(crate) fn new(
        shape: Shape,
        pixels: Vec<u8>,
        labels: impl IntoIterator<Item = String>,
    ) -> Self {
        let mut classes: BTreeMap<String, Vec<usize>> = BTreeMap::new();
        for (image, label) in labels.into_iter().enumerate() {
            classes.entry(label).or_default().push(image);
        }
        let classes = classes.into_iter().map(|(name, images)| Class { name, images }).collect();
        Self { shape, pixels: Arc::new(pixels), classes }
    }

    /// The training and the test images of these settings.
    pub(crate) fn read(settings: &MetaSettings, seed: u64) -> Result<[Self; 2]> {
        let size = settings.image_size;
        let (train, own_test) = match &settings.folder {
            None => packed::digits()?,
            Some(path) => packed::read(path)?.map_or_else(|| Self::read_files(path, size), Ok)?,
        };
        let shape = size.map_or(train.shape, |side| Shape::square(side, train.shape.channels));
        let test = settings.test.as_ref().map(|path| folder::read(path, shape)).transpose()?;
        let train = train.converted(shape)?;
        Ok(match test.or(own_test) {
            Some(test) => [train, test.converted(shape)?],
            None => train.hold_out(settings.ways, seed),
        })
    }

    fn read_files(path: &Path, size: Option<usize>) -> Result<(Self, Option<Self>)> {
        let mut splits = SPLITS.iter().map(|names| names.map(|name| path.join(name)));
        let split = splits.find(|folders| folders.iter().all(|folder| folder.is_dir()));
        let in_colour = Shape::square(size.unwrap_or(USUAL_SIDE), 3);
        let train = folder::read(split.as_ref().map_or(path, |[train, _]| train), in_colour)?;
        let is_grey = train.pixels.as_chunks().0.iter().all(|[r, g, b]| r == g && g == b);
        let shape = Shape { channels: if is_grey { 1 } else { 3 }, ..in_colour };
        let test = split.map(|[_, test]| folder::read(&test, shape)).transpose()?;
        Ok((train.converted(shape)?, test))
    }

    fn converted(self, shape: Shape) -> Result<Self> {
        if shape == self.shape {
            return Ok(self);
        }
        let images: Vec<&[u8]> = self.pixels.chunks(self.shape.size()).collect();
        let pixels =
            picture::collect(&images, shape, |bytes| Ok(picture::from_bytes(bytes, self.shape)))?;
        Ok(Self { shape, pixels: Arc::new(pixels), ..self })
    }

    fn hold_out(mut self, ways: usize, seed: u64) -> [Self; 2] {
        let (mut test, mut rng) = (self.clone(), stream(seed, Purpose::HoldOut, 0));
        if self.classes.len() >= MANY_CLASSES * ways {
            self.classes.shuffle(&mut rng);
            test.classes = self.classes.drain(..self.classes.len() / HELD_OUT).collect();
            for images in [&mut self, &mut test] {
                images.classes.sort_by(|a, b| a.name.cmp(&b.name));
            }
        } else {
            for (Class { images, .. }, held) in self.classes.iter_mut().zip(&mut test.classes) {
                // A small class is halved, since test tasks need as many images as training tasks.
                let count = (images.len() / HELD_OUT).max((images.len() / 2).min(2 * USUAL_SHOTS));
                images.shuffle(&mut rng);
                held.images = images.drain(..count).collect();
            }
        }
        [self, test]
    }

    pub(crate) fn unseen_in(&self, test: &Self) -> Unseen {
        let names: BTreeSet<&str> = self.classes.iter().map(|class| &*class.name).collect();
        let is_shared = test.classes.iter().any(|class| names.contains(&*class.name));
        if is_shared { Unseen::Images } else { Unseen::Classes }
    }

    /// Each image with the index of its class.
    pub(crate) fn labelled(&self) -> impl Iterator<Item = (usize, usize)> + '_ {
        let classes = self.classes.iter().enumerate();
        classes.flat_map(|(label, class)| class.images.iter().map(move |&image| (image, label)))
    }

    pub(crate) fn pixels(&self, image: usize) -> &[u8] {
        &self.pixels[image * self.shape.size()..][..self.shape.size()]
    }
}
