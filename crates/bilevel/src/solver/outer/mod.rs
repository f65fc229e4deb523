//! The step of x: projected L-BFGS, inside a trust radius in the maximum norm.
//!
//! There is no line search, since each trial would cost as much as a step. The radius follows what
//! the last step found at its end instead. Only inner products and lengths join the blocks of a private x.

mod block;
mod pairs;

use serde::{Deserialize, Serialize};

use super::Context;
use crate::Stack;
use block::Block;
use pairs::{MOST_PRODUCTS, Recipe};

/// The numbers that open a row of [`Outer::products`] and are merged by their maximum.
pub(super) const PRODUCT_MAXIMA: usize = 1;
/// The numbers of [`Outer::lengths`], all maxima.
pub(super) const LENGTHS: usize = 4;

/// The first radius at most. If x is a logarithm this is a mild change, and other scales are reached
/// by a few triplings.
const FIRST_RADIUS: f64 = 0.3;
/// A step crosses at most this share of the bounds, whose ends are where the loss goes flat.
const WIDTH_SHARE: f64 = 1.0 / 8.0;
/// The radius in lengths of the last step: if Phi still falls along it, if it overshot a little, and
/// if it overshot by more than half or went uphill.
const GROWN: f64 = 3.0;
const KEPT: f64 = 1.5;
const SHRUNK: f64 = 0.5;

/// The relative change of Phi that is surely not rounding, which a sum over many rows piles up.
pub(super) fn resolution(epsilon: f64) -> f64 {
    1e3 * epsilon
}

/// Phi and its gradient at the current x.
#[derive(Clone, Copy)]
pub(super) struct Slope<'a> {
    pub(super) loss: f64,
    /// What the gradient is small beside.
    pub(super) scale: f64,
    pub(super) is_sampling: bool,
    /// For a shared x, the gradient is `weight` times this.
    pub(super) shared: &'a [f64],
    pub(super) weight: f64,
    /// The curvature that a prior gives each entry.
    pub(super) stiffness: f64,
}

/// What the next step would be, in the maximum norm.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Plan {
    /// Before the radius cuts it. With no curvature to go by, it is infinite.
    pub(super) wanted_length: f64,
    pub(super) x_size: f64,
    /// Without the entries that push against a bound.
    pub(super) gradient_size: f64,
    /// Whether the step before it raised Phi.
    pub(super) went_uphill: bool,
    /// What the direction is multiplied by.
    factor: f64,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Outer {
    /// One for each hosted agent if x is private, and otherwise one for all.
    blocks: Vec<Block>,
    resolution: f64,
    has_stepped: bool,
    is_sampling: bool,
    loss: f64,
    gradient_scale: f64,
    radius: Option<f64>,
    recipe: Option<Recipe>,
    plan: Plan,
    row: Vec<f64>,
}

impl Outer {
    pub(super) fn new(context: &Context<'_>) -> Self {
        Self {
            blocks: context.starts.iter().cloned().map(Block::new).collect(),
            resolution: resolution(context.hints.epsilon),
            has_stepped: false,
            is_sampling: false,
            loss: 0.0,
            gradient_scale: 0.0,
            radius: None,
            recipe: None,
            plan: Plan::default(),
            row: Vec::with_capacity(MOST_PRODUCTS + LENGTHS),
        }
    }

    pub(super) fn write(&self, x: &mut Stack) {
        x.for_each_row(&|index, row| {
            row.copy_from_slice(&self.blocks[index % self.blocks.len()].x)
        });
    }

    /// `gradients` has each agent's own, which counts if x is private.
    pub(super) fn note_gradient(&mut self, slope: Slope<'_>, gradients: &Stack) {
        let has_risen = slope.loss > self.loss + self.resolution * self.loss.abs();
        self.plan.went_uphill =
            has_risen && self.has_stepped && !slope.is_sampling && !self.is_sampling;
        (self.is_sampling, self.loss, self.gradient_scale) =
            (slope.is_sampling, slope.loss, slope.scale);
        for (block, row) in self.blocks.iter_mut().zip(gradients.rows()) {
            // A private x has an entry for each row of data or so. Those are alike in scale.
            if gradients.is_private() {
                block.note_gradient(row, 1.0, self.has_stepped);
            } else {
                block.note_gradient(slope.shared, slope.weight, self.has_stepped);
                block.scale_by_gradient(slope.stiffness);
            }
            block.freeze_at_bounds();
        }
    }

    /// One block's share of what [`read_products`](Self::read_products) needs.
    pub(super) fn products(&mut self, index: usize, row: &mut Vec<f64>) {
        self.blocks[index].products(row);
    }

    pub(super) fn read_products(&mut self, row: &[f64]) {
        let [length, slope, change] = std::array::from_fn(|at| row[at]);
        if self.has_stepped && length > 0.0 {
            let first_descent = change - slope;
            self.plan.went_uphill |= slope > first_descent;
            let has_overshot = self.plan.went_uphill || slope > first_descent / 2.0;
            let factor = if has_overshot {
                SHRUNK
            } else if slope < 0.0 {
                GROWN
            } else {
                KEPT
            };
            self.radius = Some(factor * length);
        }
        self.recipe = Recipe::new(&row[3..]);
        self.blocks.iter_mut().for_each(|block| block.aim(self.recipe.as_ref()));
    }

    /// One block's share of what [`read_lengths`](Self::read_lengths) needs.
    pub(super) fn lengths(&self, index: usize) -> [f64; LENGTHS] {
        self.blocks[index].lengths()
    }

    pub(super) fn read_lengths(&mut self, row: &[f64]) {
        let [length, x_size, gradient_size, in_widths]: [f64; LENGTHS] =
            std::array::from_fn(|at| row[at]);
        let radius = self.radius.unwrap_or_else(|| self.first_radius(gradient_size));
        let limit = (radius / length).min(WIDTH_SHARE / in_widths);
        let (wanted_length, factor) = match self.recipe {
            _ if length == 0.0 => (0.0, 0.0),
            Some(recipe) if recipe.is_current || self.is_sampling => (length, limit.min(1.0)),
            // Where Phi curves downwards there is no minimum in sight, unless that is batches' noise.
            Some(_) => (length, limit),
            None => (f64::INFINITY, limit),
        };
        self.plan = Plan { wanted_length, x_size, gradient_size, factor, ..self.plan };
    }

    /// A gradient that is small for its scale means a good start, which a long step would wreck. Nor
    /// does a step need to be longer than would take Phi to zero.
    fn first_radius(&self, gradient_size: f64) -> f64 {
        let to_zero = if self.loss > 0.0 { self.loss / gradient_size } else { f64::INFINITY };
        (FIRST_RADIUS * (gradient_size / self.gradient_scale).min(1.0)).min(to_zero)
    }

    /// Plans the step of a shared x, of which every agent knows all.
    pub(super) fn plan_alone(&mut self) {
        let mut row = std::mem::take(&mut self.row);
        row.clear();
        self.products(0, &mut row);
        self.read_products(&row);
        self.read_lengths(&self.lengths(0));
        self.row = row;
    }

    pub(super) fn plan(&self) -> Plan {
        self.plan
    }

    /// Keeps this share of the last step.
    pub(super) fn retreat(&mut self, share: f64) {
        self.blocks.iter_mut().for_each(|block| block.retreat(share));
    }

    /// The next gradient will be a better one at the same x.
    pub(super) fn stay(&mut self) {
        self.has_stepped = false;
    }

    pub(super) fn advance(&mut self) {
        self.blocks.iter_mut().for_each(|block| block.advance(self.plan.factor));
        self.has_stepped = self.plan.factor > 0.0;
    }
}
