//! Images whose borders are mostly blank, such as handwritten digits.
//!
//! A non-zero by itself costs some 32 times as much as a pixel in a tile. So only the pixels that are
//! rarely inked are kept sparse, and the others are packed into shorter dense rows.

use super::columns::Columns;
use super::rows::Rows;
use crate::cache::{self, Aligned};
use crate::data::Dataset;
use crate::limits::MAX_FEATURES;
use crate::real::{Block, MAX_LANES, Real};

// A rare pixel's place and its byte share a word.
const _: () = assert!(MAX_FEATURES <= 1 << 24);

/// A pixel is rare if it is inked in one image in so many, or in fewer.
const RARITY: usize = 32;
/// Images stay where they are unless packing leaves at most this share of their work, and so of their bytes.
pub(super) const MOST_SHARE: f64 = 0.75;
/// About so many images are looked at to choose.
const SAMPLE: usize = 1_000;

/// Each image is its dense pixels, and then its rare ones that are inked, so that both are fetched together.
pub(super) struct Packed {
    bytes: Aligned<u8>,
    /// Where each image starts, and then where the last one ends.
    bounds: Vec<usize>,
    /// The number of dense pixels. The places of the rare ones follow theirs.
    pub(super) width: usize,
}

impl Packed {
    /// Also returns the pixel in each place. `None` if packing would not pay.
    pub(super) fn new(images: &Dataset) -> Option<(Self, Vec<u32>)> {
        let (order, width) = arrange(images)?;
        let mut bytes = cache::aligned(images.len() * (width + 2 * MAX_LANES));
        let (mut bounds, mut own) = (vec![0], Vec::new());
        for row in 0..images.len() {
            let pixels = images.pixels_from(row);
            own.clear();
            own.extend(order[..width].iter().map(|&at| pixels[at as usize]));
            for (place, &at) in (width as u32..).zip(&order[width..]) {
                if let byte @ 1.. = pixels[at as usize] {
                    own.extend((place << u8::BITS | u32::from(byte)).to_le_bytes());
                }
            }
            own.resize(own.len().next_multiple_of(MAX_LANES), 0);
            bytes.extend_from_slice(&own);
            bounds.push(bytes.len());
        }
        Some((Self { bytes, bounds, width }, order))
    }

    #[inline(always)]
    pub(super) fn row(&self, row: usize) -> &[u8] {
        &self.bytes[self.bounds[row]..self.bounds[row + 1]]
    }
}

/// Calls `visit` with the row, the place and the value of each rare pixel in a block.
#[inline(always)]
fn for_each_rare<T: Real>(rows: &Rows<'_, u8>, mut visit: impl FnMut(usize, usize, T)) {
    for (row, bytes) in rows.starts.iter().enumerate().take(rows.count) {
        let entries =
            bytes[rows.width..].as_chunks().0.iter().map(|&entry| u32::from_le_bytes(entry));
        for entry in entries.take_while(|&entry| entry != 0) {
            visit(row, (entry >> u8::BITS) as usize, T::from_byte(entry as u8));
        }
    }
}

/// Adds the rare pixels' share to the outputs.
#[inline(always)]
pub(super) fn forward<T: Real>(
    rows: &Rows<'_, u8>,
    weights: &Columns<T>,
    outputs: &mut [Block<T>],
) {
    let (weights, stride) = (&weights.values[..], weights.stride);
    for_each_rare(rows, |row, place, value| {
        for (column, outputs) in outputs.iter_mut().enumerate() {
            outputs[row] += weights[column * stride + place] * value;
        }
    });
}

#[inline(always)]
pub(super) fn backward<T: Real>(
    rows: &Rows<'_, u8>,
    coefficients: &[Block<T>],
    sums: &mut Columns<T>,
) {
    let (stride, sums) = (sums.stride, &mut sums.values[..]);
    for_each_rare(rows, |row, place, value| {
        for (column, coefficients) in coefficients.iter().enumerate() {
            sums[column * stride + place] += coefficients[row] * value;
        }
    });
}

/// The pixels from the most inked to the least, and how many of them are dense.
fn arrange(images: &Dataset) -> Option<(Vec<u32>, usize)> {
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
    (work <= MOST_SHARE * pixels as f64).then_some((order, width))
}
