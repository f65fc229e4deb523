//! The crate's error type.

use std::path::{Path, PathBuf};

/// The result of a call into this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Images or settings that do not make tasks, or weights that do not fit their network.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the messages document the variants")]
pub enum Error {
    #[error(transparent)]
    Core(#[from] bilevel::Error),
    #[error("cannot read {}: {cause}", path.display())]
    Unreadable { path: PathBuf, cause: Box<dyn std::error::Error + Send + Sync> },
    #[error("{} holds no PNG or JPEG images", folder.display())]
    NoImages { folder: PathBuf },
    #[error("{} and all images beside it are neither PNG nor JPEG; convert them", path.display())]
    OtherFormat { path: PathBuf },
    #[error("{} has no subfolders of PNG or JPEG images, one for each class", folder.display())]
    NoClasses { folder: PathBuf },
    #[error("{} has {bytes} bytes, which are not whole CIFAR-10 records of 3,073", path.display())]
    BatchLength { path: PathBuf, bytes: usize },
    #[error("{}, record {record}: {label} is not a label of CIFAR-10", path.display())]
    BatchLabel { path: PathBuf, record: usize, label: u8 },
    #[error("{ways} ways need as many classes, but the {role} images have {classes}")]
    TooFewClasses { role: &'static str, ways: usize, classes: usize },
    #[error("{shots}-shot tasks need {needed} training and {needed} test images of a class, but the {role} images have {images} of {class:?}", needed = shots.saturating_mul(2))]
    TooFewImages { role: &'static str, class: String, images: usize, shots: usize },
    #[error("{} has examples of only one class, {class:?}", folder.display())]
    OneClass { folder: PathBuf, class: String },
    #[error("the network has {expected} weights, but {found} were given")]
    WeightCount { found: usize, expected: usize },
    #[error("the features of {} are not finite", path.display())]
    NotFinite { path: PathBuf },
}

impl Error {
    pub(crate) fn unreadable(
        path: &Path,
        cause: impl std::error::Error + Send + Sync + 'static,
    ) -> Self {
        Self::Unreadable { path: path.to_owned(), cause: cause.into() }
    }
}

impl From<bilevel::SettingError> for Error {
    fn from(error: bilevel::SettingError) -> Self {
        Self::Core(error.into())
    }
}
