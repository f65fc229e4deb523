//! What reports and comparisons keep of a run.

use bilevel::network::Divergence;
use bilevel::{Outcome, Record, Status};
use serde::{Deserialize, Serialize};

use crate::plan::Setup;

/// More penalties than this make no readable picture, and would swell a comparison's folder.
const MOST_PENALTIES: usize = 20_000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Trial {
    pub(crate) status: Status,
    pub(crate) divergence: Option<Divergence>,
    /// x, if it holds penalties.
    pub(crate) penalties: Vec<f64>,
    pub(crate) last: Record,
    pub(crate) history: Vec<Record>,
}

impl Trial {
    pub(crate) fn new(setup: &Setup, outcome: &Outcome) -> Self {
        let is_kept = setup.facts.has_penalties && outcome.x.len() <= MOST_PENALTIES;
        Self {
            status: outcome.status,
            divergence: outcome.divergence.clone(),
            penalties: if is_kept { outcome.x.clone() } else { Vec::new() },
            last: outcome.last.clone(),
            history: outcome.history.clone(),
        }
    }
}
