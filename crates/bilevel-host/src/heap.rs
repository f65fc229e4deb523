//! By default glibc grows a thread's heap a page at a time, each with a system call that stalls the other
//! threads and then a fault, and hands it back as soon as it is free. That is a tenth of a small job.

use std::sync::atomic::{AtomicBool, Ordering};

use crate::allocator::LARGE_BYTES;

/// What a heap starts with. Only what is written of it takes memory.
const FIRST_BYTES: usize = 4 * LARGE_BYTES;

static IS_ROOMY: AtomicBool = AtomicBool::new(false);

/// Makes new heaps roomy. This is for a process that is ours alone, and does nothing under `ulimit`,
/// which would count the room.
#[cfg_attr(
    all(target_os = "linux", target_env = "gnu"),
    expect(unsafe_code, reason = "std has no mallopt")
)]
pub fn make_roomy() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    if crate::memory::resource_limits() == [None; 2] {
        for (setting, bytes) in [
            (libc::M_TOP_PAD, FIRST_BYTES),
            (libc::M_MMAP_THRESHOLD, LARGE_BYTES),
            (libc::M_TRIM_THRESHOLD, 2 * FIRST_BYTES),
        ] {
            // SAFETY: it takes the allocator's lock, and affects only later calls.
            unsafe { libc::mallopt(setting, bytes as libc::c_int) };
        }
        IS_ROOMY.store(true, Ordering::Relaxed);
    }
}

/// Puts most of a new thread's roomy heap on huge pages, as [`Allocator`](crate::allocator::Allocator) does with any large block.
pub fn prepare_thread() {
    if IS_ROOMY.load(Ordering::Relaxed) {
        drop(std::hint::black_box(Vec::<u8>::with_capacity(FIRST_BYTES - LARGE_BYTES / 4)));
    }
}
