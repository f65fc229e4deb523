//! The kernel on a GPU.
//!
//! The rows stay on the device, in as many [segments](segment) as its buffers need. A call sends the
//! weights and the batches' row numbers, runs the stages of `passes.wgsl` for all agents in one
//! submission, and reads all sums back at once. Only a v of many vectors may take several turns.
//!
//! A solver that needs only the three [`directions`] keeps its state in a [`store`] there, and reads nothing back.

mod card;
mod directions;
mod pass;
mod plan;
mod programs;
mod queue;
mod rows;
mod segment;
mod store;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::sync::Arc;

use pulp::Arch;
use rayon::prelude::*;

use super::batch::Batches;
use super::columns::{Affine, Columns, Layout};
use super::encode::DENSE_SHARE;
use super::request::Request;
use super::{Adapter, DeviceError, Inputs, Kernel, Weighting};
use crate::data::Dataset;
use crate::query::{Query, Sample, Terms};
use crate::stack::rows_per_task;
use crate::{Result, SettingError, Stack};
use card::Card;
use directions::Resident;
use pass::Pass;
use plan::{Quad, Shape};
use segment::Segment;

// Mesa's software driver silently ends a thread's loops after 65,535 steps, and these stay below that.
const MAX_FEATURES: u64 = 1 << 16;
const MAX_COLUMNS: usize = 1 << 14;

pub(super) struct Gpu {
    card: Arc<Card>,
    shape: Shape,
    layout: Layout,
    weighting: Weighting,
    affine: Affine,
    /// For each hosted agent, its training and validation batches, and its columns of y and v.
    batches: Vec<Batches>,
    weights: Vec<Columns<f32>>,
    segments: Vec<Segment>,
    window: wgpu::Buffer,
    /// How many of v's vectors go in one submission.
    most_tangents: usize,
    /// Those of the latest call, as a guess at the work of the next.
    rows_read: usize,
    resident: Option<Resident>,
}

impl Gpu {
    /// No buffer gets more than `most_binding_bytes`, or than the device allows.
    pub(super) fn new(inputs: &Inputs<'_>, most_binding_bytes: u64) -> Result<Self> {
        let (encoder, (sides, batches)): (_, (Vec<_>, _)) =
            (inputs.encoder, inputs.sides().unzip());
        let (features, layout) = (encoder.schema.features, Layout::new(encoder.schema));
        let total =
            |count: fn(&Dataset) -> usize| sides.iter().map(|rows| count(rows) as f64).sum::<f64>();
        let share = total(Dataset::nonzeros) / (total(Dataset::len) * features as f64);
        if !layout.loss.is_on_gpu() {
            let loss = format!("‹loss = {}›", layout.loss);
            return Err(SettingError::conflict(loss, "with ‹device = gpu›").into());
        } else if share < DENSE_SHARE {
            return Err(DeviceError::Sparse { share }.into());
        }
        let is_bytes = sides.iter().all(|rows| rows.is_empty() || rows.image_shape().is_some());
        let shape = Shape { features, is_bytes };
        let card = Card::open(shape, layout, most_binding_bytes)?;
        card.limit("features", features, MAX_FEATURES)?;
        let cuts = rows::arrange(&sides, shape, layout.outputs, card.binding_bytes);
        let most_columns = rows::most_columns(&cuts, shape, card.binding_bytes).min(MAX_COLUMNS);
        let upload = |cuts| Segment::upload(&card, shape, cuts, &sides, encoder);
        Ok(Self {
            segments: cuts.into_iter().map(upload).collect::<Result<_>>()?,
            window: card.window(0)?,
            affine: if is_bytes { &encoder.for_pixels } else { &encoder.for_dense }.clone(),
            weights: inputs.shards.iter().map(|_| Columns::new(features)).collect(),
            weighting: inputs.weighting,
            // y takes as many columns as a tangent, and `arrange` has left room for the two.
            most_tangents: (most_columns / layout.outputs).max(2) - 1,
            rows_read: 0,
            resident: None,
            batches,
            card: Arc::new(card),
            shape,
            layout,
        })
    }

