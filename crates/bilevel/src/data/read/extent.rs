//! Reading a whole table within the memory that there is. One that will not fit is refused long
//! before it has used that up, however well its file is compressed.

use std::path::Path;

use super::Reader;
use crate::data::table::Extent;
use crate::data::{Input, Table};
use crate::limits::check_memory;
use crate::{Result, file, memory};

/// The numbers that a table may take before its memory is looked at.
const SMALL: usize = 1 << 20;
/// Once it needs one part in this many of the memory, a pass to count its rows is worth the time.
const WORTH_COUNTING: usize = 64;

impl Reader {
    pub(super) fn read_all(mut self, input: &Input) -> Result<Table> {
        let (mut goal, mut whole, mut is_counted) = (SMALL, None, false);
        while self.fill(goal)? {
            let (so_far, room) = (self.table.extent(), memory::room());
            if !is_counted && self.table.peak_bytes(so_far) > room / WORTH_COUNTING {
                (whole, is_counted) = (self.count(input, room), true);
            }
            // What cannot be counted, such as a pipe, gets its room step by step.
            let next = whole.filter(|extent| extent.rows > so_far.rows).unwrap_or(so_far.grown());
            let needed = self.table.peak_bytes(next).saturating_sub(self.table.held_bytes());
            check_memory(needed, || self.table.describe(next))?;
            self.table.reserve(next);
            // A reader may pass its goal by a batch, which must still fit what is reserved.
            goal = self.table.size() + self.table.size() / 6;
        }
        Ok(self.table)
    }

    /// The whole table's extent. That of one which is too much for the `room` is an estimate.
    fn count(&self, input: &Input, room: usize) -> Option<Extent> {
        let so_far = self.table.extent();
        match (self.rows.left(), input) {
            (Some(left), _) => Some(Extent { rows: so_far.rows + left, ..so_far }),
            (None, Input::File(path)) => self.count_text(path, room),
            (None, _) => None,
        }
    }

    fn count_text(&self, path: &Path, room: usize) -> Option<Extent> {
        let (so_far, held) = (self.table.extent(), self.table.held_bytes());
        // Pairs with a value of zero are not stored, so those that have been read give the share.
        let share = so_far.nonzeros as f64 / self.rows.pairs_read().max(1) as f64;
        let extent = |count: file::Count| Extent {
            rows: count.lines,
            nonzeros: (share * count.marks as f64) as usize,
            ..so_far
        };
        let is_too_much = |count| self.table.peak_bytes(extent(count)).saturating_sub(held) > room;
        file::count(path, b':', room / 3, is_too_much).map(extent)
    }
}
