//! Many runs side by side: their plan, running them, and their results.

mod flags;
mod plan;
mod pool;
mod results;
mod store;
mod sweep;

pub(crate) use flags::Lists;
pub(crate) use plan::{Cell, Plan};
pub(crate) use pool::{rehearse, run_all};
pub(crate) use results::Results;
pub(crate) use store::Store;
pub(crate) use sweep::STEP;
