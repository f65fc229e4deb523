//! Where the dense rows of a block lie, and those of the next, which are fetched into cache meanwhile.
//!
//! Asked for a row at a time, they would fill the processor's queue of misses and stall it.
//! So each step of a tile asks for a line at most. Rows of bytes have so few lines that each forward tile asks
//! for its share at once, and its steps are spared the bookkeeping.

use std::ops::Range;

use crate::cache::{CACHE_LINE, prefetch};
use crate::real::BLOCK_ROWS;

/// Each row's slice covers it in whole vectors.
pub(super) struct Rows<'a, E> {
    pub(super) starts: [&'a [E]; BLOCK_ROWS],
    pub(super) count: usize,
    pub(super) width: usize,
    ahead: [&'a [E]; BLOCK_ROWS],
    pub(super) cursor: Cursor<'a, E>,
}

/// How far the next block has been fetched. A tile works on a copy, which stays in registers.
#[derive(Clone, Copy)]
pub(super) struct Cursor<'a, E> {
    rest: &'a [E],
    next_row: usize,
    /// The numbers that a step moves on by.
    pace: usize,
}

impl<'a, E> Rows<'a, E> {
    #[inline(always)]
    pub(super) fn new(
        rows: &[u32],
        next: &[u32],
        width: usize,
        slice_of: impl Fn(usize) -> &'a [E],
    ) -> Self {
        let [mut starts, mut ahead] = [[&[][..]; BLOCK_ROWS]; 2];
        starts.iter_mut().zip(rows).for_each(|(start, &row)| *start = slice_of(row as usize));
        ahead.iter_mut().zip(next).for_each(|(start, &row)| *start = slice_of(row as usize));
        // Asked for together, the rows' pages are looked up side by side. No step need reach a last line.
        ahead.iter().filter_map(|row| row.last()).for_each(|last| prefetch(last));
        let cursor = Cursor { rest: &[], next_row: 0, pace: 0 };
        Self { starts, count: rows.len(), width, ahead, cursor }
    }

    /// For a block that no earlier one has fetched.
    #[inline(always)]
    pub(super) fn fetch_own(&self) {
        let lines =
            self.starts.iter().flat_map(|row| row.iter().step_by(CACHE_LINE / size_of::<E>()));
        lines.for_each(|line| prefetch(line));
    }

    /// Spreads the fetching over so many sweeps of this block, in steps that each read so many numbers.
    #[inline(always)]
    pub(super) fn set_pace(&mut self, sweeps: usize, step: usize) {
        self.cursor.pace = step.div_ceil(sweeps).min(CACHE_LINE / size_of::<E>());
    }

    /// Asks for this `sweep`'s share of the next block's rows in these places, if they are bytes.
    #[inline(always)]
    pub(super) fn fetch_for_tile(&self, places: Range<usize>, [sweep, sweeps]: [usize; 2]) {
        if const { size_of::<E>() == 1 } {
            for row in &self.ahead[places.start..places.end.min(BLOCK_ROWS)] {
                let mut at = sweep * CACHE_LINE;
                while let Some(line) = row.get(at) {
                    prefetch(line);
                    at += sweeps * CACHE_LINE;
                }
            }
        }
    }

    #[inline(always)]
    pub(super) fn fetch(&self, Cursor { rest, next_row, pace }: &mut Cursor<'a, E>) {
        if const { size_of::<E>() == 1 } {
            return;
        }
        if rest.is_empty() {
            let Some(next) = self.ahead.get(*next_row) else { return };
            (*rest, *next_row) = (next, *next_row + 1);
        }
        prefetch(rest.as_ptr());
        *rest = rest.get(*pace..).unwrap_or_default();
    }
}
