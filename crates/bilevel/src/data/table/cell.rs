//! One cell of a table, and what a cell's text stands for.

use std::cmp::Ordering;

use crate::setting::named_choices;

named_choices! {
    /// What parts a number's whole from its fraction. The other mark may then part its thousands.
    Decimal, "decimal mark" {
        /// 1,234.5
        Point = "point",
        /// 1.234,5
        Comma = "comma",
    }
}

/// How spreadsheets, R, pandas, databases and the UCI repository write a missing value.
const MARKERS: [&str; 11] =
    ["NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "\\N", "na"];

/// A finite number, a word of its column, or nothing. The last two are NaNs with a payload, so that
/// a cell takes 8 bytes. Its order is only for sets and maps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(in crate::data) struct Cell(u64);

impl Cell {
    pub(in crate::data) const MISSING: Self = Self(0x7ff8 << 48);
    /// A category that is withheld. No column has a word of this code.
    pub(in crate::data) const UNSEEN: Self = Self(0x7fff << 48);

    pub(super) fn of_number(value: f64) -> Self {
        // Adding zero turns -0 into 0.
        if value.is_nan() { Self::MISSING } else { Self((value + 0.0).to_bits()) }
    }

    pub(super) fn of_word(code: usize) -> Self {
        Self(Self::MISSING.0 + 1 + code as u64)
    }

    pub(in crate::data) fn number(self) -> Option<f64> {
        Some(f64::from_bits(self.0)).filter(|value| !value.is_nan())
    }

    pub(super) fn word(self) -> Option<usize> {
        let payload = self.number().is_none().then(|| self.0 - Self::MISSING.0)?;
        (payload as usize).checked_sub(1)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::data) enum Content<'a> {
    Missing,
    Number(f64),
    Word(&'a str),
}

/// How one file writes its cells.
#[derive(Clone, Default)]
pub(in crate::data) struct Spelling {
    /// Without one, numbers have a point and no thousands separator.
    decimal: Option<Decimal>,
    missing_words: Vec<String>,
    missing_numbers: Vec<f64>,
}

impl Spelling {
    pub(in crate::data) fn new(missing: &[String], decimal: Option<Decimal>) -> Self {
        Self {
            decimal,
            missing_words: missing.iter().map(|word| word.trim().to_owned()).collect(),
            missing_numbers: missing.iter().filter_map(|word| finite(word.trim())).collect(),
        }
    }

    /// A column that the user calls categorical keeps NA and its like, as for North America.
    #[inline]
    pub(in crate::data) fn read<'a>(&self, text: &'a str, is_categorical: bool) -> Content<'a> {
        let number = self.decimal.map_or_else(|| finite(text), |mark| mark.read(text));
        match number {
            Some(value) => self.number(value),
            None if matches!(text, "" | "?") => Content::Missing,
            None if !is_categorical && is_marker(text) => Content::Missing,
            None if self.missing_words.iter().any(|word| word == text) => Content::Missing,
            // A spreadsheet changes the case of these when it saves a file.
            None if text.eq_ignore_ascii_case("true") => Content::Word("true"),
            None if text.eq_ignore_ascii_case("false") => Content::Word("false"),
            None => Content::Word(text),
        }
    }

    /// What most cells are, and what takes no look at their text.
    #[inline]
    pub(in crate::data) fn plain_number(&self, bytes: &[u8]) -> Option<Content<'static>> {
        self.decimal.map_or_else(|| finite(bytes), |_| None).map(|value| self.number(value))
    }

    #[inline]
    pub(in crate::data) fn number(&self, value: f64) -> Content<'static> {
        if self.missing_numbers.contains(&value) {
            Content::Missing
        } else {
            Content::Number(value)
        }
    }
}

impl Decimal {
    fn read(self, text: &str) -> Option<f64> {
        let [mark, separator] = if self == Self::Point { ['.', ','] } else { [',', '.'] };
        let (whole, fraction) = text.split_once(mark).unwrap_or((text, ""));
        if fraction.contains(separator)
            || (whole.contains(separator) && !has_thousands(whole, separator))
        {
            return None;
        }
        finite(text.replace(separator, "").replace(mark, "."))
    }

    /// Whether the text is a number under this mark, and not under the other: 0,5 but not 1,234.
    pub(in crate::data) fn is_shown_by(self, text: &str) -> bool {
        let (mark, other) =
            if self == Self::Point { ('.', Self::Comma) } else { (',', Self::Point) };
        text.contains(mark) && self.read(text).is_some() && other.read(text).is_none()
    }
}

pub(super) fn is_marker(text: &str) -> bool {
    MARKERS.contains(&text)
}

#[inline]
pub(in crate::data) fn finite(text: impl AsRef<[u8]>) -> Option<f64> {
    fast_float2::parse(text).ok().filter(|value: &f64| value.is_finite())
}

pub(in crate::data) fn has_thousands(text: &str, separator: char) -> bool {
    let is_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    text.trim_start_matches(['+', '-']).split_once(separator).is_some_and(|(first, rest)| {
        (1..=3).contains(&first.len())
            && !first.starts_with('0')
            && is_digits(first)
            && rest.split(separator).all(|group| group.len() == 3 && is_digits(group))
    })
}

/// Numbers by their value, and then words.
pub(in crate::data) fn in_natural_order(a: &str, b: &str) -> Ordering {
    let [first, second] = [a, b].map(|name| finite(name).unwrap_or(f64::INFINITY));
    first.total_cmp(&second).then_with(|| a.cmp(b))
}
