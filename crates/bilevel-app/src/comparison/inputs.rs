//! The data that a comparison reads again and again, and which must stay the same meanwhile.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use itertools::Itertools;

use super::Cell;
use crate::error::{Error, Result};
use crate::problems::Supplied;

/// A file's length, and when it was last written.
type Stamp = Option<(u64, Option<SystemTime>)>;

pub(super) struct Inputs {
    pub(super) paths: Vec<PathBuf>,
    stamps: Vec<Stamp>,
    pub(super) supplied: Supplied,
}

impl Inputs {
    pub(super) fn of(cells: &[Cell], supplied: Supplied) -> Self {
        let scenarios = cells.iter().dedup_by(|a, b| a.scenario == b.scenario);
        let paths = scenarios.flat_map(|cell| cell.settings.inputs()).unique().collect_vec();
        Self { stamps: paths.iter().map(|path| stamp(path)).collect(), paths, supplied }
    }

    pub(super) fn check_unchanged(&self) -> Result<()> {
        match self.paths.iter().zip(&self.stamps).find(|(path, earlier)| stamp(path) != **earlier) {
            Some((path, _)) => Err(Error::InputChanged { path: path.clone() }),
            None => Ok(()),
        }
    }
}

fn stamp(path: &Path) -> Stamp {
    let file = path.metadata().ok().filter(|metadata| metadata.is_file())?;
    Some((file.len(), file.modified().ok()))
}
