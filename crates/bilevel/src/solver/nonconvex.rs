//! `nonconvex`: for an inner loss such as a network's, where y never settles and H v = grad f may have
//! no solution. Each sum takes one step of all three, and v forgets:
//!
//! ```text
//! y -= step P m,                         by Adam (Kingma and Ba, 2015), whose preconditioner is P
//! v  = (1 - forgetting) v - P gv / L,    L the largest eigenvalue of P H, from a running power iteration
//! x -= Adam's step of gx
//! ```
//!
//! Along a negative eigenvalue of P H, v grows without bound unless it forgets faster than that. So the
//! forgetting follows v's own Rayleigh quotient, and is 1/WINDOW where that is positive.
//!
//! After each window it judges the running mean of y on all validation rows, and keeps the best.

use serde::{Deserialize, Serialize};

use super::summing::{OnSums, Summing};
use super::{Certificate, Context, Method, Oracle, OuterStep, Recursion, Size, Triple};
use crate::network::AllReduce;
use crate::problem::Wanted;
use crate::problem::ridge::Ridge;
use crate::vector::{add_scaled, dot, norm};
use crate::{Result, Stack, Status};

const NAME: &str = "nonconvex";
/// The steps that v and the mean of y remember.
const WINDOW: u64 = 100;
/// The rows of a step over all agents, and the fewest of one.
const ROWS: usize = 500;
const FEWEST_ROWS: usize = 16;
/// The step of y, in root mean squares of its start, and the size that is assumed of one at zero.
const STEP_OF_Y: f64 = 0.05;
const ASSUMED_SIZE: f64 = 0.1;
/// The step of x in widths of its bounds, and the width that is assumed without any. A shared one has a
/// gradient in every batch and acts on all of y, which must have time to follow.
const STEP_OF_PRIVATE_X: f64 = 0.01;
const STEP_OF_SHARED_X: f64 = 0.001;
const ASSUMED_WIDTH: f64 = 5.0;
/// An entry whose gradients are below this share of the mean takes no full step. The entries of a private
/// x are of one kind, such as rows' weights, so there a small gradient means that one has settled.
const FLOOR: f64 = 0.01;
const FLOOR_OF_PRIVATE_X: f64 = 1.0;
/// The power iteration takes each of the first steps, and then one in so many.
const FIRST_PROBES: u64 = 10;
const PROBE_SPACING: u64 = 5;
/// What is left of the largest eigenvalue that was seen, at the next probe.
const FADING: f64 = 0.95;
/// The forgetting in units of v's rate of growth, the most that it may be, and what is left of it a step
/// later.
const MARGIN: f64 = 10.0;
const MOST_FORGETTING: f64 = 0.5;
const EASING: f64 = 0.99;
/// The share by which the loss has to fall, unless there is a tolerance. x fits the validation rows, so
/// slower gains are mostly theirs alone. Each window without it halves the steps, and so many end the run.
const PROGRESS: f64 = 0.05;
const WINDOWS_TO_END: u32 = 5;

/// Single steps on batches, for an inner loss that is not convex. There is nothing to set.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Nonconvex {}

impl Method for Nonconvex {
    fn start(&self, at: Triple, context: &Context<'_>) -> Result<Box<dyn Recursion>> {
        context.refuse_tasks(NAME)?;
        Ok(Box::new(Summing::new(Steps::new(&at, context), at, context)))
    }

    fn numbers(&self, Size { x, y, distinct_x, shape, .. }: Size) -> usize {
        let per_entry = if shape.is_private { 8 } else { 6 };
        4 * x + per_entry * distinct_x + 6 * y + 8 * shape.y
    }

    fn stops_by_itself(&self) -> bool {
        true
    }
}

/// Adam's two moments of each entry.
#[derive(Serialize, Deserialize)]
struct Moments(Vec<[f64; 2]>);

impl Moments {
    /// Takes in the gradient of this step, which counts from 1. Gives each entry's direction and
    /// preconditioner.
    fn absorb(
        &mut self,
        gradient: &[f64],
        step: u64,
        floor: f64,
    ) -> impl Iterator<Item = [f64; 2]> {
        const MEMORIES: [f64; 2] = [0.9, 0.999];
        for ([first, second], g) in self.0.iter_mut().zip(gradient) {
            *first = MEMORIES[0] * *first + (1.0 - MEMORIES[0]) * g;
            *second = MEMORIES[1] * *second + (1.0 - MEMORIES[1]) * g * g;
        }
        let [first_weight, second_weight] =
            MEMORIES.map(|memory| 1.0 - libm::pow(memory, step as f64));
        let root = move |second: f64| (second / second_weight).sqrt();
        let floor =
            floor * self.0.iter().map(|own| root(own[1])).sum::<f64>() / self.0.len() as f64;
        self.0.iter().map(move |&[first, second]| {
            let factor = Some((root(second) + floor).recip())
                .filter(|factor| factor.is_finite())
                .unwrap_or(0.0);
            [factor * first / first_weight, factor]
        })
    }
}

