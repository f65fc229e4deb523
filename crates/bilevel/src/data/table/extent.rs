//! The memory that a table takes on its way to a problem.

use std::sync::Arc;

use super::{Purpose, Table};

/// A row's line and target in each of three forms, and its number in the agents' lists.
const BYTES_PER_ROW: usize = 40;
/// A non-zero as it was read, and in the kernel.
const BYTES_PER_NONZERO: usize = 20;
/// A word is in its table, in the agents' summaries, and in the model.
const COPIES_OF_WORDS: usize = 4;

/// How much a table holds.
#[derive(Clone, Copy)]
pub(in crate::data) struct Extent {
    pub(in crate::data) rows: usize,
    pub(in crate::data) nonzeros: usize,
    pub(in crate::data) word_bytes: usize,
}

impl Extent {
    /// A quarter more.
    pub(in crate::data) fn grown(self) -> Self {
        let [rows, nonzeros, word_bytes] =
            [self.rows, self.nonzeros, self.word_bytes].map(|count| count + count.div_ceil(4));
        Self { rows, nonzeros, word_bytes }
    }
}

impl Table {
    pub(in crate::data) fn extent(&self) -> Extent {
        let nonzeros = self.sparse.as_ref().map_or(0, |block| block.rows.nonzeros());
        Extent { rows: self.rows, nonzeros, word_bytes: self.word_bytes }
    }

    /// The numbers that the rows take up.
    pub(in crate::data) fn size(&self) -> usize {
        self.cells.len() + self.extent().nonzeros + self.word_bytes / size_of::<f64>()
    }

    /// The most that a run holds for so much of it: the cells, and beside them the features.
    pub(in crate::data) fn peak_bytes(&self, extent: Extent) -> usize {
        let Extent { rows, nonzeros, word_bytes } = extent;
        let read = self.fields.iter().filter(|field| field.purpose != Purpose::Ignored).count();
        let per_row = size_of::<f64>() * (self.fields.len() + read) + BYTES_PER_ROW;
        rows.saturating_mul(per_row)
            .saturating_add(nonzeros * BYTES_PER_NONZERO + word_bytes * COPIES_OF_WORDS)
    }

    /// The part of that which it has already.
    pub(in crate::data) fn held_bytes(&self) -> usize {
        let sparse = self.sparse.as_ref().map_or(0, |block| block.rows.held_bytes());
        size_of::<f64>() * (self.cells.capacity() + self.lines.capacity())
            + sparse
            + self.word_bytes
    }

    /// Makes room for just so much, where a vector by itself would double.
    pub(in crate::data) fn reserve(&mut self, Extent { rows, nonzeros, .. }: Extent) {
        let more = rows.saturating_sub(self.rows);
        self.cells.reserve_exact(more * self.fields.len());
        self.lines.reserve_exact(if self.lines.is_empty() { 0 } else { more });
        if let Some(block) = &mut self.sparse {
            Arc::make_mut(&mut block.rows).reserve(more, nonzeros);
        }
    }

    pub(in crate::data) fn describe(&self, extent: Extent) -> String {
        let Extent { rows, nonzeros, word_bytes } = extent;
        let content = match self.sparse {
            Some(_) => format!("{nonzeros} non-zeros"),
            None if word_bytes > rows * self.fields.len() => {
                format!("{} of text", crate::setting::size(word_bytes as u64))
            }
            None => format!("{} columns", self.fields.len()),
        };
        format!("{}, at about {rows} rows, with {content}", self.source)
    }
}
