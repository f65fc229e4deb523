//! The IDX format of MNIST and Fashion-MNIST: two zero bytes, a type, a count of dimensions, each
//! dimension as a big-endian 32-bit number, and then the values.

use std::io::Read;
use std::path::{Path, PathBuf};

use super::dataset::{Store, Values};
use super::{DataError, Dataset, Kind};
use crate::Result;
use crate::file::{FileError, open};

const UNSIGNED_BYTES: u8 = 0x08;

/// Reads the images and labels whose names start with `prefix`: `train` or `t10k`.
pub(super) fn read_images(folder: &Path, prefix: &str) -> Result<Dataset> {
    let path = find(folder, prefix, "images", 3)?;
    let labels_path = find(folder, prefix, "labels", 1)?;
    let (_, labels) = read::<1>(&labels_path, "an IDX file of labels")?;
    let ([images, height, width], pixels) = read(&path, "an IDX file of images")?;
    if images != labels.len() {
        return Err(DataError::LabelCount { path, images, labels: labels.len() }.into());
    }
    Dataset::new(Store {
        name: path.display().to_string(),
        kind: Kind::Image([height, width]),
        width: height.saturating_mul(width),
        values: Values::Bytes(pixels),
        targets: labels.into_iter().map(f64::from).collect(),
        lines: None,
    })
}

/// Some archivers turn the dash before `idx` into a dot, and torchvision adds a folder `raw`.
fn find(folder: &Path, prefix: &str, role: &str, dimensions: usize) -> Result<PathBuf, DataError> {
    let name =
        |mark: char, suffix: &str| format!("{prefix}-{role}{mark}idx{dimensions}-ubyte{suffix}");
    let names = [name('-', ""), name('.', ""), name('-', ".gz"), name('.', ".gz")];
    let mut paths = [folder.to_owned(), folder.join("raw")]
        .into_iter()
        .flat_map(|at| names.each_ref().map(|name| at.join(name)));
    paths
        .find(|path| path.is_file())
        .ok_or_else(|| DataError::MissingFile { folder: folder.to_owned(), name: name('-', "") })
}

fn read<const DIMENSIONS: usize>(
    path: &Path,
    expected: &'static str,
) -> Result<([usize; DIMENSIONS], Vec<u8>), FileError> {
    let mut reader = open(path)?;
    // The buffer grows only as bytes arrive, so a false header cannot make it large.
    let mut read_up_to = |count: usize| {
        let mut bytes = Vec::new();
        let read = reader.by_ref().take(count as u64).read_to_end(&mut bytes);
        read.map(|_| bytes).map_err(|cause| FileError::from_io(path, cause))
    };
    let truncated = |detail: String| FileError::Truncated { path: path.to_owned(), detail };
    let wrong = |found: String| FileError::wrong_format(path, expected, found);

    let header = read_up_to(4 + 4 * DIMENSIONS)?;
    let sizes = match header.as_chunks::<4>().0 {
        [[0, 0, UNSIGNED_BYTES, count], ..] if usize::from(*count) != DIMENSIONS => {
            return Err(wrong(format!("it has {count} dimensions, not {DIMENSIONS}")));
        }
        [[0, 0, UNSIGNED_BYTES, _], sizes @ ..] if sizes.len() == DIMENSIONS => sizes,
        [] | [[0, 0, UNSIGNED_BYTES, _], ..] => {
            return Err(truncated(format!("its header ends after {} bytes", header.len())));
        }
        [[0, 0, code @ 0x09..=0x0e, _], ..] => {
            return Err(wrong(format!("its values have type {code:#04x}, not unsigned bytes")));
        }
        _ => return Err(wrong(describe_start(&header))),
    };
    let sizes: [usize; DIMENSIONS] =
        std::array::from_fn(|at| u32::from_be_bytes(sizes[at]) as usize);
    let promised = sizes.iter().fold(1_usize, |product, &size| product.saturating_mul(size));
    let values = read_up_to(promised.saturating_add(1))?;
    match values.len() {
        found if found < promised => Err(truncated(format!(
            "its header gives the sizes {sizes:?}, but {found} bytes follow"
        ))),
        found if found > promised => {
            Err(wrong(format!("more bytes follow than its sizes {sizes:?} allow")))
        }
        _ => Ok((sizes, values)),
    }
}

fn describe_start(header: &[u8]) -> String {
    match header.trim_ascii_start() {
        [b'<', ..] => format!("it starts with \"{}\", like an HTML page", header.escape_ascii()),
        [0x1f, 0x8b, ..] => "it is gzipped twice".to_owned(),
        _ => format!("it starts with \"{}\"", header.escape_ascii()),
    }
}
