//! What the passes over the data run on.

use super::encode::DENSE_SHARE;
use crate::setting::named_choices;

named_choices! {
    /// What makes the passes over the data. Scoring is always on the processor.
    Device, "device" {
        /// The processor's threads.
        Cpu = "cpu",
        /// A graphics card, for dense rows in single precision. It needs the cargo feature `gpu`.
        Gpu = "gpu",
    }
}

named_choices! {
    /// The arithmetic of the passes over the data. A solver's state on the processor is always `f64`.
    Precision, "precision" {
        /// Single precision, about twice as fast.
        F32 = "f32",
        /// Double precision.
        F64 = "f64",
    }
}

/// The GPU that a problem runs on.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Adapter {
    /// As its driver gives it.
    pub name: String,
    /// Whether it is only a program on the processor, and so slower than [`Device::Cpu`].
    pub is_software: bool,
}

/// A GPU that cannot be used. The processor never takes over unasked.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the messages document the variants")]
pub enum DeviceError {
    #[error("‹device = gpu› needs a build with the cargo feature gpu")]
    NotBuilt,
    #[error("‹device = gpu› found no adapter; it needs a Vulkan, Metal or Direct3D 12 driver")]
    NoAdapter,
    #[error("no GPU has {wanted:?} in its name; the adapters are {}", names.join(", "))]
    UnknownAdapter { wanted: String, names: Vec<String> },
    #[error("‹device = gpu› computes in f32, and cannot be used with ‹precision = f64›")]
    DoublePrecision,
    #[error(
        "‹device = gpu› needs dense rows, but these are sparse: {:.2}% of their values are not zero, \
         and it takes {}% (a category is a feature of its own); use ‹device = cpu›",
        100.0 * share,
        100.0 * DENSE_SHARE
    )]
    Sparse { share: f64 },
    #[error("{count} {what} is past the limit of {limit} on {adapter}")]
    PastLimit { adapter: String, what: &'static str, count: u64, limit: u64 },
    #[error(
        "{adapter} has too little memory: it ran out when the run had asked for {megabytes} MB"
    )]
    OutOfMemory { adapter: String, megabytes: u64 },
    #[error("{adapter} has failed: {reason}")]
    Failed { adapter: String, reason: String },
}
