//! What reports and comparisons keep of a run.

use bilevel::network::Divergence;
use bilevel::problem::Penalty;
use bilevel::{Outcome, Record, Status};
use serde::{Deserialize, Serialize};

use crate::experiment::Setup;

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
        let penalty: Option<Penalty> = setup.model.as_ref().and_then(|model| model.penalty);
        // With skipped features, x may or may not have been given their entries yet.
        let has_gaps = penalty == Some(Penalty::PerFeature)
            && setup.model.iter().any(|own| own.used.is_some());
        let is_kept = penalty.is_some() && !has_gaps && outcome.x.len() <= MOST_PENALTIES;
        Self {
            status: outcome.status,
            divergence: outcome.divergence.clone(),
            penalties: if is_kept { outcome.x.clone() } else { Vec::new() },
            last: outcome.last.clone(),
            history: outcome.history.clone(),
        }
    }
}
