//! The `bilevel` command.

use std::process::ExitCode;

use bilevel_host::allocator::Allocator;
use mimalloc::MiMalloc;

/// With the system's allocator, small blocks would take a seventh of a small job.
#[global_allocator]
static ALLOCATOR: Allocator<MiMalloc> = Allocator(MiMalloc);

/// Clearing huge pages for a few small blocks would cost a tiny job a sixth of its time. The first is asked for before `main`.
#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "nothing else runs that early")]
#[unsafe(link_section = ".init_array")]
#[used]
static USE_SMALL_PAGES: extern "C" fn() = {
    extern "C" fn set() {
        mimalloc::option_set_enabled(mimalloc::sys::mi_option_allow_thp, false);
    }
    set
};

fn main() -> ExitCode {
    bilevel_cli::main_with(Vec::new())
}
