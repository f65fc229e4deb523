//! When to check, and whether y and v have settled enough for x to move.

use serde::{Deserialize, Serialize};

use super::check::Check;

/// The share of its peak at which a residual has settled. The peak comes from x's last step, so the
/// hypergradient's error is a small share of its change, which is what quasi-Newton steps need.
const SETTLED_SHARE: f64 = 0.03;
/// That is too rough where Phi is ill-conditioned, and steps then go uphill. Each that does makes the
/// demand three times as strict, and it takes six good ones to undo that.
const STRICTER: f64 = 3.0;
const LAXER: f64 = 1.2;
/// At its strictest, the demand is for half of the digits that there are.
const STRICTEST: f64 = 1e6;
/// With batches, a residual that keeps this share from one check to the next is mostly noise.
pub(super) const NOISE_SHARE: f64 = 0.9;
/// Checks are a time constant apart, within these bounds: a check costs about a round's work, and a
/// late one delays x.
const CHECK_SPACING: (f64, f64) = (4.0, 40.0);
/// x moves anyway after the longest spacing and this share of the rounds so far. So a hard inner
/// problem delays the first steps little, and still gets ever longer to settle.
const WAIT_SHARE: f64 = 0.1;
/// Momentum lets a residual overshoot, but a stable one never by this much.
const UNSTABLE_GROWTH: f64 = 4.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Settled {
    /// The residuals have fallen.
    Fully,
    /// They have fallen as far as the batches let them.
    InNoise,
    /// They have not, after a wait of this many rounds.
    Overdue(u64),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Pace {
    spacing: u64,
    next_check: u64,
    moved_at: u64,
    /// What the settled share is divided by.
    strictness: f64,
    /// The residuals of the last check, and y's peak at the first, since x last moved.
    previous: Option<[f64; 2]>,
    first_peak: Option<f64>,
}

impl Pace {
    pub(super) fn new() -> Self {
        let spacing = CHECK_SPACING.0 as u64;
        Self {
            spacing,
            next_check: 0,
            moved_at: 0,
            strictness: 1.0,
            previous: None,
            first_peak: None,
        }
    }

    /// Starts to wait for y and v to follow a new x.
    pub(super) fn start_wait(&mut self, round: u64) {
        (self.moved_at, self.previous, self.first_peak) = (round, None, None);
        self.note_launch(round);
    }

    pub(super) fn note_launch(&mut self, round: u64) {
        self.next_check = round + self.spacing;
    }

    pub(super) fn set_spacing(&mut self, time_constant: f64) {
        self.spacing = time_constant.clamp(CHECK_SPACING.0, CHECK_SPACING.1) as u64;
    }

    pub(super) fn is_check_due(&self, round: u64) -> bool {
        round + 1 >= self.next_check
    }

    pub(super) fn note_step(&mut self, went_uphill: bool) {
        let factor = if went_uphill { STRICTER } else { LAXER.recip() };
        self.strictness = (self.strictness * factor).clamp(1.0, STRICTEST);
    }

    pub(super) fn strictness(&self) -> f64 {
        self.strictness
    }

    /// Whether y's residual has grown although x stood still. Each growth is reported once.
    pub(super) fn sees_instability(&mut self, check: &Check<'_>) -> bool {
        let first = self.first_peak.get_or_insert(check.peaks[0]);
        let has_grown = check.residuals[0] > UNSTABLE_GROWTH * first.max(check.floors[0]);
        if has_grown {
            *first = check.peaks[0];
        }
        has_grown
    }

    pub(super) fn judge(&mut self, check: &Check<'_>, round: u64) -> Option<Settled> {
        let Check { residuals, peaks, floors, .. } = check;
        let previous = self.previous.replace(*residuals).filter(|_| check.is_sampling);
        let has_fallen = |level: usize| {
            residuals[level] <= floors[level].max(SETTLED_SHARE / self.strictness * peaks[level])
        };
        let is_noise = |level: usize| {
            previous.is_some_and(|previous| residuals[level] > NOISE_SHARE * previous[level])
        };
        let (waited, patience) =
            (round - self.moved_at, CHECK_SPACING.1 + WAIT_SHARE * self.moved_at as f64);
        if (0..2).all(has_fallen) {
            Some(Settled::Fully)
        } else if (0..2).all(|level| has_fallen(level) || is_noise(level)) {
            Some(Settled::InNoise)
        } else {
            (waited as f64 >= patience * self.strictness.sqrt()).then_some(Settled::Overdue(waited))
        }
    }
}