    fn run(
        &mut self,
        query: &Query<'_>,
        tangents: Range<usize>,
        terms: &mut [Terms],
    ) -> Result<(), DeviceError> {
        let Self {
            card,
            shape,
            layout,
            weighting,
            affine,
            batches,
            weights,
            segments,
            window,
            rows_read,
            ..
        } = self;
        let (arch, layout) = (Arch::new(), *layout);
        let numbers = query.y.row(0).len() * (1 + tangents.len());
        let least = rows_per_task(numbers + *rows_read / terms.len().max(1));
        let agents =
            (batches.as_chunks_mut::<2>().0, weights, &mut *terms).into_par_iter().enumerate();
        let passes =
            agents.with_min_len(least).flat_map_iter(|(index, (batches, weights, terms))| {
                let [inner, outer] = Request::both(query, index, *weighting, terms);
                let requests = [inner.with_tangents(&tangents), outer];
                requests[0].load(weights, arch, layout, affine);
                let weights = &*weights;
                itertools::izip!(requests, batches, [weights.len(), layout.outputs]).map(
                    move |(request, batches, columns)| {
                        let wanted =
                            Some(request.wanted()).filter(|wanted| !wanted.is_nothing())?;
                        let (batch, summed) =
                            (batches.draw(query.sample), wanted.summed(layout.outputs, columns));
                        Some(Pass { request, batch, weights, columns, summed })
                    },
                )
            });
        let passes: Vec<_> = passes.collect();
        compute(card, *shape, segments, window, &passes)?;

        let view = window.get_mapped_range(..).map_err(|cause| card.failure(cause))?;
        let mut results: &[Quad] =
            bytemuck::try_cast_slice(&view).map_err(|cause| card.failure(cause))?;
        let mut sides: Vec<_> = passes.into_iter().map(|pass| (pass, Vec::new())).collect();
        for segment in segments {
            let own = results.split_off(..segment.wanted_quads).unwrap_or_default();
            segment.parts.iter_mut().for_each(|part| sides[part.side].1.push((part, own)));
        }
        let counts = sides.into_par_iter().with_min_len(least).map(|(pass, mut parts)| {
            let Some(pass) = pass else { return 0 };
            parts.par_iter_mut().for_each(|(part, results)| part.read(*shape, &pass, results));
            let Pass { request, batch, .. } = pass;
            request.answer(parts.iter().map(|(part, _)| &part.sums), batch, arch, layout, affine);
            batch.rows.len()
        });
        let counts: Vec<usize> = counts.collect();
        drop(view);
        window.unmap();
        *rows_read = counts.iter().sum();
        let agents = terms.iter_mut().zip(counts.chunks(2));
        agents.for_each(|(terms, rows)| terms.rows_read = rows.iter().sum::<usize>() as u64);
        Ok(())
    }
}

/// One submission and one read-back, after which `window` is mapped and has each segment's results.
fn compute(
    card: &Card,
    shape: Shape,
    segments: &mut [Segment],
    window: &mut wgpu::Buffer,
    passes: &[Option<Pass<'_>>],
) -> Result<(), DeviceError> {
    let mut commands =
        card.device.create_command_encoder(&wgpu::CommandEncoderDescriptor::default());
    segments
        .iter_mut()
        .try_for_each(|segment| segment.record(card, shape, passes, &mut commands))?;
    let size = |segment: &Segment| segment.wanted_quads * size_of::<Quad>();
    card.grow(window, segments.iter().map(size).sum(), Card::window)?;
    let mut filled = 0;
    for segment in &*segments {
        commands.copy_buffer_to_buffer(segment.results(), 0, window, filled, size(segment) as u64);
        filled += size(segment) as u64;
    }
    let staging = || segments.iter().flat_map(Segment::staging);
    staging().for_each(wgpu::Buffer::unmap);
    card.queue.submit([commands.finish()]);
    staging().for_each(|buffer| buffer.map_async(wgpu::MapMode::Write, .., drop));
    card.read_back(window)
}

impl Kernel for Gpu {
    fn evaluate(&mut self, query: &Query<'_>, terms: &mut [Terms]) -> Result<(), DeviceError> {
        self.resident.iter().try_for_each(|own| own.store.queue().submit())?;
        let tangents = (query.v.row(0).len() / query.y.row(0).len().max(1)).max(1);
        for first in (0..tangents).step_by(self.most_tangents) {
            self.run(query, first..tangents.min(first + self.most_tangents), terms)?;
        }
        Ok(())
    }

    fn directions(
        &mut self,
        at: [&Stack; 3],
        g: [&mut Stack; 3],
        k: f64,
        sample: Sample,
    ) -> Option<Result<u64, DeviceError>> {
        self.can_keep(at[1]).then(|| self.leave_directions(at, g, k, sample))
    }

    fn adapter(&self) -> Option<&Adapter> {
        Some(&self.card.adapter)
    }
}
