//! The losses of a linear model to second order, always in `f64`.
//!
//! They are in coordinates u that keep the digits. A feature that is far from zero is centred, and the
//! intercept takes up its mean. Under softmax the first class is subtracted from the others, and has no
//! row, which removes the direction in which the loss is flat.

use std::ops::Range;

use rayon::prelude::*;

use super::Blocks;
use crate::data::{Dataset, Shard};
use crate::limits::MAX_NEWTON_PARAMETERS;
use crate::problem::chunk::{Chunk, SPARSE_SHARE};
use crate::problem::passes::Matrix;
use crate::problem::response::Response;
use crate::problem::{Linear, Loss, Schema};
use crate::real::{BLOCK_ROWS, Block};
use crate::vector::{add_scaled, dot, largest, widely};

/// A third derivative is a difference of second ones, over this change of a row's outputs.
const NUDGE: f64 = 1e-4;

pub(crate) struct Tables {
    pub(crate) blocks: Blocks,
    pub(super) schema: Schema,
    /// Each hosted agent's training and validation rows, and what one of either counts for.
    pub(super) rows: Vec<[Dataset; 2]>,
    weights: [f64; 2],
    /// Feature j is read as `(a[j] - centres[j]) * factors[j]`.
    pub(super) centres: Vec<f64>,
    pub(super) factors: Vec<f64>,
    /// The features whose centre is not 0.
    centred: Vec<usize>,
    /// How much more the model sees of each feature.
    shifts: Vec<f64>,
    is_sparse: bool,
}

/// The parts of a sum, each for the training rows and then for the validation rows.
pub(crate) struct Expansion<T> {
    pub(crate) losses: T,
    pub(crate) gradients: [T; 2],
    /// The second is that of the Lagrangian: of the validation loss, less v . the training gradient.
    /// Both are empty unless they were asked for.
    pub(crate) hessians: [T; 2],
}

impl Tables {
    /// `None` if y is too long.
    pub(in crate::problem) fn new(shards: &[Shard], linear: &Linear) -> Option<Self> {
        let schema = &linear.schema;
        let blocks = Blocks { outputs: schema.free_outputs(), inputs: schema.inputs() };
        if blocks.order() > MAX_NEWTON_PARAMETERS {
            return None;
        }
        let (mut centres, mut factors, mut shifts) = (Vec::new(), Vec::new(), Vec::new());
        for (feature, seen) in linear.means.iter().enumerate() {
            let scaling = schema.scaling.as_ref();
            let (origin, unit) =
                scaling.map_or((0.0, 1.0), |by| (by.mean[feature], by.deviation[feature]));
            // Centring a feature that is mostly zero would fill its rows, and save no digits.
            let centre = match (schema.intercept, linear.densities[feature] > 0.5) {
                (true, true) => origin + unit * seen,
                (true, false) => 0.0,
                (false, _) => origin,
            };
            centres.push(centre);
            factors.push(unit.recip());
            shifts.push((centre - origin) / unit);
        }
        let centred = Vec::from_iter((0..centres.len()).filter(|&at| centres[at] != 0.0));
        let row_size = linear.row_size().max(centred.len() as f64);
        Some(Self {
            blocks,
            schema: schema.clone(),
            rows: shards.iter().map(|shard| shard.learned_from().map(Dataset::clone)).collect(),
            weights: linear.weights.map(f64::recip),
            is_sparse: row_size < SPARSE_SHARE * schema.features as f64,
            centres,
            factors,
            centred,
            shifts,
        })
    }

    /// The share of the sum of u's rows that each loses on the way to y, whose rows sum to zero.
    pub(crate) fn coupling(&self) -> f64 {
        if self.schema.outputs() > self.blocks.outputs {
            (self.schema.outputs() as f64).recip()
        } else {
            0.0
        }
    }

    pub(crate) fn to_coordinates(&self, y: &[f64]) -> Vec<f64> {
        let (first, others) = y.split_at(y.len() - self.blocks.order());
        let mut u = others.to_vec();
        for row in u.chunks_mut(self.blocks.inputs) {
            add_scaled(row, -1.0, first);
            self.shift_intercept(row, 1.0);
        }
        u
    }

