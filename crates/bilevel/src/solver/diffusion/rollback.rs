//! The last settled state, to go back to when a step of x throws y out of control.
//!
//! The inner step's constants fit the curvature where y was. A long step of x can drive y to where
//! it is a hundred times as great, and there y blows up before the next check.

use serde::{Deserialize, Serialize};

use super::check::Check;
use super::checker::{Checker, Extremes};
use super::inner::Inner;
use crate::Stack;
use crate::solver::Triple;

/// Momentum's overshoot and a fall of D together make a residual grow by less than this.
const RUNAWAY_GROWTH: f64 = 30.0;

#[derive(Serialize, Deserialize)]
pub(super) struct Rollback {
    /// y, v and their corrections.
    stacks: [Stack; 4],
    extremes: Extremes,
    /// `None` until a state has been kept.
    has_served: Option<bool>,
}

fn parts<'a>(at: &'a mut Triple, inner: &'a mut Inner) -> [&'a mut Stack; 4] {
    let [of_y, of_v] = inner.corrections();
    [&mut at.y, &mut at.v, of_y, of_v]
}

impl Rollback {
    pub(super) fn new(at: &Triple, checker: &Checker) -> Self {
        Self {
            stacks: [(); 4].map(|()| at.y.zeros_like("")),
            extremes: checker.extremes.clone(),
            has_served: None,
        }
    }

    pub(super) fn keep(&mut self, at: &mut Triple, inner: &mut Inner, checker: &Checker) {
        self.stacks.iter_mut().zip(parts(at, inner)).for_each(|(kept, live)| kept.copy_from(live));
        self.extremes.copy_from(&checker.extremes);
        self.has_served = Some(false);
    }

    pub(super) fn is_needed(&self, check: &Check<'_>) -> bool {
        self.has_served.is_some()
            && check.peaks[0] > RUNAWAY_GROWTH * check.jumps[0].max(check.floors[0])
    }

    /// Returns whether it has gone back to this state before.
    pub(super) fn go_back(
        &mut self,
        at: &mut Triple,
        inner: &mut Inner,
        checker: &mut Checker,
    ) -> bool {
        self.stacks.iter().zip(parts(at, inner)).for_each(|(kept, live)| live.copy_from(kept));
        inner.restart(at);
        checker.extremes.copy_from(&self.extremes);
        self.has_served.replace(true) == Some(true)
    }
}
