//! The `bilevel` command.

use std::process::ExitCode;

use bilevel_host::allocator::Allocator;
use mimalloc::MiMalloc;

/// With the system's allocator, small blocks would take a seventh of a small job.
#[global_allocator]
static ALLOCATOR: Allocator<MiMalloc> = Allocator(MiMalloc);

/// By itself it reserves a gigabyte, which `ulimit` counts. Its first block is asked for before `main`.
#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "nothing else runs that early")]
#[unsafe(link_section = ".init_array")]
#[used]
static RESERVE_LITTLE: extern "C" fn() = {
    extern "C" fn set() {
        const KIBIBYTES: std::ffi::c_long = 32 << 10;
        mimalloc::option_set(mimalloc::sys::mi_option_arena_reserve, KIBIBYTES);
    }
    set
};

fn main() -> ExitCode {
    bilevel_cli::main_with(Vec::new())
}
