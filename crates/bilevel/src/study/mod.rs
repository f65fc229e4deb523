//! What a study reports of a fitted model: its effects, and how it does on rows that were held out.
//!
//! It serves the command and the Python package, and is no promised interface.

mod bins;
mod case;
pub(crate) mod effects;
mod interval;
mod measures;
mod performance;
pub(crate) mod ranks;
mod slope;

pub use case::Case;
pub use effects::{Effects, Estimate, Intervals, References};
pub use measures::Measure;
pub(crate) use measures::numbered;
pub use performance::{Calibration, Cut, Gain, Performance, Score};
pub use ranks::least_in_a_group;

use crate::schema::Schema;
use crate::{Network, Result};

/// A problem whose x and y are a model of rows.
pub trait Model {
    fn schema(&self) -> &Schema;

    /// What it makes of each hosted agent's test rows.
    fn cases(&self, x: &[f64], y: &[f64]) -> Vec<Vec<Case>>;

    /// Those of a point that is not solved have no intervals, and a model that is too wide has none at all. All processes must make this call together.
    fn effects(
        &self,
        point: [&[f64]; 2],
        is_solved: bool,
        references: &References,
        network: &mut Network,
    ) -> Result<Option<Effects>>;
}
