//! A last resort for the command. Large needs are worked out and refused beforehand; if one is
//! missed, the process still ends with a message and an exit status, and does not abort.
#![expect(unsafe_code, reason = "an allocator cannot be written without")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering};

/// A block of this size holds a whole huge page, wherever it starts.
pub(crate) const LARGE_BYTES: usize = 4 << 20;

/// 0 leaves a failure to the caller, as a library must.
static EXIT_STATUS: AtomicU8 = AtomicU8::new(0);
static IS_ENDING: AtomicBool = AtomicBool::new(false);

/// The system's allocator, with huge pages for large blocks. After [`exit_when_out_of_memory`] it ends the process if it fails.
pub struct Allocator;

/// From now on, a failure of [`Allocator`] ends the process with this status.
pub fn exit_when_out_of_memory(status: u8) {
    EXIT_STATUS.store(status, Ordering::Relaxed);
}

#[inline]
fn admitted(memory: *mut u8, bytes: usize) -> *mut u8 {
    if memory.is_null() {
        give_up(bytes);
    } else if bytes >= LARGE_BYTES {
        prefer_huge_pages(memory, bytes);
    }
    memory
}

/// They spare a large array most of its page faults and misses of the TLB. A refusal does no harm.
#[cold]
fn prefer_huge_pages(memory: *mut u8, bytes: usize) {
    #[cfg(target_os = "linux")]
    // SAFETY: the advice changes no contents, and the pages that hold the block are all mapped.
    unsafe {
        let into_page = memory.addr() % libc::sysconf(libc::_SC_PAGESIZE) as usize;
        libc::madvise(
            memory.wrapping_sub(into_page).cast(),
            into_page + bytes,
            libc::MADV_HUGEPAGE,
        );
    }
    #[cfg(not(target_os = "linux"))]
    let _ = (memory, bytes);
}

/// Nothing here allocates.
#[cold]
fn give_up(bytes: usize) {
    let status @ 1.. = EXIT_STATUS.load(Ordering::Relaxed) else { return };
    // One thread speaks, and the others wait for the end.
    while IS_ENDING.swap(true, Ordering::Relaxed) {
        std::thread::yield_now();
    }
    let megabytes = bytes.div_ceil(1_000_000);
    let cause = "the data or the model is too large for what this process may use";
    drop(writeln!(io::stderr(), "error: out of memory on asking for {megabytes} MB more: {cause}"));
    #[cfg(unix)]
    // SAFETY: it ends the process at once. `exit` would first run handlers, which may allocate.
    unsafe {
        libc::_exit(status.into())
    }
    #[cfg(not(unix))]
    std::process::exit(status.into())
}

// SAFETY: each call is passed on as it is to the system's allocator, and none unwinds.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        admitted(unsafe { System.alloc(layout) }, layout.size())
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        admitted(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    #[inline]
    unsafe fn realloc(&self, memory: *mut u8, layout: Layout, bytes: usize) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        admitted(unsafe { System.realloc(memory, layout, bytes) }, bytes)
    }

    #[inline]
    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: the caller keeps the same contract.
        unsafe { System.dealloc(memory, layout) }
    }
}
