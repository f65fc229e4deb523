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
        let (columns, values) = self.slices(row);
        prefetch_all(columns);
        prefetch_all(values);
    }

    pub(crate) fn len(&self) -> usize {
        self.bounds.len() - 1
    }

    /// From the (column, value) entries of rows, a row for each of so many columns.
    pub(crate) fn transposed(
        rows: impl Iterator<Item = impl Iterator<Item = (usize, T)>> + Clone,
        columns: usize,
    ) -> Self
    where
        T: bytemuck::Zeroable,
    {
        let mut bounds = vec![0; columns + 2];
        rows.clone().flatten().for_each(|(column, _)| bounds[column + 2] += 1);
        (2..columns + 2).for_each(|at| bounds[at] += bounds[at - 1]);
        let count = bounds.pop().unwrap_or_default();
        let (mut places, mut values) = (vec![0; count], vec![T::zeroed(); count]);
        // Each column's start moves on to its end, which is the next one's start.
        for (row, entries) in (0..).zip(rows) {
            for (column, value) in entries {
                let at = &mut bounds[column + 1];
                (places[*at], values[*at]) = (row, value);
                *at += 1;
            }
        }
        Self { bounds, columns: places, values }
    }

    /// Its rows in this order.
    pub(crate) fn rearranged(&self, order: &[u32]) -> Self {
        let mut rows = Self::with_capacity(self.nonzeros());
        for (columns, values) in order.iter().map(|&row| self.slices(row as usize)) {
            rows.columns.extend(columns);
            rows.values.extend(values);
            rows.end_row();
        }
        rows
    }

    /// The columns and the values of a row.
    #[inline(always)]
    pub(crate) fn slices(&self, row: usize) -> (&[u32], &[T]) {
        let entries = self.bounds[row]..self.bounds[row + 1];
        (&self.columns[entries.clone()], &self.values[entries])
    }

    /// The (column, value) entries of a row.
    #[inline(always)]
    pub(crate) fn row(&self, row: usize) -> impl ExactSizeIterator<Item = (usize, T)> + '_ {
        let (columns, values) = self.slices(row);
        columns.iter().map(|&column| column as usize).zip(values.iter().copied())
    }
}
