//! A sheet as CSV, made a row at a time. Its lines have the numbers of the sheet's rows.

use std::io::{self, Cursor, Read};
use std::iter::{Peekable, repeat_n};
use std::vec;

use super::sheet::{Row, Sheet};

pub(super) const DELIMITER: u8 = b',';
/// With this one, a line break within a cell does not count as a line.
pub(super) const LINE_END: u8 = b'\r';
/// One with nothing at all would not count either.
pub(super) const BLANK_LINE: &[u8] = b",\r";

pub(super) struct Text {
    rows: Peekable<vec::IntoIter<Row>>,
    first_column: usize,
    last_column: usize,
    /// That of the latest line.
    number: usize,
    line: Cursor<Vec<u8>>,
}

impl Text {
    pub(super) fn new(Sheet { rows, first_column }: Sheet, skipped: usize) -> Self {
        let ends = rows.iter().filter_map(|row| row.cells.last());
        let last_column = ends.map(|cell| cell.column).max().unwrap_or(first_column);
        let rows = rows.into_iter().peekable();
        Self { rows, first_column, last_column, number: skipped, line: Cursor::default() }
    }

    fn write_line(&mut self) {
        self.number += 1;
        self.line.set_position(0);
        let line = self.line.get_mut();
        line.clear();
        let Some(row) = self.rows.next_if(|row| row.number <= self.number) else {
            return line.extend(BLANK_LINE);
        };
        let mut column = self.first_column;
        for cell in &row.cells {
            line.extend(repeat_n(DELIMITER, cell.column - column));
            column = cell.column;
            line.push(b'"');
            for byte in row.text(cell).bytes() {
                match byte {
                    b'"' => line.extend(b"\"\""),
                    // Neither may pass for the end of a line or of the text.
                    LINE_END | 0 => line.push(b' '),
                    _ => line.push(byte),
                }
            }
            line.push(b'"');
        }
        line.extend(repeat_n(DELIMITER, self.last_column - column));
        line.push(LINE_END);
    }
}

impl Read for Text {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let is_spent = self.line.position() == self.line.get_ref().len() as u64;
        if is_spent && self.rows.peek().is_some() {
            self.write_line();
        }
        self.line.read(buffer)
    }
}
