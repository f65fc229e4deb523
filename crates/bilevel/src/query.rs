//! One call to a problem: what is asked, and what comes back.

use crate::random::{Purpose, Sampler, stream};
use crate::{Batch, Stack};

/// A request for some terms at each hosted agent's own point.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Query<'a> {
    /// The outer variable.
    pub x: &'a Stack,
    /// The inner variable.
    pub y: &'a Stack,
    /// The vector that H and J are applied to. It is as long as y.
    pub v: &'a Stack,
    /// The terms that will be read. The others may be left as they are.
    pub wanted: Wanted,
    /// The rows to use.
    pub sample: Sample,
    /// For a problem with [tasks](crate::problem::Hints::tasks), those to use, in ascending order. y, v and the
    /// terms of their length hold just these tasks' blocks. Empty for any other problem.
    pub tasks: &'a [usize],
}

/// Which fields of [`Terms`] a call must fill in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Wanted {
    /// [`Terms::inner_loss`].
    pub inner_loss: bool,
    /// [`Terms::inner_gradient`].
    pub inner_gradient: bool,
    /// [`Terms::hessian_product`].
    pub hessian_product: bool,
    /// [`Terms::mixed_product`].
    pub mixed_product: bool,
    /// [`Terms::diagonal`].
    pub diagonal: bool,
    /// [`Terms::outer_loss`].
    pub outer_loss: bool,
    /// [`Terms::outer_gradient_x`].
    pub outer_gradient_x: bool,
    /// [`Terms::outer_gradient_y`].
    pub outer_gradient_y: bool,
    /// The outer loss is for a record, which leaves out a built-in problem's prior on x.
    pub(crate) is_scoring: bool,
    /// A built-in problem's diagonal is to be that of its features less their means.
    pub(crate) is_centred: bool,
}

impl Wanted {
    pub(crate) const NOTHING: Self = Self {
        inner_loss: false,
        inner_gradient: false,
        hessian_product: false,
        mixed_product: false,
        diagonal: false,
        outer_loss: false,
        outer_gradient_x: false,
        outer_gradient_y: false,
        is_scoring: false,
        is_centred: false,
    };

    /// All that the three directions gx, gy and gv are made of.
    pub(crate) const DIRECTIONS: Self = Self {
        inner_gradient: true,
        hessian_product: true,
        mixed_product: true,
        outer_gradient_x: true,
        outer_gradient_y: true,
        ..Self::NOTHING
    };
}

/// Which rows a call uses. The inner terms share one training batch, and the outer terms one
/// validation batch. Both must be a function of these fields and the agent's id alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Sample {
    /// The size of each batch.
    pub batch: Batch,
    /// The run's seed.
    pub seed: u64,
    /// The number of the draw. Calls with the same number use the same rows.
    pub draw: u64,
}

impl Sample {
    pub(crate) const FULL: Self = Self { batch: Batch::Full, seed: 0, draw: 0 };

    /// The rows that the built-in problems would draw from an agent's `available` training rows, in
    /// ascending order. `None` stands for all of them.
    pub fn training_rows(self, agent: usize, available: usize) -> Option<Vec<u32>> {
        self.rows(Purpose::TrainingBatch, agent, available)
    }

    /// Likewise, from its validation rows.
    pub fn validation_rows(self, agent: usize, available: usize) -> Option<Vec<u32>> {
        self.rows(Purpose::ValidationBatch, agent, available)
    }

    fn rows(self, purpose: Purpose, agent: usize, available: usize) -> Option<Vec<u32>> {
        let (count, rng) =
            (self.batch.of(available), || stream(self.seed, purpose, agent, self.draw));
        (count < available).then(|| Sampler::new(available).draw(count, rng).to_vec())
    }
}

/// One agent's answer to a [`Query`]. The vectors come with the right lengths: overwrite them.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Terms {
    /// l(x, y).
    pub inner_loss: f64,
    /// The gradient of l by y.
    pub inner_gradient: Vec<f64>,
    /// H v, as long as y.
    pub hessian_product: Vec<f64>,
    /// J v, as long as x.
    pub mixed_product: Vec<f64>,
    /// The diagonal of H, or anything of about its shape. It comes as ones, which a problem that
    /// offers none leaves alone.
    pub diagonal: Vec<f64>,
    /// f(x, y).
    pub outer_loss: f64,
    /// The gradient of f by x.
    pub outer_gradient_x: Vec<f64>,
    /// The gradient of f by y.
    pub outer_gradient_y: Vec<f64>,
    /// The rows of data that the call read. It comes as 0.
    pub rows_read: u64,
    /// With the diagonal of a linear model, that of a feature that is always 1.
    pub(crate) row_curvature: f64,
}

impl Terms {
    /// Buffers for the agents of these stacks.
    pub(crate) fn for_agents(x: &Stack, y: &Stack) -> Vec<Self> {
        let terms = |(x, y): (&[f64], &[f64])| Self {
            inner_loss: 0.0,
            inner_gradient: vec![0.0; y.len()],
            hessian_product: vec![0.0; y.len()],
            mixed_product: vec![0.0; x.len()],
            diagonal: vec![1.0; y.len()],
            outer_loss: 0.0,
            outer_gradient_x: vec![0.0; x.len()],
            outer_gradient_y: vec![0.0; y.len()],
            rows_read: 0,
            row_curvature: 0.0,
        };
        x.iter().zip(y.iter()).map(terms).collect()
    }

    /// Gives the vectors that are as long as y another length.
    pub(crate) fn resize_y(&mut self, length: usize) {
        self.diagonal.resize(length, 1.0);
        for term in
            [&mut self.inner_gradient, &mut self.hessian_product, &mut self.outer_gradient_y]
        {
            term.resize(length, 0.0);
        }
    }
}
