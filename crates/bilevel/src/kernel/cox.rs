//! The kernel for the Cox loss, in which a row's derivatives depend on all other rows. So it reads all rows,
//! once forward and once backward, and always in `f64`.

use pulp::{Arch, Scalar};
use rayon::prelude::*;

use super::batch::Drawn;
use super::columns::{Columns, Layout};
use super::matrix::Matrix;
use super::request::{Request, Sums};
use super::{DeviceError, Inputs, Kernel, Weighting};
use crate::data::{DataError, Dataset};
use crate::loss::Stratum;
use crate::query::{Query, Terms};
use crate::real::BLOCK_ROWS;

pub(super) struct Cox {
    layout: Layout,
    /// The training and then the validation side of each hosted agent.
    sides: Vec<Side>,
}

struct Side {
    matrix: Matrix<f64>,
    stratum: Stratum,
    rows: Vec<u32>,
    row_weight: f64,
}

impl Cox {
    /// The rows are [sorted](Dataset::sort_by_time).
    pub(super) fn new(inputs: &Inputs<'_>) -> Result<Self, DataError> {
        let side = |(rows, row_weight): (&Dataset, f64)| {
            Ok(Side {
                matrix: inputs.encoder.matrix(rows)?,
                stratum: Stratum::new(&rows.spans().unwrap_or_default(), rows.targets().collect()),
                rows: (0..rows.len() as u32).collect(),
                row_weight,
            })
        };
        let sides = inputs
            .shards
            .iter()
            .flat_map(|shard| shard.learned_from().into_iter().zip(inputs.row_weights));
        Ok(Self {
            layout: Layout::new(inputs.encoder.schema),
            sides: sides.map(side).collect::<Result<_, _>>()?,
        })
    }
}

impl Kernel for Cox {
    fn evaluate(&mut self, query: &Query<'_>, terms: &mut [Terms]) -> Result<(), DeviceError> {
        self.sides.par_chunks(2).zip(terms).enumerate().for_each(|(index, (sides, terms))| {
            let requests = sides.iter().zip(Request::both(query, index, Weighting::Equal, terms));
            terms.rows_read =
                requests.map(|(side, request)| side.evaluate(self.layout, request)).sum();
        });
        Ok(())
    }
}

impl Side {
    /// Returns the number of rows read.
    fn evaluate(&self, layout: Layout, request: Request<'_>) -> u64 {
        let (Self { matrix, rows, .. }, wanted) = (self, request.wanted());
        if wanted.is_nothing() {
            return 0;
        }
        let mut weights = Columns::new(matrix.features);
        request.load(&mut weights, Arch::Scalar, layout, &matrix.affine);
        let mut blocks = vec![[0.0; BLOCK_ROWS]; weights.len()];
        let mut outputs = vec![Vec::new(); weights.len()];
        for block in rows.chunks(BLOCK_ROWS) {
            matrix.block(block, &[]).forward(Scalar, &weights, &mut blocks);
            outputs.iter_mut().zip(&blocks).for_each(|(all, own)| all.extend(&own[..block.len()]));
        }

        let risks = self.stratum.at(&outputs[0]);
        outputs[0] = risks.gradient().collect();
        outputs[1..].iter_mut().for_each(|change| *change = risks.product(change));
        let (mut sums, summed) = (Sums::new(matrix.columns()), wanted.summed(1, outputs.len()));
        sums.reset(summed.len());
        (sums.loss, sums.curvature) = (risks.loss, self.stratum.events().iter().sum());
        for block in rows.chunks(BLOCK_ROWS).filter(|_| !summed.is_empty()) {
            for (own, all) in blocks.iter_mut().zip(&outputs) {
                own.fill(0.0);
                own[..block.len()].copy_from_slice(&all[block[0] as usize..][..block.len()]);
            }
            matrix.block(block, &[]).backward(Scalar, &blocks[summed.clone()], &mut sums.columns);
        }
        let drawn = Drawn { rows, scale: self.row_weight };
        request.answer(std::iter::once(&sums), drawn, Arch::Scalar, layout, &matrix.affine);
        rows.len() as u64
    }
}
