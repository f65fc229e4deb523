//! How a table is written, judged from its first rows: its delimiter and its decimal mark.

use compact_str::CompactString;
use itertools::Itertools;

use super::Sample;
use super::records::{Next, Records};
use crate::data::table::{Content, Spelling, has_thousands};
use crate::data::{Decimal, Delimiter, TableSettings};
use crate::limits::MAX_COLUMNS;

/// In order of preference. A comma in a table of tabs or semicolons is likelier than the reverse.
const DELIMITERS: [u8; 4] = *b"\t;,|";
const GLANCE_LINES: usize = 100;

/// Most cells are short enough to need no memory of their own.
pub(super) type Row = Vec<CompactString>;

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
        Self::at_a_glance(sample, settings).unwrap_or_else(|| Self::of_all(sample, settings))
    }

    /// Most files leave no doubt in their first lines: commas alone, even rows, and a name above numbers.
    fn at_a_glance(sample: &Sample, settings: &TableSettings) -> Option<Self> {
        let has_other_mark = memchr::memchr3(b'\t', b';', b'|', &sample.bytes).is_some();
        if has_other_mark || settings.decimal.is_some() || settings.delimiter.is_some() {
            return None;
        }
        let end = memchr::memchr_iter(sample.line_end, &sample.bytes).nth(GLANCE_LINES)?;
        let start = Sample { bytes: sample.bytes[..end].to_vec(), ..*sample };
        let own = Self::with(b',', &start, settings);
        let (first, rest) =
            own.rows.split_first().filter(|(_, rest)| rest.len() == GLANCE_LINES)?;
        let has_numbers = |column: usize| rest.iter().all(|row| own.number(&row[column]).is_some());
        let is_clear = own.width > 1
            && own.rows.iter().all(|row| row.len() == own.width)
            && first.iter().all(|name| own.is_word(name) && !name.starts_with('#'))
            && (0..own.width).any(has_numbers);
        is_clear.then_some(own)
    }

    fn of_all(sample: &Sample, settings: &TableSettings) -> Self {
        let with = |delimiter| Self::with(delimiter, sample, settings);
        if let Some(Delimiter(delimiter)) = settings.delimiter {
            return with(delimiter);
        }
        let present = DELIMITERS.into_iter().filter(|delimiter| sample.bytes.contains(delimiter));
        let marked = present.map(with).filter(|dialect| dialect.width > 1);
        // Spaces also pad cells and part words, so they count only between numbers.
        let spaced = || Some(with(b' ')).filter(|dialect| dialect.merit().1 > 0);
        let best = marked.rev().exactly_one().map_or_else(|all| all.max_by_key(Self::merit), Some);
        best.or_else(spaced).unwrap_or_else(|| with(b','))
    }

    fn with(delimiter: u8, sample: &Sample, settings: &TableSettings) -> Self {
        let (mut records, mut rows) =
            (Records::new(&sample.bytes[..], delimiter, sample.line_end), Vec::new());
        while let Ok(Next::Record) = records.advance() {
            let mut row = Row::with_capacity(rows.last().map_or(0, Row::len));
            row.extend(records.cells().take(MAX_COLUMNS + 1).map(|cell| CompactString::new(cell)));
            rows.push(row);
        }
        let widths = rows.iter().map(Vec::len).sorted_unstable().dedup_with_count();
        let (_, width) = widths.max().unwrap_or((0, 0));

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
        let doubtful = cells()
            .take_while(|_| is_open)
            .find(|cell| has_thousands(cell, '.'))
            .map(ToString::to_string);
        let spelling = Spelling::new(&settings.missing, decimal);
        Self { delimiter, spelling, doubtful, rows, width }
    }

    pub(super) fn is_word(&self, cell: &str) -> bool {
        matches!(self.spelling.read(cell, false), Content::Word(_))
    }

    pub(super) fn number(&self, cell: &str) -> Option<f64> {
        let Content::Number(value) = self.spelling.read(cell, false) else { return None };
        Some(value)
    }

    /// In hundredths: the rows that have the usual width, and then the cells that are numbers.
    fn merit(&self) -> (usize, usize) {
        let usual = || self.rows.iter().filter(|row| row.len() == self.width);
        let is_number = |cell: &&CompactString| !cell.ends_with(',') && self.number(cell).is_some();
        let numbers = usual().flatten().filter(is_number).count();
        let [rows, cells] =
            [self.rows.len(), usual().count() * self.width].map(|count| count.max(1));
        (100 * usual().count() / rows, (100 * numbers).div_ceil(cells))
    }
}

#[test]
fn a_glance_is_enough_only_for_a_plain_start() {
    let glance = |header: &str, row: &str, last: &str| {
        let bytes = [header, &row.repeat(2 * GLANCE_LINES), last].concat().into_bytes();
        let (sample, settings) = (Sample { bytes, line_end: b'\n' }, TableSettings::default());
        Dialect::at_a_glance(&sample, &settings).map(|own| own.width)
    };
    assert_eq!(glance("age,ward\r\n", "3.5,north\r\n", ""), Some(2));
    for (header, row, last) in [
        ("age,ward\n", "3,north\n", "3,5;north\n"),
        ("name,ward\n", "ash,north\n", ""),
        ("age,2020\n", "3,4\n", ""),
        ("#age,ward\n", "3,north\n", ""),
        ("age,ward\n", "1,3,north\n", ""),
        ("Title,\nage,ward\n", "3,north\n", ""),
    ] {
        assert_eq!(glance(header, row, last), None, "{header}");
    }
}