    pub(crate) fn to_model(&self, u: &[f64]) -> Vec<f64> {
        let inputs = self.blocks.inputs;
        let mut y = [&vec![0.0; self.schema.parameters() - u.len()], u].concat();
        let mut mean = vec![0.0; inputs];
        for row in y.chunks_mut(inputs) {
            self.shift_intercept(row, -1.0);
            add_scaled(&mut mean, self.coupling(), row);
        }
        y.chunks_mut(inputs).for_each(|row| add_scaled(row, -1.0, &mean));
        y
    }

    fn shift_intercept(&self, row: &mut [f64], sign: f64) {
        if let (weights, [intercept]) = row.split_at_mut(self.shifts.len()) {
            *intercept += sign * dot(weights, &self.shifts);
        }
    }

    pub(crate) fn parts<'a>(&self, sum: &'a [f64]) -> Expansion<&'a [f64]> {
        let (losses, rest) = sum.split_at(2);
        let (gradients, hessians) = rest.split_at(2 * self.blocks.order());
        let [gradients, hessians] =
            [gradients, hessians].map(|both| both.split_at(both.len() / 2).into());
        Expansion { losses, gradients, hessians }
    }

    /// Fills each hosted agent's row with its share of the [`parts`](Self::parts) at u, with Hessians if
    /// there is a v. Returns the rows of data that it has read.
    pub(crate) fn expand(&self, u: &[f64], v: Option<&[f64]>, shares: &mut [Vec<f64>]) -> u64 {
        let (order, numbers) = (self.blocks.order(), v.map_or(0, |_| self.blocks.numbers()));
        shares.par_iter_mut().zip(&self.rows).for_each(|(share, rows)| {
            share.resize(2 * (1 + order + numbers), 0.0);
            let (losses, rest) = share.split_at_mut(2);
            let (gradients, hessians) = rest.split_at_mut(2 * order);
            let (gradients, hessians) =
                (gradients.split_at_mut(order), hessians.split_at_mut(numbers));
            let mut sums =
                Expansion { losses, gradients: gradients.into(), hessians: hessians.into() };
            for (side, rows) in rows.iter().enumerate() {
                if self.schema.loss == Loss::Cox {
                    self.with_matrix(rows, |matrix| {
                        self.add_stratum((rows, matrix), side, u, v, &mut sums)
                    });
                    continue;
                }
                let targets =
                    rows.targets().map(|target| self.schema.encode(target).unwrap_or(f64::NAN));
                let mut chunk = Chunk::new(self.blocks.inputs, self.is_sparse);
                for (row, (target, weight)) in targets.zip(rows.weights()).enumerate() {
                    chunk.weights[chunk.len()] = weight * self.weights[side];
                    self.read(rows, row, target, &mut chunk);
                    if chunk.len() == BLOCK_ROWS || row + 1 == rows.len() {
                        self.add(&chunk, side, u, v, &mut sums);
                        chunk.clear();
                    }
                }
            }
        });
        self.rows.as_flattened().iter().map(|rows| rows.len() as u64).sum()
    }

    /// Works on some of its rows, in its coordinates.
    pub(super) fn with_matrix<T>(&self, rows: &Dataset, work: impl FnOnce(&Matrix<'_>) -> T) -> T {
        let read = |block: Range<usize>, chunk: &mut Chunk| {
            block.for_each(|row| self.read(rows, row, 0.0, chunk))
        };
        work(&Matrix {
            rows: rows.len(),
            inputs: self.blocks.inputs,
            is_sparse: self.is_sparse,
            read: &read,
        })
    }

    fn read(&self, rows: &Dataset, row: usize, target: f64, chunk: &mut Chunk) {
        (self.factors.len()..self.blocks.inputs).for_each(|intercept| chunk.push(intercept, 1.0));
        let seen = |at: usize, value: f64| (value - self.centres[at]) * self.factors[at];
        if let Some(values) = rows.dense_row(row).filter(|_| !self.is_sparse) {
            let each = itertools::izip!(values, &self.centres, &self.factors);
            chunk.replace_all(each.map(|(value, centre, factor)| (value - centre) * factor));
            return chunk.end_row(target);
        }
        self.centred.iter().for_each(|&at| chunk.push(at, seen(at, 0.0)));
        rows.for_each_nonzero(row, |at, value| match self.is_sparse && self.centres[at] == 0.0 {
            true => chunk.push(at, seen(at, value)),
            false => chunk.replace(at, seen(at, value)),
        });
        chunk.end_row(target);
    }

    fn add(
        &self,
        chunk: &Chunk,
        side: usize,
        u: &[f64],
        v: Option<&[f64]>,
        sums: &mut Expansion<&mut [f64]>,
    ) {
        let (loss, weights) = (self.schema.loss, chunk.weights);
        let outputs = chunk.outputs(u);
        sums.losses[side] += widely(
            #[inline(always)]
            || loss.total(&chunk.targets, &outputs, &weights[..chunk.len()]),
        );
        let mut slopes = outputs.clone();
        self.differentiate(&chunk.targets, &mut slopes, &mut []);
        for (gradient, slopes) in sums.gradients[side].chunks_mut(self.blocks.inputs).zip(&slopes) {
            chunk.add_rows(gradient, &std::array::from_fn(|row| weights[row] * slopes[row]));
        }
        let Some(v) = v else { return };
        let curvatures = self.curvatures(&chunk.targets, outputs.clone(), weights);
        chunk.add_squares(sums.hessians[side], &curvatures);
        if side == 0 && !loss.is_quadratic() && v.iter().any(|&entry| entry != 0.0) {
            let along = chunk.outputs(v);
            let changes = self.changes_of_curvature(
                &chunk.targets,
                &outputs,
                &along,
                weights.map(|weight| -weight),
            );
            chunk.add_squares(sums.hessians[1], &changes);
        }
    }

    /// The same for all of one side's rows, where the loss is no sum over them.
    fn add_stratum(
        &self,
        (rows, matrix): (&Dataset, &Matrix<'_>),
        side: usize,
        u: &[f64],
        v: Option<&[f64]>,
        sums: &mut Expansion<&mut [f64]>,
    ) {
        let (response, weight) = (Response::new(rows, &self.schema), self.weights[side]);
        let fitted = response.at(matrix.outputs(u));
        let [gradient, hessian] = matrix.expand(&fitted);
        sums.losses[side] += weight * fitted.loss();
        add_scaled(sums.gradients[side], weight, &gradient);
        add_scaled(sums.hessians[side], weight, &hessian);
        let Some(along) = v.filter(|_| side == 0).map(|v| matrix.outputs(v)) else { return };
        let size = largest(&along[0]);
        for nudge in [NUDGE, -NUDGE].into_iter().filter(|_| size.is_normal()) {
            let mut moved = fitted.outputs.clone();
            add_scaled(&mut moved[0], nudge / size, &along[0]);
            let [_, hessian] = matrix.expand(&response.at(moved));
            add_scaled(sums.hessians[1], -weight * size / (2.0 * nudge), &hessian);
        }
    }

    fn differentiate(
        &self,
        targets: &Block<f64>,
        outputs: &mut [Block<f64>],
        tangents: &mut [Block<f64>],
    ) {
        widely(
            #[inline(always)]
            || self.schema.loss.differentiate(targets, outputs, tangents),
        );
    }

    /// For each pair of outputs, each row's weight times the loss's second derivative by them.
    fn curvatures(
        &self,
        targets: &Block<f64>,
        mut outputs: Vec<Block<f64>>,
        weights: Block<f64>,
    ) -> Vec<Block<f64>> {
        let count = outputs.len();
        let mut tangents = vec![[0.0; BLOCK_ROWS]; count * count];
        tangents.iter_mut().step_by(count + 1).for_each(|tangent| *tangent = weights);
        self.differentiate(targets, &mut outputs, &mut tangents);
        self.blocks.pairs().map(|(one, other)| tangents[one * count + other]).collect()
    }

    /// The derivatives of those along each row's own change of outputs.
    fn changes_of_curvature(
        &self,
        targets: &Block<f64>,
        outputs: &[Block<f64>],
        along: &[Block<f64>],
        weights: Block<f64>,
    ) -> Vec<Block<f64>> {
        let sizes: Block<f64> = std::array::from_fn(|row| {
            along.iter().fold(f64::MIN_POSITIVE, |most, change| most.max(change[row].abs()))
        });
        let [mut ahead, behind] = [NUDGE, -NUDGE].map(|nudge| {
            let moved = outputs.iter().zip(along).map(|(output, change)| {
                std::array::from_fn(|row| output[row] + nudge * (change[row] / sizes[row]))
            });
            self.curvatures(
                targets,
                moved.collect(),
                std::array::from_fn(|row| weights[row] * sizes[row] / (2.0 * nudge)),
            )
        });
        add_scaled(ahead.as_flattened_mut(), 1.0, behind.as_flattened());
        ahead
    }
}
