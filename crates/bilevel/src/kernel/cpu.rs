//! The kernel on the processor's threads.

use pulp::Arch;
use rayon::prelude::*;

use super::columns::Layout;
use super::common::{Common, CommonQuery};
use super::request::Request;
use super::scratch::Scratches;
use super::side::Side;
use super::{DeviceError, Inputs, Kernel, Weighting};
use crate::data::DataError;
use crate::parallel::try_map;
use crate::query::{Query, Terms};
use crate::real::Real;

pub(super) struct Cpu<T> {
    arch: Arch,
    layout: Layout,
    weighting: Weighting,
    /// The training and then the validation side of each hosted agent.
    sides: Vec<Side<T>>,
    scratches: Scratches<T>,
    /// It is made when it is first needed.
    common: Option<Common<T>>,
}

impl<T: Real> Cpu<T> {
    pub(super) fn new(arch: Arch, inputs: &Inputs<'_>) -> Result<Self, DataError> {
        let Inputs { encoder, weighting, .. } = *inputs;
        let sides = Vec::from_iter(inputs.sides());
        let sides = try_map(sides, |(rows, batches)| Side::new(rows, batches, encoder))?;
        let (layout, scratches) = (Layout::new(encoder.schema), Scratches::new(sides.len()));
        Ok(Self { arch, layout, weighting, sides, scratches, common: None })
    }
}

impl<T: Real> Kernel for Cpu<T> {
    fn evaluate(&mut self, query: &Query<'_>, terms: &mut [Terms]) -> Result<(), DeviceError> {
        let (arch, layout, weighting) = (self.arch, self.layout, self.weighting);
        let evaluate = |side: &mut Side<T>, request: Request<'_>| {
            self.scratches.lend(|own| side.evaluate(arch, layout, query.sample, request, own))
        };
        let agents = self.sides.as_chunks_mut().0.par_iter_mut().zip(terms).enumerate();
        agents.for_each(|(index, ([train, validation], terms))| {
            let [inner, outer] = Request::both(query, index, weighting, terms);
            let rows = rayon::join(|| evaluate(train, inner), || evaluate(validation, outer));
            terms.rows_read = (rows.0 + rows.1) as u64;
        });
        Ok(())
    }

    fn sum_at(&mut self, query: &CommonQuery<'_>, rows: &mut [Vec<f64>]) -> u64 {
        let sides = self.sides.as_chunks().0;
        self.common.get_or_insert_with(|| Common::new(sides, self.layout)).sum(sides, query, rows);
        self.sides.iter().map(|side| side.matrix.rows as u64).sum()
    }
}
