//! Rows that share one buffer on the GPU, with the buffers for a pass over them.

use std::ops::Range;

use rayon::prelude::*;
use wgpu::WriteOnly;

use super::card::{BINDINGS, Card};
use super::pass::{Pass, take};
use super::plan::{BAND_ROWS, Band, Extent, Job, Quad, Shape};
use super::rows::{Cuts, stored};
use crate::Result;
use crate::data::Dataset;
use crate::kernel::batch::Drawn;
use crate::kernel::columns::Columns;
use crate::kernel::request::Sums;
use crate::kernel::{DeviceError, Encoder};
use crate::stack::rows_per_task;

/// Consecutive rows of one side, which is one agent's rows for one loss.
pub(super) struct Part {
    pub(super) side: usize,
    rows: Range<usize>,
    /// Where they start in the segment.
    offset: usize,
    labels: Vec<f32>,
    /// Those of the latest call.
    job: Option<Job>,
    pub(super) sums: Sums<f32>,
}

pub(super) struct Segment {
    pub(super) parts: Vec<Part>,
    /// In the order of the shader's bindings. The first holds the rows.
    buffers: Vec<wgpu::Buffer>,
    bound: wgpu::BindGroup,
    /// For the plan, the batch and the weights. They are mapped between calls.
    staging: [wgpu::Buffer; 3],
    /// The parts in the batch on the card, if that has all their rows and no weights.
    whole_parts: Option<Vec<usize>>,
    /// The quads of results that the latest call wants back.
    pub(super) wanted_quads: usize,
}

/// What one thread writes for the card.
enum Piece<'a> {
    Weights(&'a Pass<'a>),
    Batch(&'a Part, &'a Pass<'a>, &'a [u32]),
}

impl Segment {
    pub(super) fn upload(
        card: &Card,
        shape: Shape,
        cuts: Cuts,
        sides: &[&Dataset],
        encoder: &Encoder<'_>,
    ) -> Result<Self> {
        let mut sizes = [0; BINDINGS];
        sizes[0] = cuts.iter().map(|(_, rows)| rows.len() * shape.row_bytes()).sum();
        let buffers =
            sizes.map(|bytes| card.storage(bytes)).into_iter().collect::<Result<Vec<_>, _>>()?;
        let (mut parts, mut offset) = (Vec::new(), 0);
        for (side, rows) in cuts {
            let selected = sides[side].select(rows.clone());
            let bytes = stored(&selected, shape, encoder)?;
            card.queue.write_buffer(&buffers[0], (offset * shape.row_bytes()) as u64, &bytes);
            // Each copy on its way takes as much memory again.
            card.queue.submit([]);
            card.wait()?;
            let (labels, sums) =
                (encoder.targets(&selected)?, Sums::new(Columns::new(shape.features)));
            parts.push(Part { side, rows, offset, labels, job: None, sums });
            offset += selected.len();
        }
        Ok(Self {
            parts,
            bound: card.bind(&buffers),
            buffers,
            staging: [card.staging(0)?, card.staging(0)?, card.staging(0)?],
            whole_parts: None,
            wanted_quads: 0,
        })
    }

