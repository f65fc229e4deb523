//! The `bilevel` command.

use std::process::ExitCode;

use bilevel_host::allocator::Allocator;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

fn main() -> ExitCode {
    let program = std::env::current_exe().unwrap_or_else(|_| "bilevel".into());
    bilevel_cli::main(std::env::args_os(), &[program.into()]).into()
}
