//! The steps of x between solved points.

use serde::{Deserialize, Serialize};

use super::inner::Reading;
use super::trail::Trail;
use super::wait::ROUGHEST;
use crate::Stack;
use crate::problem::ridge::Ridge;
use crate::solver::Context;
use crate::solver::account::share;
use crate::solver::outer::{Outer, Slope};
use crate::solver::penalties::{Descent, Region, level};
use crate::vector::largest;

/// The spacing of a scan. A direction takes about four units of x to enter the model.
const SPACING: f64 = 2.0;
/// A scan goes on each way until Phi is this share above its lowest.
const RISE: f64 = 0.25;
/// A descent needs gradients, where a scan compares values, whose errors are of second order.
const FOR_GRADIENTS: f64 = 0.1 * ROUGHEST;
/// A sum that changes the gradient by less than this share leaves it good to a tenth or so.
const STEADY: f64 = 0.03;

#[derive(Serialize, Deserialize)]
#[expect(clippy::large_enum_variant, reason = "a run has one")]
pub(super) enum Search {
    Penalties(OfPenalties),
    Any(OfAny),
}

#[derive(Serialize, Deserialize)]
pub(super) struct OfPenalties {
    pub(super) x: Vec<f64>,
    pub(super) scan: Option<Scan>,
    descent: Descent,
    /// Phi's derivative along the line of common shifts, by the last sum.
    common_slope: f64,
}

/// A walk along the line of common shifts, outwards from its start.
#[derive(Serialize, Deserialize)]
pub(super) struct Scan {
    start: Vec<f64>,
    /// The shift and Phi at the lower and the upper end so far, and the end that is being moved.
    ends: [[f64; 2]; 2],
    side: Option<usize>,
    #[serde(default)]
    pub(super) trail: Trail,
}

#[derive(Serialize, Deserialize)]
pub(super) struct OfAny {
    pub(super) outer: Outer,
    /// Phi at the first point, and the largest size that x has had.
    first_phi: Option<f64>,
    x_size: f64,
}

impl Search {
    pub(super) fn new(context: &Context<'_>) -> Self {
        match (context.problem.ridge(), context.starts) {
            (Some(ridge), [start]) => {
                // A solve from nothing is slow under a low penalty, which the scan reaches step by step.
                let (region, lift) =
                    (Region::new(start, ridge), ridge.middling_x() - level(&start.x));
                let lifted = region
                    .shifted(&start.x, lift)
                    .filter(|_| lift > 0.0 && !context.is_taking_over);
                let x = lifted.unwrap_or_else(|| start.x.clone());
                let scan = Some(Scan {
                    start: x.clone(),
                    ends: [[0.0; 2]; 2],
                    side: None,
                    trail: Trail::default(),
                });
                Self::Penalties(OfPenalties {
                    x,
                    scan,
                    descent: Descent::new(region),
                    common_slope: 0.0,
                })
            }
            _ => Self::Any(OfAny { outer: Outer::new(context), first_phi: None, x_size: 0.0 }),
        }
    }

    pub(super) fn write(&self, x: &mut Stack) {
        match self {
            Self::Penalties(search) => x.fill_rows(&search.x),
            Self::Any(search) => search.outer.write(x),
        }
    }

    /// The most that the residuals may be at its next point.
    pub(super) fn ceiling(&self) -> f64 {
        if let Self::Penalties(OfPenalties { scan: None, .. }) = self {
            FOR_GRADIENTS
        } else {
            ROUGHEST
        }
    }

    /// Whether the gradient has stopped changing from sum to sum. The errors of thousands of entries add
    /// up in its sum, to many times the residuals.
    pub(super) fn is_steady(
        &mut self,
        reading: &Reading,
        gradient: &Stack,
        tolerance: f64,
        ridge: Option<&Ridge>,
    ) -> bool {
        let (Self::Penalties(search @ OfPenalties { scan: None, .. }), Some(ridge)) = (self, ridge)
        else {
            return true;
        };
        let slope: f64 = gradient.row(0).iter().sum();
        let change = slope - std::mem::replace(&mut search.common_slope, slope);
        let size = largest(gradient.row(0)).max(slope.abs());
        change.abs() <= STEADY * size.max(tolerance * ridge.scale(reading.phi, tolerance))
    }

