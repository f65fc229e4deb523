//! The LIBSVM format: on each line a label, and then `index:value` for each non-zero feature.

use std::path::Path;

use super::dataset::{Store, Values};
use super::{Dataset, Kind, SparseRows};
use crate::Result;
use crate::file::{FileError, Place, for_each_line};
use crate::limits::MAX_FEATURES;

pub(super) fn read(path: &Path, zero_based: bool) -> Result<Dataset> {
    let mut sparse = SparseRows::with_capacity(0);
    let (mut targets, mut lines, mut entries) = (Vec::new(), Vec::new(), Vec::new());
    let mut width = 0;
    for_each_line(path, |place, text| {
        if text.starts_with(['\0', '{']) {
            let found = "IDX files are read from their folder, and JSON by --problem quadratic";
            return Err(FileError::wrong_format(path, "a LIBSVM file", found));
        }
        let mut words = text.split_whitespace();
        let label = words.next().unwrap_or_default();
        targets.push(finite(label).ok_or_else(|| {
            place.refuse(label, "is not a number, so not the label of a LIBSVM row")
        })?);
        lines.push(place.line);

        entries.clear();
        for word in words.filter(|word| !word.starts_with("qid:")) {
            entries.push(entry(place, word, zero_based)?);
        }
        entries.sort_unstable_by_key(|&(column, _)| column);
        if let Some([(column, _), _]) =
            entries.array_windows().find(|[first, second]| first.0 == second.0)
        {
            return Err(place
                .refuse(&(column + usize::from(!zero_based)).to_string(), "is a duplicate index"));
        }
        for &(column, value) in &entries {
            width = width.max(column + 1);
            if value != 0.0 {
                sparse.push(column, value);
            }
        }
        sparse.end_row();
        Ok(())
    })?;
    if targets.is_empty() {
        return Err(FileError::wrong_format(path, "a LIBSVM file", "it has no rows").into());
    }
    let (name, values) = (path.display().to_string(), Values::Sparse(sparse));
    Dataset::new(Store { name, kind: Kind::Sparse, width, values, targets, lines: Some(lines) })
}

/// The column, from 0, and the value.
fn entry(place: Place<'_>, word: &str, zero_based: bool) -> Result<(usize, f64), FileError> {
    let parsed =
        word.split_once(':').and_then(|(index, value)| Some((index.parse::<u128>().ok()?, value)));
    let (index, value) =
        parsed.ok_or_else(|| place.refuse(word, "is not a LIBSVM index:value pair"))?;
    let value =
        finite(value).ok_or_else(|| place.refuse(word, "does not end in a finite number"))?;
    match index.checked_sub(u128::from(!zero_based)) {
        None => Err(place.refuse(
            word,
            "has index 0, but indices start at 1; pass --zero-based if they start at 0",
        )),
        Some(column) if column < MAX_FEATURES as u128 => Ok((column as usize, value)),
        Some(_) => {
            Err(place
                .refuse(word, format!("has an index past the limit of {MAX_FEATURES} features")))
        }
    }
}

fn finite(text: &str) -> Option<f64> {
    text.parse().ok().filter(|value: &f64| value.is_finite())
}
