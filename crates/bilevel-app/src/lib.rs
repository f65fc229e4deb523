//! What the command and the Python package share. It prints nothing, leaves signals alone, and is no
//! public interface.
//!
//! Data goes one way. A front end makes a [`Request`] of [`Settings`], which is checked into a
//! [`Plan`]. A job runs that until it has [`Finished`], and from there come files and a report.
#![expect(missing_docs, reason = "only the two front ends use this crate")]

pub mod comparison;
mod download;
pub mod engine;
mod error;
pub mod format;
pub mod job;
pub mod model;
mod plan;
pub mod problems;
mod report;
mod seat;
pub mod settings;
pub mod site;
mod store;
mod study;
mod threads;
mod toml_file;

pub use download::Watcher;
pub use error::{Error, Result, one_line, quoted};
pub use job::Finished;
pub use plan::{Plan, Request, Setup};
pub use report::text;
pub use settings::Settings;
