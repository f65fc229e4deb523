//! Numbers, text and tables, as people and spreadsheets read them.

pub mod csv;
mod layout;
mod numbers;

pub use layout::{Lines, grid, table, visible};
pub use numbers::{bytes, counted, percent, significant, thousands};
