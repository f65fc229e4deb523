//! Keeping the penalties from swinging, and noticing when sums no longer help.
//!
//! No sum tells whether the last move was downhill, since the Hessian has moved with the weights. So it is
//! moves that turn back which are cut short.

use serde::{Deserialize, Serialize};

use super::search::REACH;
use crate::vector::dot;

/// So many sums without a smaller certificate show that more would not help.
const PATIENCE: usize = 25;
const LEAST_REACH: f64 = 0.05;
const LEAST_LENGTH: f64 = 0.02;

/// How the sums since the last change of terms have gone.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Pace {
    pub(super) sums: usize,
    /// The least certificate, and the sums that had been made then.
    best: Option<(f64, usize)>,
    /// The last move of x that was proposed, in standard errors, and the share of it that swings allow.
    last_move: Vec<f64>,
    length: Option<f64>,
    /// For each penalty of the sites, its last move and how far it may go, if it has moved.
    of_sites: [Option<[f64; 2]>; 2],
}

impl Pace {
    /// The share of a move to take. Once moves swing, it is Aitken's: that which would have ended the last one.
    pub(super) fn damp(&mut self, proposed: Vec<f64>) -> f64 {
        let last = std::mem::replace(&mut self.last_move, proposed);
        let repeated = dot(&last, &self.last_move) / dot(&last, &last);
        if last.len() == self.last_move.len() && (repeated < -0.5 || self.length.is_some()) {
            let length = self.length.unwrap_or(1.0) / (1.0 - repeated).max(0.5);
            self.length = (length < 0.9).then_some(length.max(LEAST_LENGTH));
        }
        // A longer cycle shows only in that nothing improves.
        let idle = self.best.map_or(0, |best| self.sums - best.1);
        self.length.unwrap_or(1.0).min(0.5_f64.powi(idle as i32 / 8))
    }

    /// How far down and up a penalty of the sites may go: no more than halfway back.
    pub(super) fn reach(&self, entry: usize) -> [f64; 2] {
        let Some(&Some([last, reach])) = self.of_sites.get(entry) else { return [REACH; 2] };
        let back = (last.abs() / 2.0).max(LEAST_REACH);
        if last > 0.0 { [back, reach] } else { [reach, back] }
    }

    pub(super) fn note_move(&mut self, entry: usize, moved: f64) {
        let allowed = self.reach(entry)[usize::from(moved > 0.0)];
        let has_turned = self.of_sites[entry].is_some_and(|[last, _]| last * moved < 0.0);
        let growth = if has_turned { 0.6 } else { 2.0 };
        self.of_sites[entry] = Some([moved, (growth * allowed).clamp(LEAST_REACH, REACH)]);
    }

    /// Takes the largest figure of the latest certificate.
    pub(super) fn is_stuck(&mut self, figure: f64) -> bool {
        let best = self.best.filter(|best| best.0 * 0.9 < figure).unwrap_or((figure, self.sums));
        self.sums > self.best.insert(best).1 + PATIENCE
    }
}
