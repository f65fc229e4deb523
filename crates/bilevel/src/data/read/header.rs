//! Where a table's rows begin, and whether a header comes before them.

use compact_str::CompactString;
use itertools::Itertools;

use super::dialect::{Dialect, Row};
use crate::data::{Header, TableSettings};

/// A first row that counts 0, 1, 2, ... this far is no coincidence.
const TELLING_COUNT: usize = 4;

/// Where every category below occurs this often, one that occurs only on top stands out.
const USUAL_CATEGORY: usize = 5;

/// What follows `skipped` records of titles and comments. An unclear one could be a header or a row.
pub(super) enum Start {
    Header { skipped: usize, names: Row },
    Rows { skipped: usize },
    Unclear { skipped: usize },
}

pub(super) fn find(dialect: &Dialect, settings: &TableSettings) -> Start {
    let Dialect { rows, width, .. } = dialect;
    let is_comment = |row: &&Row| {
        let is_mark = row[0] == "#" && dialect.delimiter == b' ';
        is_mark || row[0].starts_with("# ") || (row[0].starts_with('#') && row.len() != *width)
    };
    let is_title = |row: &&Row| {
        *width > 1 && dialect.is_word(&row[0]) && row[1..].iter().all(CompactString::is_empty)
    };
    let comments = rows.iter().take_while(is_comment).count();
    let skipped = comments + rows[comments..].iter().take_while(is_title).count();
    // R writes no name above its row labels, and no delimiter in its place.
    if let Some((first, rest @ [_, _, ..])) = rows[skipped..].split_first()
        && settings.header != Some(Header::No)
        && first.iter().all(|name| dialect.is_word(name))
        && rest.iter().all(|row| row.len() == first.len() + 1 && !row[first.len()].is_empty())
        && rest.iter().map(|row| &row[0]).all_unique()
    {
        return Start::Header {
            skipped,
            names: [&[CompactString::default()], &first[..]].concat(),
        };
    }
    let judgement =
        rows[skipped..].split_first().map_or(Some(false), |(first, rest)| match settings.header {
            Some(Header::No) => Some(false),
            _ => dialect.is_header(first, rest, settings),
        });

    // NumPy writes its header as a comment.
    let commented = comments.checked_sub(1).map(|last| (last, uncommented(&rows[last])));
    let commented =
        commented.filter(|(_, names)| names.len() == *width && settings.header != Some(Header::No));
    match (judgement, commented) {
        (Some(false), Some((skipped, names))) => Start::Header { skipped, names },
        (Some(false), _) if settings.header != Some(Header::Yes) => {
            Start::Rows { skipped: comments }
        }
        (None, _) if settings.header.is_none() => Start::Unclear { skipped },
        _ => Start::Header { skipped, names: rows.get(skipped).cloned().unwrap_or_default() },
    }
}

fn uncommented(row: &Row) -> Row {
    let first = Some(row[0].trim_start_matches('#').trim().into())
        .filter(|name: &CompactString| !name.is_empty());
    first.into_iter().chain(row[1..].iter().cloned()).collect()
}

impl Dialect {
    /// A header has words above columns of numbers. Failing those, its words occur nowhere below.
    fn is_header(&self, first: &Row, rest: &[Row], settings: &TableSettings) -> Option<bool> {
        if settings.possible_names().any(|name| self.is_word(name) && first.contains(&name.into()))
        {
            return Some(true);
        }
        let below = |column: usize| rest.iter().filter_map(move |row| row.get(column));
        let numbers_below = |column: usize| below(column).filter_map(|cell| self.number(cell));

        // pandas numbers the columns that have no names, and leaves that of its index empty.
        let has_index = first[0].is_empty();
        let numbered = first.iter().skip(has_index.into()).zip(0..);
        let counted = numbered.take_while(|(cell, at)| **cell == u32::to_string(at)).count();
        let has_fractions = |&at: &usize| {
            numbers_below(at + usize::from(has_index)).any(|number| number.fract() != 0.0)
        };
        let is_unlike_rest = (0..counted).filter(has_fractions).count() >= 2;
        if counted >= 2
            && counted + 2 >= first.len()
            && (counted >= TELLING_COUNT || is_unlike_rest)
        {
            return has_index.then_some(true);
        }

        let holds_numbers = |column: usize| {
            numbers_below(column).count() > below(column).filter(|cell| self.is_word(cell)).count()
        };
        let tops_numbers = |is_such: &dyn Fn(&str) -> bool| {
            first.iter().positions(|cell| is_such(cell)).any(holds_numbers)
        };
        match (
            tops_numbers(&|cell| self.is_word(cell)),
            tops_numbers(&|cell| self.number(cell).is_some()),
        ) {
            (true, true) => None,
            (false, false) => {
                let is_name = |(column, cell): (usize, &CompactString)| {
                    cell.is_empty() || (self.is_word(cell) && !below(column).contains(cell))
                };
                Some(first.iter().enumerate().all(is_name))
            }
            // Columns may be named by years, say. Then no column of a few categories has its top again.
            (false, true) => {
                let has_few_words = |&column: &usize| {
                    let words = below(column).filter(|cell| self.is_word(cell)).counts();
                    self.is_word(&first[column])
                        && !words.is_empty()
                        && words.values().all(|&count| count >= USUAL_CATEGORY)
                };
                let recur = (0..first.len())
                    .filter(has_few_words)
                    .map(|column| below(column).contains(&first[column]));
                recur.max().unwrap_or(true).then_some(false)
            }
            (true, false) => Some(true),
        }
    }
}
