//! `newton`: exact sums of Hessians, for a y of up to a thousand or two numbers.
//!
//! Where x only sets penalties, the sums give [`models`] of both losses that hold for every x, and the
//! agents solve the whole bilevel problem [`on_models`] between sums. For any other problem it is
//! the [`nested`](super::nested) method, whose metric is H's [`factor`].

mod factor;
mod leads;
mod minimize;
mod models;
mod on_models;

use serde::{Deserialize, Serialize};

pub(super) use factor::Factor;
pub(super) use on_models::OnModels;

use super::nested::{self, Nested};
use super::summing::Summing;
use super::{Context, Method, Recursion, Size, Triple};
use crate::Result;
use crate::dense::triangle;
use crate::limits::{self, MAX_NEWTON_PARAMETERS};

pub(super) const NAME: &str = "newton";

/// Newton's method on sums over all agents and all rows. There is nothing to set.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Newton {}

impl Method for Newton {
    fn start(&self, at: Triple, context: &Context<'_>) -> Result<Box<dyn Recursion>> {
        context.refuse_tasks(NAME)?;
        if let Some(method) = OnModels::new(context) {
            return Ok(Box::new(Summing::new(method, at, context)));
        }
        limits::check("numbers in y for newton", at.y.row(0).len(), MAX_NEWTON_PARAMETERS)?;
        Ok(Box::new(Summing::new(Nested::<Factor>::new(&at, context), at, context)))
    }

    fn numbers(&self, size: Size) -> usize {
        let Size { agents, shape, .. } = size;
        match shape.blocks {
            // Each agent's share of a sum, two sums that are kept, and a factor.
            Some(blocks) => 2 * (agents + 2) * blocks.numbers() + triangle(blocks.order()),
            None if shape.y > MAX_NEWTON_PARAMETERS => 0,
            None => (agents + 1) * triangle(shape.y) + nested::numbers(size),
        }
    }

    fn stops_by_itself(&self) -> bool {
        true
    }
}
