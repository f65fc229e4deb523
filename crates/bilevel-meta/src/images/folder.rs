//! Folders of PNG and JPEG files. Each subfolder that holds some, at any depth, is a class.

use std::collections::BTreeSet;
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
    let (mut files, mut others) = (Vec::new(), Vec::new());
    let walk = WalkDir::new(folder).follow_links(true).sort_by_file_name();
    for entry in walk.into_iter().filter_entry(is_visible) {
        let entry = entry.map_err(|cause| Error::unreadable(folder, cause))?;
        let is_heic =
            entry.path().extension().is_some_and(|ending| ending.eq_ignore_ascii_case("heic"));
        match ImageFormat::from_path(entry.path()) {
            _ if !entry.file_type().is_file() => {}
            Ok(ImageFormat::Png | ImageFormat::Jpeg) => files.push(entry.into_path()),
            format if entry.depth() > 1 && (format.is_ok() || is_heic) => {
                others.push(entry.into_path())
            }
            _ => {}
        }
    }
    // An image of another format is a stray, unless a whole class would be lost with it.
    let classes: BTreeSet<_> = files.iter().map(|file| file.parent()).collect();
    match others.into_iter().find(|other| !classes.contains(&other.parent())) {
        Some(path) => Err(Error::OtherFormat { path }),
        None => Ok(files),
    }
}
