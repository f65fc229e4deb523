//! The nested method on exact sums: solve for y and v ([`inner`]) as well as x's next step needs
//! ([`wait`]), and then move x downhill ([`search`]). It is HOAG (Pedregosa, ICML 2016) with
//! quasi-Newton steps of x. An x at which Phi is higher is given up, so the latest kept point is the best.
//!
//! `newton` and `lbfgs` differ only in their [`Metric`].

mod inner;
mod metric;
mod search;
mod trail;
mod wait;

use serde::{Deserialize, Serialize};

use super::outer::{self, resolution};
use super::penalties::WORTHWHILE;
use super::secants::{MEMORY, pairs_for};
use super::summing::OnSums;
use super::{Certificate, Context, Oracle, OuterStep, Size, Triple};
use crate::network::AllReduce;
use crate::problem::ridge::{LOST, Ridge};
use crate::{Result, Stack, Status};
use inner::{Inner, LOSS_ROUNDINGS, News, Reading};
pub(super) use metric::{Level, Metric};
use search::{OfAny, Search};
use trail::Trail;
use wait::{End, ROUGHEST, Wait, roughness};

/// After this many points without progress, the fault may lie with rough hypergradients. After four
/// times as many, it does not.
const PATIENCE: usize = 7;
/// The most sums that a scan spends on a point.
const SCANNING_SUMS: usize = 150;

/// The numbers that it holds beside its metric.
pub(super) fn numbers(Size { x, y, distinct_x, agents, shape }: Size) -> usize {
    let in_shares = if shape.is_private { 0 } else { 2 * x };
    let pairs = if shape.row_size.is_some() { pairs_for(distinct_x) } else { MEMORY };
    // Over sparse rows, a sum has a second copy of those and their outputs, at 4 bytes a number.
    let of_rows =
        agents * shape.rows * (3 * shape.outputs + 2 * shape.row_size.unwrap_or(0.0) as usize);
    let of_sums = if shape.is_sparse { 4 * y + 2 * of_rows / 3 } else { 8 * y };
    // A scan of penalties keeps its last y.
    let of_y = (8 + usize::from(shape.row_size.is_some())) * shape.y;
    3 * x + in_shares + (2 * pairs + 10) * distinct_x + of_sums + of_y
}

#[derive(Serialize, Deserialize)]
struct Kept {
    x: Stack,
    y: Vec<f64>,
    v: Vec<f64>,
    reading: Reading,
    certificate: Certificate,
}

/// A private x is spread over the agents, so planning its step takes two sums.
#[derive(Clone, Copy, Serialize, Deserialize)]
enum Stage {
    Solving,
    Products,
    Lengths,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Nested<M> {
    inner: Inner<M>,
    wait: Wait,
    search: Search,
    stage: Stage,
    tolerance: f64,
    epsilon: f64,
    /// The latest reading at this x, and whether more sums would not improve on it.
    reading: Option<Reading>,
    is_stuck: bool,
    kept: Option<Kept>,
    /// Whether x is the kept one, which is being solved better.
    is_staying: bool,
    retreats: i32,
    /// The kept points in a row whose hypergradient was small.
    flat_points: usize,
    /// Phi and its steepness when either last fell, and the points since.
    progress: [f64; 2],
    idle_points: usize,
    status: Option<Status>,
}

impl<M: Metric> Nested<M> {
    pub(super) fn new(at: &Triple, context: &Context<'_>) -> Self {
        let (tolerance, epsilon, search) =
            (context.goal(), context.hints.epsilon, Search::new(context));
        let mut inner = Inner::new(at.clone(), epsilon, context.network.graph().agents());
        search.write(&mut inner.at.x);
        if context.shape.is_sparse {
            (inner.at.y, inner.at.v) = Default::default();
        }
        // Where Phi is badly conditioned, x is far less exact than its gradient.
        let floor = match search {
            Search::Penalties(_) => tolerance / 3.0,
            Search::Any(_) => tolerance * tolerance.sqrt(),
        };
        Self {
            wait: Wait::new(floor.max(epsilon), epsilon),
            stage: Stage::Solving,
            reading: None,
            is_stuck: false,
            kept: None,
            is_staying: false,
            retreats: 0,
            flat_points: 0,
            progress: [f64::MAX; 2],
            idle_points: 0,
            status: None,
            inner,
            search,
            tolerance,
            epsilon,
        }
    }

    /// False once it has met negative curvature of the inner loss.
    pub(super) fn is_convex(&self) -> bool {
        self.inner.is_convex
    }

    /// Whether rounding has kept it from solving the last point, other than one far out in a scan.
    pub(super) fn is_stuck(&self) -> bool {
        self.status == Some(Status::Stalled) || (self.is_stuck && self.status.is_none())
    }

    fn is_scanning(&self) -> bool {
        matches!(&self.search, Search::Penalties(search) if search.scan.is_some())
    }

