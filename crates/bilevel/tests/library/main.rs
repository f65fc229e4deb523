//! The library, through its public interface.
#![expect(clippy::unwrap_used, reason = "a failed unwrap is a failed test")]

mod auto;
mod checkpoints;
mod cleaning;
mod data;
mod decentralized;
mod exact;
mod graphs;
mod hard;
mod personal;
mod pooled;
mod privacy;
mod problems;
mod quadratics;
mod ridge;
mod runs;
mod solvers;
mod sparse;
mod support;
mod tables;
mod tasks;
