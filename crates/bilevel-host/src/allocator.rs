//! Where memory comes from. Large needs are worked out and refused beforehand; if one is
//! missed, the process still ends with a message and an exit status, and does not abort.
#![expect(unsafe_code, reason = "an allocator cannot be written without")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::io::{self, Write};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering};

/// A block of this size holds a whole huge page, wherever it starts.
pub(crate) const LARGE_BYTES: usize = 4 << 20;

/// Most blocks are this small. Under `ulimit` none counts as small, since a second heap's reserve would use up the limit.
static SMALL_BYTES: LazyLock<usize> =
    LazyLock::new(|| if crate::memory::resource_limits() == [None; 2] { 1 << 10 } else { 0 });

/// 0 leaves a failure to the caller, as a library must.
static EXIT_STATUS: AtomicU8 = AtomicU8::new(0);
static IS_ENDING: AtomicBool = AtomicBool::new(false);

/// Takes small blocks from the given allocator. The others are the system's, and large ones get huge pages.
/// After [`exit_when_out_of_memory`] it ends the process if it fails.
pub struct Allocator<Small>(pub Small);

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

/// Makes a call of the allocator that has blocks of this layout.
macro_rules! by_size {
    ($allocator:expr, $layout:expr, $method:ident $arguments:tt) => {
        match $layout.size() <= *SMALL_BYTES {
            true => $allocator.0.$method $arguments,
            false => System.$method $arguments,
        }
    };
}

// SAFETY: a block's size alone decides which allocator has it, and no call unwinds.
unsafe impl<Small: GlobalAlloc> GlobalAlloc for Allocator<Small> {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        admitted(unsafe { by_size!(self, layout, alloc(layout)) }, layout.size())
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        admitted(unsafe { by_size!(self, layout, alloc_zeroed(layout)) }, layout.size())
    }

    #[inline]
    unsafe fn realloc(&self, memory: *mut u8, layout: Layout, bytes: usize) -> *mut u8 {
        if (layout.size() <= *SMALL_BYTES) == (bytes <= *SMALL_BYTES) {
            // SAFETY: the caller keeps the same contract, and the block stays with its allocator.
            return admitted(
                unsafe { by_size!(self, layout, realloc(memory, layout, bytes)) },
                bytes,
            );
        }
        // SAFETY: the caller vouches for the old block and the new size, and what is copied fits both.
        unsafe {
            let moved = self.alloc(Layout::from_size_align_unchecked(bytes, layout.align()));
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(memory, layout.size().min(bytes));
                self.dealloc(memory, layout);
            }
            moved
        }
    }

    #[inline]
    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: the caller keeps the same contract.
        unsafe { by_size!(self, layout, dealloc(memory, layout)) }
    }
}
