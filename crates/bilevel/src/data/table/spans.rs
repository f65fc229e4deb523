//! The column of times or of exposures, which says how long each row was observed.

use super::{Purpose, Table};
use crate::data::DataError;

impl Table {
    /// NaN stands for a cell that is no number.
    pub(in crate::data) fn spans(&self) -> Option<Vec<f64>> {
        Some(
            self.column(self.column_for(Purpose::Span)?)
                .map(|cell| cell.number().unwrap_or(f64::NAN))
                .collect(),
        )
    }

    /// Refuses the first of these rows that has no sound time or exposure in the column of this name.
    pub(in crate::data) fn check_spans(
        &self,
        name: &str,
        is_time: bool,
        mut rows: impl Iterator<Item = usize>,
    ) -> Result<(), DataError> {
        let column = self.column_for(Purpose::Span).ok_or_else(|| self.lacks(name))?;
        let is_sound = |span: f64| span > 0.0 || (is_time && span == 0.0);
        let reason = match is_time {
            true => {
                "is no time: every row needs a number from 0 up, such as its days until the event or the censoring"
            }
            false => "is no exposure: every row needs a number above 0",
        };
        let unsound = rows.find(|&row| !self.row(row)[column].number().is_some_and(is_sound));
        unsound.map_or(Ok(()), |row| Err(self.refuse(row, column, reason)))
    }
}
