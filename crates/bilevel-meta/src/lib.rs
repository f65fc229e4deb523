//! Decentralized meta-learning for [`bilevel`]. Agents learn image features x, from which a new task
//! can be solved with a few examples by fitting only a linear head.
//!
//! [`Meta`] is the problem, and [`Classifier`] applies what it has learned.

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
pub use features::FeatureMap;
pub use images::{Shape, Unseen};
pub use problem::{Facts, Meta};
pub use settings::{Architecture, MetaSettings};
