//! The `bilevel` command.

use std::process::ExitCode;

use bilevel_host::allocator::Allocator;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

fn main() -> ExitCode {
    bilevel_cli::main_with(Vec::new())
}
