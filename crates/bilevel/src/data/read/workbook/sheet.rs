//! The cells of one sheet, as text. Only those that are filled take memory.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io::Cursor;
use std::ops::Range;
use std::path::Path;

use calamine::{
    DataRef, ExcelDateTime, Reader, SheetType, SheetVisible, Xlsx, XlsxError, XlsxFormulaMetadata,
};

use super::archive::EXPECTED;
use crate::Result;
use crate::data::TableSettings;
use crate::data::listed::listed;
use crate::data::read::allowance::Allowance;
use crate::data::read::calendar::{self, NANOS_PER_DAY};
use crate::data::read::not_a_table;
use crate::data::table::{Content, Spelling};
use crate::file::{FileError, shortened};
use crate::limits::{self, MAX_CELLS, MAX_COLUMNS, MAX_LINE_BYTES};

#[derive(Default)]
pub(super) struct Sheet {
    pub(super) rows: Vec<Row>,
    /// The first that belongs to the table, from 0.
    pub(super) first_column: usize,
}

pub(super) struct Row {
    /// As the sheet shows it, from 1.
    pub(super) number: usize,
    /// From left to right. There is one at least.
    pub(super) cells: Vec<Cell>,
    text: String,
}

pub(super) struct Cell {
    pub(super) column: usize,
    /// It is a formula without a value, and that is its text.
    is_uncomputed: bool,
    text: Range<u32>,
}

impl Row {
    pub(super) fn text(&self, cell: &Cell) -> &str {
        if cell.is_uncomputed { "" } else { self.stored(cell) }
    }

    fn stored(&self, cell: &Cell) -> &str {
        &self.text[cell.text.start as usize..cell.text.end as usize]
    }
}

impl Sheet {
    pub(super) fn read(path: &Path, bytes: Vec<u8>, settings: &TableSettings) -> Result<Self> {
        let damaged = |cause: XlsxError| {
            FileError::wrong_format(
                path,
                EXPECTED,
                cause.to_string().replace(char::is_control, " "),
            )
        };
        let mut workbook = Xlsx::new(Cursor::new(bytes)).map_err(damaged)?;
        let (name, all) = choose(path, workbook.sheets_metadata(), settings.sheet.as_deref())?;
        let has_1904_epoch = workbook.has_1904_epoch();
        let mut cells = workbook.worksheet_cells_reader(&name).map_err(damaged)?;
        let spelling = settings.decimal.map(|mark| Spelling::new(&[], Some(mark)));
        let (mut sheet, mut allowance, mut count) = (Self::default(), Allowance::default(), 0);
        while let Some(cell) = cells.next_cell_with_formula_metadata().map_err(damaged)? {
            let (number, column) = (cell.pos.0 as usize + 1, cell.pos.1 as usize);
            let formula = cell.formula.filter(|_| cell.value == DataRef::Empty);
            let text = match &formula {
                Some(formula) => formula_text(formula).into(),
                None => value_text(&cell.value, spelling.as_ref(), has_1904_epoch),
            };
            if text.is_empty() || number <= settings.skip_lines {
                continue;
            }
            count += 1;
            limits::check("cells", count, MAX_CELLS)?;
            limits::check("columns", column + 1, MAX_COLUMNS)?;
            // A vector that grows may take twice its length.
            allowance.take(2 * (text.len() + size_of::<Cell>() + size_of::<Row>()), path)?;
            sheet.push(path, number, column, &text, formula.is_some())?;
        }
        if sheet.rows.is_empty() {
            let found = format!("its sheet {name:?} has no rows; ‹sheet› chooses among {all}");
            return Err(not_a_table(path, found).into());
        }
        Ok(sheet)
    }

    fn push(
        &mut self,
        path: &Path,
        number: usize,
        column: usize,
        text: &str,
        is_uncomputed: bool,
    ) -> Result<()> {
        let last = self.rows.last().and_then(|row| Some((row.number, row.cells.last()?.column)));
        if last >= Some((number, column)) {
            let found = format!("the cells of its row {number} are out of order");
            return Err(FileError::wrong_format(path, EXPECTED, found).into());
        }
        let new = || Row { number, cells: Vec::new(), text: String::new() };
        let mut row = self.rows.pop_if(|row| row.number == number).unwrap_or_else(new);
        let (start, end) = (row.text.len(), row.text.len() + text.len());
        limits::check("bytes in a row", end, MAX_LINE_BYTES)?;
        row.text.push_str(text);
        row.cells.push(Cell { column, is_uncomputed, text: start as u32..end as u32 });
        self.rows.push(row);
        Ok(())
    }

