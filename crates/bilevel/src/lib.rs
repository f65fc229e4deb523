//! Decentralized bilevel optimization: agents that each hold their own data, and talk only to their
//! neighbours, together tune the hyperparameters of a shared model.
//!
//! There are four parts, and each knows little of the others:
//!
//! | part | its job |
//! | --- | --- |
//! | [`Problem`] | the agents' losses and their derivatives |
//! | [`Network`] | exchanges along the edges of a [`Graph`] |
//! | [`Solver`] | one recursion and its settings |
//! | [`Run`] | the loop, the budget, stopping and scoring |
//!
//! [`Run`] has a complete example, and [`problem`] says how to define a problem of your own.
//!
//! Work is spread over the current [`rayon`] thread pool. Results depend on the seed alone, on one
//! machine and build: not on the threads, and not on which process hosts which agents.

pub mod checkpoint;
pub mod data;
mod error;
mod file;
pub mod graph;
mod kernel;
pub mod limits;
mod memory;
pub mod network;
pub mod problem;
mod random;
mod run;
pub mod setting;
pub mod solver;
mod stack;

pub use error::{Error, Result};
pub use file::FileError;
pub use graph::{Graph, Topology};
pub use network::Network;
pub use problem::Problem;
pub use run::{Budget, Outcome, Progress, Record, Run, RunSettings, Status};
pub use setting::{Batch, SettingError};
pub use solver::Solver;
pub use stack::Stack;
