//! The largest inputs that are accepted. Anything beyond is refused before memory is allocated.

use crate::SettingError;
pub use crate::memory::check_memory;

/// Agents in a graph.
pub const MAX_AGENTS: usize = 10_000;
/// Edges in a graph.
pub const MAX_EDGES: usize = 5_000_000;
/// Features of a row.
pub const MAX_FEATURES: usize = 10_000_000;
/// Classes under the softmax loss.
pub const MAX_CLASSES: usize = 1_000;
/// Columns of a table.
pub const MAX_COLUMNS: usize = 1_000_000;
/// Categories of one column.
pub const MAX_CATEGORIES: usize = 100_000;
/// Cells of one table.
pub const MAX_CELLS: usize = 2_000_000_000;
/// Rows of one file.
pub const MAX_ROWS: usize = 1_000_000_000;
/// Numbers in generated data, over all agents.
pub const MAX_GENERATED_VALUES: usize = 500_000_000;
/// Numbers in y, over all the agents of one process.
pub const MAX_PARAMETERS: usize = 50_000_000;
/// Numbers in y under `newton`, not counting the first class of the softmax loss.
pub const MAX_NEWTON_PARAMETERS: usize = 2_048;
/// Bytes in one line of a text file.
pub const MAX_LINE_BYTES: usize = 256 << 20;

pub(crate) fn check(what: &'static str, count: usize, limit: usize) -> Result<(), SettingError> {
    if count > limit { Err(SettingError::PastLimit { what, count, limit }) } else { Ok(()) }
}
