//! The kernel on the processor's threads.

use pulp::Arch;
use rayon::prelude::*;

use super::batch::Batches;
use super::columns::{Columns, Layout};
use super::matrix::Matrix;
use super::pass::{Chunk, Pass};
use super::request::Request;
use super::{DeviceError, Inputs, Kernel, Weighting};
use crate::data::{DataError, Dataset};
use crate::query::{Query, Sample, Terms};
use crate::real::Real;

pub(super) struct Cpu<T> {
    arch: Arch,
    layout: Layout,
    weighting: Weighting,
    /// The training and then the validation side of each hosted agent.
    sides: Vec<Side<T>>,
}

/// One agent's rows for one of its two losses, with all the buffers that a pass needs.
struct Side<T> {
    matrix: Matrix<T>,
    targets: Vec<T>,
    row_weights: Option<Vec<f64>>,
    batches: Batches,
    weights: Columns<T>,
    chunks: Vec<Chunk<T>>,
}

impl<T: Real> Cpu<T> {
    pub(super) fn new(arch: Arch, inputs: &Inputs<'_>) -> Result<Self, DataError> {
        let Inputs { encoder, weighting, .. } = *inputs;
        let side = |(rows, batches): (&Dataset, _)| {
            let matrix = encoder.matrix(rows)?;
            Ok(Side {
                targets: encoder.targets(rows)?,
                row_weights: rows.has_weights().then(|| rows.weights().collect()),
                batches,
                weights: Columns::new(matrix.features),
                matrix,
                chunks: Vec::new(),
            })
        };
        let sides: Vec<_> = Vec::from_iter(inputs.sides()).into_par_iter().map(side).collect();
        let sides = sides.into_iter().collect::<Result<_, _>>()?;
        Ok(Self { arch, layout: Layout::new(encoder.schema), weighting, sides })
    }
}

impl<T: Real> Kernel for Cpu<T> {
    fn evaluate(&mut self, query: &Query<'_>, terms: &mut [Terms]) -> Result<(), DeviceError> {
        let (arch, layout, weighting) = (self.arch, self.layout, self.weighting);
        let agents = self.sides.as_chunks_mut().0.par_iter_mut().zip(terms).enumerate();
        agents.for_each(|(index, ([train, validation], terms))| {
            let [inner, outer] = Request::both(query, index, weighting, terms);
            let rows = rayon::join(
                || train.evaluate(arch, layout, query.sample, inner),
                || validation.evaluate(arch, layout, query.sample, outer),
            );
            terms.rows_read = (rows.0 + rows.1) as u64;
        });
        Ok(())
    }
}

impl<T: Real> Side<T> {
    /// Returns the number of rows read.
    fn evaluate(
        &mut self,
        arch: Arch,
        layout: Layout,
        sample: Sample,
        request: Request<'_>,
    ) -> usize {
        let (Self { matrix, targets, row_weights, batches, weights, chunks }, wanted) =
            (self, request.wanted());
        if wanted.is_nothing() {
            return 0;
        }
        request.load(weights, arch, layout, &matrix.affine);
        let pass = Pass {
            arch,
            matrix,
            targets,
            layout,
            weights,
            row_odds: request.row_odds,
            row_weights: row_weights.as_deref(),
            wanted,
        };
        let batch = batches.draw(sample);
        let parts = pass.run(batch.rows, chunks).iter().map(|chunk| &chunk.sums);
        request.answer(parts, batch, arch, layout, &matrix.affine);
        batch.rows.len()
    }
}
