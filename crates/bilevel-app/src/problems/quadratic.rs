//! Quadratics from a file, whose answers are known.

use bilevel::problem::{Agents, Quadratic};

use super::{Definition, Loaded, Loader};
use crate::error::{Error, Result};
use crate::settings::Problems;

pub(super) const DEFINITION: Definition =
    Definition { name: "quadratic", group: Problems::BuiltIn, load };

fn load(loader: &mut Loader<'_>) -> Result<Loaded> {
    let missing =
        Error::Missing { needed: "‹data› FILE", context: "‹problem = quadratic›" };
    let mut agents = Quadratic::read(loader.given.data.as_ref().ok_or(missing)?)?;
    let network = loader.network(Some(agents.len()))?;
    Ok((Box::new(Agents::new(agents.drain(network.hosted()))), network))
}
