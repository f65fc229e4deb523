//! Names in a message.

use std::fmt::Display;

use itertools::Itertools;

use crate::file::shortened;

pub(super) const SHOWN_PLACES: usize = 4;

/// The first few, and how many more there are.
pub(super) fn listed(items: impl IntoIterator<Item = impl Display>) -> String {
    const SHOWN: usize = 12;
    let mut items = items.into_iter();
    let shown = items.by_ref().take(SHOWN).map(|item| shortened(&item.to_string())).join(", ");
    match items.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// The first few of longer items, and how many more there are.
pub(super) fn places(items: impl IntoIterator<Item = impl Display>) -> String {
    let mut items = items.into_iter();
    let shown = items.by_ref().take(SHOWN_PLACES).join("; ");
    match items.count() {
        0 => shown,
        more => format!("{shown}; and {more} more"),
    }
}
