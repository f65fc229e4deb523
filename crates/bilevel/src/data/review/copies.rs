//! Rows that occur twice. Where columns have few values, different people have equal rows by chance, so
//! copies count only if chance does not explain them.

use itertools::Itertools;
use xxhash_rust::xxh3::xxh3_64;

use super::file::{File, sample};
use crate::data::table::Purpose;
use crate::data::{Notice, Origin};

/// Fewer copies than this share of the rows move no score.
const MATTERS: f64 = 0.01;
/// There must be so many times the copies that independent columns would give.
const BEYOND_CHANCE: f64 = 20.0;
const SAMPLE: usize = 2000;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Row {
    /// A hash of its cells but the label.
    features: u64,
    label: u64,
    file: u32,
    row: u32,
}

impl Row {
    fn cells(&self) -> (u64, u64) {
        (self.features, self.label)
    }

    fn origin(&self, files: &[File<'_>]) -> Origin {
        files[self.file as usize].table.origin(self.row as usize)
    }
}

/// A file's columns in the same order as every other's, with the label last.
fn columns(file: &File<'_>) -> Vec<Option<usize>> {
    let rest = [file.table.column_for(Purpose::Span), Some(file.label)];
    file.inputs.iter().copied().chain(rest).collect()
}

fn rows(files: &[File<'_>]) -> Vec<Row> {
    let (mut all, mut keys) =
        (Vec::with_capacity(files.iter().map(|own| own.rows.len()).sum()), Vec::new());
    for (index, file) in (0..).zip(files) {
        let (columns, key) = (columns(file), file.table.keys());
        for &row in &file.rows {
            keys.clear();
            keys.extend(columns.iter().map(|&column| key(row, column).to_le_bytes()));
            let label = keys.pop().map_or(0, u64::from_le_bytes);
            all.push(Row {
                features: xxh3_64(keys.as_flattened()),
                label,
                file: index,
                row: row as u32,
            });
        }
    }
    all
}

/// The training rows, ready to be searched.
pub(super) struct Training<'a> {
    files: &'a [File<'a>],
    sorted: Vec<Row>,
}

impl<'a> Training<'a> {
    pub(super) fn new(files: &'a [File<'a>]) -> Self {
        let mut sorted = rows(files);
        sorted.sort_unstable();
        Self { files, sorted }
    }

    /// The rows that repeat an earlier one.
    pub(super) fn repeated(&self) -> Option<Notice> {
        let pairs = || self.sorted.iter().tuple_windows::<(_, _)>();
        let copies = || pairs().filter(|(one, other)| one.cells() == other.cells());
        let alike = pairs().filter(|(one, other)| one.features == other.features).count();
        let (rows, of) = (copies().count(), self.sorted.len());
        let (original, copy) = copies().min_by_key(|(_, copy)| (copy.file, copy.row))?;
        (matter(rows, of) && self.are_unlikely(rows, alike, of as f64 / 2.0)).then(|| {
            Notice::RepeatedRows { rows, first: [copy, original].map(|row| row.origin(self.files)) }
        })
    }

    /// The rows of validation or test files that are training rows.
    pub(super) fn shared_with(&self, files: &[File<'_>], role: &'static str) -> Option<Notice> {
        let (others, mut alike, mut rows, mut first) = (rows(files), 0, 0, None);
        for other in &others {
            let at = self.sorted.partition_point(|own| own.cells() < other.cells());
            let around = &self.sorted[at.saturating_sub(1)..self.sorted.len().min(at + 1)];
            alike += usize::from(around.iter().any(|own| own.features == other.features));
            if let Some(own) = self.sorted.get(at).filter(|own| own.cells() == other.cells()) {
                rows += 1;
                first.get_or_insert_with(|| [other.origin(files), own.origin(self.files)]);
            }
        }
        let (first, of) = (first?, others.len());
        (matter(rows, of)
            && (self.exceed_own(rows, of) || self.are_unlikely(rows, alike, of as f64)))
        .then_some(Notice::SharedRows { role, rows, of, first })
    }

    /// Whether far more of so many rows have a twin in training than training rows have among themselves.
    fn exceed_own(&self, copies: usize, of: usize) -> bool {
        let runs = self.sorted.iter().map(Row::cells).dedup_with_count();
        let twins: usize = runs.map(|(count, _)| count).filter(|&count| count > 1).sum();
        let (own, of) = (self.sorted.len() as f64, of as f64);
        let share = (twins + 2) as f64 / (own + 4.0);
        let error = (share * (1.0 - share) * (1.0 / of + 1.0 / own)).sqrt();
        copies as f64 / of > share + 4.0 * error + 0.1
    }

    /// Whether chance would give far fewer copies, if `tries` rows are held against all training rows.
    /// Related columns raise that chance, but then the rows that are `alike` but for the label differ in it.
    fn are_unlikely(&self, copies: usize, alike: usize, tries: f64) -> bool {
        let chances = self.chances_of_equal_cells();
        let expected = tries * self.sorted.len() as f64 * chances.iter().product::<f64>();
        let other_label = 1.0 - chances.last().unwrap_or(&1.0);
        copies as f64 > BEYOND_CHANCE * expected
            && (alike - copies) as f64 <= 0.1 * other_label * alike as f64
    }

    /// For each column, the chance that two rows agree in it.
    fn chances_of_equal_cells(&self) -> Vec<f64> {
        let each = self.files.iter().map(|file| (columns(file), file.table.keys())).collect_vec();
        let some = sample(&self.sorted, SAMPLE);
        let chance = |at: usize| {
            let key = |own: &Row| {
                let (columns, key) = &each[own.file as usize];
                key(own.row as usize, columns[at])
            };
            let runs = some.iter().map(key).sorted_unstable().dedup_with_count();
            runs.map(|(count, _)| (count as f64 / some.len() as f64).powi(2)).sum()
        };
        (0..each.first().map_or(0, |own| own.0.len())).map(chance).collect()
    }
}

fn matter(copies: usize, of: usize) -> bool {
    copies >= 2 && copies as f64 >= MATTERS * of as f64
}
