//! How well y and v are solved before x is judged.
//!
//! Early steps of x can do with rough hypergradients, and later ones need ever better (Pedregosa, ICML
//! 2016). So the residuals must fall to a share of what x's last step made them. A scan's
//! steps do not get shorter, so its demand does not grow.

use serde::{Deserialize, Serialize};

use super::inner::{LOSS_ROUNDINGS, Reading};

const SETTLED_SHARE: f64 = 0.03;
/// A point with greater residuals than this is not solved at all.
pub(super) const ROUGHEST: f64 = 0.01;
/// A scan compares values of Phi, whose error is the product of both residuals. So it asks no more than this of y's, and
/// v's may be so many times greater.
const FOR_VALUES: f64 = 0.3 * ROUGHEST;
const LAXER_FOR_V: f64 = 10.0;
/// The sums without a new low of the residuals or of l, beside a share of the wait, after which only
/// rounding is left.
const PATIENCE: f64 = 20.0;
const WAIT_SHARE: f64 = 0.25;

#[derive(Serialize, Deserialize)]
pub(super) struct Wait {
    /// The least that is asked for, and what all demands are divided by.
    floor: f64,
    strictness: f64,
    epsilon: f64,
    /// The most that the target may be.
    ceiling: f64,
    target: Option<f64>,
    sums: usize,
    /// The lowest residuals and inner loss, and the sum that last lowered one.
    lowest: [f64; 3],
    lowered_at: usize,
    last: [f64; 2],
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum End {
    Settled,
    Stuck,
}

/// The residuals of y and v as one figure, for a scan.
pub(super) fn roughness([inner, adjoint]: [f64; 2]) -> f64 {
    inner.max(adjoint / LAXER_FOR_V)
}

impl Wait {
    pub(super) fn new(floor: f64, epsilon: f64) -> Self {
        let (lowest, last) = ([f64::MAX; 3], [f64::MAX; 2]);
        Self {
            floor,
            strictness: 1.0,
            epsilon,
            ceiling: ROUGHEST,
            target: None,
            sums: 0,
            lowest,
            lowered_at: 0,
            last,
        }
    }

    pub(super) fn start(&mut self, ceiling: f64) {
        *self =
            Self { strictness: self.strictness, ceiling, ..Self::new(self.floor, self.epsilon) };
    }

    pub(super) fn tighten(&mut self) {
        self.strictness = (10.0 * self.strictness).min(1e4);
    }

    pub(super) fn sums(&self) -> usize {
        self.sums
    }

    pub(super) fn target(&self) -> f64 {
        self.target.unwrap_or(0.0)
    }

    /// The share of the last sum's residual that this one has left, or 0 after the first.
    pub(super) fn contraction(&mut self, reading: &Reading) -> f64 {
        let [inner, adjoint] = reading.residuals;
        let [last_inner, last_adjoint] = std::mem::replace(&mut self.last, reading.residuals);
        // v's aim moves as long as y does, so until then its residual tells nothing of the metric.
        let (now, before) =
            if last_inner > self.target() { (inner, last_inner) } else { (adjoint, last_adjoint) };
        if now > self.target() { now / before } else { 0.0 }
    }

    /// Counts a sum, which has a reading unless y's step was too long. The gradient must be steady too.
    pub(super) fn note(
        &mut self,
        reading: Option<&Reading>,
        is_steady: bool,
        is_scanning: bool,
    ) -> Option<End> {
        self.sums += 1;
        if let Some(&Reading { residuals: [inner, adjoint], inner_loss, .. }) = reading {
            let residual =
                if is_scanning { roughness([inner, adjoint]) } else { inner.max(adjoint) };
            let floor = if is_scanning { self.floor.max(FOR_VALUES) } else { self.floor };
            let usual = (SETTLED_SHARE * residual).max(floor).min(self.ceiling);
            if residual <= *self.target.get_or_insert(usual / self.strictness) && is_steady {
                return Some(End::Settled);
            }
            let margins =
                [0.1 * inner, 0.1 * adjoint, LOSS_ROUNDINGS * self.epsilon * inner_loss.abs()];
            for ((lowest, now), margin) in
                self.lowest.iter_mut().zip([inner, adjoint, inner_loss]).zip(margins)
            {
                if now + margin < *lowest {
                    (*lowest, self.lowered_at) = (now, self.sums);
                }
            }
        }
        let is_stuck =
            (self.sums - self.lowered_at) as f64 > PATIENCE + WAIT_SHARE * self.sums as f64;
        is_stuck.then_some(End::Stuck)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The sum at which the wait ends, for residuals that start at 0.1 and fall by this share to a floor.
    fn end(wait: &mut Wait, share: f64, floor: f64) -> (usize, bool) {
        wait.start(ROUGHEST);
        let residuals =
            std::iter::successors(Some(0.1), |last: &f64| Some((share * last).max(floor)));
        let mut readings =
            residuals.map(|residual| Reading { residuals: [residual; 2], ..Reading::default() });
        let end = readings.find_map(|reading| wait.note(Some(&reading), true, false));
        (wait.sums(), end == Some(End::Settled))
    }

    #[test]
    fn it_ends_at_a_share_of_the_first_residual_or_where_they_stop_falling() {
        let mut wait = Wait::new(1e-9, f64::EPSILON);
        // 2^-6 is the first power below 3%, and 2^-9 the first below a tenth of that.
        assert_eq!(end(&mut wait, 0.5, 0.0), (7, true));
        wait.tighten();
        assert_eq!(end(&mut wait, 0.5, 0.0), (10, true));
        assert_eq!(end(&mut wait, 0.5, 0.05), (30, false));
    }

    #[test]
    fn a_scan_asks_less_of_v_and_has_a_floor() {
        let settles = |first: f64, residuals: [f64; 2], is_scanning: bool| {
            let mut wait = Wait::new(1e-9, f64::EPSILON);
            let ends = [[first; 2], residuals].map(|residuals| {
                wait.note(Some(&Reading { residuals, ..Reading::default() }), true, is_scanning)
            });
            ends == [None, Some(End::Settled)]
        };
        assert!(settles(0.01, [0.002, 0.02], true) && !settles(0.01, [0.002, 0.002], false));
        assert!(!settles(0.01, [0.004, 0.0], true) && !settles(0.01, [0.0, 0.04], true));
        assert!(settles(1.0, [0.009, 0.09], true) && !settles(1.0, [0.011, 0.0], true));
    }
}
