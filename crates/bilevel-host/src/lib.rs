//! What the other crates ask of the operating system and the processor, with the differences between
//! systems kept here.
//!
//! This is no public interface: it changes with those crates.

pub mod allocator;
pub mod disk;
pub mod heap;
pub mod lock;
pub mod memory;
pub mod processor;
pub mod signal;
