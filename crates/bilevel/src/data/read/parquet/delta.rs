//! The lengths of delta-encoded text, whose count the library takes on trust.

use std::io;

use super::thrift::{invalid, unsigned};

/// Passes one run of lengths, which may be `most` at most.
pub(super) fn skip_lengths(bytes: &mut &[u8], most: u64) -> io::Result<()> {
    let (block, parts, count) = (unsigned(bytes)?, unsigned(bytes)?, unsigned(bytes)?);
    let per_part = block.checked_div(parts).unwrap_or(0);
    if count > most || per_part == 0 {
        return Err(invalid(format!("a page of {most} values has {count}, in blocks of {block}")));
    }
    // The first stands alone. Each block then has its least step, and the bits of each of its parts.
    unsigned(bytes)?;
    let mut left = count.saturating_sub(1);
    while left > 0 {
        unsigned(bytes)?;
        let widths = bytes.split_off(..parts as usize).unwrap_or_else(|| std::mem::take(bytes));
        for &bits in widths.iter().take(left.div_ceil(per_part) as usize) {
            let length = per_part.saturating_mul(bits.into()) / 8;
            *bytes = bytes.get(length as usize..).unwrap_or_default();
        }
        left = left.saturating_sub(block);
    }
    Ok(())
}
