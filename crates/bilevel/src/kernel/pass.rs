//! One fused pass over a batch, cut into chunks for the threads.

use pulp::{Arch, Simd, WithSimd};
use rayon::prelude::*;

use super::columns::{Columns, Layout};
use super::link::{differentiate, row_loss};
use super::matrix::Matrix;
use super::real::Real;
use super::{BLOCK_ROWS, Block};

/// The stored numbers times outputs in a chunk: a few hundred microseconds of work.
const CHUNK_WORK: usize = 3_000_000;
/// What the link costs for one output, in stored numbers.
const LINK_WORK: usize = 32;
/// Each chunk has its own sums, so their number is bounded.
const MAX_CHUNKS: usize = 16;

/// What a pass reads, and what it is to sum.
pub(super) struct Pass<'a, T> {
    pub(super) arch: Arch,
    pub(super) matrix: &'a Matrix<T>,
    pub(super) targets: &'a [T],
    pub(super) layout: Layout,
    /// The columns of y, and then those of each tangent.
    pub(super) weights: &'a Columns<T>,
    pub(super) wants_loss: bool,
    pub(super) wants_gradient: bool,
}

/// The sums over some rows of a batch.
pub(super) struct Chunk<T> {
    /// The gradient if it is wanted, and then the product with each tangent.
    pub(super) sums: Columns<T>,
    pub(super) loss: f64,
    outputs: Vec<Block<T>>,
}

impl<T: Real> Pass<'_, T> {
    /// Sums over `rows`, and returns the chunks to be added up in order.
    pub(super) fn run<'c>(&self, rows: &[u32], chunks: &'c mut Vec<Chunk<T>>) -> &'c [Chunk<T>] {
        let chunk_rows = self.chunk_rows(rows.len());
        let used = rows.len().div_ceil(chunk_rows);
        while chunks.len() < used {
            chunks.push(Chunk {
                sums: Columns::new(self.matrix.features),
                loss: 0.0,
                outputs: Vec::new(),
            });
        }
        let tasks = chunks.par_iter_mut().zip(rows.par_chunks(chunk_rows)).with_max_len(1);
        tasks.for_each(|(chunk, rows)| self.arch.dispatch(Task { pass: self, rows, chunk }));
        &chunks[..used]
    }

    /// A function of the data's shape alone, never of the threads.
    fn chunk_rows(&self, rows: usize) -> usize {
        let work = rows * (self.matrix.row_size() + LINK_WORK) * self.layout.outputs;
        // With sparse rows, clearing and adding a chunk's sums could cost more than filling them.
        let worthwhile = CHUNK_WORK.max(8 * self.matrix.features * self.layout.outputs);
        let chunks = work.div_ceil(worthwhile).clamp(1, MAX_CHUNKS);
        rows.div_ceil(chunks).max(1).next_multiple_of(BLOCK_ROWS)
    }
}

struct Task<'a, T> {
    pass: &'a Pass<'a, T>,
    rows: &'a [u32],
    chunk: &'a mut Chunk<T>,
}

impl<T: Real> WithSimd for Task<'_, T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { pass, rows, chunk } = self;
        let first_summed = if pass.wants_gradient { 0 } else { pass.layout.outputs };
        chunk.outputs.resize(pass.weights.len(), [T::zero(); BLOCK_ROWS]);
        chunk.sums.reset(pass.weights.len() - first_summed);
        chunk.loss = 0.0;

        let mut blocks = rows.chunks(BLOCK_ROWS).peekable();
        while let Some(block) = blocks.next() {
            let ahead = blocks.peek().copied().unwrap_or_default();
            pass.matrix.forward(simd, block, ahead, pass.weights, &mut chunk.outputs);

            let mut targets = [T::zero(); BLOCK_ROWS];
            targets
                .iter_mut()
                .zip(block)
                .for_each(|(target, &row)| *target = pass.targets[row as usize]);
            let (outputs, tangents) = chunk.outputs.split_at_mut(pass.layout.outputs);
            if pass.wants_loss {
                for (row, target) in targets[..block.len()].iter().enumerate() {
                    let outputs = outputs.iter().map(|output| output[row].as_f64());
                    chunk.loss += row_loss(pass.layout.loss, outputs, target.as_f64());
                }
            }
            if chunk.sums.len() > 0 {
                differentiate(pass.layout.loss, &targets, outputs, tangents);
                pass.matrix.backward(simd, block, &chunk.outputs[first_summed..], &mut chunk.sums);
            }
        }
    }
}
