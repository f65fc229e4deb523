//! How a table is written, judged from its first rows: its delimiter and its decimal mark.

use itertools::Itertools;

use super::Sample;
use super::records::{Next, Records};
use crate::data::table::{Content, Spelling, has_thousands};
use crate::data::{Decimal, Delimiter, TableSettings};
use crate::limits::MAX_COLUMNS;

/// In order of preference. A comma in a table of tabs or semicolons is likelier than the reverse.
const DELIMITERS: [u8; 4] = *b"\t;,|";

pub(super) type Row = Vec<String>;

pub(super) struct Dialect {
    pub(super) delimiter: u8,
    pub(super) spelling: Spelling,
    /// A number that cannot be read without knowing the decimal mark.
    pub(super) doubtful: Option<String>,
    /// The sample's rows, and the number of cells that most of them have.
    pub(super) rows: Vec<Row>,
    pub(super) width: usize,
}

impl Dialect {
    pub(super) fn of(sample: &Sample, settings: &TableSettings) -> Self {
        let with = |delimiter| Self::with(delimiter, sample, settings);
        if let Some(Delimiter(delimiter)) = settings.delimiter {
            return with(delimiter);
        }
        let present = DELIMITERS.into_iter().filter(|delimiter| sample.bytes.contains(delimiter));
        let marked = present.map(with).filter(|dialect| dialect.width > 1);
        // Spaces also pad cells and part words, so they count only between numbers.
        let spaced = || Some(with(b' ')).filter(|dialect| dialect.merit().1 > 0);
        marked
            .rev()
            .max_by(|a, b| a.merit().cmp(&b.merit()))
            .or_else(spaced)
            .unwrap_or_else(|| with(b','))
    }

    fn with(delimiter: u8, sample: &Sample, settings: &TableSettings) -> Self {
        let (mut records, mut rows) =
            (Records::new(&sample.bytes[..], delimiter, sample.line_end), Vec::new());
        while let Ok(Next::Record) = records.advance() {
            let mut row = Row::with_capacity(rows.last().map_or(0, Row::len));
            row.extend(records.cells().take(MAX_COLUMNS + 1).map(String::from));
            rows.push(row);
        }
        let widths = rows.iter().map(Vec::len).counts();
        let (_, width) =
            widths.into_iter().map(|(width, rows)| (rows, width)).max().unwrap_or((0, 0));

        let cells = || rows.iter().flatten();
        let shows = |mark: Decimal| cells().any(|cell| mark.is_shown_by(cell));
        let decimal = match settings.decimal {
            Some(Decimal::Point) => settings.decimal,
            None if delimiter == b',' => None,
            _ if shows(Decimal::Point) => None,
            // Between commas, "1,2" may as well be a list, and 1.234 is no thousand.
            given if delimiter == b',' => given.filter(|_| cells().any(|cell| cell.contains(','))),
            given => given.or(shows(Decimal::Comma).then_some(Decimal::Comma)),
        };
        // Semicolons are for places where 1.234 is a thousand and more.
        let is_open = delimiter == b';' && decimal.is_none() && !shows(Decimal::Point);
        let doubtful = cells().find(|cell| is_open && has_thousands(cell, '.')).cloned();
        let spelling = Spelling::new(&settings.missing, decimal);
        Self { delimiter, spelling, doubtful, rows, width }
    }

    /// In hundredths: the rows that have the usual width, and then the cells that are numbers.
    fn merit(&self) -> (usize, usize) {
        let usual = || self.rows.iter().filter(|row| row.len() == self.width);
        let is_number = |cell: &&String| {
            !cell.ends_with(',') && matches!(self.spelling.read(cell, false), Content::Number(_))
        };
        let numbers = usual().flatten().filter(is_number).count();
        let [rows, cells] =
            [self.rows.len(), usual().count() * self.width].map(|count| count.max(1));
        (100 * usual().count() / rows, (100 * numbers).div_ceil(cells))
    }
}
