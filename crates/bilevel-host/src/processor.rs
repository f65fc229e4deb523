//! The processor's vectors and caches.

use pulp::Arch;

/// In bytes.
pub const CACHE_LINE: usize = 64;

/// Runs some inlined work with the widest vectors that the processor has.
#[inline(always)]
pub fn widely<T>(work: impl FnOnce() -> T) -> T {
    Arch::new().dispatch(work)
}

/// Asks for a line of memory that will soon be used. Any address is harmless.
#[inline(always)]
pub fn prefetch<E>(value: *const E) {
    #[cfg(target_arch = "x86_64")]
    if let Some(sse) = pulp::core_arch::x86::Sse::try_new() {
        sse._mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(value.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = value;
}

/// Each that this machine has, for testing them against each other.
pub fn instruction_sets() -> Vec<Arch> {
    let sets = [Arch::Scalar, Arch::new()].into_iter();
    #[cfg(target_arch = "x86_64")]
    let sets = sets.chain(pulp::x86::V3::try_new().map(Arch::V3));
    sets.collect()
}
