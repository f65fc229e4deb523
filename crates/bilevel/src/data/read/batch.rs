//! Records that have been cut into fields, so that another thread can read their values.

use std::ops::Range;

/// Its bytes and fields together: some hundred microseconds of work.
const SIZE: usize = 48 << 10;

#[derive(Default)]
pub(super) struct Batch {
    bytes: Vec<u8>,
    fields: Vec<Range<usize>>,
    /// Each record's line and fields.
    records: Vec<(usize, Range<usize>)>,
}

impl Batch {
    pub(super) fn is_empty(&self) -> bool {
        self.records.is_empty()
    }

    /// A record gives a cell for each of the table's columns, even if it has fewer fields.
    pub(super) fn is_full(&self, columns: usize) -> bool {
        self.bytes.len() + self.fields.len().max(self.records.len() * columns) >= SIZE
    }

    pub(super) fn clear(&mut self) {
        self.bytes.clear();
        self.fields.clear();
        self.records.clear();
    }

    /// The fields are places in the bytes.
    pub(super) fn push(
        &mut self,
        line: usize,
        bytes: &[u8],
        fields: impl Iterator<Item = Range<usize>>,
    ) {
        let (start, first) = (self.bytes.len(), self.fields.len());
        self.bytes.extend(bytes);
        self.fields.extend(fields.map(|field| start + field.start..start + field.end));
        self.records.push((line, first..self.fields.len()));
    }

    /// Each record's line and fields.
    pub(super) fn iter(
        &self,
    ) -> impl Iterator<Item = (usize, impl Iterator<Item = &[u8]> + Clone)> {
        self.records.iter().map(|(line, own)| {
            (*line, self.fields[own.clone()].iter().map(|field| &self.bytes[field.clone()]))
        })
    }
}
