//! The kernel on the processor's threads.

use pulp::Arch;
use rayon::prelude::*;

use super::batch::Sampler;
use super::columns::{Columns, Layout};
use super::encode::Encoder;
use super::matrix::Matrix;
use super::pass::{Chunk, Pass, PassWanted};
use super::real::Real;
use super::{Kernel, Weighting};
use crate::data::{DataError, Dataset, Shard};
use crate::problem::{Precision, ProblemError, Query, Sample, Terms};
use crate::random::{Purpose, stream};

/// The kernel for the agents from `first_agent` on. `row_weights` is what one training row and one
/// validation row count for in a full batch.
pub(crate) fn on_cpu(
    precision: Precision,
    shards: &[Shard],
    first_agent: usize,
    encoder: &Encoder<'_>,
    row_weights: [f64; 2],
    weighting: Weighting,
) -> Result<Box<dyn Kernel>, DataError> {
    let arch = Arch::new();
    Ok(match precision {
        Precision::F32 => {
            Box::new(Cpu::<f32>::new(arch, shards, first_agent, encoder, row_weights, weighting)?)
        }
        Precision::F64 => {
            Box::new(Cpu::<f64>::new(arch, shards, first_agent, encoder, row_weights, weighting)?)
        }
    })
}

pub(super) struct Cpu<T> {
    model: Model,
    /// The training and the validation side of each hosted agent.
    agents: Vec<[Side<T>; 2]>,
}

#[derive(Clone, Copy)]
struct Model {
    arch: Arch,
    layout: Layout,
    weighting: Weighting,
}

/// One agent's rows for one of its two losses, with all the buffers that a pass needs.
struct Side<T> {
    agent: usize,
    purpose: Purpose,
    row_weight: f64,
    matrix: Matrix<T>,
    targets: Vec<T>,
    sampler: Sampler,
    weights: Columns<T>,
    chunks: Vec<Chunk<T>>,
}

/// Where a pass puts its results. What is `None` is not computed.
#[derive(Default)]
struct Request<'a> {
    v: &'a [f64],
    row_odds: Option<&'a [f64]>,
    loss: Option<&'a mut f64>,
    gradient: Option<&'a mut [f64]>,
    products: Option<&'a mut [f64]>,
    diagonal: Option<&'a mut [f64]>,
    influences: Option<&'a mut [f64]>,
}

impl<T: Real> Cpu<T> {
    pub(super) fn new(
        arch: Arch,
        shards: &[Shard],
        first_agent: usize,
        encoder: &Encoder<'_>,
        [train_weight, validation_weight]: [f64; 2],
        weighting: Weighting,
    ) -> Result<Self, DataError> {
        let sides = |(agent, shard): (usize, &Shard)| {
            Ok([
                Side::new(&shard.train, encoder, agent, Purpose::TrainingBatch, train_weight)?,
                Side::new(
                    &shard.validation,
                    encoder,
                    agent,
                    Purpose::ValidationBatch,
                    validation_weight,
                )?,
            ])
        };
        let model = Model { arch, layout: Layout::new(encoder.schema), weighting };
        Ok(Self {
            model,
            agents: (first_agent..).zip(shards).map(sides).collect::<Result<_, _>>()?,
        })
    }
}

impl<T: Real> Kernel for Cpu<T> {
    fn evaluate(&mut self, query: &Query<'_>, terms: &mut [Terms]) -> Result<(), ProblemError> {
        let (model, Query { wanted, sample, .. }) = (self.model, *query);
        self.agents.par_iter_mut().zip(terms).enumerate().for_each(
            |(index, ([train, validation], terms))| {
                let (y, v) = (query.y.row(index), query.v.row(index));
                let row_odds = (model.weighting == Weighting::ByX).then(|| query.x.row(index));
                let inner = Request {
                    v,
                    row_odds,
                    loss: wanted.inner_loss.then_some(&mut terms.inner_loss),
                    gradient: wanted.inner_gradient.then_some(&mut terms.inner_gradient),
                    products: wanted.hessian_product.then_some(&mut terms.hessian_product),
                    diagonal: wanted.diagonal.then_some(&mut terms.diagonal),
                    influences: (wanted.mixed_product && row_odds.is_some())
                        .then_some(&mut terms.mixed_product),
                };
                let outer = Request {
                    loss: wanted.outer_loss.then_some(&mut terms.outer_loss),
                    gradient: wanted.outer_gradient_y.then_some(&mut terms.outer_gradient_y),
                    ..Request::default()
                };
                let rows = rayon::join(
                    || train.evaluate(model, y, sample, inner),
                    || validation.evaluate(model, y, sample, outer),
                );
                terms.rows_read = (rows.0 + rows.1) as u64;
            },
        );
        Ok(())
    }
}

impl<T: Real> Side<T> {
    fn new(
        rows: &Dataset,
        encoder: &Encoder<'_>,
        agent: usize,
        purpose: Purpose,
        row_weight: f64,
    ) -> Result<Self, DataError> {
        Ok(Self {
            agent,
            purpose,
            row_weight,
            matrix: encoder.matrix(rows)?,
            targets: encoder.targets(rows)?,
            sampler: Sampler::new(rows.len()),
            weights: Columns::new(encoder.schema.features),
            chunks: Vec::new(),
        })
    }

    /// Returns the number of rows read.
    fn evaluate(&mut self, model: Model, y: &[f64], sample: Sample, request: Request<'_>) -> usize {
        let Request { v, row_odds, loss, gradient, products, diagonal, influences } = request;
        let wanted = PassWanted {
            loss: loss.is_some(),
            gradient: gradient.is_some(),
            products: products.is_some(),
            curvature: diagonal.is_some(),
            influences: influences.is_some(),
        };
        if wanted == PassWanted::default() {
            return 0;
        }
        let Model { arch, layout, .. } = model;
        let (matrix, affine) = (&self.matrix, &*self.matrix.affine);
        let tangents = if wanted.products || wanted.influences { v } else { &[] };
        let models = std::iter::once(y).chain(tangents.chunks(y.len()));
        arch.dispatch(
            #[inline(always)]
            || self.weights.load(models, layout, affine),
        );

        let count = sample.batch.of(matrix.rows);
        let rows =
            self.sampler.draw(count, || stream(sample.seed, self.purpose, self.agent, sample.draw));
        let pass = Pass {
            arch,
            matrix,
            targets: &self.targets,
            layout,
            weights: &self.weights,
            row_odds,
            wanted,
        };
        let chunks = pass.run(rows, &mut self.chunks);

        let scale = self.row_weight * matrix.rows as f64 / count.max(1) as f64;
        if let Some(loss) = loss {
            *loss = scale * chunks.iter().map(|chunk| chunk.loss).sum::<f64>();
        }
        if let Some(diagonal) = diagonal {
            diagonal.fill(scale * chunks.iter().map(|chunk| chunk.curvature).sum::<f64>());
        }
        if let Some(influences) = influences {
            influences.fill(0.0);
            for (&row, own) in rows.iter().zip(chunks.iter().flat_map(|chunk| &chunk.influences)) {
                influences[row as usize] = scale * own;
            }
        }
        let products = products.into_iter().flat_map(|results| results.chunks_mut(y.len()));
        let results = gradient.into_iter().chain(products);
        for (first, result) in (0..).step_by(layout.outputs).zip(results) {
            let parts = chunks.iter().map(|chunk| &chunk.sums);
            arch.dispatch(
                #[inline(always)]
                || Columns::total(parts, first, scale, layout, affine, result),
            );
        }
        count
    }
}
