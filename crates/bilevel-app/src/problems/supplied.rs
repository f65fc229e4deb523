//! A problem that a program defines.

use std::path::Path;

use super::{Definition, Loaded, Loader};
use crate::error::{Error, Result};
use crate::settings::Problems;

pub(super) const DEFINITION: Definition = Definition { name: "own", group: Problems::All, load };
pub(super) const IN_MESSAGES: &str = "a problem of your own";

fn load(loader: &mut Loader<'_>) -> Result<Loaded> {
    let missing = Error::Missing { needed: "the program that defines it", context: IN_MESSAGES };
    let mut problem = loader.supplied.problem.as_ref().ok_or(missing)?();
    // Each process gives only its own agents. Unless the settings count all, each gives equally many.
    let (own, processes) = (problem.start().len(), loader.engine.processes());
    let is_alone = processes == 1 && !loader.engine.is_site();
    let agents = Some(own * processes).filter(|_| is_alone || loader.given.agents.is_none());
    let network = loader.network(agents)?;
    if let (Some(seat), Some(hash)) = (loader.engine.seat(), &loader.supplied.data_hash) {
        seat.check_rows(hash, Path::new("the problem"))?;
        loader.own_rows = Some(hash.clone());
    }
    problem.host(network.hosted().start);
    Ok((problem, network))
}
