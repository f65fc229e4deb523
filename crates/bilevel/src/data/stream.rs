//! A file's rows a part at a time, encoded as a model's training rows were.

use super::files::{encoded, store_of};
use super::read::Reader;
use super::table::Gaps;
use super::{DataError, Dataset, Encoding, Input, Notice, TableSettings, idx};
use crate::{Result, SettingError, file};

/// The numbers in a part: 2 MB.
const PART_SIZE: usize = 1 << 18;

pub(crate) struct Stream {
    encoding: Encoding,
    source: Source,
    gaps: Gaps,
    unscored: Option<Notice>,
    /// The columns to copy.
    kept: Vec<usize>,
}

enum Source {
    Table(Box<Reader>),
    Images(idx::Images),
}

/// Rows whose target is NaN if they have no label.
pub(crate) struct Part {
    pub(crate) rows: Dataset,
    /// For each column to copy, its text in each row.
    pub(crate) kept: Vec<Vec<String>>,
    /// Each row's site, if the encoding has a column for that and the file has it too.
    pub(crate) sites: Option<Vec<String>>,
}

impl Stream {
    /// Without an encoding of their own, the rows are `features` numbers.
    pub(crate) fn open(
        input: &Input,
        encoding: Option<&Encoding>,
        features: usize,
        settings: &TableSettings,
        keep: &[String],
    ) -> Result<Self> {
        settings.check_same()?;
        let given =
            encoding.map_or_else(|| settings.clone(), |encoding| encoding.settings(settings));
        let mut source = match input {
            Input::Arrays(arrays) => Source::Table(Box::new(Reader::of_arrays(arrays, &given)?)),
            Input::File(path) => match file::peek(path, file::open(path)?)? {
                (start, bytes) if idx::is_shown_by(&start) && encoding.is_none() => {
                    Source::Images(idx::Images::new(path, bytes)?)
                }
                (_, bytes) => {
                    Source::Table(Box::new(Reader::new(path, bytes, &given, Some(features))?))
                }
            },
        };
        let table =
            if let Source::Table(reader) = &mut source { Some(&mut reader.table) } else { None };
        let Some(table) = table.filter(|table| table.sparse.is_none()) else {
            if !keep.is_empty() {
                let context = "with sparse rows or images, which have no columns";
                return Err(SettingError::conflict("‹keep›", context).into());
            }
            if let (Source::Table(reader), Some(encoding)) = (&source, encoding) {
                encoding.admit(&reader.table)?;
            }
            let encoding = encoding.cloned().unwrap_or_else(|| Encoding::plain(0));
            let (gaps, unscored, kept) = Default::default();
            return Ok(Self { encoding, source, gaps, unscored, kept });
        };
        let mut encoding = match encoding {
            Some(dense) if !dense.is_sparse() => dense.clone(),
            Some(sparse) => Encoding::plain(features).with_classes_of(sparse),
            None => Encoding::plain(features),
        };
        if let Some(site) = settings.site.as_ref().filter(|_| encoding.keeps_gaps) {
            encoding.site = Some(table.fields[table.require(site)?].name.clone());
        }
        let kept: Vec<usize> =
            keep.iter().map(|name| table.require(name)).collect::<Result<_, DataError>>()?;
        kept.iter().for_each(|&column| table.fields[column].spellings = Some(Vec::new()));
        encoding.mark(table)?;
        table.recode(&given);
        Ok(Self { encoding, source, gaps: Gaps::default(), unscored: None, kept })
    }

    /// There are no rows at the end.
    pub(crate) fn next_part(&mut self) -> Result<Part> {
        let table = match &mut self.source {
            Source::Images(images) => {
                return Ok(Part {
                    rows: images.next_part(PART_SIZE)?,
                    kept: Vec::new(),
                    sites: None,
                });
            }
            Source::Table(reader) => reader.next_part(PART_SIZE)?,
        };
        let labels = &self.encoding.labels;
        let column = if table.sparse.is_some() { Some(0) } else { table.position(&labels.label) };
        // Labels only serve to score the predictions, so those that cannot be read are no error.
        let targets = column.and_then(|column| {
            let note = |cause: DataError| {
                if let DataError::BadCell { origin, value, .. } = cause {
                    self.unscored.get_or_insert(Notice::Unscored {
                        cause: format!("{origin} has {value:?}, and not a number"),
                    });
                }
            };
            labels.targets(&table, column).map_err(note).ok()
        });
        let targets = targets.unwrap_or_else(|| vec![f64::NAN; table.len()]);
        if let Some(name) = self.encoding.exposure.as_ref().filter(|_| !table.is_empty()) {
            table.check_spans(name, false, 0..table.len())?;
        }
        let sites = self.encoding.site.as_ref().and_then(|name| table.position(name));
        let sites =
            sites.map(|column| table.column(column).map(|cell| table.text(column, cell)).collect());
        let features = encoded(&self.encoding, &table, &mut self.gaps)?;
        let rows = Dataset::new(store_of(&table, features, targets))?;
        let spellings = |&column: &usize| table.fields[column].spellings.clone();
        let kept = self.kept.iter().map(spellings).map(Option::unwrap_or_default);
        Ok(Part { rows, kept: kept.collect(), sites })
    }

    pub(crate) fn notices(&self) -> Vec<Notice> {
        self.encoding.notices(&self.gaps).into_iter().chain(self.unscored.clone()).collect()
    }
}
