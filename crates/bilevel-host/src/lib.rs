//! What the other crates ask of the operating system, with the differences between systems and file
//! systems kept here.
//!
//! This is no public interface: it changes with those crates.

pub mod allocator;
pub mod disk;
pub mod heap;
pub mod lock;
pub mod memory;
pub mod signal;
