//! Data sets that come packed: the embedded digits, IDX files, and CIFAR-10's binary batches.

use std::fs;
use std::path::{Path, PathBuf};

use bilevel::data::{DataError, Dataset};
use bilevel::limits::check_memory;

use super::{Images, Shape};
use crate::settings::{MAX_SIDE, check_range};
use crate::{Error, Result};

const DIGITS_RANGE: f64 = 16.0;
const CIFAR: Shape = Shape { height: 32, width: 32, channels: 3 };
const CIFAR_CLASSES: u8 = 10;

/// The training images, and any test images.
type Sets = (Images, Option<Images>);

pub(super) fn digits() -> Result<Sets> {
    let (train, test) = Dataset::digits()?;
    let images = |rows| from_rows(rows, [8, 8], DIGITS_RANGE);
    Ok((images(&train)?, Some(images(&test)?)))
}

/// `None` if the folder holds neither layout.
pub(super) fn read(folder: &Path) -> Result<Option<Sets>> {
    for folder in [folder.to_owned(), folder.join("cifar-10-batches-bin")] {
        let batches = (1..=5).map(|number| folder.join(format!("data_batch_{number}.bin")));
        let train: Vec<PathBuf> = batches.filter(|path| path.is_file()).collect();
        if !train.is_empty() {
            let test = Some(folder.join("test_batch.bin")).filter(|path| path.is_file());
            return Ok(Some((cifar(&train)?, test.map(|path| cifar(&[path])).transpose()?)));
        }
    }
    let images = |rows: Dataset| from_rows(&rows, rows.image_shape().unwrap_or_default(), 1.0);
    match Dataset::read_idx(folder, "train") {
        Err(bilevel::Error::Data(DataError::MissingFile { name, .. }))
            if name.contains("images") =>
        {
            Ok(None)
        }
        train => Ok(Some((images(train?)?, Some(images(Dataset::read_idx(folder, "t10k")?)?)))),
    }
}

fn from_rows(rows: &Dataset, [height, width]: [usize; 2], range: f64) -> Result<Images> {
    [height, width]
        .into_iter()
        .try_for_each(|side| check_range("an image's side", side, 1..=MAX_SIDE))?;
    let what = || format!("{} images of {height} x {width}", rows.len());
    check_memory(rows.len() * height * width, what)?;
    let mut pixels = Vec::with_capacity(rows.len() * height * width);
    let bytes = rows.features().flatten().map(|value| (255.0 * value / range).round() as u8);
    pixels.extend(bytes);
    let labels = rows.targets().map(|label| label.to_string());
    Ok(Images::new(Shape { height, width, channels: 1 }, pixels, labels))
}

/// A record is a label, and then the red, the green and the blue plane.
fn cifar(batches: &[PathBuf]) -> Result<Images> {
    let (mut pixels, mut labels) = (Vec::new(), Vec::new());
    let plane = CIFAR.height * CIFAR.width;
    for path in batches {
        let bytes = fs::read(path).map_err(|cause| Error::unreadable(path, cause))?;
        if bytes.is_empty() || !bytes.len().is_multiple_of(1 + CIFAR.size()) {
            return Err(Error::BatchLength { path: path.clone(), bytes: bytes.len() });
        }
        for (record, bytes) in bytes.chunks(1 + CIFAR.size()).enumerate() {
            let (label, planes) = (bytes[0], &bytes[1..]);
            if label >= CIFAR_CLASSES {
                return Err(Error::BatchLabel { path: path.clone(), record, label });
            }
            labels.push(label.to_string());
            pixels
                .extend((0..plane).flat_map(|at| [0, plane, 2 * plane].map(|of| planes[of + at])));
        }
    }
    Ok(Images::new(CIFAR, pixels, labels))
}
