//! H itself as the metric, put together from its products with the unit vectors.

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::dense::{self, triangle};
use crate::problem::ridge::Ridge;
use crate::problem::{Terms, Wanted};
use crate::solver::nested::Metric;
use crate::solver::{Oracle, Triple};

/// A factor serves until a step leaves more than this share of the residual.
const SLOW: f64 = 0.2;

#[derive(Serialize, Deserialize)]
pub(in crate::solver) struct Factor {
    factor: Vec<f64>,
    diagonal: Vec<f64>,
    epsilon: f64,
    is_stale: bool,
    is_convex: bool,
}

impl Metric for Factor {
    const NAME: &'static str = super::NAME;

    fn new(length: usize, epsilon: f64) -> Self {
        Self {
            factor: Vec::new(),
            diagonal: vec![1.0; length],
            epsilon,
            is_stale: true,
            is_convex: true,
        }
    }

    fn ask(&self, at: &mut Triple, oracle: &mut Oracle<'_>, shares: &mut [Vec<f64>]) -> Result<()> {
        let rows = if self.is_stale { self.diagonal.len() } else { 0 };
        shares.iter_mut().for_each(|share| share.reserve_exact(triangle(rows)));
        for row in 0..rows {
            at.v.fill(0.0);
            at.v.rows_mut().iter_mut().for_each(|unit| unit[row] = 1.0);
            let terms =
                oracle.on_all_rows(at, Wanted { hessian_product: true, ..Wanted::NOTHING })?;
            for (share, Terms { hessian_product, .. }) in shares.iter_mut().zip(terms) {
                share.extend(&hessian_product[..=row]);
            }
        }
        Ok(())
    }

    fn read(&mut self, sum: &[f64], _: &[f64], _: f64, _: Option<&Ridge>) {
        if !std::mem::take(&mut self.is_stale) {
            return;
        }
        let order = self.diagonal.len();
        self.factor = Vec::new();
        let damping;
        (self.factor, damping) =
            dense::damped_factor(order, 4.0 * self.epsilon, |matrix| sum.clone_into(matrix));
        // Rounding cannot explain more.
        self.is_convex = damping < 1e3 * self.epsilon.sqrt().min(1e-4);
        self.diagonal
            .iter_mut()
            .enumerate()
            .for_each(|(at, entry)| *entry = sum[triangle(at + 1) - 1].abs());
    }

    fn note_contraction(&mut self, share: f64) {
        self.is_stale = share > SLOW;
    }

    fn apply(&mut self, vectors: [&mut [f64]; 2], _: Option<&Ridge>) {
        vectors.into_iter().for_each(|vector| dense::solve(&self.factor, vector));
    }

    fn diagonal(&self) -> &[f64] {
        &self.diagonal
    }

    fn is_convex(&self) -> bool {
        self.is_convex
    }
}
