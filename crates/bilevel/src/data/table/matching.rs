//! Matching a file's header to the names of training, where only case or spacing differs.

use std::collections::HashSet;

use itertools::Itertools;

use super::{Table, folded};

impl Table {
    /// The columns to rename, each with the wanted name that it alone resembles. A wanted name that
    /// resembles another must be matched exactly.
    pub(in crate::data) fn respellings<'a>(
        &self,
        wanted: impl IntoIterator<Item = &'a str>,
    ) -> Vec<(usize, String)> {
        let (wanted, positions) = (HashSet::<&str>::from_iter(wanted), self.positions());
        if !self.has_header || wanted.iter().all(|name| positions.contains_key(name)) {
            return Vec::new();
        }
        let columns = self.fields.iter().map(|field| folded(&field.name)).zip(0..).into_group_map();
        let names = wanted.into_iter().into_group_map_by(|name| folded(name));
        let matched =
            |(key, names): (String, Vec<&str>)| match (&names[..], &columns.get(&key)?[..]) {
                (&[name], &[column]) if !positions.contains_key(name) => {
                    Some((column, name.to_owned()))
                }
                _ => None,
            };
        names.into_iter().filter_map(matched).collect()
    }

    pub(in crate::data) fn rename(&mut self, names: Vec<(usize, String)>) {
        names.into_iter().for_each(|(column, name)| self.fields[column].name = name);
    }
}