/// All of a shared x, or one agent's entries of a private one.
#[derive(Serialize, Deserialize)]
struct Block {
    x: Vec<f64>,
    bounds: Vec<[f64; 2]>,
    moments: Moments,
    gradient: Vec<f64>,
}

#[derive(Serialize, Deserialize)]
struct Best {
    x: Stack,
    y: Vec<f64>,
    loss: f64,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Steps {
    /// What the oracle is asked about.
    at: Triple,
    blocks: Vec<Block>,
    y: Vec<f64>,
    v: Vec<f64>,
    mean_y: Vec<f64>,
    moments: Moments,
    probe: Vec<f64>,
    largest: f64,
    forgetting: f64,
    step_of_y: f64,
    /// What is left of the first steps' lengths.
    pace: f64,
    steps: u64,
    is_judging: bool,
    best: Option<Best>,
    progress: f64,
    /// The loss at the last progress, and the windows since.
    mark: f64,
    idle_windows: u32,
    agents: usize,
}

impl Steps {
    pub(super) fn new(at: &Triple, context: &Context<'_>) -> Self {
        let block = |start: &super::start::Start| Block {
            x: start.x.clone(),
            bounds: start.bounds.clone(),
            moments: Moments(vec![[0.0; 2]; start.x.len()]),
            gradient: vec![0.0; start.x.len()],
        };
        let length = at.y.row(0).len();
        let [y, v, mean_y] = [(); 3].map(|()| vec![0.0; length]);
        let mut steps = Self {
            at: at.clone(),
            blocks: context.starts.iter().map(block).collect(),
            moments: Moments(vec![[0.0; 2]; length]),
            // Any vector that is not orthogonal to the leading one will do.
            probe: (0..length).map(|at| libm::sin((at * at + 1) as f64)).collect(),
            largest: 0.0,
            forgetting: 0.0,
            progress: context.tolerance.unwrap_or(PROGRESS),
            mark: f64::MAX,
            step_of_y: 0.0,
            pace: 1.0,
            steps: 0,
            is_judging: false,
            best: None,
            idle_windows: 0,
            agents: context.network.graph().agents(),
            y,
            v,
            mean_y,
        };
        steps.write_x();
        steps
    }

    /// The rows of each agent in a step, unless the user has given a batch.
    pub(super) fn batch(&self) -> usize {
        ROWS.div_ceil(self.agents).max(FEWEST_ROWS)
    }

    /// The validation loss of its answer.
    pub(super) fn lowest(&self) -> f64 {
        self.best.as_ref().map_or(f64::MAX, |best| best.loss)
    }

    fn write_x(&mut self) {
        self.at.x.for_each_row(&|index, row| {
            row.copy_from_slice(&self.blocks[index % self.blocks.len()].x)
        });
    }

    fn is_probing(&self) -> bool {
        self.steps < FIRST_PROBES || self.steps.is_multiple_of(PROBE_SPACING)
    }

    fn take_step(&mut self, sum: &[f64]) {
        let (mut rest, length, is_private) = (sum, self.y.len(), self.at.x.is_private());
        let lengths = [length, length, 1, if is_private { 0 } else { self.blocks[0].x.len() }];
        let [gy, gv, curvature, gx] =
            lengths.map(|length| rest.split_off(..length).unwrap_or_default());
        self.steps += 1;
        let mut factors = Vec::with_capacity(length);
        for (y, [direction, factor]) in
            self.y.iter_mut().zip(self.moments.absorb(gy, self.steps, FLOOR))
        {
            *y -= self.pace * self.step_of_y * direction;
            factors.push(factor);
        }
        let image =
            Vec::from_iter(rest.iter().zip(&factors).map(|(product, factor)| factor * product));
        if let Some(growth) =
            Some(norm(&image) / norm(&self.probe)).filter(|growth| growth.is_normal())
        {
            self.largest = growth.max(FADING * self.largest);
            self.probe = image.iter().map(|entry| entry / growth).collect();
        }
        self.step_v(gv, curvature[0], &factors);
        let newest = 1.0 / self.steps.min(WINDOW) as f64;
        self.mean_y.iter_mut().for_each(|mean| *mean *= 1.0 - newest);
        add_scaled(&mut self.mean_y, newest, &self.y);

        let step = self.pace * if is_private { STEP_OF_PRIVATE_X } else { STEP_OF_SHARED_X };
        for Block { x, bounds, moments, gradient } in &mut self.blocks {
            let directions = match is_private {
                true => moments.absorb(gradient, self.steps, FLOOR_OF_PRIVATE_X),
                false => moments.absorb(gx, self.steps, FLOOR),
            };
            for ((x, &mut [low, high]), [direction, _]) in x.iter_mut().zip(bounds).zip(directions)
            {
                let width =
                    Some(high - low).filter(|width| width.is_finite()).unwrap_or(ASSUMED_WIDTH);
                *x = (*x - step * width * direction).clamp(low, high);
            }
        }
        self.write_x();
    }