    pub(super) fn accept(&mut self, reading: &Reading, gradient: &Stack) {
        match self {
            Self::Penalties(OfPenalties { x, descent, .. }) => descent.accept(x, gradient.row(0)),
            Self::Any(OfAny { outer, first_phi, .. }) => {
                first_phi.get_or_insert(reading.phi);
                let (loss, scale, shared) = (reading.phi, reading.terms, gradient.row(0));
                outer.note_gradient(
                    Slope { loss, scale, is_sampling: false, shared, weight: 1.0, stiffness: 0.0 },
                    gradient,
                );
            }
        }
    }

    /// The certificate's figure for the gradient at the accepted point.
    pub(super) fn steepness(
        &mut self,
        reading: &Reading,
        gradient: &Stack,
        tolerance: f64,
        ridge: Option<&Ridge>,
    ) -> f64 {
        match self {
            Self::Penalties(OfPenalties { x, descent, .. }) => {
                let scale = ridge.map_or(0.0, |ridge| ridge.scale(reading.phi, tolerance));
                share(descent.region.steepness(x, gradient.row(0)), scale)
            }
            Self::Any(OfAny { outer, first_phi, x_size }) => {
                let plan = outer.plan();
                *x_size = x_size.max(plan.x_size);
                // No step is small beside an x whose answer is 0.
                let size = plan.x_size.max(tolerance * *x_size);
                // Phi may hold any constant, and its fall so far may come from a far start.
                let change =
                    reading.phi.abs().min(first_phi.map_or(0.0, |first| first - reading.phi));
                let scale = reading.terms.max(if size > 0.0 { change / size } else { 0.0 });
                let [step, slope] =
                    [share(plan.wanted_length, size), share(plan.gradient_size, scale)];
                // Either can be small by itself far from a minimum, but not small to the power 3/2.
                step.max(slope).min(libm::cbrt(step.min(slope).powi(2)))
            }
        }
    }

    pub(super) fn advance(&mut self, phi: f64, ridge: Option<&Ridge>) {
        match self {
            Self::Penalties(OfPenalties { x, descent, .. }) => {
                *x = descent.advance(ridge.map_or(0.0, |ridge| ridge.prior.stiffness(phi)));
            }
            Self::Any(search) => search.outer.advance(),
        }
    }

    /// Keeps this share of the last step.
    pub(super) fn retreat(&mut self, share: f64) {
        match self {
            Self::Penalties(search) => search.descent.retreat(share, &mut search.x),
            Self::Any(search) => search.outer.retreat(share),
        }
    }

    /// The next point will be the accepted one again, solved better.
    pub(super) fn stay(&mut self) {
        if let Self::Any(search) = self {
            search.outer.stay();
        }
    }
}

impl OfPenalties {
    /// Takes Phi and its gradient at the scan's latest point, and moves x to the next, or at the end to
    /// the lowest point. Returns whether that is on another side of the start.
    pub(super) fn scan_on(
        &mut self,
        phi: f64,
        gradient: &[f64],
        (lowest_x, lowest): (&[f64], f64),
    ) -> bool {
        let Some(Scan { start, ends, side, .. }) = &mut self.scan else { return false };
        let last = side.unwrap_or_else(|| {
            *ends = [[0.0, phi]; 2];
            usize::from(gradient.iter().sum::<f64>() < 0.0)
        });
        ends[last][1] = phi;
        let next = |side: usize| {
            let [shift, phi] = ends[side];
            // Only a higher penalty makes a problem easier, so a point that was not solved ends the lower side.
            let is_low =
                if phi.is_finite() { phi <= lowest + RISE * lowest.abs() } else { side == 1 };
            let shift = shift + [-SPACING, SPACING][side];
            Some((side, shift, self.descent.region.shifted(start, shift).filter(|_| is_low)?))
        };
        let Some((now, shift, x)) = [last, 1 - last].into_iter().find_map(next) else {
            lowest_x.clone_into(&mut self.x);
            self.scan = None;
            return true;
        };
        (*side, ends[now][0], self.x) = (Some(now), shift, x);
        now != last
    }
}
