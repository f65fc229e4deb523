//! The column that says which rows belong together, as those of one person do.

use super::{Cell, Purpose, Table};
use crate::data::DataError;
use crate::fingerprint::fingerprint;

/// What a group's name is kept as. There may be far more of them than a column can have categories.
pub(super) fn code(name: &str) -> f64 {
    (fingerprint(&name) >> 11) as f64
}

impl Table {
    /// A number for each row, which is the same for one group in every table.
    pub(in crate::data) fn groups(&self) -> Option<Vec<u64>> {
        let key = |cell: Cell| cell.number().map_or(0, |code| (code + 0.0).to_bits());
        Some(self.column(self.column_for(Purpose::Group)?).map(key).collect())
    }

    /// Refuses the first of these rows that names no group in the column of this name.
    pub(in crate::data) fn check_groups(
        &self,
        name: &str,
        mut rows: impl Iterator<Item = usize>,
    ) -> Result<(), DataError> {
        let column = self.column_for(Purpose::Group).ok_or_else(|| self.lacks(name))?;
        let reason = "names no group, but with ‹group› every row must";
        let lacking = rows.find(|&row| self.row(row)[column] == Cell::MISSING);
        lacking.map_or(Ok(()), |row| Err(self.refuse(row, column, reason)))
    }
}
