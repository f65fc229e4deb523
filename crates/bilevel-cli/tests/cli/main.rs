//! The `bilevel` command, run as users run it.
#![expect(clippy::unwrap_used, reason = "a failed unwrap is a failed test")]

mod arrays;
mod bad_input;
#[cfg(feature = "mpi")]
mod cluster;
mod compare;
mod files;
mod gpu;
mod graph;
mod known_answers;
mod meta;
mod predict;
mod report;
mod results;
mod resume;
mod sites;
mod support;
mod tables;
