//! A tensor's numbers, read in place.

use candle_core::{CpuStorage, Error, Layout, Result, Storage, WithDType};

pub(super) fn numbers<'a, T: WithDType>(
    storage: &'a CpuStorage,
    layout: &Layout,
) -> Result<&'a [T]> {
    let (start, end) =
        layout.contiguous_offsets().ok_or(Error::RequiresContiguous { op: "numbers" })?;
    Ok(&storage.as_slice()?[start..end])
}

pub(super) fn numbers_of<'a, T: WithDType>(
    storage: &'a Storage,
    layout: &Layout,
) -> Result<&'a [T]> {
    match storage {
        Storage::Cpu(storage) => numbers(storage, layout),
        _ => Err(Error::msg("the network runs only on the CPU")),
    }
}
