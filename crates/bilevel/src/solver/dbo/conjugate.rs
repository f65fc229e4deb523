//! Conjugate gradients on each agent's own system `H v = target`. It makes no rounds.

use serde::{Deserialize, Serialize};

use crate::solver::{Oracle, Triple};
use crate::vector::dot;
use crate::{Result, Stack};

#[derive(Serialize, Deserialize)]
pub(super) struct ConjugateGradients {
    steps: usize,
    residual: Stack,
    direction: Stack,
    product: Stack,
    /// For each agent, the squared norm of its residual and the length of its step.
    scalars: Vec<(f64, f64)>,
}

impl ConjugateGradients {
    pub(super) fn new(v: &Stack, steps: usize) -> Self {
        let [residual, direction, product] = [(); 3].map(|()| v.zeros_like(""));
        Self { steps, residual, direction, product, scalars: vec![(0.0, 0.0); v.rows().len()] }
    }

    /// Steps from the last v. The directions are conjugate for one H only, so all share one batch.
    pub(super) fn improve(
        &mut self,
        at: &mut Triple,
        target: &Stack,
        oracle: &mut Oracle<'_>,
    ) -> Result<()> {
        let Self { steps, residual, direction, product, scalars } = self;
        let size = |residual: &Stack, index: usize| dot(residual.row(index), residual.row(index));
        oracle.hessian_product(at.each(), product)?;
        residual.update([target, product], |_, [target, product]| target - product);
        direction.copy_from(residual);
        for _ in 0..*steps {
            oracle.keep_batch();
            oracle.hessian_product([&at.x, &at.y, direction], product)?;
            for (index, (before, length)) in scalars.iter_mut().enumerate() {
                *before = size(residual, index);
                *length = ratio(*before, dot(direction.row(index), product.row(index)));
            }
            at.v.descend(direction, |index| -scalars[index].1);
            residual.descend(product, |index| scalars[index].1);
            direction.for_each_row(&|index, row| {
                let kept = ratio(size(residual, index), scalars[index].0);
                row.iter_mut().zip(residual.row(index)).for_each(|(p, r)| *p = r + kept * *p);
            });
        }
        Ok(())
    }
}

/// Zero where a system is solved, or has no curvature left to follow.
fn ratio(numerator: f64, denominator: f64) -> f64 {
    if denominator <= 0.0 { 0.0 } else { numerator / denominator }
}