    /// `curvature` is v . H v.
    fn step_v(&mut self, gv: &[f64], curvature: f64, factors: &[f64]) {
        let step = if self.largest > 0.0 { self.largest.recip() } else { 0.0 };
        let moving = self.v.iter().zip(factors).filter(|(_, factor)| **factor > 0.0);
        let square: f64 = moving.map(|(v, factor)| v * v / factor).sum();
        // `max` passes over the NaN of a v at zero.
        self.forgetting = (EASING * self.forgetting)
            .max(-MARGIN * step * curvature / square)
            .clamp((WINDOW as f64).recip(), MOST_FORGETTING);
        for (v, (gv, factor)) in self.v.iter_mut().zip(gv.iter().zip(factors)) {
            *v = (1.0 - self.forgetting) * *v - step * factor * gv;
        }
    }

    fn judge(&mut self, loss: f64) -> OuterStep {
        let lowest = self.lowest();
        if loss < self.mark - self.progress * loss.abs() {
            (self.mark, self.idle_windows, self.pace) = (loss, 0, (2.0 * self.pace).min(1.0));
        } else {
            (self.idle_windows, self.pace) = (self.idle_windows + 1, self.pace / 2.0);
        }
        if loss < lowest {
            self.best = Some(Best { x: self.at.x.clone(), y: self.mean_y.clone(), loss });
        }
        // It solves nothing, so none of these figures is small.
        let certificate = Certificate {
            inner_residual: 1.0,
            adjoint_residual: 1.0,
            hypergradient: 1.0,
            tolerance: 0.0,
        };
        OuterStep { round: 0, phi: loss, is_kept: loss < lowest, certificate }
    }
}

impl OnSums for Steps {
    const NAME: &'static str = NAME;

    fn begin(&mut self, y: &[f64], _: Option<&Ridge>) {
        let size = Some(norm(y) / (y.len() as f64).sqrt()).filter(|size| size.is_normal());
        (self.y, self.mean_y) = (y.to_vec(), y.to_vec());
        self.step_of_y = STEP_OF_Y * size.unwrap_or(ASSUMED_SIZE);
    }

    fn ask(&mut self, oracle: &mut Oracle<'_>, sum: &mut AllReduce) -> Result<()> {
        let (is_probing, weight) = (self.is_probing(), (self.agents as f64).recip());
        let batch = self.batch();
        let Self { at, blocks, .. } = self;
        if self.is_judging {
            at.y.fill_rows(&self.mean_y);
            let terms = oracle.on_all_rows(at, Wanted { outer_loss: true, ..Wanted::NOTHING })?;
            sum.launch(0, |index, row| row.push(weight * terms[index].outer_loss));
            return Ok(());
        }
        oracle.prefer_batch(batch);
        at.y.fill_rows(&self.y);
        at.v.fill_rows(&self.v);
        let shares = sum.launch_rows(0);
        for (index, (share, terms)) in
            shares.iter_mut().zip(&*oracle.evaluate(at.each(), Wanted::DIRECTIONS)?).enumerate()
        {
            share.reserve_exact(
                3 * self.y.len() + 1 + if at.x.is_private() { 0 } else { blocks[0].x.len() },
            );
            share.extend(terms.inner_gradient.iter().map(|gy| weight * gy));
            share.extend(
                terms
                    .hessian_product
                    .iter()
                    .zip(&terms.outer_gradient_y)
                    .map(|(a, b)| weight * (a - b)),
            );
            share.push(weight * dot(&self.v, &terms.hessian_product));
            let gx = terms
                .outer_gradient_x
                .iter()
                .zip(&terms.mixed_product)
                .map(|(a, b)| weight * (a - b));
            match at.x.is_private() {
                true => blocks[index].gradient.iter_mut().zip(gx).for_each(|(own, gx)| *own = gx),
                false => share.extend(gx),
            }
        }
        if is_probing {
            at.v.fill_rows(&self.probe);
            oracle.keep_batch();
            let terms =
                oracle.evaluate(at.each(), Wanted { hessian_product: true, ..Wanted::NOTHING })?;
            for (share, terms) in shares.iter_mut().zip(terms) {
                share.extend(terms.hessian_product.iter().map(|product| weight * product));
            }
        }
        Ok(())
    }

    fn read(&mut self, sum: &[f64], _: Option<&Ridge>) -> Option<OuterStep> {
        if std::mem::take(&mut self.is_judging) {
            return Some(self.judge(sum[0]));
        }
        self.take_step(sum);
        self.is_judging = self.steps.is_multiple_of(WINDOW);
        None
    }

    fn write_answer(&self, x: &mut Stack, y: &mut Stack, _: Option<&Ridge>) -> Option<Certificate> {
        let best = self.best.as_ref();
        x.copy_from(best.map_or(&self.at.x, |best| &best.x));
        y.fill_rows(best.map_or(&self.mean_y, |best| &best.y));
        None
    }

    fn status(&self) -> Option<Status> {
        (self.idle_windows >= WINDOWS_TO_END).then_some(Status::Stalled)
    }
}
