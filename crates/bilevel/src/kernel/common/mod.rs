//! Sums over sparse rows at a y, v and d that all agents share, with no copy of those for each agent.
//!
//! The columns of all three lie side by side in panels, so a non-zero costs one read for many of them.
//! The [`forward`] product goes through the rows, and the [`backward`] one through the features. That gives
//! each entry of all agents' shares at one time, so a process that hosts them all keeps only their total.

/// Evaluates the expression with this panel's width as a constant.
macro_rules! with_width {
    ($width:expr, $constant:ident => $work:expr) => {
        with_width!(@ $width, $constant => $work, 4 16 64)
    };
    (@ $width:expr, $constant:ident => $work:expr, $($known:literal)+) => {
        match $width {
            $($known => {
                const $constant: usize = $known;
                $work
            })+
            width => unreachable!("no panel has {width} columns"),
        }
    };
}

mod backward;
mod forward;
mod link;

use aligned_vec::AVec;
use rayon::prelude::*;

use super::columns::Layout;
use super::side::Side;
use crate::cache::CACHE_LINE;
use crate::data::SparseRows;
use crate::real::Real;

/// A share has l, f, a row's curvature, and grad f times v and times d, and then three vectors.
const SCALARS: usize = 5;
/// A piece has about so many sums over all agents, which stay in cache.
const PIECE_NUMBERS: usize = 32_768;
const LEAST_PIECE: usize = 8;

/// The vectors are grad l, H v - grad f and H d. Under softmax their rows for the first class are left at zero.
pub(crate) struct CommonQuery<'a> {
    /// y, v and d.
    pub(crate) models: [&'a [f64]; 3],
    /// What a share is of an agent's own terms, and what grad f is multiplied by.
    pub(crate) share: f64,
    pub(crate) outer_factor: f64,
    /// To get just the total, the (sender, receiver) pairs of agents in the order that they add up.
    pub(crate) merges: Option<&'a [(usize, usize)]>,
}

pub(super) struct Common<T> {
    panels: Panels,
    agents: Vec<Agent<T>>,
    /// One panel of weights, feature by feature.
    table: AVec<T>,
}

#[derive(Clone, Copy)]
struct Panels {
    layout: Layout,
    width: usize,
    count: usize,
    /// The inputs that the backward product takes at a time.
    piece: usize,
}

struct Agent<T> {
    /// The inputs of each piece by their number of values, so that the processor foresees where those end.
    order: Vec<u32>,
    /// For each of those, its values in the training and then the validation rows.
    by_input: SparseRows<T>,
    /// For each of those rows and in all panels, its outputs, and after the link its weighted derivatives.
    outputs: AVec<T>,
    /// The scalars, and then for each column the sum of those derivatives.
    sums: Vec<f64>,
}

impl Panels {
    fn columns(self) -> usize {
        3 * self.layout.outputs
    }

    /// The numbers that a row has in all panels.
    fn stride(self) -> usize {
        self.count * self.width
    }
}

impl<T: Real> Common<T> {
    pub(super) fn new(sides: &[[Side<T>; 2]], layout: Layout) -> Self {
        let columns = 3 * layout.outputs;
        let width = [4, 16].into_iter().find(|width| columns <= 3 * width).unwrap_or(64);
        let piece = (PIECE_NUMBERS / (sides.len() * width)).max(LEAST_PIECE);
        let panels = Panels { layout, width, count: columns.div_ceil(width), piece };
        let features = sides[0][0].matrix.affine.factor.len();
        let zeros = |count| AVec::from_iter(CACHE_LINE, std::iter::repeat_n(T::zero(), count));
        let agent = |sides: &[Side<T>; 2]| {
            let rows = sides.iter().flat_map(|Side { matrix, .. }| {
                let stored = matrix.affine.stored.as_deref();
                let feature = move |at: usize| stored.map_or(at, |stored| stored[at] as usize);
                matrix.sparse().into_iter().flat_map(move |rows| {
                    (0..rows.len())
                        .map(move |row| rows.row(row).map(move |(at, value)| (feature(at), value)))
                })
            });
            let count: usize = sides.iter().map(|side| side.matrix.rows).sum();
            let by_input = SparseRows::transposed(rows, layout.inputs);
            let mut order = Vec::from_iter(0..layout.inputs as u32);
            let length = |&input: &u32| by_input.row(input as usize).len();
            order.chunks_mut(panels.piece).for_each(|piece| piece.sort_by_key(length));
            Agent {
                by_input: by_input.rearranged(&order),
                order,
                outputs: zeros(count * panels.stride()),
                sums: Vec::new(),
            }
        };
        Self {
            panels,
            agents: sides.par_iter().map(agent).collect(),
            table: zeros(features * width),
        }
    }

    /// Appends each agent's share to its row, or else their total to the only one.
    pub(super) fn sum(
        &mut self,
        sides: &[[Side<T>; 2]],
        query: &CommonQuery<'_>,
        rows: &mut [Vec<f64>],
    ) {
        let (panels, affine) = (self.panels, &sides[0][0].matrix.affine);
        let constants = self.forward(sides, query.models, affine);
        self.agents.par_iter_mut().zip(sides).for_each(|(agent, sides)| {
            agent.sums = link::apply(panels, sides, query, &constants, &mut agent.outputs);
        });
        let mut scalars =
            Vec::from_iter(self.agents.iter().flat_map(|own| &own.sums[..SCALARS]).copied());
        for (row, own) in rows.iter_mut().zip(merged(&mut scalars, SCALARS, query.merges)) {
            row.extend(own);
        }
        self.backward(query, affine, rows);
    }
}

/// From so many numbers of each agent, those or else their total.
#[inline(always)]
fn merged<'a>(
    all: &'a mut [f64],
    each: usize,
    merges: Option<&[(usize, usize)]>,
) -> impl Iterator<Item = &'a [f64]> + use<'a> {
    let own = |agent: usize| agent * each..(agent + 1) * each;
    for &(from, to) in merges.into_iter().flatten() {
        if let Ok([arrived, held]) = all.get_disjoint_mut([own(from), own(to)]) {
            crate::vector::add_scaled(held, 1.0, arrived);
        }
    }
    let root = merges.map(|merges| merges.last().map_or(0, |&(_, to)| to));
    all[root.map_or(0..all.len(), own)].chunks(each)
}

/// The sum of the values times their places' lines.
#[inline(always)]
fn gather<T: Real, const WIDTH: usize>(
    (places, values): (&[u32], &[T]),
    line: impl Fn(usize) -> [T; WIDTH],
) -> [T; WIDTH] {
    let mut sums = [T::zero(); WIDTH];
    for (&place, &value) in places.iter().zip(values) {
        for (sum, entry) in sums.iter_mut().zip(line(place as usize)) {
            *sum += value * entry;
        }
    }
    sums
}
