//! Images whose borders are mostly blank, such as handwritten digits.
//!
//! A non-zero by itself costs some four times as much as a pixel in a tile. So the pixels that are seldom
//! inked are kept sparse, with the columns side by side in vectors, and the others make shorter dense rows.

use bytemuck::{Zeroable, cast_slice, cast_slice_mut};
use pulp::Simd;

use super::columns::{Columns, NARROW_PANEL, WIDE_PANEL};
use super::lanes;
use super::rows::Rows;
use crate::cache::{self, Aligned};
use crate::data::Dataset;
use crate::real::{BLOCK_ROWS, Block, MAX_LANES, Real};

/// A pixel is rare if it is inked in one image in so many, or in fewer. That many is also its bytes.
const RARITY: usize = 4;
/// Images stay where they are unless packing leaves at most this share of their work, and so of their bytes.
const MOST_SHARE: f64 = 0.75;
/// About so many images are looked at to choose.
const SAMPLE: usize = 1_000;

/// The places and bytes of so many rare pixels are taken together. An image's last are filled up with blank ones.
type Entries = [[u16; 2]; 4];

/// Each image is its dense pixels, and then its rare ones that are inked, so that both are fetched together.
pub(super) struct Packed {
    bytes: Aligned<u8>,
    /// Where each image starts, and then where the last one ends.
    bounds: Vec<usize>,
    /// The number of dense pixels.
    pub(super) width: usize,
}

impl Packed {
    /// Also returns the dense pixels and then the rare ones, in their order. `None` if packing would not pay.
    pub(super) fn new(images: &Dataset) -> Option<(Self, Vec<u32>)> {
        let Arrangement { order, width, row_bytes } = arrange(images)?;
        let mut bytes = cache::aligned(images.len() * row_bytes);
        let (mut bounds, mut own) = (vec![0], Vec::new());
        let mut entries = vec![[0; 2]; order.len()];
        for row in 0..images.len() {
            let pixels = images.pixels_from(row);
            own.clear();
            own.extend(order[..width].iter().map(|&at| pixels[at as usize]));
            // Each is written and then passed only if it is inked, since a branch could not be foreseen.
            let mut count = 0;
            for (place, &at) in (0..=u16::MAX).zip(&order[width..]) {
                let byte = pixels[at as usize];
                entries[count] = [place, byte.into()];
                count += usize::from(byte != 0);
            }
            own.extend(cast_slice::<_, u8>(&entries[..count]));
            own.resize(own.len().next_multiple_of(size_of::<Entries>()), 0);
            bytes.extend_from_slice(&own);
            bounds.push(bytes.len());
        }
        Some((Self { bytes, bounds, width }, order))
    }

    /// The bytes of a typical image.
    pub(super) fn row_size(&self) -> usize {
        self.bytes.len() / (self.bounds.len() - 1).max(1)
    }

    #[inline(always)]
    pub(super) fn row(&self, row: usize) -> &[u8] {
        &self.bytes[self.bounds[row]..self.bounds[row + 1]]
    }
}

/// The memory that packing takes.
pub(super) fn bytes(images: &Dataset) -> usize {
    arrange(images).map_or(0, |own| (own.row_bytes + size_of::<usize>()) * images.len())
}

#[inline(always)]
fn rare<'a>(rows: &Rows<'a, u8>, row: usize) -> &'a [Entries] {
    cast_slice(&rows.starts[row][rows.width..])
}

/// A rare pixel's place, and its value in all lanes.
#[inline(always)]
fn unpack<S: Simd, T: Real>(simd: S, [place, byte]: &[u16; 2]) -> (usize, T::Lanes<S>) {
    (usize::from(*place), T::splat(simd, T::BYTES[usize::from(*byte as u8)]))
}

/// Adds the rare pixels' share to the outputs.
#[inline(always)]
pub(super) fn forward<S: Simd, T: Real>(
    simd: S,
    rows: &Rows<'_, u8>,
    weights: &Columns<T>,
    outputs: &mut [Block<T>],
) {
    match weights.panel_width() {
        NARROW_PANEL => forward_in::<S, T, NARROW_PANEL>(simd, rows, weights, outputs),
        _ => forward_in::<S, T, WIDE_PANEL>(simd, rows, weights, outputs),
    }
}

