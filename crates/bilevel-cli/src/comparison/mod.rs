//! Many runs side by side: their plan, running them, and their results.

mod flags;
mod inputs;
mod job;
mod plan;
mod pool;
mod results;
mod store;
mod sweep;

pub(crate) use flags::Lists;
pub(crate) use job::{Comparison, RUN_KEYS};
pub(crate) use plan::{Cell, Plan};
pub(crate) use results::Results;
pub(crate) use store::Store;
pub(crate) use sweep::STEP;
