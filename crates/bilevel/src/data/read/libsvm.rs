//! The LIBSVM format: on each line a label, and then `index:value` for each non-zero feature.

use itertools::Either;

use super::{Opened, Rows, Sample};
use crate::data::table::{Content, finite};
use crate::data::{Table, TableSettings};
use crate::file::{FileError, Lines, Place};
use crate::limits::MAX_FEATURES;
use crate::{Result, SettingError};

struct Libsvm {
    lines: Lines,
    zero_based: bool,
    entries: Vec<(usize, f64)>,
    pairs_read: usize,
}

/// Whether the first line with more than a label goes on with a pair. A row of a table can look so
/// too, if its second cell is a time of day, but then its delimiter gives it away.
pub(super) fn is_shown_by(sample: &Sample) -> bool {
    let text = String::from_utf8_lossy(&sample.bytes);
    let lines = text.split(['\n', '\r']).map(|line| line.split('#').next().unwrap_or_default());
    let mut rows = lines.map(str::split_whitespace).skip_while(|words| {
        words.clone().nth(1).is_none() && words.clone().all(|label| finite(label).is_some())
    });
    rows.next().is_some_and(|mut words| {
        let is_pair = |word: &str| {
            word.split_once(':').is_some_and(|(index, value)| {
                (index == "qid" || index.parse::<u128>().is_ok())
                    && !value.contains([':', ';', ',', '|'])
            })
        };
        words.next().is_some_and(|label| !label.ends_with([',', ';']))
            && words.next().is_some_and(is_pair)
    })
}

pub(super) fn open(lines: Lines, settings: &TableSettings) -> Result<Opened> {
    let source = lines.path().display().to_string();
    if let Some(label) = settings.label.as_ref().filter(|label| *label != "1") {
        let context = format!("with {source}, since a LIBSVM row starts with its label");
        return Err(SettingError::conflict(format!("‹label = {label:?}›"), context).into());
    }
    let rows =
        Libsvm { lines, zero_based: settings.zero_based, entries: Vec::new(), pairs_read: 0 };
    Ok((Table::blank_sparse(source, 0)?, Box::new(rows)))
}

impl Rows for Libsvm {
    fn push_next(&mut self, table: &mut Table) -> Result<bool> {
        let Self { lines, zero_based, entries, pairs_read } = self;
        let Some((place, text)) = lines.next_line()? else { return Ok(false) };
        let mut words = match text.is_ascii() && !text.contains('\x0b') {
            true => Either::Left(text.split_ascii_whitespace()),
            false => Either::Right(text.split_whitespace()),
        };
        let label = words.next().unwrap_or_default();
        let target = finite(label).ok_or_else(|| {
            let reason = match label.contains(',') {
                true => "is several labels, but a row must have one",
                false => "is not a number, so not the label of a LIBSVM row",
            };
            place.refuse(label, reason)
        })?;
        table.lines.push(place.line);
        table.push(0, Content::Number(target))?;

        entries.clear();
        for word in words.filter(|word| !word.starts_with("qid:")) {
            entries.push(entry(place, word, *zero_based)?);
        }
        entries.sort_unstable_by_key(|&(column, _)| column);
        if let Some([(column, _), _]) =
            entries.array_windows().find(|[first, second]| first.0 == second.0)
        {
            let index = column + usize::from(!*zero_based);
            return Err(place.refuse(&index.to_string(), "is a duplicate index").into());
        }
        table.push_sparse(entries.iter().copied());
        *pairs_read += entries.len();
        Ok(true)
    }

    fn pairs_read(&self) -> usize {
        self.pairs_read
    }
}

/// The column, from 0, and the value.
fn entry(place: Place<'_>, word: &str, zero_based: bool) -> Result<(usize, f64), FileError> {
    // Most pairs are sound, and their index takes no wide arithmetic.
    let digits = word.bytes().take(9).take_while(u8::is_ascii_digit);
    let (count, index) = digits
        .fold((0, 0), |(count, index), digit| (count + 1, 10 * index + usize::from(digit - b'0')));
    if let (1.., Some(value)) =
        (count, word.as_bytes()[count..].strip_prefix(b":").and_then(finite))
        && let Some(column @ ..MAX_FEATURES) = index.checked_sub(usize::from(!zero_based))
    {
        return Ok((column, value));
    }
    let colon = word.bytes().position(|byte| byte == b':');
    let parsed = colon.and_then(|at| Some((word[..at].parse::<u128>().ok()?, &word[at + 1..])));
    let (index, value) =
        parsed.ok_or_else(|| place.refuse(word, "is not a LIBSVM index:value pair"))?;
    let value =
        finite(value).ok_or_else(|| place.refuse(word, "does not end in a finite number"))?;
    let reason = match index.checked_sub(u128::from(!zero_based)) {
        Some(column) if column < MAX_FEATURES as u128 => return Ok((column as usize, value)),
        Some(_) => &format!("has an index past the limit of {MAX_FEATURES} features"),
        None => "has index 0, but indices start at 1; pass ‹zero_based› if they start at 0",
    };
    Err(place.refuse(word, reason))
}