#[inline(always)]
fn forward_in<S: Simd, T: Real, const WIDTH: usize>(
    simd: S,
    rows: &Rows<'_, u8>,
    weights: &Columns<T>,
    outputs: &mut [Block<T>],
) {
    let (lanes, zero) = (lanes::count::<S, T>(), T::Lanes::<S>::zeroed());
    let panels = weights.panels.as_chunks::<WIDTH>().0.chunks(weights.rare.max(1));
    let mut by_row = [[T::zero(); WIDTH]; BLOCK_ROWS];
    for (panel, outputs) in panels.zip(outputs.chunks_mut(WIDTH)) {
        for (row, total) in by_row.iter_mut().enumerate().take(rows.count) {
            // Two sums fill each other's latency.
            let mut sums = [[zero; WIDTH]; 2];
            for entries in rare(rows, row) {
                for (turn, entry) in entries.iter().enumerate() {
                    let (place, value) = unpack::<S, T>(simd, entry);
                    for (sum, &own) in sums[turn % 2].iter_mut().zip(cast_slice(&panel[place])) {
                        *sum = T::mul_add_lanes(simd, own, value, *sum);
                    }
                }
            }
            for (at, total) in cast_slice_mut(total).iter_mut().enumerate() {
                *total = T::add_lanes(simd, sums[0][at], sums[1][at]);
            }
        }
        for (across, outputs) in outputs.chunks_mut(lanes).enumerate() {
            for (down, lines) in
                by_row.chunks_exact(lanes).take(rows.count.div_ceil(lanes)).enumerate()
            {
                let mut square = [zero; MAX_LANES];
                for (vector, line) in square.iter_mut().zip(lines) {
                    *vector = cast_slice(line)[across];
                }
                lanes::transpose::<S, T>(simd, &mut square);
                for (column, &more) in outputs.iter_mut().zip(&square) {
                    let sum = &mut cast_slice_mut(column)[down];
                    *sum = T::add_lanes(simd, *sum, more);
                }
            }
        }
    }
}

#[inline(always)]
pub(super) fn backward<S: Simd, T: Real>(
    simd: S,
    rows: &Rows<'_, u8>,
    coefficients: &[Block<T>],
    sums: &mut Columns<T>,
) {
    match sums.panel_width() {
        NARROW_PANEL => backward_in::<S, T, NARROW_PANEL>(simd, rows, coefficients, sums),
        _ => backward_in::<S, T, WIDE_PANEL>(simd, rows, coefficients, sums),
    }
}

#[inline(always)]
fn backward_in<S: Simd, T: Real, const WIDTH: usize>(
    simd: S,
    rows: &Rows<'_, u8>,
    coefficients: &[Block<T>],
    sums: &mut Columns<T>,
) {
    let (lanes, zero) = (lanes::count::<S, T>(), T::Lanes::<S>::zeroed());
    let panels = sums.panels.as_chunks_mut::<WIDTH>().0.chunks_mut(sums.rare.max(1));
    let mut by_row = [[T::zero(); WIDTH]; BLOCK_ROWS];
    for (panel, coefficients) in panels.zip(coefficients.chunks(WIDTH)) {
        for (across, coefficients) in coefficients.chunks(lanes).enumerate() {
            for (down, lines) in by_row.chunks_exact_mut(lanes).enumerate() {
                let mut square = [zero; MAX_LANES];
                for (at, vector) in square.iter_mut().enumerate().take(lanes) {
                    *vector = coefficients.get(at).map_or(zero, |column| cast_slice(column)[down]);
                }
                lanes::transpose::<S, T>(simd, &mut square);
                for (line, &vector) in lines.iter_mut().zip(&square) {
                    cast_slice_mut(line)[across] = vector;
                }
            }
        }
        for (row, &line) in by_row.iter().enumerate().take(rows.count) {
            let factors: &[T::Lanes<S>] = cast_slice(&line);
            for entries in rare(rows, row) {
                for entry in entries {
                    let (place, value) = unpack::<S, T>(simd, entry);
                    let own: &mut [T::Lanes<S>] = cast_slice_mut(&mut panel[place]);
                    for (sum, &factor) in own.iter_mut().zip(factors) {
                        *sum = T::mul_add_lanes(simd, factor, value, *sum);
                    }
                }
            }
        }
    }
}

struct Arrangement {
    /// The dense pixels and then the rare ones, each in ascending order, and how many are dense.
    order: Vec<u32>,
    width: usize,
    /// A little more than an image is likely to take.
    row_bytes: usize,
}

fn arrange(images: &Dataset) -> Option<Arrangement> {
    let (sample, pixels) =
        ((0..images.len()).step_by((images.len() / SAMPLE).max(1)), images.width());
    let mut inked = vec![0_u16; pixels];
    for row in sample.clone() {
        let counts = inked.iter_mut().zip(images.pixels_from(row));
        counts.for_each(|(count, &byte)| *count += u16::from(byte != 0));
    }
    let cost = |at: &u32| (RARITY * usize::from(inked[*at as usize])) as f64 / sample.len() as f64;
    let mut order = Vec::from_iter(0..pixels as u32);
    order.sort_by_key(|&at| std::cmp::Reverse(inked[at as usize]));
    let width = order.partition_point(|at| cost(at) > 1.0).next_multiple_of(MAX_LANES);
    let work = width as f64 + order.get(width..)?.iter().map(cost).sum::<f64>();
    let (dense, rare) = order.split_at_mut(width);
    [dense, rare].into_iter().for_each(<[u32]>::sort_unstable);
    let row_bytes = work as usize + 2 * size_of::<Entries>();
    let has_places = pixels - width <= 1 << u16::BITS;
    (has_places && work <= MOST_SHARE * pixels as f64).then_some(Arrangement {
        order,
        width,
        row_bytes,
    })
}
