//! What a model without a penalty needs: the weights that the rows can determine, and Newton's step in those.

use itertools::{Itertools, chain};
use serde::{Deserialize, Serialize};

use super::Tables;
use super::likelihood::SecondOrder;
use crate::data::Encoding;
use crate::dense;
use crate::problem::Linear;
use crate::vector::{dot, largest};

/// A feature is left out if those before it explain all but this share of its spread.
const COLLINEAR: f64 = 1e-11;

pub(crate) struct Plain {
    /// The inputs, in the order in which they are kept. A column's first category comes last, so it is held at
    /// zero wherever an intercept or a baseline hazard stands for it.
    order: Vec<usize>,
    /// That of all rows, by an output.
    curvature: f64,
    /// What a change of the outputs is small beside.
    unit: f64,
}

/// What the Hessian at the start tells.
#[derive(Serialize, Deserialize)]
pub(crate) struct Gauge {
    /// The inputs that are kept, and their places among the weights of all outputs.
    pub(super) inputs: Vec<usize>,
    pub(super) free: Vec<usize>,
    hessian: Vec<f64>,
}

pub(crate) struct Step {
    /// It is to be subtracted.
    pub(crate) change: Vec<f64>,
    /// The root mean square change of a row's outputs, in their unit.
    pub(crate) size: f64,
    /// The curvature along it, over that at the start. It goes to zero where no finite weights are best.
    pub(crate) curving: f64,
    /// That of the free weights' Hessian.
    pub(super) factor: Vec<f64>,
}

/// Whether each feature is the first category of its column.
pub(super) fn are_first_categories(tables: &Tables) -> Vec<bool> {
    let columns = tables.schema.table.iter().flat_map(Encoding::columns);
    let of_columns = columns.flat_map(|column| {
        (0..column.features()).map(|at| at == 0 && !column.categories().is_empty())
    });
    of_columns.pad_using(tables.schema.features, |_| false).collect()
}

impl Plain {
    pub(in crate::problem) fn new(linear: &Linear, tables: &Tables) -> Self {
        let (schema, are_first) = (&linear.schema, are_first_categories(tables));
        let (firsts, others): (Vec<_>, Vec<_>) =
            (0..schema.features).partition(|&at| are_first[at]);
        // Labels far from zero have only the digits that their mean leaves.
        let of_labels = (2.0 * linear.empty_loss()).sqrt() + 1e-6 * largest(&linear.start);
        Self {
            order: chain!(schema.features..schema.inputs(), others, firsts).collect(),
            curvature: linear.starting_curvature * linear.weights[0],
            unit: if schema.loss.is_quadratic() { of_labels.max(f64::MIN_POSITIVE) } else { 1.0 },
        }
    }

    /// From the total at the start, where all rows have one curvature.
    pub(crate) fn gauge(&self, tables: &Tables, start: &SecondOrder<'_>) -> Gauge {
        // Features are scaled. Under the Cox loss, the diagonal of one that is constant at each site is mere rounding.
        let least = |diagonal: f64| COLLINEAR * diagonal.max(self.curvature);
        let inputs = dense::independent(start.hessian, &self.order, least);
        let places = (0..tables.blocks.outputs).cartesian_product(&inputs);
        let free =
            places.map(|(output, input)| output * tables.blocks.inputs + input).collect_vec();
        Gauge { hessian: dense::part(start.hessian, &free), inputs, free }
    }

    /// `None` if the Hessian has become singular.
    pub(crate) fn step(
        &self,
        Gauge { free, hessian, .. }: &Gauge,
        here: &SecondOrder<'_>,
    ) -> Option<Step> {
        let (factor, damping) = dense::damped_factor(free.len(), f64::EPSILON, |matrix| {
            *matrix = dense::part(here.hessian, free)
        });
        let gradient = free.iter().map(|&at| here.gradient[at]).collect_vec();
        let (mut step, mut product) = (gradient.clone(), vec![0.0; free.len()]);
        dense::solve(&factor, &mut step);
        dense::add_product(hessian, &step, &mut product);
        let (at_start, mut change) = (dot(&step, &product).abs(), vec![0.0; here.gradient.len()]);
        free.iter().zip(&step).for_each(|(&at, &own)| change[at] = own);
        (damping == f64::EPSILON).then(|| Step {
            change,
            size: (at_start / self.curvature).sqrt() / self.unit,
            curving: if at_start > 0.0 { dot(&step, &gradient) / at_start } else { 1.0 },
            factor,
        })
    }
}
