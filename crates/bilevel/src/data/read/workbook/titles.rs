//! Where on its sheet a table starts.

use super::sheet::{Row, Sheet};
use crate::data::Header;
use crate::data::table::finite;

/// With more rows above it, a wide one may be a note below the table.
const FIRST_ROWS: usize = 10;

/// Leaves out the titles above the table, and the blank columns to its left.
pub(super) fn trim(sheet: &mut Sheet, header: Option<Header>) {
    sheet.rows.drain(..count(&sheet.rows, header));
    sheet.first_column = sheet.rows.iter().map(|row| row.cells[0].column).min().unwrap_or(0);
}

/// A row is a title only if it cannot well be a header or data. The rules of CSV judge the others.
fn count(rows: &[Row], header: Option<Header>) -> usize {
    let rows = &rows[..rows.len().min(FIRST_ROWS)];
    let widest = rows.iter().map(|row| row.cells.len()).max().unwrap_or(0);
    let Some(top) = rows.iter().position(|row| 2 * row.cells.len() > widest) else { return 0 };
    let is_text = |row: &Row| row.cells.iter().all(|cell| finite(row.text(cell)).is_none());
    let is_lone_text = |row: &Row| row.cells.len() == 1 && is_text(row);
    if header != Some(Header::No) && is_text(&rows[top]) {
        // Several cells, as in "Exported on | 3 May", must be set apart by a blank row.
        let gap = (1..=top).rfind(|&at| rows[at].number > rows[at - 1].number + 1).unwrap_or(0);
        return gap + rows[gap..top].iter().take_while(|row| is_lone_text(row)).count();
    }
    let left = rows[top..].iter().map(|row| row.cells[0].column).min().unwrap_or(0);
    rows[..top].iter().take_while(|row| is_lone_text(row) && row.cells[0].column < left).count()
}
