//! Learned features at work: a head fitted on a few labelled images, which then classifies others.

use std::path::{Path, PathBuf};

use bilevel::limits::MAX_CLASSES;
use bilevel::problem::Precision;
use faer::Mat;

use crate::features::{Extractor, Pass, View};
use crate::images::{Images, folder, picture};
use crate::settings::check_limit;
use crate::{Error, FeatureMap, Result, Shape, head};

/// A head for the classes of a folder of examples, on fixed features.
///
/// ```
/// use std::path::Path;
///
/// use bilevel::Outcome;
/// use bilevel_meta::{Classifier, Meta};
///
/// fn sort_photos(problem: &Meta, outcome: &Outcome) -> bilevel_meta::Result<()> {
///     let classifier = Classifier::fit(&problem.facts().map, &outcome.x, Path::new("examples"))?;
///     for photo in classifier.classify(&["photos".into()])? {
///         println!("{}: {}", photo.path.display(), photo.class);
///     }
///     Ok(())
/// }
/// ```
pub struct Classifier {
    extractor: Extractor,
    shape: Shape,
    classes: Vec<String>,
    head: Mat<f64>,
}

/// An image's likeliest class.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Prediction {
    /// The image's file.
    pub path: PathBuf,
    /// The path of the class's folder among the examples.
    pub class: String,
    /// Its probability under the head. The ridge keeps that low, so use it only to rank images.
    pub probability: f64,
}

impl Classifier {
    /// Fits a head on `examples`, which has a subfolder of PNG or JPEG images for each class. `x` is
    /// the outcome of the run that `map` belongs to.
    pub fn fit(map: &FeatureMap, x: &[f64], examples: &Path) -> Result<Self> {
        map.check(1)?;
        if x.len() != map.weights() {
            return Err(Error::WeightCount { found: x.len(), expected: map.weights() });
        }
        let images = folder::read(examples, map.image)?;
        let classes: Vec<String> = images.classes.iter().map(|class| class.name.clone()).collect();
        check_limit("classes", &[classes.len()], MAX_CLASSES)?;
        if let [class] = &classes[..] {
            return Err(Error::OneClass { folder: examples.to_owned(), class: class.clone() });
        }
        let extractor = Extractor::new(map, x, Precision::F32);
        let (used, labels): (Vec<_>, Vec<_>) = images.labelled().unzip();
        let pass = features(&extractor, &images, used);
        if !pass.features().is_all_finite() {
            return Err(Error::NotFinite { path: examples.to_owned() });
        }
        let head = head::fit(pass.features(), &labels, classes.len(), map.ridge.get());
        Ok(Self { extractor, shape: map.image, classes, head })
    }

    /// Classifies image files, and the PNG and JPEG images at any depth in folders.
    pub fn classify(&self, paths: &[PathBuf]) -> Result<Vec<Prediction>> {
        let mut files = Vec::new();
        for path in paths {
            let found = if path.is_dir() { folder::list(path)? } else { vec![path.clone()] };
            if found.is_empty() {
                return Err(Error::NoImages { folder: path.clone() });
            }
            files.extend(found);
        }
        let pixels = picture::collect(&files, self.shape, |file| picture::open(file))?;
        let pass = features(&self.extractor, &Images::new(self.shape, pixels, []), 0..files.len());
        let predictions = head::predict(pass.features(), self.head.as_ref());
        let named = |(path, (class, probability)): (PathBuf, (usize, f64))| Prediction {
            path,
            class: self.classes[class].clone(),
            probability,
        };
        Ok(files.into_iter().zip(predictions).map(named).collect())
    }
}

fn features(extractor: &Extractor, images: &Images, used: impl IntoIterator<Item = usize>) -> Pass {
    extractor.forward(images, used.into_iter().map(View::from).collect(), false)
}
