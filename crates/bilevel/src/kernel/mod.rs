//! The passes over the data, where nearly all of a run's time goes.
//!
//! A pass takes a batch in blocks of rows. For each block it multiplies the rows by y and v
//! (forward), turns the outputs into the loss's derivatives (link), and adds up the rows weighted by
//! those (backward), all while the block is in cache. So the gradient and H v cost one read of the
//! batch. A batch is cut into fixed chunks whose sums are added in order, so the result does not
//! depend on the threads.

mod batch;
mod columns;
mod common;
mod cox;
mod cpu;
mod device;
mod encode;
#[cfg(feature = "gpu")]
mod gpu;
mod lanes;
mod matrix;
mod packed;
mod pass;
mod predictor;
mod request;
mod rows;
mod scratch;
mod side;
mod sparse;
#[cfg(test)]
mod tests;
mod tiles;

pub(crate) use common::CommonQuery;
pub use device::{Adapter, Device, DeviceError, Precision};
pub(crate) use encode::{Encoder, encoded_bytes};
pub(crate) use predictor::Predictor;

use crate::data::{Dataset, Shard};
use crate::loss::Loss;
use crate::query::{Query, Sample, Terms};
use crate::random::Purpose;
use crate::{Result, Stack};
use batch::Batches;
use cpu::Cpu;

/// What each training row counts for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Weighting {
    Equal,
    /// Row e has the weight sigmoid(x_e). The kernel then writes J v too.
    ByX,
}

/// The data terms of a linear model, for all hosted agents at once.
pub(crate) trait Kernel: Send + Sync {
    /// Writes the wanted losses, gradients by y and H v, without any penalty. A row of v may hold
    /// several vectors, and H v then holds as many. The diagonal is filled with that of a feature
    /// that is always 1.
    fn evaluate(&mut self, query: &Query<'_>, terms: &mut [Terms]) -> Result<(), DeviceError>;

    /// Appends the [shares](CommonQuery) to the rows, and returns the number of rows of data. This is only
    /// for those that the encoder has [chosen](Encoder::choose_sparse) to keep sparse.
    fn sum_at(&mut self, _: &CommonQuery<'_>, _: &mut [Vec<f64>]) -> u64 {
        0
    }

    /// Leaves gx, gy and gv on its card, for the penalties `k exp(x)`, and returns the rows that it has read.
    /// `None` if it has no card, or cannot keep them there.
    fn directions(
        &mut self,
        _at: [&Stack; 3],
        _g: [&mut Stack; 3],
        _k: f64,
        _: Sample,
    ) -> Option<Result<u64, DeviceError>> {
        None
    }

    /// The GPU that it runs on, if any.
    fn adapter(&self) -> Option<&Adapter> {
        None
    }
}

/// What a kernel is built from.
pub(crate) struct Inputs<'a> {
    /// Those of the agents from `first_agent` on.
    pub(crate) shards: &'a [Shard],
    pub(crate) first_agent: usize,
    pub(crate) encoder: &'a Encoder<'a>,
    /// What one training row and one validation row count for in a full batch.
    pub(crate) row_weights: [f64; 2],
    pub(crate) weighting: Weighting,
}

impl Inputs<'_> {
    pub(crate) fn kernel(&self, device: Device, precision: Precision) -> Result<Box<dyn Kernel>> {
        Ok(match (device, precision) {
            (Device::Cpu, _) if self.encoder.schema.loss == Loss::Cox => {
                Box::new(cox::Cox::new(self)?)
            }
            (Device::Cpu, Precision::F32) => Box::new(Cpu::<f32>::new(pulp::Arch::new(), self)?),
            (Device::Cpu, Precision::F64) => Box::new(Cpu::<f64>::new(pulp::Arch::new(), self)?),
            (Device::Gpu, Precision::F64) => return Err(DeviceError::DoublePrecision.into()),
            #[cfg(feature = "gpu")]
            (Device::Gpu, Precision::F32) => Box::new(gpu::Gpu::new(self, u64::MAX)?),
            #[cfg(not(feature = "gpu"))]
            (Device::Gpu, Precision::F32) => return Err(DeviceError::NotBuilt.into()),
        })
    }

    /// Each agent's training rows, and then its validation rows.
    fn sides(&self) -> impl Iterator<Item = (&Dataset, Batches)> {
        (self.first_agent..).zip(self.shards).flat_map(|(agent, shard)| {
            let purposes = [Purpose::TrainingBatch, Purpose::ValidationBatch];
            itertools::izip!(shard.learned_from(), purposes, self.row_weights).map(
                move |(rows, purpose, weight)| {
                    (rows, Batches::new(agent, purpose, weight, rows.len()))
                },
            )
        })
    }
}
