//! Reading settings from a table, which a file, flags or keywords have given.

use std::any::Any;
use std::path::{Path, PathBuf};

use bilevel::Topology;
use toml::{Table, Value};

use super::{Form, Setting, Settings, declaration_of};
use crate::download::DataSet;
use crate::error::Result;
use crate::toml_file::{MAX_CONFIG_BYTES, bad_config, convert, read_table};

/// The names that `data` takes in place of a path.
const BUILT_IN_DATA: [&str; 2] = ["digits", "synthetic"];
/// How the name of a program's arrays ends, which settings have in place of a path.
pub(crate) const IN_MEMORY: &str = " in memory>";

impl Settings {
    /// Reads a file. Paths in it are relative to its folder.
    pub(crate) fn read(path: &Path) -> Result<Self> {
        let table = read_table(path, MAX_CONFIG_BYTES)?;
        if table.get("solver").is_some_and(Value::is_array) {
            return Err(bad_config(path, "it lists solvers, so it is for bilevel compare"));
        }
        Self::from_table(table, path)
    }

    /// The settings in `table`, which was read from the file at `path`.
    pub fn from_table(mut table: Table, path: &Path) -> Result<Self> {
        for (key, value) in &mut table {
            declaration_of(key).into_iter().for_each(|setting| setting.normalize(value));
        }
        let folder = path.parent().unwrap_or(Path::new(""));
        let mut settings: Self = convert(table, path)?;
        settings.paths(folder).for_each(|path| *path = folder.join(&path));
        Ok(settings)
    }

    /// The name of a data set to download is a path only if `folder` has something of that name.
    pub(super) fn paths(&mut self, folder: &Path) -> impl Iterator<Item = &mut PathBuf> {
        let is_name = |data: &Path| {
            BUILT_IN_DATA.iter().any(|name| data.as_os_str() == *name)
                || DataSet::meant_by(data, folder).is_some()
        };
        self.values().into_iter().filter_map(move |(key, value)| {
            let path = as_path(value).filter(|path| key != "data" || !is_name(path));
            path.filter(|path| !path.to_string_lossy().ends_with(IN_MEMORY))
        })
    }
}

fn as_path(value: &mut dyn Any) -> Option<&mut PathBuf> {
    if value.is::<PathBuf>() {
        return value.downcast_mut();
    }
    if let Topology::File(path) = value.downcast_mut()? { Some(path) } else { None }
}

impl Setting {
    /// A file may leave out the brackets of a list of one, and the quotes of a number or a yes.
    fn normalize(&self, value: &mut Value) {
        let unquoted = |value: &mut Value| match value {
            Value::Boolean(is_so) if self.value == "yes|no" => {
                *value = if *is_so { "yes" } else { "no" }.into()
            }
            Value::Integer(_) | Value::Float(_) => {
                if let Ok(text @ Value::String(_)) = (self.parse)(&value.to_string()) {
                    *value = text;
                }
            }
            _ => {}
        };
        match (self.form, &mut *value) {
            (_, Value::Array(items)) => items.iter_mut().for_each(unquoted),
            (Form::Assignments, Value::Table(table)) => {
                let entries = std::mem::take(table).into_iter();
                table.extend(entries.map(|(key, value)| (key.replace('-', "_"), value)));
            }
            (Form::Repeated | Form::Commas | Form::Words, single) => {
                unquoted(single);
                *value = vec![value.clone()].into();
            }
            (_, single) => unquoted(single),
        }
    }
}
