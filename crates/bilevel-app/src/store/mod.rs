//! The folders that runs and comparisons save in.

mod folder;
pub(crate) mod names;
mod swap;

pub(crate) use folder::{Folder, of_pending, read_latest_config, read_result};
pub(crate) use swap::{Draft, WORK};
