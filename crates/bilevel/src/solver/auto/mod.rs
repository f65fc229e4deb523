//! `auto`: a [`choice`] among methods that need no tuning, and a [`relay`] to another where one fails.

mod choice;
mod relay;

use serde::{Deserialize, Serialize};

use super::{Context, Lbfgs, Method, Newton, Nonconvex, Recursion, Shape, Size, Triple, diffusion};
use crate::Result;
use choice::Choice;
use relay::Relay;

/// The default solver. There is nothing to set.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Auto {}

impl Method for Auto {
    fn start(&self, at: Triple, context: &Context<'_>) -> Result<Box<dyn Recursion>> {
        Ok(Box::new(Relay::new(choice::first(context.shape), true, at, context)))
    }

    fn numbers(&self, size: Size) -> usize {
        numbers(choice::first(size.shape), size)
    }

    fn keeps_one_y(&self, shape: Shape) -> bool {
        choice::first(shape) == Choice::Lbfgs && Lbfgs {}.keeps_one_y(shape)
    }

    fn stops_by_itself(&self) -> bool {
        true
    }
}

/// Exact diffusion with momentum, for as long as it makes progress. Only sums can certify an answer, so
/// it ends on those unless the batch is given. There is nothing to set.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Diffusion {}

impl Method for Diffusion {
    fn start(&self, at: Triple, context: &Context<'_>) -> Result<Box<dyn Recursion>> {
        Ok(Box::new(Relay::new(diffusing(context.shape), false, at, context)))
    }

    fn numbers(&self, size: Size) -> usize {
        numbers(diffusing(size.shape), size)
    }

    fn stops_by_itself(&self) -> bool {
        true
    }
}

fn diffusing(shape: Shape) -> Choice {
    if shape.has_tasks { Choice::Tasks } else { Choice::Diffusion }
}

/// With those of the method that is bound to follow.
fn numbers(first: Choice, size: Size) -> usize {
    match first {
        Choice::Newton => Newton {}.numbers(size),
        Choice::Nonconvex => Nonconvex {}.numbers(size) + numbers(choice::exact(size.shape), size),
        Choice::Personal => 8 * size.x + 16 * size.y + 40 * size.distinct_x,
        Choice::Lbfgs => Lbfgs {}.numbers(size),
        Choice::Diffusion if !size.shape.has_given_batch => {
            diffusion::numbers(size).max(numbers(choice::exact(size.shape), size))
        }
        Choice::Diffusion | Choice::Tasks => diffusion::numbers(size),
    }
}
