//! The three vectors of the shares, in pieces of one panel and a few features.

use std::ops::Range;

use itertools::izip;
use rayon::prelude::*;

use super::{Agent, Common, CommonQuery, Panels, SCALARS, gather, merged};
use crate::kernel::columns::Affine;
use crate::real::Real;
use crate::vector::widely;

/// So many terms are added up in the rows' precision, and those sums in `f64`.
const RUN: usize = 256;

struct Piece<'a> {
    panel: usize,
    inputs: Range<usize>,
    /// Its part of each of the panel's columns, in each share.
    parts: Vec<&'a mut [f64]>,
}

impl<T: Real> Common<T> {
    pub(super) fn backward(
        &self,
        query: &CommonQuery<'_>,
        affine: &Affine,
        shares: &mut [Vec<f64>],
    ) {
        let (Self { panels, agents, .. }, length) = (self, query.models[0].len());
        let Panels { layout, width, count, piece: step } = *panels;
        let starts = (0..layout.inputs).step_by(step);
        let mut pieces =
            Vec::from_iter(itertools::iproduct!(0..count, starts.clone()).map(|(panel, start)| {
                Piece { panel, inputs: start..layout.inputs.min(start + step), parts: Vec::new() }
            }));
        for share in shares {
            let opening = share.len();
            share.resize(opening + 3 * length, 0.0);
            let vectors = share[opening..].chunks_mut(length);
            let columns =
                vectors.flat_map(|all| all[layout.reference_length()..].chunks_mut(layout.inputs));
            for (at, column) in columns.enumerate() {
                let pieces = pieces[at / width * starts.len()..].iter_mut();
                pieces
                    .zip(column.chunks_mut(step))
                    .for_each(|(piece, part)| piece.parts.push(part));
            }
        }
        pieces.into_par_iter().for_each_init(Vec::new, |sums, Piece { panel, inputs, mut parts }| {
            let (each, columns) = (inputs.len() * width, width.min(panels.columns() - panel * width));
            sums.resize(agents.len() * each, 0.0);
            for (agent, sums) in agents.iter().zip(sums.chunks_mut(each)) {
                with_width!(width, WIDTH => agent.multiply::<WIDTH>(*panels, panel, inputs.clone(), affine, sums));
            }
            for (parts, sums) in parts.chunks_mut(columns).zip(merged(sums, each, query.merges)) {
                for (column, part) in parts.iter_mut().enumerate() {
                    let lines = sums.chunks_exact(width);
                    part.iter_mut().zip(lines).for_each(|(entry, line)| *entry = line[column]);
                }
            }
        });
    }
}

impl<T: Real> Agent<T> {
    /// Writes a line of sums for each of these inputs.
    fn multiply<const WIDTH: usize>(
        &self,
        panels: Panels,
        panel: usize,
        inputs: Range<usize>,
        Affine { factor, offset, .. }: &Affine,
        sums: &mut [f64],
    ) {
        let (lines, count) =
            (self.outputs.as_chunks::<WIDTH>().0.get(panel..).unwrap_or_default(), panels.count);
        let mut constants = [0.0; WIDTH];
        izip!(&mut constants, &self.sums[SCALARS + panel * WIDTH..])
            .for_each(|(own, sum)| *own = *sum);
        widely(
            #[inline(always)]
            move || {
                let sums = sums.as_chunks_mut::<WIDTH>().0;
                for at in inputs.clone() {
                    let input = self.order[at] as usize;
                    let sums = &mut sums[input - inputs.start];
                    let Some(factor) = factor.get(input) else {
                        *sums = constants;
                        continue;
                    };
                    let shift = offset.as_ref().map_or(0.0, |all| all[input]);
                    let mut total = [0.0; WIDTH];
                    izip!(&mut total, &constants)
                        .for_each(|(own, constant)| *own = -shift * constant);
                    let (rows, values) = self.by_input.slices(at);
                    for run in rows.chunks(RUN).zip(values.chunks(RUN)) {
                        let terms = gather(run, |row| lines[row * count]);
                        izip!(&mut total, &terms)
                            .for_each(|(own, term)| *own += factor * term.as_f64());
                    }
                    *sums = total;
                }
            },
        );
    }
}
