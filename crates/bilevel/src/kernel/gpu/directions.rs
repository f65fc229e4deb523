//! gx, gy and gv from a state that stays on the card. Only the batches' row numbers are sent.

use std::sync::Arc;

use rayon::prelude::*;
use wgpu::Buffer;

use super::Gpu;
use super::plan::Quad;
use super::queue::{Arguments, Call};
use super::store::{Pair, Store, buffer};
use crate::Stack;
use crate::kernel::{DeviceError, Weighting};
use crate::query::Sample;
use crate::stack::{card, rows_per_task};

/// With a longer row, a thread that sums it would pass the software driver's limit on loops.
const MOST_WIDTH: usize = 1 << 21;

pub(super) struct Resident {
    pub(super) store: Arc<Store>,
    /// Where each side's sums are, and each feature's part of a shared penalty's gx.
    table: Buffer,
    products: Buffer,
}

impl Gpu {
    /// An offset would cancel most of the digits that `f32` has, so that is left to the processor.
    pub(super) fn can_keep(&self, y: &Stack) -> bool {
        let bytes = y.agents()
            * (y.width() * size_of::<Pair>())
                .max(2 * self.layout.outputs * self.shape.width() * size_of::<Quad>());
        self.card.has_arguments
            && self.weighting == Weighting::Equal
            && self.affine.offset.is_none()
            && self.segments.len() == 1
            && self.shape.features > 0
            && y.width() <= MOST_WIDTH
            && bytes as u64 <= self.card.binding_bytes
    }

    pub(super) fn leave_directions(
        &mut self,
        at: [&Stack; 3],
        g: [&mut Stack; 3],
        k: f64,
        sample: Sample,
    ) -> Result<u64, DeviceError> {
        let Self { card, shape, layout, affine, batches, segments, resident, rows_read, .. } = self;
        let (agents, features, segment) = (at[1].agents(), shape.features, &mut segments[0]);
        let Resident { store, table, products } = resident.get_or_insert_with(|| Resident {
            store: Arc::new(Store::new(card, agents)),
            table: card
                .filled(&vec![0; size_of::<u32>() * (3 * batches.len() + segment.parts.len())]),
            products: card.filled(&vec![0; size_of::<Pair>() * agents * features]),
        });
        let least = rows_per_task(*rows_read / batches.len());
        let drawn: Vec<_> =
            batches.par_iter_mut().with_min_len(least).map(|own| own.draw(sample)).collect();
        *rows_read = drawn.iter().map(|batch| batch.rows.len()).sum();

        let (on, penalties) = (Arc::clone(store) as Arc<dyn card::Card>, at[0].width());
        let [x, y, v] = at.map(|stack| buffer(stack.on(&on)));
        let [gx, gy, gv] = g.map(|stack| buffer(stack.move_to(&on)));
        // What is written to buffers now takes effect before the next submission.
        let mut queue = store.queue();
        queue.submit()?;
        let (tasks, places) = segment.plan_directions(card, *shape, layout.outputs, &drawn)?;
        card.queue.write_buffer(table, 0, bytemuck::cast_slice(&places));

        let model = [features, layout.inputs, layout.outputs, layout.reference_length().min(1)];
        let arguments = |width: usize| Arguments {
            width: width as u32,
            count: penalties as u32,
            model: model.map(|count| count as u32),
            factors: [[affine.factor[0] as f32, k as f32, 0.0, 0.0], [0.0; 4]],
            ..Arguments::default()
        };
        let places = 4 * shape.width();
        queue.record(Call {
            program: "load",
            arguments: arguments(places),
            grid: [places, agents, 2 * layout.outputs],
            written: [Some(segment.weights()), None, None],
            read: [None, y, v, None, None],
        });
        segment.record_stages(card, queue.commands(), tasks);
        let is_shared = penalties < features;
        queue.record(Call {
            program: "complete",
            arguments: arguments(layout.inputs),
            grid: [layout.inputs, agents, 1],
            written: [if is_shared { Some(products) } else { gx }, gy, gv],
            read: [x, y, v, Some(segment.results()), Some(table)],
        });
        if is_shared {
            queue.record(Call {
                program: "add_up",
                arguments: arguments(features),
                grid: [1, agents, 1],
                written: [gx, None, None],
                read: [Some(products), None, None, None, None],
            });
        }
        Ok(*rows_read as u64)
    }
}
