//! What an agent adds to a sum: its loss to second order in the common weights, once its own are eliminated.
//!
//! Own weights u are scaled by the roots of their penalties, and so are the blocks of the Hessian:
//!
//! ```text
//! K = (I + H_uu)^-1,    E = I - K,    C = K H_ub,    Hessian = H_bb - H_bu C
//! ```
//!
//! A step d of the common weights moves u by -C d.

use itertools::Itertools;

use super::layout::Layout;
use crate::dense::{self, triangle};
use crate::vector::{add_scaled, dot};

#[derive(Default)]
pub(crate) struct Share {
    /// Without any penalty.
    pub(crate) loss: f64,
    /// The rows whose class it gets wrong.
    pub(crate) misses: f64,
    /// The sums for the dispersion of counts.
    pub(crate) pearson: [f64; 2],
    /// That of I + H_uu.
    pub(crate) log_determinant: f64,
    pub(crate) gradient: Vec<f64>,
    pub(crate) hessian: Vec<f64>,
    pub(crate) of_sites: Vec<SiteTerm>,
    /// Empty unless it was asked for.
    pub(crate) screening: Vec<f64>,
}

/// What the evidence needs of one group s of own weights.
#[derive(Clone, Default)]
pub(crate) struct SiteTerm {
    /// |u_s|^2, and the trace of E_ss.
    pub(crate) size: f64,
    pub(crate) freedom: f64,
    /// For each group t, u_s . E_st u_t.
    pub(crate) stiffnesses: [f64; 2],
    /// And |E_st|^2.
    pub(crate) informations: [f64; 2],
    /// With Z = C S C^T for the last sum's covariance S: the inner product of E_st with Z_st, and the trace of Z_ss.
    pub(crate) overlaps: [f64; 2],
    pub(crate) spread: f64,
    /// C_s^T u_s, and the triangle of C_s^T C_s.
    pub(crate) pull: Vec<f64>,
    pub(crate) squares: Vec<f64>,
}

impl Share {
    /// In the order of sending, which ends with the matrices.
    fn fields(&mut self) -> Vec<&mut [f64]> {
        let Self { loss, misses, pearson, log_determinant, gradient, hessian, of_sites, screening } =
            self;
        let mut fields = Vec::from([loss, misses, log_determinant].map(std::slice::from_mut));
        let mut matrices = vec![&mut hessian[..]];
        for SiteTerm {
            size,
            freedom,
            stiffnesses,
            informations,
            overlaps,
            spread,
            pull,
            squares,
        } in of_sites
        {
            fields.extend([size, freedom, spread].map(std::slice::from_mut));
            fields.extend([stiffnesses, informations, overlaps, &mut pull[..]]);
            matrices.push(squares);
        }
        fields.into_iter().chain([&mut pearson[..], gradient, screening]).chain(matrices).collect()
    }

    /// The numbers in those matrices.
    pub(crate) fn matrix_numbers(layout: &Layout) -> usize {
        (1 + layout.of_sites.len()) * triangle(layout.order())
    }

    pub(super) fn write(mut self, row: &mut Vec<f64>) {
        let fields = self.fields();
        row.reserve_exact(fields.iter().map(|field| field.len()).sum());
        fields.into_iter().for_each(|field| row.extend_from_slice(field));
    }

    pub(crate) fn read(mut sum: &[f64], layout: &Layout) -> Self {
        let [gradient, hessian] =
            [layout.order(), triangle(layout.order())].map(|length| vec![0.0; length]);
        let term =
            SiteTerm { pull: gradient.clone(), squares: hessian.clone(), ..SiteTerm::default() };
        let mut total = Self {
            gradient,
            hessian,
            of_sites: vec![term; layout.of_sites.len()],
            ..Self::default()
        };
        let known: usize = total.fields().iter().map(|field| field.len()).sum();
        total.screening.resize(sum.len() - known, 0.0);
        for field in total.fields() {
            field.copy_from_slice(sum.split_off(..field.len()).unwrap_or_default());
        }
        total
    }

    /// Takes the own weights out of the Hessian. They are the best ones, so the gradient stays.
    pub(super) fn eliminate(
        &mut self,
        own: &[f64],
        layout: &Layout,
        x: &[f64],
        covariance: &[Vec<f64>],
    ) {
        let (count, width) = (own.len(), layout.own_inputs());
        let roots = layout.own_penalties(x).into_iter().map(f64::sqrt).collect_vec();
        let own = own.iter().zip(&roots).map(|(weight, root)| weight * root).collect_vec();
        let place = |at: usize| at / width * layout.inputs + at % width;
        // H_bu and C^T, which have a row for each common weight.
        let entry = |(common, at): (usize, usize)| {
            dense::entry(&self.hessian, common, place(at)) / roots[at]
        };
        let mut across = (0..layout.order()).cartesian_product(0..count).map(entry).collect_vec();
        let (factor, _) = dense::damped_factor(count, f64::EPSILON, |matrix| {
            matrix.clear();
            for (one, root) in roots.iter().enumerate() {
                let row = &across[place(one) * count..][..=one];
                matrix.extend(
                    row.iter()
                        .enumerate()
                        .map(|(other, entry)| entry / root + f64::from(one == other)),
                );
            }
        });
        let mut responses = across.clone();
        responses.chunks_mut(count).for_each(|row| dense::solve(&factor, row));
        across.iter_mut().for_each(|entry| *entry = -*entry);
        dense::add_gram(&mut self.hessian, &across, &responses, count);
        self.log_determinant = dense::log_determinant(&factor, count);

        let inverse = dense::inverse(&factor, count);
        let fitted = |one: usize, other: usize| f64::from(one == other) - inverse[one][other];
        let rows = (0..count)
            .map(|at| responses[at..].iter().step_by(count).copied().collect_vec())
            .collect_vec();
        let moved = rows.iter().map(|row| dense::times(covariance, row)).collect_vec();
        let shared = |one: usize, other: usize| dot(&moved[one], &rows[other][..covariance.len()]);
        for group in &layout.of_sites {
            let members = layout.places(group, width).collect_vec();
            let mut term = SiteTerm {
                pull: vec![0.0; layout.order()],
                squares: vec![0.0; self.hessian.len()],
                ..SiteTerm::default()
            };
            for &one in &members {
                term.size += own[one] * own[one];
                term.freedom += fitted(one, one);
                term.spread += shared(one, one);
                add_scaled(&mut term.pull, own[one], &rows[one]);
                for (index, others) in layout.of_sites.iter().enumerate() {
                    for other in layout.places(others, width) {
                        term.stiffnesses[index] += own[one] * fitted(one, other) * own[other];
                        term.informations[index] += fitted(one, other) * fitted(one, other);
                        term.overlaps[index] += fitted(one, other) * shared(one, other);
                    }
                }
            }
            let packed = responses
                .chunks(count)
                .flat_map(|row| members.iter().map(|&at| row[at]))
                .collect_vec();
            dense::add_gram(&mut term.squares, &packed, &packed, members.len());
            self.of_sites.push(term);
        }
    }
}