    /// The row and text of the first such formula in each of the table's columns.
    pub(super) fn uncomputed(&self) -> BTreeMap<usize, (usize, String)> {
        let mut first = BTreeMap::new();
        for row in &self.rows {
            for cell in row.cells.iter().filter(|cell| cell.is_uncomputed) {
                let found = || (row.number, shortened(row.stored(cell)));
                first.entry(cell.column - self.first_column).or_insert_with(found);
            }
        }
        first
    }
}

/// Its name, and a list of all. The first is the first that the workbook shows.
fn choose(
    path: &Path,
    sheets: &[calamine::Sheet],
    wanted: Option<&str>,
) -> Result<(String, String), FileError> {
    let sheets = || sheets.iter().filter(|sheet| sheet.typ == SheetType::WorkSheet);
    let all = listed(sheets().map(|sheet| format!("{:?}", sheet.name)));
    let folded = |name: &str| name.trim().to_lowercase();
    let chosen = match wanted {
        Some(wanted) => sheets()
            .find(|sheet| sheet.name == wanted)
            .or_else(|| sheets().find(|sheet| folded(&sheet.name) == folded(wanted))),
        None => sheets().min_by_key(|sheet| sheet.visible != SheetVisible::Visible),
    };
    match (chosen, wanted) {
        (Some(sheet), _) => Ok((sheet.name.clone(), all)),
        (None, Some(wanted)) if !all.is_empty() => Err(not_a_table(
            path,
            format!("it has no sheet {wanted:?}; ‹sheet› chooses among {all}"),
        )),
        (None, _) => Err(not_a_table(path, "it has no sheet of cells")),
    }
}

fn formula_text(formula: &XlsxFormulaMetadata) -> String {
    match formula {
        XlsxFormulaMetadata::Normal { formula } | XlsxFormulaMetadata::Shared { formula, .. } => {
            format!("={formula}")
        }
        _ => "=".to_owned(),
    }
}

/// A `spelling` is that of numbers which are stored as text.
fn value_text<'a>(
    value: &'a DataRef<'_>,
    spelling: Option<&Spelling>,
    has_1904_epoch: bool,
) -> Cow<'a, str> {
    let text = match value {
        DataRef::Empty => "",
        DataRef::Bool(true) => "TRUE",
        DataRef::Bool(false) => "FALSE",
        DataRef::SharedString(text) => text.trim(),
        DataRef::String(text) | DataRef::DurationIso(text) => text.trim(),
        DataRef::Int(number) => return number.to_string().into(),
        DataRef::Float(number) => return number.to_string().into(),
        DataRef::Error(error) => return error.to_string().into(),
        DataRef::DateTime(moment) => return moment_text(moment, has_1904_epoch).into(),
        DataRef::DateTimeIso(text) => {
            return text.trim_end_matches("T00:00:00").replace('T', " ").into();
        }
    };
    match spelling.filter(|_| text.contains([',', '.'])).map(|spelling| spelling.read(text, true)) {
        Some(Content::Number(number)) => number.to_string().into(),
        _ => text.into(),
    }
}

fn moment_text(moment: &ExcelDateTime, has_1904_epoch: bool) -> String {
    let days = moment.as_f64();
    // Excel keeps milliseconds.
    let nanos = i128::from((days * 86_400e3).round() as i64) * 1_000_000;
    let days_to_1970 = match has_1904_epoch {
        _ if moment.is_duration() || days < 1.0 => return calendar::time(nanos),
        true => 24_107,
        // It counts a 29 February 1900, which there never was.
        false if days < 60.0 => 25_568,
        false => 25_569,
    };
    calendar::moment(nanos - days_to_1970 * NANOS_PER_DAY)
}
