//! One fused pass over a batch, cut into chunks for the threads.

use pulp::{Arch, Simd, WithSimd};
use rayon::prelude::*;

use super::columns::{Columns, Layout};
use super::matrix::Matrix;
use super::request::{PassWanted, Sums};
use crate::loss::{across, sigmoid};
use crate::real::{BLOCK_ROWS, Block, Real, combine};

/// The stored numbers times outputs in a chunk: a few hundred microseconds of work.
const CHUNK_WORK: usize = 4_000_000;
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
    /// For each of the matrix's rows, the log-odds of its weight.
    pub(super) row_odds: Option<&'a [f64]>,
    /// Or else that weight itself, if it is not 1.
    pub(super) row_weights: Option<&'a [f64]>,
    pub(super) wanted: PassWanted,
}

/// What one thread works on.
pub(super) struct Chunk<T> {
    pub(super) sums: Sums<T>,
    outputs: Vec<Block<T>>,
    /// The outputs of v, as they were before the link.
    tangents: Vec<Block<T>>,
}

impl<T: Real> Pass<'_, T> {
    /// Sums over `rows`, and returns the chunks to be added up in order.
    pub(super) fn run<'c>(&self, rows: &[u32], chunks: &'c mut Vec<Chunk<T>>) -> &'c [Chunk<T>] {
        let chunk_rows = self.chunk_rows(rows.len());
        let used = rows.len().div_ceil(chunk_rows);
        while chunks.len() < used {
            let sums = Sums::new(Columns::new(0));
            chunks.push(Chunk { sums, outputs: Vec::new(), tangents: Vec::new() });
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
        let summed = pass.wanted.summed(pass.layout.outputs, pass.weights.len());
        chunk.outputs.resize(pass.weights.len(), [T::zero(); BLOCK_ROWS]);
        pass.matrix.block(&rows[..rows.len().min(BLOCK_ROWS)], &[]).fetch();
        pass.matrix.shape(&mut chunk.sums.columns);
        chunk.sums.reset(summed.len());

        let mut blocks = rows.chunks(BLOCK_ROWS).peekable();
        while let Some(block) = blocks.next() {
            let ahead = blocks.peek().copied().unwrap_or_default();
            let mut rows = pass.matrix.block(block, ahead);
            rows.forward(simd, pass.weights, &mut chunk.outputs);
            pass.link(block, chunk);
            if !summed.is_empty() {
                let coefficients = &chunk.outputs[summed.clone()];
                rows.backward(simd, coefficients, &mut chunk.sums.columns);
            }
        }
    }
}

impl<T: Real> Pass<'_, T> {
    /// Turns a block's outputs into its rows' weighted derivatives, and adds up what else is wanted.
    #[inline(always)]
    fn link(&self, block: &[u32], chunk: &mut Chunk<T>) {
        let (wanted, loss) = (self.wanted, self.layout.loss);
        let (mut targets, mut weights) = ([T::zero(); BLOCK_ROWS], [1.0; BLOCK_ROWS]);
        let rows = targets.iter_mut().zip(block);
        rows.for_each(|(target, &row)| *target = self.targets[row as usize]);
        if let Some(odds) = self.row_odds {
            let rows = weights.iter_mut().zip(block);
            rows.for_each(|(weight, &row)| *weight = sigmoid(odds[row as usize]));
        } else if let Some(given) = self.row_weights {
            weights.iter_mut().zip(block).for_each(|(weight, &row)| *weight = given[row as usize]);
        }
        let rows_if = |is_wanted: bool| 0..if is_wanted { block.len() } else { 0 };

        let (outputs, tangents) = chunk.outputs.split_at_mut(self.layout.outputs);
        if wanted.loss {
            chunk.sums.loss += loss.total(&targets, outputs, &weights[..block.len()]);
        }
        if wanted == (PassWanted { loss: true, ..PassWanted::default() }) {
            return;
        }
        if wanted.influences {
            chunk.tangents.clear();
            chunk.tangents.extend_from_slice(tangents);
        }
        loss.differentiate(&targets, outputs, tangents);
        for row in rows_if(wanted.curvature) {
            chunk.sums.curvature +=
                weights[row] * loss.curvature(across(outputs, row), targets[row].as_f64());
        }
        for row in rows_if(wanted.influences) {
            let slope: f64 =
                across(outputs, row).zip(across(&chunk.tangents, row)).map(|(a, b)| a * b).sum();
            chunk.sums.influences.push(weights[row] * (1.0 - weights[row]) * slope);
        }
        if self.row_odds.or(self.row_weights).is_some() {
            let weights = weights.map(T::from_f64);
            for column in &mut chunk.outputs {
                combine(column, &weights, |entry, weight| entry * weight);
            }
        }
    }
}
