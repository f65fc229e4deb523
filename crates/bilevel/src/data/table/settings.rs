//! How files are read, and what their columns are for.

use std::collections::HashSet;
use std::fmt;
use std::str::FromStr;

use itertools::Itertools;

use super::{Decimal, Merge, Purpose, Table};
use crate::data::DataError;
use crate::setting::{named_choices, serde_as_text};
use crate::{Result, SettingError};

named_choices! {
    /// What a text file holds. NumPy's files are always known by their first bytes.
    Format, "format" {
        /// Cells between delimiters: CSV, TSV and their like.
        Csv = "csv",
        /// A label, and then `index:value` for each non-zero feature.
        Libsvm = "libsvm",
    }
}

named_choices! {
    /// Whether a table's first row names its columns.
    Header, "header" {
        /// It does.
        Yes = "yes",
        /// It is a row like the others.
        No = "no",
    }
}

/// What separates cells: one ASCII character, `tab`, or `space` for any run of spaces.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Delimiter(pub(in crate::data) u8);

impl FromStr for Delimiter {
    type Err = SettingError;

    fn from_str(text: &str) -> Result<Self, SettingError> {
        match text.as_bytes() {
            b"tab" | b"\\t" | b"\t" => Ok(Self(b'\t')),
            b"space" | b" " => Ok(Self(b' ')),
            &[byte] if byte.is_ascii_punctuation() && byte != b'"' => Ok(Self(byte)),
            _ => Err(SettingError::out_of_range(
                format!("{text:?}"),
                "a punctuation mark, tab or space",
            )),
        }
    }
}

impl fmt::Display for Delimiter {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            b'\t' => formatter.write_str("tab"),
            b' ' => formatter.write_str("space"),
            byte => write!(formatter, "{}", char::from(byte)),
        }
    }
}

serde_as_text!(Delimiter);

/// How files are read. A column is given by its name, or by its position from 1.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct TableSettings {
    /// The column of the targets: the last by default.
    pub label: Option<String>,
    /// Labels that count as one class.
    pub merge: Vec<Merge>,
    /// The column that says which agent holds each row of a single file.
    pub site: Option<String>,
    /// The column that says which rows are of one person, or of another group that no split may part.
    pub group: Option<String>,
    /// The column of times, for the Cox loss.
    pub time: Option<String>,
    /// The column that a count is in proportion to, for the Poisson loss.
    pub exposure: Option<String>,
    /// All that may be used, with the label. By default every column may.
    pub columns: Vec<String>,
    /// Columns to leave out.
    pub ignore: Vec<String>,
    /// Columns of categories, whatever their cells look like.
    pub categorical: Vec<String>,
    /// What stands for a missing value, beside an empty cell, `?`, `NA` and their like. As
    /// `COLUMN=TEXT` it does so in that column alone.
    pub missing: Vec<String>,
    /// Other spellings of a category, as `COLUMN:CATEGORY=TEXT,...`.
    pub same: Vec<String>,
    /// The sheet of a workbook: the first by default.
    pub sheet: Option<String>,
    /// Recognized from each file by default.
    pub format: Option<Format>,
    /// Recognized from each file by default.
    pub header: Option<Header>,
    /// Recognized from each file by default.
    pub delimiter: Option<Delimiter>,
    /// For files that leave it in doubt.
    pub decimal: Option<Decimal>,
    /// Lines to skip at the start of each table.
    pub skip_lines: usize,
    /// Whether LIBSVM indices start at 0 and not at 1.
    pub zero_based: bool,
}

impl TableSettings {
    /// Every column that the settings speak of.
    pub(in crate::data) fn references(&self) -> impl Iterator<Item = &String> {
        let single = [&self.label, &self.site, &self.group, &self.time, &self.exposure]
            .into_iter()
            .flatten();
        single.chain(&self.ignore).chain(&self.categorical)
    }

    /// Those, the ones that may be used, and their parts between commas.
    pub(in crate::data) fn possible_names(&self) -> impl Iterator<Item = &str> {
        self.references()
            .chain(&self.columns)
            .flat_map(|whole| whole.split(',').chain([whole.as_str()]))
    }

    /// Gives the table's columns their purposes. Another site's file may have those that it lacks.
    pub(in crate::data) fn mark(&self, table: &mut Table) -> Result<()> {
        if table.sparse.is_some() {
            let flags = [
                ("‹site›", self.site.is_some()),
                ("‹group›", self.group.is_some()),
                ("‹time›", self.time.is_some()),
                ("‹exposure›", self.exposure.is_some()),
                ("‹columns›", !self.columns.is_empty()),
                ("‹ignore›", !self.ignore.is_empty()),
                ("‹categorical›", !self.categorical.is_empty()),
                ("‹missing›", !self.missing.is_empty()),
                ("‹same›", !self.same.is_empty()),
            ];
            let context = format!("with {}, whose rows are sparse", table.source);
            let given = flags.into_iter().find(|flag| flag.1);
            return given
                .map_or(Ok(()), |(flag, _)| Err(SettingError::conflict(flag, context).into()));
        }
        // pandas and R write their row labels into a first column without a name.
        if let ([first, second, ..], true) = (&mut table.fields[..], table.has_header)
            && (!first.is_named || first.name == "Unnamed: 0")
            && second.is_named
            && !self.possible_names().any(|name| name == "1" || name == first.name)
        {
            (first.name, first.purpose) = (String::new(), Purpose::Ignored);
        }
        for (references, purpose) in [
            (&self.categorical[..], Purpose::Categories),
            (&self.ignore, Purpose::Ignored),
            (self.site.as_slice(), Purpose::Site),
        ] {
            let each = references.iter().flat_map(|reference| table.each_of(reference));
            for column in each.filter_map(|reference| table.find(reference)).collect_vec() {
                table.fields[column].purpose = purpose;
            }
        }
        if !self.columns.is_empty() {
            let each = self.columns.iter().flat_map(|reference| table.each_of(reference));
            let usable: HashSet<_> = each.filter_map(|reference| table.find(reference)).collect();
            let others =
                table.fields.iter_mut().enumerate().filter(|(column, _)| !usable.contains(column));
            for (_, field) in others.filter(|(_, field)| field.purpose != Purpose::Site) {
                field.purpose = Purpose::Ignored;
            }
        }
        if let Some(column) = self.group.as_ref().and_then(|group| table.find(group)) {
            if table.fields[column].purpose == Purpose::Site {
                return Err(
                    SettingError::conflict("‹group›", "with ‹site› of the same column").into()
                );
            }
            table.fields[column].purpose = Purpose::Group;
        }
        let span = self.time.as_ref().or(self.exposure.as_ref());
        if let Some((reference, column)) = span.and_then(|span| Some((span, table.find(span)?))) {
            if table.fields[column].purpose != Purpose::Open {
                let context = "unless it is among any ‹columns›, and in none of ‹ignore›, ‹categorical› and ‹site›";
                return Err(SettingError::conflict(
                    format!("the time or exposure in column {reference:?}"),
                    context,
                )
                .into());
            }
            table.fields[column].purpose = Purpose::Span;
        }
        table.recode(self);
        table.note_people();
        Ok(table.check_names()?)
    }
}

impl Table {
    pub(in crate::data) fn check_names(&self) -> Result<(), DataError> {
        let read = self.fields.iter().filter(|field| field.purpose != Purpose::Ignored);
        match read.map(|field| &field.name).duplicates().next() {
            Some(name) => {
                Err(DataError::SameName { file: self.source.clone(), column: name.clone() })
            }
            None => Ok(()),
        }
    }
}
