//! What x and y mean.
//!
//! x has the logarithm of a penalty for every term that the model could have, or [`OFF`] where it lacks the
//! term. y starts with the weights of those that it has, a row for each output, and is zero from there.

use std::ops::Range;

use super::basis::Basis;

pub(crate) const OFF: f64 = 100.0;
pub(crate) const SITE_INTERCEPTS: usize = 0;
pub(crate) const SITE_SLOPES: usize = 1;
pub(super) const LINES: usize = 2;
/// Each variable's own term follows, and then each product that may be tried.
pub(super) const FIRST_TERM: usize = 3;

/// A mean over the agents may have rounded the entry.
pub(crate) fn is_on(entry: f64) -> bool {
    entry < OFF - 1.0
}

/// Columns under one penalty.
pub(crate) struct Group {
    pub(crate) entry: usize,
    pub(super) columns: Range<usize>,
}

/// The model under one x.
pub(crate) struct Layout {
    pub(super) basis: Basis,
    pub(crate) outputs: usize,
    pub(super) inputs: usize,
    pub(crate) common: Vec<Group>,
    /// A site's own weights go with the first of the common columns.
    pub(crate) of_sites: Vec<Group>,
}

impl Layout {
    /// The basis has no products yet.
    pub(super) fn new(
        mut basis: Basis,
        candidates: &[[usize; 2]],
        outputs: usize,
        x: &[f64],
    ) -> Self {
        let (first_product, lines) = (FIRST_TERM + basis.variables.len(), basis.lines());
        let products = (first_product..x.len()).filter(|&entry| is_on(x[entry]));
        basis.products = products.clone().map(|entry| candidates[entry - first_product]).collect();
        let groups = |all: Vec<(usize, Range<usize>)>| {
            let used =
                all.into_iter().filter(|(entry, columns)| is_on(x[*entry]) && !columns.is_empty());
            used.map(|(entry, columns)| Group { entry, columns }).collect()
        };
        let terms = (FIRST_TERM..first_product).chain(products).zip(basis.terms());
        let common = groups([(LINES, lines.clone())].into_iter().chain(terms).collect());
        let of_sites = groups(vec![(SITE_INTERCEPTS, 0..lines.start), (SITE_SLOPES, lines)]);
        Self { inputs: basis.inputs(), basis, outputs, common, of_sites }
    }

    /// The number of common weights.
    pub(crate) fn order(&self) -> usize {
        self.outputs * self.inputs
    }

    /// The columns that a site has weights of its own for.
    pub(super) fn own_inputs(&self) -> usize {
        self.of_sites.last().map_or(0, |group| group.columns.end)
    }

    pub(crate) fn groups(&self) -> impl Iterator<Item = &Group> + Clone {
        self.common.iter().chain(&self.of_sites)
    }

    /// The places of a group's weights, in rows of this length.
    pub(super) fn places(
        &self,
        group: &Group,
        length: usize,
    ) -> impl Iterator<Item = usize> + Clone + use<> {
        let columns = group.columns.clone();
        (0..self.outputs)
            .flat_map(move |output| columns.clone().map(move |column| output * length + column))
    }

    /// Those of a common group in y.
    pub(crate) fn members(&self, group: &Group) -> impl Iterator<Item = usize> + Clone + use<> {
        self.places(group, self.inputs)
    }

    /// The penalty of each common weight, to the same bit on every system.
    pub(crate) fn penalties(&self, x: &[f64]) -> Vec<f64> {
        self.spread(&self.common, self.inputs, x)
    }

    pub(super) fn own_penalties(&self, x: &[f64]) -> Vec<f64> {
        self.spread(&self.of_sites, self.own_inputs(), x)
    }

    fn spread(&self, groups: &[Group], length: usize, x: &[f64]) -> Vec<f64> {
        let mut penalties = vec![0.0; self.outputs * length];
        for group in groups {
            let penalty = libm::exp(x[group.entry]);
            self.places(group, length).for_each(|at| penalties[at] = penalty);
        }
        penalties
    }

    /// The same weights under a layout with more terms, whose own are zero.
    pub(crate) fn carry(&self, y: &[f64], wider: &Self) -> Vec<f64> {
        let mut carried = vec![0.0; wider.order()];
        let intercept = Group { entry: SITE_INTERCEPTS, columns: 0..self.basis.lines().start };
        for group in self.common.iter().chain([&intercept]) {
            let same =
                wider.common.iter().find(|other| other.entry == group.entry).unwrap_or(group);
            self.members(group)
                .zip(wider.members(same))
                .for_each(|(from, to)| carried[to] = y[from]);
        }
        carried
    }
}
