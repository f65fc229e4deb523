//! The IDX format of MNIST and Fashion-MNIST: two zero bytes, a type, a count of dimensions, each
//! dimension as a big-endian 32-bit number, and then the values.

use std::io::BufRead;
use std::path::{Path, PathBuf};

use super::dataset::{Store, Values};
use super::{DataError, Dataset, Kind};
use crate::Result;
use crate::file::{FileError, open};
use crate::limits::{self, MAX_FEATURES};
use crate::real::MAX_LANES;

const UNSIGNED_BYTES: u8 = 0x08;
/// A target, and its row's number in the agents' lists.
const BYTES_PER_LABEL: usize = 32;
const IMAGES: &str = "an IDX file of images";

impl Dataset {
    /// The images of the IDX files in `folder` whose names start with `prefix`: `train` or `t10k`.
    pub fn read_idx(folder: &Path, prefix: &str) -> Result<Self> {
        let path = find(folder, prefix, "images", 3)?;
        let labels_path = find(folder, prefix, "labels", 1)?;
        let (_, labels) = read::<1>(&labels_path, "an IDX file of labels")?;
        let ([images, height, width], pixels) = read(&path, IMAGES)?;
        if images != labels.len() {
            return Err(DataError::LabelCount { path, images, labels: labels.len() }.into());
        }
        let what = || format!("the {images} images of {}", path.display());
        limits::check_memory(images * BYTES_PER_LABEL, what)?;
        images_of(&path, [height, width], pixels, labels.into_iter().map(f64::from).collect())
    }
}

fn images_of(path: &Path, shape: [usize; 2], bytes: Vec<u8>, targets: Vec<f64>) -> Result<Dataset> {
    let (name, width) = (path.display().to_string(), shape[0].saturating_mul(shape[1]));
    Dataset::new(Store::plain(&name, Kind::Image(shape), width, Values::Bytes(bytes), targets))
}

pub(super) fn is_shown_by(start: &[u8]) -> bool {
    start.starts_with(&[0, 0, UNSIGNED_BYTES])
}

/// Images without labels, a part at a time.
pub(super) struct Images {
    file: Idx<3>,
    left: usize,
}

impl Images {
    pub(super) fn new(path: &Path, reader: Box<dyn BufRead>) -> Result<Self> {
        let file = Idx::new(path, reader, IMAGES)?;
        let [left, height, width] = file.sizes;
        limits::check("features", height.saturating_mul(width), MAX_FEATURES)?;
        Ok(Self { file, left })
    }

    pub(super) fn next_part(&mut self, size: usize) -> Result<Dataset> {
        let [_, height, width] = self.file.sizes;
        let count = size.div_ceil((height * width).max(1)).min(self.left);
        self.left -= count;
        let pixels = self.file.values(count * height * width)?;
        images_of(&self.file.path, [height, width], pixels, vec![f64::NAN; count])
    }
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
) -> Result<([usize; DIMENSIONS], Vec<u8>)> {
    let mut file = Idx::new(path, open(path)?, expected)?;
    let sizes = file.sizes;
    let values =
        file.values(sizes.iter().fold(1, |product, &size| product.saturating_mul(size)))?;
    if file.read_up_to(1)?.is_empty() {
        return Ok((sizes, values));
    }
    let found = format!("more bytes follow than its sizes {sizes:?} allow");
    Err(FileError::wrong_format(path, expected, found).into())
}

/// A file whose header has been read.
struct Idx<const DIMENSIONS: usize> {
    path: PathBuf,
    reader: Box<dyn BufRead>,
    sizes: [usize; DIMENSIONS],
    values_read: usize,
}

impl<const DIMENSIONS: usize> Idx<DIMENSIONS> {
    fn new(path: &Path, reader: Box<dyn BufRead>, expected: &'static str) -> Result<Self> {
        let mut file =
            Self { path: path.to_owned(), reader, sizes: [0; DIMENSIONS], values_read: 0 };
        let wrong = |found: String| Err(FileError::wrong_format(path, expected, found));
        let header = file.read_up_to(4 + 4 * DIMENSIONS)?;
        Ok(match header.as_chunks::<4>().0 {
            [[0, 0, UNSIGNED_BYTES, count], ..] if usize::from(*count) != DIMENSIONS => {
                wrong(format!("it has {count} dimensions, not {DIMENSIONS}"))
            }
            [[0, 0, UNSIGNED_BYTES, _], sizes @ ..] if sizes.len() == DIMENSIONS => Ok(Self {
                sizes: std::array::from_fn(|at| u32::from_be_bytes(sizes[at]) as usize),
                ..file
            }),
            [] | [[0, 0, UNSIGNED_BYTES, _], ..] => {
                Err(file.truncated(format!("its header ends after {} bytes", header.len())))
            }
            [[0, 0, code @ 0x09..=0x0e, _], ..] => {
                wrong(format!("its values have type {code:#04x}, not unsigned bytes"))
            }
            _ => wrong(describe_start(&header)),
        }?)
    }

    fn read_up_to(&mut self, count: usize) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        crate::file::read_promised(&self.path, &mut self.reader, [count, MAX_LANES], &mut bytes)?;
        Ok(bytes)
    }

    fn values(&mut self, count: usize) -> Result<Vec<u8>> {
        let values = self.read_up_to(count)?;
        self.values_read += values.len();
        if values.len() == count {
            return Ok(values);
        }
        let Self { sizes, values_read, .. } = *self;
        let detail =
            format!("its header gives the sizes {sizes:?}, but {values_read} bytes follow");
        Err(self.truncated(detail).into())
    }

    fn truncated(&self, detail: String) -> FileError {
        FileError::Truncated { path: self.path.clone(), detail }
    }
}

fn describe_start(header: &[u8]) -> String {
    match header.trim_ascii_start() {
        [b'<', ..] => format!("it starts with \"{}\", like an HTML page", header.escape_ascii()),
        [0x1f, 0x8b, ..] => "it is gzipped twice".to_owned(),
        _ => format!("it starts with \"{}\"", header.escape_ascii()),
    }
}
