//! The `bilevel` command, run as users run it.
#![expect(clippy::unwrap_used, reason = "a failed unwrap is a failed test")]

mod additive;
mod arrays;
mod auto;
mod bad_input;
#[cfg(feature = "mpi")]
mod cluster;
mod compare;
#[cfg(target_os = "linux")]
mod disk;
mod download;
mod files;
mod formats;
mod gpu;
mod graph;
mod known_answers;
#[cfg(target_os = "linux")]
mod memory;
mod meta;
mod misread;
mod outcomes;
mod overwrite;
mod predict;
mod privacy;
#[cfg(target_os = "linux")]
mod relay;
mod releases;
mod report;
mod results;
mod resume;
#[cfg(unix)]
mod signals;
mod sites;
mod study;
mod support;
mod tables;
#[cfg(target_os = "linux")]
mod warnings;
