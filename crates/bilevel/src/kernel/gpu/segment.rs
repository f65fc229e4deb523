//! Rows that share one buffer on the GPU, with the buffers for a pass over them.

use std::ops::Range;

use rayon::prelude::*;

use super::card::{BINDINGS, Card};
use super::pass::Pass;
use super::plan::{Entry, Extent, Job, Quad, Shape};
use super::rows::{Cuts, stored};
use crate::Result;
use crate::data::Dataset;
use crate::kernel::request::Sums;
use crate::kernel::{DeviceError, Encoder};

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
    entries: Vec<Entry>,
    weights: Vec<Quad>,
    /// The quads of results that the latest call wants back.
    pub(super) wanted_quads: usize,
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
            let (labels, sums) = (encoder.targets(&selected)?, Sums::new(shape.features));
            parts.push(Part { side, rows, offset, labels, job: None, sums });
            offset += selected.len();
        }
        Ok(Self {
            parts,
            bound: card.bind(&buffers),
            buffers,
            entries: Vec::new(),
            weights: Vec::new(),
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
        let (mut loaded, mut first_weight) = (None, 0);
        self.entries.clear();
        self.weights.clear();
        for part in &self.parts {
            let Some((pass, rows)) = part.batch(passes) else { continue };
            // Both sides of an agent have the same y.
            if loaded.replace(part.side / 2) != Some(part.side / 2) {
                first_weight = self.weights.len();
                pass.append_weights(shape, &mut self.weights);
            }
            self.entries.extend(rows.iter().map(|&row| {
                let at = row as usize - part.rows.start;
                Entry {
                    row: (part.offset + at) as u32,
                    label: part.labels[at],
                    weight: pass.row_weight(row) as f32,
                }
            }));
            let summed = pass.summed.clone();
            jobs.push(extent.push(shape, rows.len(), pass.columns, summed, first_weight));
            let wanted = pass.request.wanted();
            wants_rows |= wanted.loss || wanted.curvature || wanted.influences;
        }
        self.wanted_quads = extent.sums + if wants_rows { extent.rows } else { 0 };

        let plan = extent.finish(&mut jobs);
        let mut jobs = jobs.into_iter();
        for part in &mut self.parts {
            part.job = part.batch(passes).and_then(|_| jobs.next());
        }
        let inputs =
            [&plan[..], bytemuck::cast_slice(&self.entries), bytemuck::cast_slice(&self.weights)];
        let sizes = inputs.iter().map(|bytes| bytes.len()).chain(extent.scratch_bytes());
        let mut has_grown = false;
        for (buffer, bytes) in self.buffers[1..].iter_mut().zip(sizes) {
            has_grown |= card.grow(buffer, bytes, Card::storage)?;
        }
        if has_grown {
            self.bound = card.bind(&self.buffers);
        }
        for (buffer, bytes) in self.buffers[1..].iter().zip(inputs) {
            card.queue.write_buffer(buffer, 0, bytes);
        }
        card.record(commands, &self.bound, extent.tasks);
        Ok(())
    }

    pub(super) fn results(&self) -> &wgpu::Buffer {
        &self.buffers[BINDINGS - 1]
    }

    /// Fills in the parts' sums from the results that have come back.
    pub(super) fn read(&mut self, shape: Shape, passes: &[Option<Pass<'_>>], results: &[Quad]) {
        self.parts.par_iter_mut().for_each(|part| {
            let Some(pass) = &passes[part.side] else { return };
            part.sums.reset(pass.summed.len());
            let (Some(job), Some((_, rows))) = (part.job, part.batch(passes)) else { return };
            let Sums { columns, loss, curvature, influences } = &mut part.sums;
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
        });
    }
}

impl Part {
    /// Its side's pass, and the rows of that batch which it has, if there are any.
    fn batch<'p, 'a>(&self, passes: &'p [Option<Pass<'a>>]) -> Option<(&'p Pass<'a>, &'a [u32])> {
        let pass = passes[self.side].as_ref()?;
        let [start, end] = [self.rows.start, self.rows.end]
            .map(|edge| pass.batch.rows.partition_point(|&row| (row as usize) < edge));
        (start < end).then(|| (pass, &pass.batch.rows[start..end]))
    }
}
