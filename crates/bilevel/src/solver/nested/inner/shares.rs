//! What each agent adds to a sum.

use rayon::prelude::*;

use super::{Inner, Metric};
use crate::Result;
use crate::kernel::CommonQuery;
use crate::network::AllReduce;
use crate::problem::Wanted;
use crate::problem::ridge::Ridge;
use crate::solver::Oracle;
use crate::stack::rows_per_task;
use crate::vector::{add_scaled, copy, dot, is_finite, largest, widely};

/// The sums in a row that may overflow before the run counts as diverged.
const MOST_OVERFLOWS: usize = 8;

/// A share opens with whether the agent overflowed and the largest term of its gx, which are maxima, and
/// then has l, f, a row's curvature, and grad f times v and times d.
const MAXIMA: usize = 2;
pub(super) const SCALARS: usize = 7;

const AT_Y: Wanted = Wanted { inner_loss: true, outer_loss: true, ..Wanted::DIRECTIONS };
const ALONG_D: Wanted = Wanted { hessian_product: true, mixed_product: true, ..Wanted::NOTHING };

impl<M: Metric> Inner<M> {
    /// With `has_refuge`, there is an earlier x to go back to if this one overflows.
    pub(in crate::solver::nested) fn ask(
        &mut self,
        oracle: &mut Oracle<'_>,
        sum: &mut AllReduce,
        has_refuge: bool,
    ) -> Result<()> {
        copy(&mut self.scratch, &self.y);
        add_scaled(&mut self.scratch, -1.0, &self.step);
        let shares = match oracle.problem.ridge().filter(|ridge| ridge.is_sparse) {
            Some(ridge) => {
                let (_, outer_factor) = ridge.prior.objective(self.at.x.row(0), 0.0);
                self.of_sparse_rows(oracle, sum, outer_factor)
            }
            None => self.of_terms(oracle, sum)?,
        };
        if self.may_overflow(has_refuge) {
            let least = rows_per_task(self.y.len());
            let each = shares.par_iter_mut().with_min_len(least);
            each.filter(|share| !is_finite(share)).for_each(|share| void(share));
            sum.tolerate_overflow();
        }
        Ok(())
    }

    fn may_overflow(&self, has_refuge: bool) -> bool {
        (has_refuge || self.loss.is_some()) && self.overflows < MOST_OVERFLOWS
    }

    /// These lack the penalties, gx and J d.
    fn of_sparse_rows<'s>(
        &self,
        oracle: &mut Oracle<'_>,
        sum: &'s mut AllReduce,
        outer_factor: f64,
    ) -> &'s mut [Vec<f64>] {
        let Oracle { problem, merges, .. } = oracle;
        let shares =
            if merges.is_some() { sum.launch_merged(MAXIMA) } else { sum.launch_rows(MAXIMA) };
        for share in &mut *shares {
            share.reserve_exact(SCALARS + 3 * self.y.len() + 2 * self.at.x.width());
            share.extend([0.0; MAXIMA]);
        }
        let (models, merges) = ([&self.scratch[..], &self.v, &self.direction], merges.as_deref());
        let query = CommonQuery { models, share: self.agents.recip(), outer_factor, merges };
        let rows = problem.regularization().map_or(0, |problem| problem.sum_at(&query, shares));
        oracle.count_rows(rows);
        shares
    }

    /// Gives a sum over sparse rows the form of any other.
    pub(in crate::solver::nested) fn complete(
        &self,
        sum: &mut Vec<f64>,
        ridge: &Ridge,
        has_refuge: bool,
    ) {
        let (scalars, vectors) = sum.split_at_mut(SCALARS);
        let mut losses = [scalars[MAXIMA], scalars[MAXIMA + 1]];
        let models = [&self.scratch[..], &self.v, &self.direction];
        let [gx, turn] = ridge.complete(self.at.x.row(0), models, &mut losses, vectors);
        scalars[MAXIMA..][..2].copy_from_slice(&losses);
        let has_overflowed =
            scalars[0] > 0.0 || ![&losses[..], &gx, &turn].into_iter().all(is_finite);
        let after_gv = SCALARS + 2 * self.y.len();
        sum.splice(after_gv..after_gv, gx);
        sum.extend(turn);
        if has_overflowed && self.may_overflow(has_refuge) {
            void(sum);
        }
    }

    fn of_terms<'s>(
        &mut self,
        oracle: &mut Oracle<'_>,
        sum: &'s mut AllReduce,
    ) -> Result<&'s mut [Vec<f64>]> {
        let Self { at, hypergradient, turn, .. } = self;
        let (shares, is_private) = (sum.launch_rows(MAXIMA), at.x.is_private());
        let shared = if is_private { 0 } else { at.x.row(0).len() };
        shares
            .iter_mut()
            .for_each(|share| share.reserve_exact(SCALARS + 4 * self.y.len() + 2 * shared));
        at.y.fill_rows(&self.scratch);
        at.v.fill_rows(&self.v);
        let wanted = Wanted { diagonal: oracle.problem.ridge().is_some(), ..AT_Y };
        for (index, (share, terms)) in
            shares.iter_mut().zip(oracle.on_all_rows(at, wanted)?).enumerate()
        {
            let (pull, push, q) =
                (&terms.outer_gradient_x, &terms.mixed_product, &terms.outer_gradient_y);
            // The order of magnitude is enough, and tells nothing of a private x.
            let size = largest(pull).max(largest(push)).log2().floor().exp2();
            share.extend([0.0, size, terms.inner_loss, terms.outer_loss, terms.row_curvature]);
            share.extend([dot(q, &self.v), dot(q, &self.direction)]);
            share.extend(&terms.inner_gradient);
            share.extend(terms.hessian_product.iter().zip(q).map(|(product, q)| product - q));
            let gx = pull.iter().zip(push).map(|(pull, push)| pull - push);
            match is_private {
                true => hypergradient.rows_mut()[index]
                    .iter_mut()
                    .zip(gx)
                    .for_each(|(own, gx)| *own = gx),
                false => share.extend(gx),
            }
        }
        at.v.fill_rows(&self.direction);
        for (index, (share, terms)) in
            shares.iter_mut().zip(oracle.on_all_rows(at, ALONG_D)?).enumerate()
        {
            share.extend(&terms.hessian_product);
            match is_private {
                true => turn.rows_mut()[index].copy_from_slice(&terms.mixed_product),
                false => share.extend(&terms.mixed_product),
            }
        }
        self.metric.ask(at, oracle, shares)?;
        let (agents, least) = (self.agents, rows_per_task(self.y.len()));
        shares.par_iter_mut().with_min_len(least).for_each(|share| {
            widely(
                #[inline(always)]
                || share[MAXIMA..].iter_mut().for_each(|entry| *entry /= agents),
            );
        });
        Ok(shares)
    }
}

/// Marks it as overflowed.
fn void(share: &mut [f64]) {
    share.fill(0.0);
    share[0] = 1.0;
}
