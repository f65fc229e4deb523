//! NumPy's `.npz`: a zip archive of arrays, of which one or two make a table.

use std::collections::BTreeMap;
use std::io::{Cursor, Read};
use std::path::Path;

use zip::ZipArchive;

use super::npy::{Array, side_by_side};
use super::{Opened, not_a_table, scipy};
use crate::data::TableSettings;
use crate::data::listed::listed;
use crate::file::FileError;
use crate::limits::{self, MAX_CELLS};
use crate::{Result, SettingError, memory};

const FEATURE_NAMES: [&str; 4] = ["X", "x", "data", "features"];
const LABEL_NAMES: [&str; 5] = ["y", "Y", "target", "labels", "label"];

pub(super) fn open(
    path: &Path,
    file: impl Read,
    settings: &TableSettings,
    unlabelled_width: Option<usize>,
) -> Result<Opened> {
    let mut arrays = unpack(path, file)?;
    if ["format", "shape", "data"].iter().all(|name| arrays.contains_key(*name)) {
        return scipy::open(path, arrays, settings, unlabelled_width);
    }
    let named = |names: &[&str]| names.iter().find_map(|name| arrays.get_key_value(*name));
    let is_vector = |array: &Array| matches!(array.shape[..], [_] | [_, 1]);
    let all: Vec<_> = arrays.iter().collect();
    let chosen = match (named(&FEATURE_NAMES).zip(named(&LABEL_NAMES)), &all[..]) {
        (Some((features, labels)), _) => vec![features, labels],
        (None, &[one, other]) if is_vector(one.1) && !is_vector(other.1) => vec![other, one],
        _ => all.clone(),
    };
    let is_table = match chosen[..] {
        [(_, only)] => only.is_table(),
        [(_, features), (_, labels)] => {
            features.is_table() && is_vector(labels) && features.shape[0] == labels.shape[0]
        }
        _ => false,
    };
    if !is_table {
        let held = listed(all.iter().map(|(name, array)| format!("{name}: {}", array.describe())));
        let found =
            format!("it should hold one matrix, or X and y of equal rows, but holds [{held}]");
        return Err(not_a_table(path, found).into());
    }
    let names: Vec<String> = chosen.into_iter().map(|(name, _)| name.clone()).collect();
    let named = names.iter().filter_map(|name| arrays.remove_entry(name));
    let (table, rows) = side_by_side(path, named.collect(), settings)?;
    match (&names[..], &settings.label) {
        ([_, labels], Some(label)) if table.find(label) != Some(table.fields.len() - 1) => {
            let context =
                format!("as the label of {}, whose labels are its array {labels}", path.display());
            Err(SettingError::conflict(format!("column {label}"), context).into())
        }
        _ => Ok((table, rows)),
    }
}

fn unpack(path: &Path, mut file: impl Read) -> Result<BTreeMap<String, Array>> {
    let unreadable = |cause| FileError::from_io(path, cause);
    let damaged = |cause| FileError::wrong_format(path, "a whole zip archive", cause);
    let mut bytes = Vec::new();
    // A vector that grows may take twice its length.
    let most = memory::room() / 2;
    if file.by_ref().take(most as u64).read_to_end(&mut bytes).map_err(unreadable)? == most {
        limits::check_memory(2 * most, || format!("the archive {}", path.display()))?;
    }
    let mut archive = ZipArchive::new(Cursor::new(bytes)).map_err(damaged)?;
    let (mut arrays, mut total) = (BTreeMap::new(), 0_usize);
    for index in 0..archive.len() {
        let member = archive.by_index(index).map_err(damaged)?;
        let Some(name) = member.name().strip_suffix(".npy").map(str::to_owned) else {
            let name = member.name();
            let found =
                format!("it is a zip archive of {name:?}; unpack it, or save a workbook as CSV");
            return Err(not_a_table(path, found).into());
        };
        let (size, mut bytes) = (member.size(), Vec::new());
        total = total.saturating_add(size as usize);
        limits::check("bytes of arrays", total, MAX_CELLS * size_of::<f64>())?;
        // One byte more lets the reader reach the end, where it checks the checksum.
        crate::file::read_promised(path, member, [size as usize + 1, 0], &mut bytes)?;
        arrays.insert(name, Array::open(path, Box::new(Cursor::new(bytes)))?);
    }
    Ok(arrays)
}
