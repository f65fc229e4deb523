//! Decentralized meta-learning for [`bilevel`]. Agents learn image features x, from which a new task
//! can be solved with a few examples by fitting only a linear head.
//!
//! [`Meta`] is the problem, and [`Classifier`] applies what it has learned.
//!
//! ```
//! use bilevel::{Budget, Graph, Network, Run, RunSettings, Solver, Topology};
//! use bilevel_meta::{Meta, MetaSettings};
//!
//! let mut network = Network::local(Graph::from_topology(&Topology::Ring, 5, 0)?);
//! let mut digits = MetaSettings::default();
//! digits.test_tasks = 20;
//! let mut problem = Meta::new(&digits, 0, &mut network)?;
//! let mut run = Run::new(&mut problem, network, &Solver::default(), &RunSettings::default())?;
//! let outcome = run.advance_to(Budget::iterations(20))?;
//! assert!(outcome.last.scores.test_accuracy > outcome.history[0].scores.test_accuracy);
//! # Ok::<(), bilevel_meta::Error>(())
//! ```

mod agent;
mod classifier;
mod error;
mod features;
mod head;
mod images;
mod problem;
mod random;
mod scoring;
mod settings;
mod tasks;

pub use classifier::{Classifier, Prediction};
pub use error::{Error, Result};
pub use features::{Architecture, FeatureMap};
pub use images::{Shape, Unseen};
pub use problem::{Facts, Meta};
pub use settings::MetaSettings;
