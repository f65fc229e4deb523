//! Columns that are constant but for rounding, which scaling would blow up into features.

use super::{Cell, Changes, Table};
use crate::Result;

/// One cell may lie far more than a deviation from the mean, but not this share of it.
const REACH: f64 = 1e-9;

impl Table {
    /// A copy in which each named column has its constant wherever it has nearly that, if it has any.
    pub(in crate::data) fn levelled(&self, constants: &[(String, f64)]) -> Result<Option<Self>> {
        let mut changes = Changes::new();
        for &(ref name, constant) in constants {
            let Some(column) = self.position(name) else { continue };
            let is_near = |value: f64| (value - constant).abs() <= REACH * constant.abs();
            let near =
                self.column(column).enumerate().filter(|own| own.1.number().is_some_and(is_near));
            changes.extend(near.map(|(row, _)| (row, column, Cell::of_number(constant))));
        }
        (!changes.is_empty()).then(|| self.with_changes(changes)).transpose()
    }
}
