//! Rows that store only their non-zeros.

use crate::cache::prefetch_all;

/// Compressed sparse rows, built one entry at a time.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct SparseRows<T> {
    /// Where each row's entries start, and then where the last row's end.
    bounds: Vec<usize>,
    columns: Vec<u32>,
    values: Vec<T>,
}

impl<T: Copy> Default for SparseRows<T> {
    fn default() -> Self {
        Self::with_capacity(0)
    }
}

impl<T: Copy> SparseRows<T> {
    pub(crate) fn with_capacity(nonzeros: usize) -> Self {
        let (columns, values) = (Vec::with_capacity(nonzeros), Vec::with_capacity(nonzeros));
        Self { bounds: vec![0], columns, values }
    }

    /// Makes room for just so many more rows, and so many non-zeros in all.
    pub(super) fn reserve(&mut self, rows: usize, nonzeros: usize) {
        let more = nonzeros.saturating_sub(self.nonzeros());
        self.bounds.reserve_exact(rows);
        self.columns.reserve_exact(more);
        self.values.reserve_exact(more);
    }

    pub(super) fn held_bytes(&self) -> usize {
        size_of::<usize>() * self.bounds.capacity()
            + (size_of::<u32>() + size_of::<T>()) * self.values.capacity()
    }

    pub(crate) fn push(&mut self, column: usize, value: T) {
        self.columns.push(column as u32);
        self.values.push(value);
    }

    pub(crate) fn end_row(&mut self) {
        self.bounds.push(self.values.len());
    }

    pub(crate) fn nonzeros(&self) -> usize {
        self.values.len()
    }

    pub(crate) fn has_column(&self, column: u32) -> bool {
        self.columns.contains(&column)
    }

    /// If at most so many of the columns are used, renumbers those from 0 and returns their old numbers.
    pub(crate) fn drop_unused_columns(&mut self, width: usize, most: usize) -> Option<Vec<u32>> {
        let mut places = vec![None; width];
        self.columns.iter().for_each(|&column| places[column as usize] = Some(0));
        let used = Vec::from_iter((0..width as u32).filter(|&at| places[at as usize].is_some()));
        if used.len() > most {
            return None;
        }
        places.iter_mut().flatten().zip(0..).for_each(|(place, number)| *place = number);
        self.columns.iter_mut().for_each(|column| *column = places[*column as usize].unwrap_or(0));
        Some(used)
    }

    #[inline(always)]
    pub(super) fn prefetch(&self, row: usize) {
        let entries = self.bounds[row]..self.bounds[row + 1];
        prefetch_all(&self.columns[entries.clone()]);
        prefetch_all(&self.values[entries]);
    }

    /// The (column, value) entries of a row.
    #[inline(always)]
    pub(crate) fn row(&self, row: usize) -> impl ExactSizeIterator<Item = (usize, T)> + '_ {
        let entries = self.bounds[row]..self.bounds[row + 1];
        let columns = self.columns[entries.clone()].iter().map(|&column| column as usize);
        columns.zip(self.values[entries].iter().copied())
    }
}
