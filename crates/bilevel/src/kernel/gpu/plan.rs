//! The jobs of one call, laid out as `passes.wgsl` reads them.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

// These are the shader's constants.
const THREADS: usize = 64;
const CHUNK_STEPS: usize = 16;
const TILE_COLUMNS: usize = 12;
pub(super) const BAND_ROWS: usize = 4;
pub(super) const GRID_WIDTH: u32 = 32_768;
pub(super) const STAGES: [&str; 4] = ["forward", "link", "backward", "reduce"];

/// Four features, a band's outputs, or a row's loss, curvature and slope along v.
pub(super) type Quad = [f32; 4];

/// What is the same in all of a problem's jobs.
#[derive(Clone, Copy)]
pub(super) struct Shape {
    pub(super) features: usize,
    pub(super) is_bytes: bool,
}

impl Shape {
    pub(super) fn quads(self) -> usize {
        self.features.div_ceil(4)
    }

    /// The quads of a column of weights or sums, which ends with the constant's.
    pub(super) fn width(self) -> usize {
        self.quads() + 1
    }

    pub(super) fn row_bytes(self) -> usize {
        self.quads() * if self.is_bytes { 4 } else { size_of::<Quad>() }
    }

    /// The threads of a workgroup that have the same band, and quads that lie side by side.
    pub(super) fn across(self) -> usize {
        self.width().next_power_of_two().min(16)
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Job {
    first_task: [u32; 4],
    bands: u32,
    columns: u32,
    first_summed: u32,
    pub(super) summed: u32,
    batch: u32,
    weights: u32,
    outputs: u32,
    partials: u32,
    pub(super) sums: u32,
    pub(super) row_terms: u32,
    padding: [u32; 2],
}

/// Four rows of a batch. Its last band is filled up with rows that weigh nothing.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Band {
    pub(super) rows: [u32; BAND_ROWS],
    pub(super) labels: [f32; BAND_ROWS],
    pub(super) weights: [f32; BAND_ROWS],
}

/// The workgroups of each stage, and the entries of each buffer, that some jobs take.
#[derive(Clone, Copy, Default)]
pub(super) struct Extent {
    pub(super) tasks: [usize; 4],
    pub(super) bands: usize,
    pub(super) outputs: usize,
    pub(super) partials: usize,
    pub(super) sums: usize,
}

impl Extent {
    /// Makes room for one more job. Offsets fit 32 bits in any plan whose buffers can be bound.
    pub(super) fn push(
        &mut self,
        shape: Shape,
        rows: usize,
        columns: usize,
        summed: Range<usize>,
        weights: usize,
    ) -> Job {
        let bands = rows.div_ceil(BAND_ROWS);
        let job = Job {
            first_task: self.tasks.map(|count| count as u32),
            bands: bands as u32,
            columns: columns as u32,
            first_summed: summed.start as u32,
            summed: summed.len() as u32,
            batch: self.bands as u32,
            weights: weights as u32,
            outputs: self.outputs as u32,
            partials: self.partials as u32,
            sums: self.sums as u32,
            row_terms: self.rows() as u32,
            padding: [0; 2],
        };
        let lanes = THREADS / shape.across();
        let (chunks, sums) = (bands.div_ceil(lanes * CHUNK_STEPS), summed.len() * shape.width());
        let tasks = [
            bands.div_ceil(lanes) * columns.div_ceil(TILE_COLUMNS),
            bands.div_ceil(THREADS),
            chunks * summed.len().div_ceil(TILE_COLUMNS) * shape.width().div_ceil(shape.across()),
            sums.div_ceil(THREADS),
        ];
        self.tasks.iter_mut().zip(tasks).for_each(|(total, more)| *total += more);
        self.bands += bands;
        self.outputs += bands * columns;
        self.partials += chunks * sums;
        self.sums += sums;
        job
    }

    pub(super) fn rows(&self) -> usize {
        self.bands * BAND_ROWS
    }

    /// The bytes of the buffers `outputs`, `partials` and `results`.
    pub(super) fn scratch_bytes(&self) -> [usize; 3] {
        [self.outputs, self.partials, self.sums + self.rows()]
            .map(|quads| quads * size_of::<Quad>())
    }

    /// The bytes of the buffer `plan`. The rows' terms follow all sums, so that they can stay unread.
    pub(super) fn finish(&self, jobs: &mut [Job]) -> Vec<u8> {
        jobs.iter_mut().for_each(|job| job.row_terms += self.sums as u32);
        let header = [self.tasks.map(|count| count as u32), [jobs.len() as u32, 0, 0, 0]];
        [bytemuck::bytes_of(&header), bytemuck::cast_slice(jobs)].concat()
    }
}
