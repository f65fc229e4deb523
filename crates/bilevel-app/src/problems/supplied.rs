//! A problem that a program defines.

use super::{Definition, Loaded, Loader};
use crate::error::{Error, Result};
use crate::settings::Problems;

pub(super) const DEFINITION: Definition = Definition { name: "own", group: Problems::All, load };
pub(super) const IN_MESSAGES: &str = "a problem of your own";

fn load(loader: &mut Loader<'_>) -> Result<Loaded> {
    let missing = Error::Missing { needed: "the program that defines it", context: IN_MESSAGES };
    let problem = loader.supplied.problem.as_ref().ok_or(missing)?();
    let network = loader.network(Some(problem.start().len()))?;
    Ok((problem, network))
}