    /// Returns how the wait for y and v has ended, if it has.
    fn solve(&mut self, sum: &[f64], ridge: Option<&Ridge>) -> Option<End> {
        let reading = match self.inner.read(sum, ridge) {
            News::Overflowed => return Some(End::Stuck),
            News::Shortened => None,
            News::Stepped(reading) => Some(reading),
        };
        let is_first = self.kept.is_none() && self.reading.is_none();
        if let (Some(reading), Some(ridge), true) = (reading, ridge, is_first)
            && reading.phi + reading.correction > LOST * ridge.empty_loss
            && self.inner.y != ridge.start
        {
            self.begin(&ridge.start, None);
            return None;
        }
        let is_scanning = self.is_scanning();
        let Self { search, inner, tolerance, .. } = self;
        let is_steady = reading.is_some_and(|reading| {
            search.is_steady(&reading, &inner.hypergradient, *tolerance, ridge)
        });
        let end = self.wait.note(reading.as_ref(), is_steady, is_scanning);
        if let Some(reading) = reading {
            self.reading = Some(reading);
            self.inner.metric.note_contraction(self.wait.contraction(&reading));
            if reading.residuals[0] <= (self.wait.target() / 100.0).min(self.tolerance) {
                self.inner.hold_y();
            }
        }
        let is_overdue = is_scanning && self.wait.sums() >= SCANNING_SUMS;
        end.or(is_overdue.then_some(End::Stuck))
    }

    /// Whether this point takes the place of the kept one.
    fn is_better(&self, new: &Reading, ridge: Option<&Ridge>) -> bool {
        let Some(Kept { reading: old, .. }) = &self.kept else { return true };
        let allowed_rise = match ridge.filter(|_| self.is_scanning()) {
            Some(ridge) => {
                // The errors of a scan's values are about the square of its residuals.
                let least = (WORTHWHILE * self.tolerance).max(ROUGHEST * ROUGHEST);
                -least * ridge.scale(old.phi, self.tolerance) - new.correction
            }
            None => LOSS_ROUNDINGS * self.epsilon * old.phi.abs() + old.correction + new.correction,
        };
        match (is_solved(old, true), is_solved(new, self.is_scanning())) {
            (false, true) => true,
            (true, false) => false,
            _ if self.is_staying => true,
            _ => new.phi <= old.phi + allowed_rise,
        }
    }

    fn judge(&mut self, ridge: Option<&Ridge>) -> Option<OuterStep> {
        let is_kept = self.reading.is_some_and(|reading| self.is_better(&reading, ridge));
        // An x at which nothing could be measured counts as the worst.
        let reading = self.reading.unwrap_or(Reading {
            phi: f64::INFINITY,
            residuals: [1.0; 2],
            ..Reading::default()
        });
        let ([inner_residual, adjoint_residual], tolerance) = (reading.residuals, self.tolerance);
        let hypergradient = match &self.search {
            Search::Penalties(_) => {
                self.search.steepness(&reading, &self.inner.hypergradient, tolerance, ridge)
            }
            Search::Any(_) => 1.0,
        };
        let certificate =
            Certificate { inner_residual, adjoint_residual, hypergradient, tolerance };
        let step = OuterStep { round: 0, phi: reading.phi, is_kept, certificate };
        if is_kept {
            let Inner { at, y, v, .. } = &self.inner;
            // The old one goes first, so that the two never take memory together.
            self.kept = None;
            self.kept =
                Some(Kept { x: at.x.clone(), y: y.clone(), v: v.clone(), reading, certificate });
        }
        if self.is_scanning() {
            self.scan_on(&reading);
        } else if is_kept {
            self.search.accept(&reading, &self.inner.hypergradient);
            match &mut self.search {
                Search::Any(_) if self.inner.at.x.is_private() => {
                    self.stage = Stage::Products;
                    return None;
                }
                Search::Any(search) => search.outer.plan_alone(),
                Search::Penalties(_) => {}
            }
            return self.go_on(ridge);
        } else {
            self.retreat();
        }
        Some(step)
    }

    fn scan_on(&mut self, reading: &Reading) {
        let (Search::Penalties(search), Some(kept)) = (&mut self.search, &self.kept) else {
            return;
        };
        let phi = if is_solved(reading, true) { reading.phi } else { f64::INFINITY };
        let lowest = (kept.x.row(0), kept.reading.phi);
        let has_turned = search.scan_on(phi, self.inner.hypergradient.row(0), lowest);
        self.is_staying = search.scan.is_none();
        match &mut search.scan {
            Some(scan) if has_turned || !phi.is_finite() => scan.trail = Trail::default(),
            Some(scan) => scan.trail.extend(&mut self.inner.y),
            None => {}
        }
        self.start_wait(has_turned, self.search.ceiling());
    }

