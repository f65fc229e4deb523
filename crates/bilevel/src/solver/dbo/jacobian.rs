//! The matrix Z with `(sum H_i) Z = sum J_i^T`, which is minus the Jacobian of y*(x).
//!
//! An agent's row holds Z's columns one after another, each as long as y.

use serde::{Deserialize, Serialize};

use super::Dbo;
use crate::limits::check_memory;
use crate::problem::Wanted;
use crate::solver::tracker::TrackedDescent;
use crate::solver::{Context, Oracle, Triple};
use crate::vector::{add_scaled, dot};
use crate::{Network, Result, SettingError, Stack};

/// Z, its tracker's three stacks, J^T, two for mixing, and about three in a problem's kernel.
const COPIES_OF_Z: f64 = 10.0;

#[derive(Serialize, Deserialize)]
pub(super) struct Jacobian {
    z: Stack,
    descent: TrackedDescent,
    by_vectors: ByVectors,
}

impl Jacobian {
    pub(super) fn new(settings: &Dbo, at: &Triple, context: &Context<'_>) -> Result<Self> {
        let refuse = |reason: &str| {
            let context = format!("{reason}; set form=cg");
            Err(SettingError::conflict("dbo's matrix form", context).into())
        };
        if at.x.is_private() {
            return refuse("with a private x, whose Jacobian it would send");
        }
        if context.tolerance.is_some_and(|tolerance| tolerance > 0.0) {
            return refuse("with a tolerance, since it has no v to test");
        }
        let (agents, rows, columns) = (at.y.rows().len(), at.y.row(0).len(), at.x.row(0).len());
        let gigabytes = COPIES_OF_Z * 8e-9 * agents as f64 * rows as f64 * columns as f64;
        if gigabytes > settings.memory.get() {
            return refuse(&format!(
                "here: {agents} agents' matrices of {rows} x {columns} take about {gigabytes:.3} GB, \
                 and its memory setting is {}",
                settings.memory
            ));
        }
        check_memory((1e9 * gigabytes) as usize, || {
            format!("dbo's matrix form, with {agents} agents' matrices of {rows} x {columns}")
        })?;
        let z = Stack::new("Z", vec![vec![0.0; rows * columns]; agents]);
        let descent = TrackedDescent::new(&z, settings.step_v.get(), settings.solve_steps.get());
        let by_vectors = ByVectors { probe: at.v.clone(), transposed: None, is_current: false };
        Ok(Self { z, descent, by_vectors })
    }

    /// Steps from the last Z, along `H Z - J^T`.
    pub(super) fn improve(
        &mut self,
        [x, y]: [&Stack; 2],
        oracle: &mut Oracle<'_>,
        network: &mut Network,
    ) -> Result<()> {
        let Self { z, descent, by_vectors } = self;
        by_vectors.is_current = false;
        descent.run(z, None, network, |z, residual| {
            if oracle.jacobian_residual([x, y, z], residual)? {
                return Ok(());
            }
            by_vectors.residual([x, y, z], residual, oracle)
        })
    }

    /// `h -= Z^T vector`.
    pub(super) fn subtract_product(&self, vector: &Stack, h: &mut Stack) {
        h.for_each_row(&|index, h| {
            let vector = vector.row(index);
            for (entry, column) in h.iter_mut().zip(self.z.row(index).chunks(vector.len().max(1))) {
                *entry -= dot(column, vector);
            }
        });
    }
}

/// `H Z - J^T` from products with single vectors, for a problem that offers nothing faster.
#[derive(Serialize, Deserialize)]
struct ByVectors {
    probe: Stack,
    transposed: Option<Stack>,
    is_current: bool,
}

impl ByVectors {
    fn residual(
        &mut self,
        [x, y, z]: [&Stack; 3],
        residual: &mut Stack,
        oracle: &mut Oracle<'_>,
    ) -> Result<()> {
        let Self { probe, transposed, is_current } = self;
        let transposed = transposed.get_or_insert_with(|| z.zeros_like(""));
        let length = y.row(0).len();
        // J times the k-th unit vector is row k of J^T.
        for k in (0..length).filter(|_| !*is_current) {
            probe.fill(0.0);
            probe.rows_mut().iter_mut().for_each(|row| row[k] = 1.0);
            let wanted = Wanted { mixed_product: true, ..Wanted::NOTHING };
            let terms = oracle.evaluate([x, y, probe], wanted)?;
            for (of_agent, terms) in transposed.rows_mut().iter_mut().zip(terms) {
                let entries = of_agent[k..].iter_mut().step_by(length);
                entries.zip(&terms.mixed_product).for_each(|(entry, value)| *entry = *value);
            }
        }
        *is_current = true;

        residual.update([transposed], |_, [entry]| -entry);
        for start in (0..x.row(0).len()).map(|column| column * length) {
            probe.for_each_row(&|index, row| row.copy_from_slice(&z.row(index)[start..][..length]));
            let wanted = Wanted { hessian_product: true, ..Wanted::NOTHING };
            let terms = oracle.evaluate([x, y, probe], wanted)?;
            for (of_agent, terms) in residual.rows_mut().iter_mut().zip(terms) {
                add_scaled(&mut of_agent[start..], 1.0, &terms.hessian_product);
            }
        }
        Ok(())
    }
}
