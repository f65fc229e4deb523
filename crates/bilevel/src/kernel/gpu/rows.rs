//! How the agents' rows are laid out on the device.

use std::ops::Range;

use super::plan::{Extent, Shape};
use crate::Result;
use crate::data::Dataset;
use crate::kernel::Encoder;

/// It bounds the terms of a sum in `f32`, the steps of a thread, and the rows on their way up.
const MOST_PART_ROWS: usize = 1 << 16;
const MOST_PART_BYTES: usize = 256 << 20;

/// The parts of one segment, each as a side and some of its rows.
pub(super) type Cuts = Vec<(usize, Range<usize>)>;

/// Cuts the sides into parts, and groups those so that each buffer of a full batch can be bound.
/// Where a side is cut depends on that side alone, and so do its sums.
pub(super) fn arrange(
    sides: &[&Dataset],
    shape: Shape,
    outputs: usize,
    binding_bytes: u64,
) -> Vec<Cuts> {
    let with = |mut extent: Extent, rows: usize| {
        extent.push(shape, rows, 2 * outputs, 0..2 * outputs, 0);
        let largest =
            extent.scratch_bytes().into_iter().fold(extent.rows() * shape.row_bytes(), usize::max);
        (largest as u64 <= binding_bytes).then_some(extent)
    };
    let mut most = MOST_PART_ROWS.min(MOST_PART_BYTES / shape.row_bytes());
    while most > 1 && with(Extent::default(), most).is_none() {
        most /= 2;
    }
    let (mut segments, mut filled) = (Vec::<Vec<_>>::new(), None);
    for (side, rows) in sides.iter().enumerate() {
        for rows in (0..rows.len()).step_by(most).map(|start| start..rows.len().min(start + most)) {
            filled = filled.and_then(|extent| with(extent, rows.len()));
            match (filled, segments.last_mut()) {
                (Some(_), Some(last)) => last.push((side, rows)),
                _ => {
                    filled = with(Extent::default(), rows.len());
                    segments.push(vec![(side, rows)]);
                }
            }
        }
    }
    segments
}

/// The columns that surely fit one call. No buffer grows faster than in proportion to them.
pub(super) fn most_columns(segments: &[Cuts], shape: Shape, binding_bytes: u64) -> usize {
    let mut one_column = Extent::default();
    for (_, rows) in segments.iter().flatten() {
        one_column.push(shape, rows.len(), 1, 0..1, 0);
    }
    binding_bytes as usize / one_column.scratch_bytes().into_iter().fold(1, usize::max)
}

/// The rows as the shader reads them, each filled up to whole quads.
pub(super) fn stored(rows: &Dataset, shape: Shape, encoder: &Encoder<'_>) -> Result<Vec<u8>> {
    let floats = (!shape.is_bytes).then(|| encoder.dense::<f32>(rows)).transpose()?;
    let mut bytes = vec![0; rows.len() * shape.row_bytes()];
    for (row, slot) in bytes.chunks_mut(shape.row_bytes()).enumerate() {
        let stored = match &floats {
            None => &rows.pixels_from(row)[..shape.features],
            Some(floats) => bytemuck::cast_slice(&floats[row * shape.features..][..shape.features]),
        };
        slot[..stored.len()].copy_from_slice(stored);
    }
    Ok(bytes)
}
