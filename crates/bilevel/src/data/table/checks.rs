//! Columns that would be misread if they were taken as they come.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::cell::finite;
use super::{Cell, Table};
use crate::data::DataError;

/// With fewer cells than this, that all differ says nothing.
pub(super) const FEWEST_IDENTIFIERS: u64 = 20;
/// Categories that start with a digit, such as ranges of age, do not come in greater numbers.
const MOST_NUMBERED_CATEGORIES: usize = 20;

/// What a column holds, in one table or over all agents' training files.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Tally {
    pub(super) numbers: u64,
    pub(super) words: u64,
    /// The sum over the tables of their distinct words.
    pub(super) distinct: u64,
}

impl Tally {
    pub(super) fn count(&mut self, cell: Cell) {
        self.numbers += u64::from(cell.number().is_some());
        self.words += u64::from(cell.word().is_some());
    }

    pub(super) fn merge(&mut self, other: Self) {
        self.numbers += other.numbers;
        self.words += other.words;
        self.distinct += other.distinct;
    }
}

/// A column of one table, with the tally of all agents or under a policy its own. Each agent looks for
/// the offender among its own cells.
pub(super) struct Inspection<'a> {
    pub(super) table: &'a Table,
    pub(super) column: usize,
    pub(super) all: Tally,
    pub(super) is_label: bool,
    /// Cells that the settings account for.
    pub(super) is_exempt: &'a dyn Fn(Cell) -> bool,
}

impl Inspection<'_> {
    pub(super) fn run(&self) -> Result<(), DataError> {
        let Self { table, column, all, .. } = *self;
        if all.words == 0 {
            return Ok(());
        }
        let words = &table.fields[column].words;
        let is_mostly = |test: fn(&str) -> bool| {
            2 * words.iter().filter(|word| test(word)).count() > words.len()
        };
        let first = |test: &dyn Fn(Cell) -> bool| {
            table.column(column).position(|cell| test(cell) && !(self.is_exempt)(cell))
        };
        let first_word = |test: fn(&str) -> bool| {
            first(&|cell| cell.word().is_some_and(|code| test(&words[code])))
        };
        let name = &table.fields[column].name;
        let keep = format!("‹categorical = {name:?}›");
        let leave =
            if self.is_label { "another ‹label›" } else { &format!("‹ignore = {name:?}›") };

        // Many distinct numbers beside a few words are a number column, however often the words occur.
        let has_stray_words = all.numbers > 0 && all.numbers >= all.distinct;
        let (row, reason) = if has_stray_words || is_mostly(is_dressed_number) {
            let row = first_word(if has_stray_words { |_| true } else { is_dressed_number });
            let stray = if self.is_label { stray_label } else { stray_word };
            return row.map_or(Ok(()), |row| Err(stray(table, row, column)));
        } else if all.numbers > 0 {
            let row = first(&|cell| cell.number().is_some());
            // The word "Total" may be in a column that is not read.
            let may_sum_up = |row: usize| row + 1 == table.len() || has_summary_word(table, row);
            let no_data = if row.is_some_and(may_sum_up) { DELETE_SUMMARY } else { "" };
            let advice = format!("{no_data}if it is a category too, pass {keep}");
            (row, format!("is a number in a column of text; {advice}"))
        } else if all.words >= FEWEST_IDENTIFIERS && 10 * all.distinct > 9 * all.words {
            let reason = format!(
                "is like an identifier, as nearly every row has its own; pass {leave}, or {keep}"
            );
            (first_word(|_| true), reason)
        } else if words.len() > MOST_NUMBERED_CATEGORIES && is_mostly(starts_with_digit) {
            let reason = format!(
                "is one of {} values like dates or amounts; write them as plain numbers, or pass {leave} or {keep}",
                words.len()
            );
            (first_word(starts_with_digit), reason)
        } else {
            return Ok(());
        };
        row.map_or(Ok(()), |row| Err(table.refuse(row, column, reason)))
    }
}

pub(super) fn starts_with_digit(word: &str) -> bool {
    word.trim_start_matches('-').starts_with(|first: char| first.is_ascii_digit())
}

/// A number with a currency, a percent sign, or marks between its digits.
fn is_dressed_number(word: &str) -> bool {
    let is_dress =
        |character: char| character.is_whitespace() || "$€£¥₹%,.'’()−".contains(character);
    finite(word.replace(is_dress, "")).is_some()
}

pub(super) fn stray_word(table: &Table, row: usize, column: usize) -> DataError {
    let name = &table.fields[column].name;
    let others = format!("if the column holds categories, or ‹ignore = {name:?}›");
    refuse_word(table, row, column, &others)
}

pub(super) fn stray_label(table: &Table, row: usize, column: usize) -> DataError {
    refuse_word(table, row, column, "if it is a class of its own, or ‹merge› to join it to another")
}

/// Whether a word is one by which a spreadsheet's row says that it sums up others.
pub(in crate::data) fn is_summary(word: &str) -> bool {
    const WORDS: [&str; 22] = [
        "total",
        "totals",
        "grandtotal",
        "subtotal",
        "overall",
        "sum",
        "mean",
        "average",
        "avg",
        "median",
        "summe",
        "gesamt",
        "insgesamt",
        "gesamtergebnis",
        "mittelwert",
        "durchschnitt",
        "somme",
        "moyenne",
        "suma",
        "promedio",
        "totale",
        "totaal",
    ];
    WORDS.contains(&&super::folded(word.trim_end_matches(':'))[..])
}

const DELETE_SUMMARY: &str = "delete the row if it sums up others, or ";

fn has_summary_word(table: &Table, row: usize) -> bool {
    table.row(row).iter().enumerate().any(|(column, &cell)| is_summary(&table.text(column, cell)))
}

fn refuse_word(table: &Table, row: usize, column: usize, advice: &str) -> DataError {
    let other_ways = format!("‹categorical = {:?}› {advice}", table.fields[column].name);
    let word = table.text(column, table.row(row)[column]);
    let is_on_top = table.first_row + row < 2
        && table.row(row).iter().all(|cell| cell.number().is_none())
        && table.column(column).filter(|&cell| cell == table.row(row)[column]).count() == 1;
    let reason = if is_dressed_number(&word) {
        let mark = "‹decimal = point› or ‹decimal = comma› to say which it has, ";
        let mark = if word.contains(',') { mark } else { "" };
        format!("is not a plain number; save the column without units, or pass {mark}{other_ways}")
    } else if table.len() > 1 && table.column(column).all(|cell| cell.number().is_none()) {
        format!(
            "is text, but another file has numbers in this column; spell them alike, or pass {other_ways}"
        )
    } else {
        let shown = crate::file::shortened(&word);
        let no_data = if has_summary_word(table, row) {
            DELETE_SUMMARY
        } else if is_on_top {
            "delete the row if it is a second header, such as one of units, or "
        } else {
            ""
        };
        format!(
            "is not a number, as others in the column are; {no_data}pass ‹missing = {shown:?}› if it marks a missing value, {other_ways}"
        )
    };
    table.refuse(row, column, reason)
}

/// Whether a column of enough rows goes up by one from each to the next.
pub(super) fn counts_rows(table: &Table, column: usize) -> bool {
    let mut pairs = table.column(column).map(Cell::number).tuple_windows();
    table.len() as u64 >= FEWEST_IDENTIFIERS
        && pairs.all(|(one, next)| next.is_some() && one.map(|one| one + 1.0) == next)
}