    /// Sends what the sides' passes need of these rows, and records them.
    pub(super) fn record(
        &mut self,
        card: &Card,
        shape: Shape,
        passes: &[Option<Pass<'_>>],
        commands: &mut wgpu::CommandEncoder,
    ) -> Result<(), DeviceError> {
        let (mut extent, mut jobs, mut wants_rows) = (Extent::default(), Vec::new(), false);
        let (mut loaded, mut first_weight, mut weights) = (None, 0, 0);
        let (mut pieces, mut whole_parts) = (Vec::new(), Some(Vec::new()));
        for (index, part) in self.parts.iter().enumerate() {
            let Some((pass, rows)) = part.batch(passes) else { continue };
            // Both sides of an agent have the same y.
            if loaded.replace(part.side / 2) != Some(part.side / 2) {
                first_weight = weights;
                weights += pass.weights.len() * shape.width();
                pieces.push(Piece::Weights(pass));
            }
            pieces.push(Piece::Batch(part, pass, rows));
            let is_whole = rows.len() == part.rows.len() && pass.request.row_odds.is_none();
            match &mut whole_parts {
                Some(parts) if is_whole => parts.push(index),
                _ => whole_parts = None,
            }
            let summed = pass.summed.clone();
            jobs.push(extent.push(shape, rows.len(), pass.columns, summed, first_weight));
            let wanted = pass.request.wanted();
            wants_rows |= wanted.loss || wanted.curvature || wanted.influences;
        }
        self.wanted_quads = extent.sums + if wants_rows { extent.rows() } else { 0 };

        let plan = extent.finish(&mut jobs);
        let mut sent = [plan.len(), extent.bands * size_of::<Band>(), weights * size_of::<Quad>()];
        if whole_parts.is_some() && whole_parts == self.whole_parts {
            pieces.retain(|piece| matches!(piece, Piece::Weights(_)));
            sent[1] = 0;
        }
        make_room(card, &mut self.buffers, &mut self.bound, sent, &extent)?;
        for (staging, buffer, bytes) in
            itertools::izip!(&mut self.staging, &self.buffers[1..], sent)
        {
            card.grow(staging, bytes, Card::staging)?;
            commands.copy_buffer_to_buffer(staging, 0, buffer, 0, bytes as u64);
        }
        let numbers = sent.iter().sum::<usize>() / size_of::<f32>();
        self.stage(shape, &plan, pieces, numbers).map_err(|cause| card.failure(cause))?;
        self.record_stages(card, commands, extent.tasks);

        self.whole_parts = whole_parts;
        let mut jobs = jobs.into_iter();
        for part in &mut self.parts {
            part.job = part.batch(passes).and_then(|_| jobs.next());
        }
        Ok(())
    }

    /// Sends the plan and the batches of a pass for the three directions, whose weights the card loads itself.
    /// Returns the workgroups of its stages, and the table of sums that `directions.wgsl` reads.
    pub(super) fn plan_directions(
        &mut self,
        card: &Card,
        shape: Shape,
        outputs: usize,
        batches: &[Drawn<'_>],
    ) -> Result<([usize; 4], Vec<u32>), DeviceError> {
        let (mut extent, mut jobs, of_agent) =
            (Extent::default(), Vec::new(), 2 * outputs * shape.width());
        let sides = batches.iter().flat_map(|batch| [0, 0, (batch.scale as f32).to_bits()]);
        let mut table = Vec::from_iter(sides);
        let own_rows = |part: &Part| part.own_rows(batches[part.side].rows);
        for part in self.parts.iter().filter(|part| !own_rows(part).is_empty()) {
            let columns = if part.side % 2 == 0 { 2 * outputs } else { outputs };
            let job = extent.push(
                shape,
                own_rows(part).len(),
                columns,
                0..columns,
                part.side / 2 * of_agent,
            );
            let (at, next) = (3 * part.side, table.len() as u32);
            table[at] = if table[at] == 0 { next } else { table[at] };
            table[at + 1] = next + 1;
            table.push(job.sums);
            jobs.push(job);
        }
        let is_whole = self.parts.iter().all(|part| own_rows(part).len() == part.rows.len());
        let whole_parts = is_whole.then(|| Vec::from_iter(0..self.parts.len()));
        let parts = self.parts.iter().filter(|_| !is_whole || whole_parts != self.whole_parts);
        let bands = Vec::from_iter(parts.flat_map(|part| part.bands(own_rows(part), |_| 1.0)));
        let (plan, weights) = (extent.finish(&mut jobs), batches.len() / 2 * of_agent);
        make_room(
            card,
            &mut self.buffers,
            &mut self.bound,
            [plan.len(), size_of_val(&bands[..]), weights * size_of::<Quad>()],
            &extent,
        )?;
        card.queue.write_buffer(&self.buffers[1], 0, &plan);
        card.queue.write_buffer(&self.buffers[2], 0, bytemuck::cast_slice(&bands));
        self.whole_parts = whole_parts;
        Ok((extent.tasks, table))
    }

    pub(super) fn record_stages(
        &self,
        card: &Card,
        commands: &mut wgpu::CommandEncoder,
        tasks: [usize; 4],
    ) {
        card.record(commands, &self.bound, tasks);
    }

    /// Writes a call's inputs, which are this many numbers in all, to where the card fetches them.
    fn stage(
        &self,
        shape: Shape,
        plan: &[u8],
        pieces: Vec<Piece<'_>>,
        numbers: usize,
    ) -> Result<(), wgpu::MapRangeError> {
        let [plan_view, batch, weights] =
            self.staging.each_ref().map(|buffer| buffer.get_mapped_range_mut(..));
        plan_view?.slice(..plan.len()).copy_from_slice(plan);
        let (mut batch, mut weights) = (batch?, weights?);
        let (mut batch, mut weights) = (batch.slice(..), weights.slice(..));
        let targets = pieces.iter().map(|piece| match piece {
            Piece::Weights(pass) => {
                take(&mut weights, pass.weights.len() * shape.width() * size_of::<Quad>())
            }
            Piece::Batch(.., rows) => {
                take(&mut batch, rows.len().div_ceil(BAND_ROWS) * size_of::<Band>())
            }
        });
        let targets: Vec<_> = targets.collect();
        let least = rows_per_task(numbers / pieces.len().max(1));
        (pieces, targets).into_par_iter().with_min_len(least).for_each(
            |(piece, target)| match piece {
                Piece::Weights(pass) => pass.write_weights(shape, target),
                Piece::Batch(part, pass, rows) => part.write_batch(pass, rows, target),
            },
        );
        Ok(())
    }

    pub(super) fn staging(&self) -> &[wgpu::Buffer] {
        &self.staging
    }

    pub(super) fn weights(&self) -> &wgpu::Buffer {
        &self.buffers[3]
    }

    pub(super) fn results(&self) -> &wgpu::Buffer {
        &self.buffers[BINDINGS - 1]
    }
}

/// Grows a segment's buffers for so many bytes of the plan, the batch and the weights.
fn make_room(
    card: &Card,
    buffers: &mut [wgpu::Buffer],
    bound: &mut wgpu::BindGroup,
    inputs: [usize; 3],
    extent: &Extent,
) -> Result<(), DeviceError> {
    let mut has_grown = false;
    for (buffer, bytes) in
        buffers[1..].iter_mut().zip(inputs.into_iter().chain(extent.scratch_bytes()))
    {
        has_grown |= card.grow(buffer, bytes, Card::storage)?;
    }
    if has_grown {
        *bound = card.bind(buffers);
    }
    Ok(())
}

impl Part {
    /// Its side's pass, and the rows of that batch which it has, if there are any.
    fn batch<'p, 'a>(&self, passes: &'p [Option<Pass<'a>>]) -> Option<(&'p Pass<'a>, &'a [u32])> {
        let pass = passes[self.side].as_ref()?;
        Some((pass, self.own_rows(pass.batch.rows))).filter(|(_, rows)| !rows.is_empty())
    }

    fn own_rows<'a>(&self, batch: &'a [u32]) -> &'a [u32] {
        let [start, end] = [self.rows.start, self.rows.end]
            .map(|edge| batch.partition_point(|&row| (row as usize) < edge));
        &batch[start..end]
    }

    fn bands(&self, rows: &[u32], weight_of: impl Fn(u32) -> f64) -> impl Iterator<Item = Band> {
        rows.chunks(BAND_ROWS).map(move |rows| {
            let at: [_; BAND_ROWS] = std::array::from_fn(|at| {
                *rows.get(at).unwrap_or(&rows[0]) as usize - self.rows.start
            });
            Band {
                rows: at.map(|at| (self.offset + at) as u32),
                labels: at.map(|at| self.labels[at]),
                weights: std::array::from_fn(|at| {
                    rows.get(at).map_or(0.0, |&row| weight_of(row) as f32)
                }),
            }
        })
    }

    fn write_batch(&self, pass: &Pass<'_>, rows: &[u32], target: WriteOnly<'_, [u8]>) {
        let bands = self.bands(rows, |row| pass.row_weight(row)).map(bytemuck::cast);
        target.into_chunks::<{ size_of::<Band>() }>().0.write_iter(bands);
    }

    /// Fills in its sums from its segment's results.
    pub(super) fn read(&mut self, shape: Shape, pass: &Pass<'_>, results: &[Quad]) {
        self.sums.reset(pass.summed.len());
        let (Some(job), rows) = (self.job, self.own_rows(pass.batch.rows)) else { return };
        let Sums { columns, loss, curvature, influences } = &mut self.sums;
        let sums = results[job.sums as usize..].chunks(shape.width()).take(job.summed as usize);
        for (at, column) in sums.enumerate() {
            columns.values[at * columns.stride..][..shape.features]
                .copy_from_slice(&column.as_flattened()[..shape.features]);
            columns.constants[at] = column[shape.quads()][0].into();
        }
        let row_terms = results.get(job.row_terms as usize..).unwrap_or_default();
        for (&row, terms) in rows.iter().zip(row_terms) {
            let (weight, [own_loss, own_curvature, slope, _]) =
                (pass.row_weight(row), terms.map(f64::from));
            *loss += weight * own_loss;
            *curvature += weight * own_curvature;
            influences.push(weight * (1.0 - weight) * slope);
        }
    }
}