    /// Stops at the point that has just been kept, or solves it better, or leaves it.
    fn go_on(&mut self, ridge: Option<&Ridge>) -> Option<OuterStep> {
        let Kept { reading, certificate, .. } = self.kept.as_mut()?;
        certificate.hypergradient =
            self.search.steepness(reading, &self.inner.hypergradient, self.tolerance, ridge);
        let (phi, certificate) = (reading.phi, *certificate);
        // Without penalties the figure rests on an estimate of Phi's curvature, so once may be luck.
        let needed = if let Search::Any(_) = self.search { 2 } else { 1 };
        self.flat_points = if certificate.is_stationary() { self.flat_points + 1 } else { 0 };
        let margin = resolution(self.tolerance * self.tolerance).min(self.tolerance) * phi.abs();
        if phi < self.progress[0] - margin || certificate.hypergradient < self.progress[1] / 2.0 {
            self.progress =
                [phi.min(self.progress[0]), certificate.hypergradient.min(self.progress[1])];
            self.idle_points = 0;
        }
        (self.retreats, self.is_staying) = (0, false);
        if self.flat_points >= needed && certificate.is_solved() {
            self.status = Some(Status::Converged);
        } else if self.flat_points >= needed && self.is_stuck {
            self.status = Some(Status::Stalled);
        } else if self.is_idle() || self.flat_points >= needed {
            self.stay(if certificate.is_stationary() {
                self.tolerance
            } else {
                self.search.ceiling()
            });
        } else {
            self.search.advance(phi, ridge);
            self.start_wait(false, self.search.ceiling());
        }
        Some(OuterStep { round: 0, phi, is_kept: true, certificate })
    }

    /// Each retreat in a row is greater than the last, since a first step may be off by any factor.
    fn retreat(&mut self) {
        self.retreats += 1;
        if self.is_idle() {
            self.search.retreat(0.0);
            self.stay(self.search.ceiling());
        } else {
            self.search.retreat(0.5_f64.powi(self.retreats));
            self.start_wait(true, self.search.ceiling());
        }
    }

    /// Counts a point, and returns whether it is time to solve more exactly.
    fn is_idle(&mut self) -> bool {
        self.idle_points += 1;
        if self.idle_points >= 4 * PATIENCE {
            self.status = Some(Status::Stalled);
        }
        let is_due = self.idle_points.is_multiple_of(PATIENCE);
        if is_due {
            self.wait.tighten();
        }
        is_due
    }

    fn stay(&mut self, ceiling: f64) {
        self.search.stay();
        self.is_staying = true;
        self.start_wait(true, ceiling);
    }

    fn start_wait(&mut self, from_kept: bool, ceiling: f64) {
        if let Some(kept) = self.kept.as_ref().filter(|_| from_kept) {
            self.inner.y.clone_from(&kept.y);
            self.inner.v.clone_from(&kept.v);
        }
        self.search.write(&mut self.inner.at.x);
        self.inner.restart();
        self.wait.start(ceiling);
        self.reading = None;
    }
}

fn is_solved(&Reading { residuals, .. }: &Reading, for_a_scan: bool) -> bool {
    let is_number = !residuals.iter().any(|residual| residual.is_nan());
    is_number && roughness(residuals) <= ROUGHEST && (for_a_scan || residuals[1] <= ROUGHEST)
}

impl<M: Metric> OnSums for Nested<M> {
    const NAME: &'static str = M::NAME;

    fn begin(&mut self, y: &[f64], _: Option<&Ridge>) {
        self.inner.y.copy_from_slice(y);
        self.start_wait(false, self.search.ceiling());
    }

    fn ask(&mut self, oracle: &mut Oracle<'_>, sum: &mut AllReduce) -> Result<()> {
        match (self.stage, &mut self.search) {
            (Stage::Products, Search::Any(OfAny { outer, .. })) => {
                sum.launch(outer::PRODUCT_MAXIMA, |index, row| outer.products(index, row));
            }
            (Stage::Lengths, Search::Any(OfAny { outer, .. })) => {
                sum.launch(outer::LENGTHS, |index, row| row.extend(outer.lengths(index)));
            }
            _ => self.inner.ask(oracle, sum, self.kept.is_some())?,
        }
        Ok(())
    }

    fn complete(&mut self, sum: &mut Vec<f64>, ridge: Option<&Ridge>) {
        if let Some(ridge) = ridge.filter(|ridge| ridge.is_sparse) {
            self.inner.complete(sum, ridge, self.kept.is_some());
        }
    }

    fn read(&mut self, sum: &[f64], ridge: Option<&Ridge>) -> Option<OuterStep> {
        match (self.stage, &mut self.search) {
            (Stage::Products, Search::Any(OfAny { outer, .. })) => {
                outer.read_products(sum);
                self.stage = Stage::Lengths;
                None
            }
            (Stage::Lengths, Search::Any(OfAny { outer, .. })) => {
                outer.read_lengths(sum);
                self.stage = Stage::Solving;
                self.go_on(ridge)
            }
            _ => {
                self.is_stuck = self.solve(sum, ridge)? == End::Stuck && !self.is_scanning();
                self.judge(ridge)
            }
        }
    }

    fn write_answer(&self, x: &mut Stack, y: &mut Stack, _: Option<&Ridge>) -> Option<Certificate> {
        let kept = self.kept.as_ref();
        x.copy_from(kept.map_or(&self.inner.at.x, |kept| &kept.x));
        y.fill_rows(kept.map_or(&self.inner.y, |kept| &kept.y));
        kept.map(|kept| kept.certificate)
    }

    fn status(&self) -> Option<Status> {
        self.status
    }
}
