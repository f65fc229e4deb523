//! Folders of PNG and JPEG files. Each subfolder that holds some, at any depth, is a class.

use std::path::{Path, PathBuf};

use image::ImageFormat;
use walkdir::{DirEntry, WalkDir};

use super::{Images, Shape, picture};
use crate::{Error, Result};

/// A class is named by its folder's path. Images that lie in `folder` itself have none, and are skipped.
pub(crate) fn read(folder: &Path, shape: Shape) -> Result<Images> {
    let class = |file: &Path| {
        let parts = file.parent()?.strip_prefix(folder).ok()?.iter();
        Some(parts.map(|part| part.to_string_lossy()).collect::<Vec<_>>().join("/"))
    };
    let labelled = list(folder)?.into_iter().filter_map(|file| Some((class(&file)?, file)));
    let (labels, files): (Vec<_>, Vec<_>) = labelled.filter(|(name, _)| !name.is_empty()).unzip();
    if files.is_empty() {
        return Err(Error::NoClasses { folder: folder.to_owned() });
    }
    Ok(Images::new(shape, picture::collect(&files, shape, |file| picture::open(file))?, labels))
}

/// The images at any depth, in order of their paths.
pub(crate) fn list(folder: &Path) -> Result<Vec<PathBuf>> {
    let is_visible = |entry: &DirEntry| {
        let name = entry.file_name();
        entry.depth() == 0 || !(name.as_encoded_bytes().starts_with(b".") || name == "__MACOSX")
    };
    let mut files = Vec::new();
    let walk = WalkDir::new(folder).follow_links(true).sort_by_file_name();
    for entry in walk.into_iter().filter_entry(is_visible) {
        let entry = entry.map_err(|cause| Error::unreadable(folder, cause))?;
        let format = ImageFormat::from_path(entry.path());
        if entry.file_type().is_file() && format.is_ok_and(|format| format.reading_enabled()) {
            files.push(entry.into_path());
        }
    }
    Ok(files)
}
