//! Excel's `.xlsx`. A sheet is read as the CSV that it would be saved as, so the same rules hold for both.

mod archive;
mod sheet;
mod text;
mod titles;

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::Path;

pub(super) use self::archive::is_shown_by;
use self::sheet::Sheet;
use self::text::{BLANK_LINE, DELIMITER, LINE_END, Text};
use super::{Opened, Rows, SAMPLE_BYTES, SAMPLE_LINES, Sample, delimited, untrusted};
use crate::Result;
use crate::data::table::Purpose;
use crate::data::{DataError, Delimiter, Origin, Table, TableSettings};
use crate::file::FileError;
use crate::limits::MAX_LINE_BYTES;

struct SheetRows {
    rows: Box<dyn Rows>,
    /// At most.
    left: usize,
    /// The line and text of each column's first formula that has no value.
    uncomputed: BTreeMap<usize, (usize, String)>,
}

pub(super) fn open(path: &Path, bytes: Vec<u8>, settings: &TableSettings) -> Result<Opened> {
    archive::check(path, &bytes)?;
    let mut sheet =
        untrusted::parse(path, archive::EXPECTED, || Sheet::read(path, bytes, settings))?;
    titles::trim(&mut sheet, settings.header);
    let (left, uncomputed) = (sheet.rows.len(), sheet.uncomputed());

    let mut text = BufReader::new(Text::new(sheet, settings.skip_lines));
    let start = first_lines(&mut text).map_err(|cause| FileError::from_io(path, cause))?;
    let sample = Sample { bytes: start.clone(), line_end: LINE_END };
    // Numbers have a point by now, whatever their mark was.
    let settings =
        TableSettings { delimiter: Some(Delimiter(DELIMITER)), decimal: None, ..settings.clone() };
    let (table, rows) =
        delimited::open(path, Box::new(Cursor::new(start).chain(text)), &sample, &settings)?;
    Ok((table, Box::new(SheetRows { rows, left, uncomputed })))
}

/// Enough to judge the header by, however many are blank.
fn first_lines(text: &mut impl BufRead) -> io::Result<Vec<u8>> {
    let (mut start, mut lines, mut bytes) = (Vec::new(), 0, 0);
    while (lines < SAMPLE_LINES || bytes < SAMPLE_BYTES as usize) && bytes < MAX_LINE_BYTES {
        match text.read_until(LINE_END, &mut start)? {
            0 => break,
            length if length == BLANK_LINE.len() => {}
            length => (lines, bytes) = (lines + 1, bytes + length),
        }
    }
    Ok(start)
}

impl Rows for SheetRows {
    fn left(&self) -> Option<usize> {
        Some(self.left)
    }

    fn push_next(&mut self, table: &mut Table) -> Result<bool> {
        // They would pass for missing values. Which columns are of use is known only now.
        while let Some((column, (line, value))) = self.uncomputed.pop_first() {
            let Some(field) = table.fields.get(column) else { continue };
            if field.purpose != Purpose::Ignored || field.spellings.is_some() {
                let origin = Box::new(Origin { line: Some(line), ..table.origin(0) });
                let reason = "is a formula that was never computed; open the workbook and save it"
                    .to_owned();
                return Err(DataError::BadCell {
                    origin,
                    column: field.name.clone(),
                    value,
                    reason,
                }
                .into());
            }
        }
        self.left = self.left.saturating_sub(1);
        self.rows.push_next(table)
    }
}
