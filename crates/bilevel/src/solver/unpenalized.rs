//! `newton` on a linear model without a penalty: each sum gives one step, which is halved if it goes uphill.
//!
//! Where columns separate the labels, the steps keep their size while the curvature along them vanishes. It then
//! ends as stalled.

use serde::{Deserialize, Serialize};

use super::summing::{OnSums, Summing};
use super::{
    Certificate, Context, Method, Newton, Oracle, OuterStep, Recursion, Size, Triple, newton,
};
use crate::network::AllReduce;
use crate::problem::ridge::{Gauge, Plain, Ridge, Tables};
use crate::vector::add_scaled;
use crate::{Result, Stack, Status};

const TOLERANCE: f64 = 1e-9;
/// Within a step of this size, rounding decides whether the loss falls, and each next step must be far smaller.
const NEAR: f64 = 1e-5;
const VANISHED_CURVING: f64 = 1e-11;
const MOST_SUMS: u32 = 200;

pub(super) struct Unpenalized;

impl Method for Unpenalized {
    fn start(&self, at: Triple, context: &Context<'_>) -> Result<Box<dyn Recursion>> {
        let tolerance = context.tolerance.unwrap_or(TOLERANCE);
        Ok(Box::new(Summing::new(Steps { tolerance, ..Steps::default() }, at, context)))
    }

    fn numbers(&self, size: Size) -> usize {
        Newton {}.numbers(size)
    }

    fn stops_by_itself(&self) -> bool {
        true
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Steps {
    tolerance: f64,
    gauge: Option<Gauge>,
    /// The best weights so far. With their loss comes the size of their full step.
    kept: Vec<f64>,
    judged: Option<[f64; 2]>,
    /// The next sum is at the best weights less this.
    change: Vec<f64>,
    sums: u32,
    status: Option<Status>,
}

fn parts(ridge: Option<&Ridge>) -> Option<(&Plain, &Tables)> {
    ridge.and_then(|ridge| ridge.plain.as_ref().zip(ridge.tables.as_ref()))
}

impl Steps {
    fn trial(&self) -> Vec<f64> {
        let mut trial = self.kept.clone();
        add_scaled(&mut trial, -1.0, &self.change);
        trial
    }

    fn certificate(&self) -> Option<Certificate> {
        let [_, inner_residual] = self.judged?;
        Some(Certificate { inner_residual, tolerance: self.tolerance, ..Certificate::default() })
    }
}

impl OnSums for Steps {
    const NAME: &'static str = newton::NAME;

    fn begin(&mut self, y: &[f64], ridge: Option<&Ridge>) {
        self.kept = parts(ridge).map(|(_, tables)| tables.to_weights(y)).unwrap_or_default();
    }

    fn ask(&mut self, oracle: &mut Oracle<'_>, sum: &mut AllReduce) -> Result<()> {
        let rows = parts(oracle.problem.ridge()).map_or(0, |(_, tables)| {
            let shares = tables.second_orders(&self.trial());
            sum.launch_rows(0).iter_mut().zip(shares).for_each(|(row, share)| *row = share);
            tables.training_rows()
        });
        oracle.count_rows(rows);
        Ok(())
    }

    fn read(&mut self, sum: &[f64], ridge: Option<&Ridge>) -> Option<OuterStep> {
        let (plain, tables) = parts(ridge)?;
        let here = tables.second_order(sum);
        self.sums += 1;
        self.status = (self.sums == MOST_SUMS).then_some(Status::Stalled);
        let [loss, size] = self.judged.unwrap_or([f64::INFINITY; 2]);
        if here.loss > loss * (1.0 + 1e-12) && size > NEAR {
            self.change.iter_mut().for_each(|entry| *entry /= 2.0);
            return None;
        }
        let Some(step) =
            plain.step(self.gauge.get_or_insert_with(|| plain.gauge(tables, &here)), &here)
        else {
            self.status = Some(Status::Stalled);
            return None;
        };
        (self.kept, self.judged) = (self.trial(), Some([here.loss, step.size]));
        self.change = step.change;
        if step.size <= self.tolerance {
            self.status = Some(Status::Converged);
        } else if step.curving < VANISHED_CURVING || (size < NEAR && step.size > size / 2.0) {
            self.status = Some(Status::Stalled);
        }
        None
    }

    fn write_answer(
        &self,
        _: &mut Stack,
        y: &mut Stack,
        ridge: Option<&Ridge>,
    ) -> Option<Certificate> {
        y.fill_rows(&parts(ridge)?.1.weights_to_model(&self.kept));
        self.certificate()
    }

    fn status(&self) -> Option<Status> {
        self.status
    }
}
